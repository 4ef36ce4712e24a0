// Model file upload and download.

import { downloadFile, getJson, encodePath, sendRequest } from "../core/api.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { renderNotice } from "../components/elements.js";
import { renderField, openFormDialog, renderTextField, showToast } from "../components/controls.js";
import { getUnpinnedSensors } from "../components/model-usage.js";

export function downloadVersion(name, version) {
  return downloadFile(encodePath`models/${name}/file?version=${version}`, `${name}-v${version}.safetensors`);
}

export async function openUploadDialog(name, onSuccess) {
  const [{ models }, { sensors }] = await Promise.all([getJson("models"), getJson("sensors")]);
  const impactNotice = createElement("div", { role: "status" });
  const form = openFormDialog({
    title: "Upload a model file",
    content: [
      renderField(
        "Model file",
        createElement("input", { type: "file", name: "file", required: true }),
        "A .safetensors file written by rotorwatch.",
      ),
      renderTextField("Model name", {
        name: "name",
        value: name,
        required: true,
        maxlength: 80,
        pattern: "[^.\\/][^\\/]*",
      }),
      impactNotice,
    ],
    confirmLabel: "Upload",
    async onSubmit(formData) {
      const model = await sendRequest(
        "PUT",
        encodePath`models/${formData.get("name").trim()}`,
        formData.get("file"),
      );
      showToast(`Version ${model.version} of ${model.name} is active.`);
      location.hash = encodePath`#/models/${model.name}`;
      onSuccess();
    },
  });
  function updateImpactNotice() {
    const modelName = new FormData(form).get("name").trim();
    const affectedSensorsLabel = formatCount(getUnpinnedSensors(modelName, sensors).length, "sensor");
    const modelExists = models.some((model) => model.name === modelName);
    patchChildren(
      impactNotice,
      modelExists &&
        renderNotice(
          "warn",
          `The file immediately becomes the active version of ${modelName} for ${affectedSensorsLabel}. You can roll back.`,
        ),
    );
  }
  form.oninput = updateImpactNotice;
  updateImpactNotice();
}
