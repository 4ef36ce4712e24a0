// Model actions. Each opens a confirmation dialog that states its effect.

import { getJson, encodePath, sendRequest } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { renderNotice } from "../components/elements.js";
import { openConfirmDialog, openFormDialog, showToast } from "../components/controls.js";
import { getUnpinnedSensors } from "../components/model-usage.js";

async function describeAffectedSensors(name) {
  return formatCount(getUnpinnedSensors(name, (await getJson("sensors")).sensors).length, "sensor");
}

export async function openActivateDialog(model, { version, held_back }, onSuccess) {
  const actionLabel = version < model.version ? "Roll back to" : "Activate";
  openFormDialog({
    title: `${actionLabel} version ${version}?`,
    content: [
      createElement(
        "p",
        {},
        `Its classes and exemplars take effect immediately for ${await describeAffectedSensors(model.name)}. Version ${model.version} is retained.`,
      ),
      held_back &&
        renderNotice("warn", "This version was not activated because recall dropped on an existing class."),
    ],
    confirmLabel: `${actionLabel} version ${version}`,
    async onSubmit() {
      await sendRequest("POST", encodePath`models/${model.name}/activate`, { version });
      showToast(`Version ${version} is active.`);
      onSuccess();
    },
  });
}

export async function openRemoveClassDialog({ name }, label) {
  const message = `This creates a version of ${name} without this class and its exemplars, and activates it for ${await describeAffectedSensors(name)}. You can roll back.`;
  openConfirmDialog(`Remove ${label}?`, message, "Remove the class", async () => {
    // Browsers resolve dot segments even when percent-encoded: `..` would address the model itself.
    if (label === "." || label === "..")
      throw new Error("A browser cannot address this class. Use rotorwatch models remove-class.");
    await sendRequest("DELETE", encodePath`models/${name}/classes/${label}`);
    location.hash = "#/jobs";
  });
}

export function openDeleteModelDialog({ name }) {
  openConfirmDialog(
    `Delete ${name}?`,
    "All its versions and exemplars are permanently deleted. Download it first to keep a copy.",
    "Delete the model",
    async () => {
      await sendRequest("DELETE", encodePath`models/${name}`);
      showToast(`${name} was deleted.`);
      location.hash = "#/models";
    },
  );
}
