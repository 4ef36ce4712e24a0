// Page that diagnoses an uploaded file. It stores nothing and modifies no sensor.

import { createCaptureCharts } from "../charts/capture.js";
import { sendRequest } from "../core/api.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatBytes } from "../core/format.js";
import { renderCard, renderPageHeader } from "../components/elements.js";
import { renderButton, showToast } from "../components/controls.js";
import { renderEvidenceCard, renderDiagnosisCard } from "./results.js";
import { setDropHandler } from "./file-drop.js";
import { createSettingsForm } from "./form.js";

export function createDiagnosePage(abortSignal) {
  let file, form, requestController;
  const fileInput = createElement("input", {
    type: "file",
    hidden: true,
    onchange: () => fileInput.files[0] && selectFile(fileInput.files[0]),
  });
  const [fileSummary, progress] = [createElement("div"), createElement("div", { role: "status" })];
  const dropZone = createElement(
    "div.dropzone",
    {},
    fileSummary,
    renderButton("Choose a file", () => fileInput.click(), { variant: "primary" }),
    fileInput,
  );
  const [settingsCard, diagnosisContainer, evidenceContainer] = [
    createElement("section.card", { "aria-label": "Settings", hidden: true }),
    createElement("div", { "aria-live": "polite" }),
    createElement("div"),
  ];
  const charts = createCaptureCharts(abortSignal);
  const results = createElement(
    "div.columns.reversed",
    { hidden: true },
    diagnosisContainer,
    renderCard("Capture", null, charts.element),
  );

  async function selectFile(selectedFile) {
    try {
      form ??= await createSettingsForm(diagnoseFile);
    } catch (error) {
      return showToast(error.message, "bad");
    }
    file = selectedFile;
    fileInput.value = "";
    dropZone.classList.add("filled");
    patchChildren(
      fileSummary,
      createElement("strong.name", {}, file.name),
      createElement("p.muted", {}, `${formatBytes(file.size)}. Drop another file to replace it.`),
    );
    settingsCard.replaceChildren(form.element);
    settingsCard.hidden = false;
    form.clearOverrides();
    await diagnoseFile();
  }

  async function diagnoseFile() {
    requestController?.abort();
    requestController = new AbortController();
    const requestSignal = AbortSignal.any([abortSignal, requestController.signal]);
    const body = new FormData();
    for (const entry of [...form.getEntries(), ["file", file]]) body.append(...entry);
    results.hidden = true;
    form.showError(null);
    patchChildren(diagnosisContainer);
    patchChildren(evidenceContainer);
    patchChildren(progress, createElement("p.empty-state.loading", {}, "Diagnosing…"));
    try {
      const chartData = await sendRequest("POST", "charts", body, requestSignal);
      results.hidden = false;
      charts.render(chartData);
      charts.resetZoom();
      // Evidence requires a running speed and a bearing, which some models do not require.
      body.append("evidence", chartData.markers.length > 0);
      const response = await sendRequest("POST", "diagnose", body, requestSignal);
      patchChildren(diagnosisContainer, renderDiagnosisCard(response));
      patchChildren(evidenceContainer, response.evidence && renderEvidenceCard(response.evidence));
    } catch (error) {
      if (requestSignal.aborted) return;
      form.showError(error, file.name);
    }
    patchChildren(progress);
  }

  patchChildren(
    fileSummary,
    createElement("h2", {}, "Drop a vibration file here"),
    createElement("p.muted", {}, "CSV or other text, WAV, .mat or .npy. The file is not stored."),
  );
  setDropHandler(abortSignal, selectFile);
  return createElement(
    "div",
    {},
    renderPageHeader("Diagnose a file"),
    createElement("div.stack", {}, dropZone, settingsCard, results, evidenceContainer, progress),
  );
}
