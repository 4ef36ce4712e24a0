// Model detail page: the version history, and the classes and exemplars of the selected version.

import { getJson, encodePath } from "../core/api.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatBytes, formatCount, formatTimestamp, formatNumber, formatEnumValue } from "../core/format.js";
import { createPollingView } from "../core/polling.js";
import {
  renderCard,
  renderDefinitionList,
  joinWithCommas,
  renderMeter,
  renderModelLink,
  renderPageHeader,
  renderTableRow,
  renderSensorLink,
  renderTable,
  renderTag,
} from "../components/elements.js";
import { renderButton } from "../components/controls.js";
import { renderRecallMeter } from "../components/job.js";
import { BUILTIN_MODEL, getAssignedSensors } from "../components/model-usage.js";
import { openActivateDialog, openDeleteModelDialog, openRemoveClassDialog } from "./actions.js";
import { createExemplarsCard } from "./exemplars.js";
import { downloadVersion, openUploadDialog } from "./transfer.js";

const MAX_LISTED_SENSORS = 3;

export function createModelPage(abortSignal, name) {
  let model, assignedSensors;
  let selectedVersionNumber = null;
  const [summary, details] = [
    createElement("section.card", { "aria-label": "Summary" }),
    createElement("div.columns.even"),
  ];
  const exemplars = createExemplarsCard(abortSignal, name);

  function selectVersion(version) {
    selectedVersionNumber = version;
    renderModel();
  }

  function reload() {
    selectedVersionNumber = null;
    pollingView.refresh();
  }

  function renderVersionRow(version, displayedVersion) {
    const { version: versionNumber } = version;
    const attributes = { variant: "link", "aria-pressed": String(version === displayedVersion) };
    const actionLabel = versionNumber < model.version ? "Roll back" : "Activate";
    return renderTableRow(
      versionNumber,
      [
        renderButton(`Version ${versionNumber}`, () => selectVersion(versionNumber), attributes),
        " ",
        versionNumber === model.version
          ? renderTag("Active", "good")
          : version.held_back && renderTag("Not activated", "warn"),
      ],
      [
        formatEnumValue(version.origin),
        version.parent && createElement("small.name", {}, ` of ${version.parent}`),
      ],
      createElement("time", {}, formatTimestamp(version.created)),
      createElement(
        "div.actions",
        {},
        renderButton("Download", () => downloadVersion(name, versionNumber), {
          variant: "link",
          "aria-label": `Download version ${versionNumber}`,
        }),
        versionNumber !== model.version &&
          renderButton(actionLabel, () => openActivateDialog(model, version, reload), {
            variant: "link",
            "aria-label": `${actionLabel}: version ${versionNumber}`,
          }),
      ),
    );
  }

  function renderModel() {
    const findVersion = (versionNumber) => model.history.find(({ version }) => version === versionNumber);
    const displayedVersion = findVersion(selectedVersionNumber) ?? findVersion(model.version);
    const versionRows = model.history.map((version) => renderVersionRow(version, displayedVersion)).reverse();
    patchChildren(summary, renderModelSummary(model, assignedSensors));
    patchChildren(
      details,
      renderCard(
        "Versions",
        null,
        renderTable("Retained versions", ["Version", "Origin", "Created", "Actions"], versionRows),
      ),
      renderClassesCard(model, displayedVersion),
    );
    exemplars.render(displayedVersion);
  }

  const pollingView = createPollingView(
    abortSignal,
    createElement("div.stack", {}, summary, details, exemplars.element),
    {
      load: (abortSignal) =>
        Promise.all([getJson(encodePath`models/${name}`, abortSignal), getJson("sensors", abortSignal)]),
      render([loadedModel, { sensors }]) {
        [model, assignedSensors] = [loadedModel, getAssignedSensors(name, sensors)];
        renderModel();
      },
    },
  );
  const actions = createElement(
    "div.actions",
    {},
    renderButton("Upload a version", () => openUploadDialog(name, reload)),
    name !== BUILTIN_MODEL &&
      renderButton("Delete", () => openDeleteModelDialog({ name }), { variant: "destructive" }),
  );
  return createElement(
    "div",
    {},
    renderPageHeader(name, { backLink: ["Models", "#/models"], actions }),
    pollingView.element,
  );
}

function renderModelSummary(model, assignedSensors) {
  const { input } = model.options;
  const omittedCount = assignedSensors.length - MAX_LISTED_SENSORS;
  const sensorLinks = [
    joinWithCommas(assignedSensors.slice(0, MAX_LISTED_SENSORS).map(({ id }) => renderSensorLink(id))),
    omittedCount > 0 && ` and ${formatNumber(omittedCount)} more`,
  ];
  const inputDescription = [
    formatCount(model.window, "sample"),
    model.sample_rate && `at ${formatNumber(model.sample_rate, "Hz")}`,
    model.unit && `in ${model.unit}`,
  ];
  return renderDefinitionList([
    ["Method", model.method],
    [
      "Input",
      input === "orders" ? "Envelope spectrum, in orders" : inputDescription.filter(Boolean).join(" "),
    ],
    model.from && ["Copied from", renderModelLink(model.from)],
    [
      "Exemplars",
      renderMeter(
        model.exemplars / model.budget,
        `${model.exemplars} of ${model.budget}, ${formatBytes(model.exemplar_bytes)}`,
      ),
    ],
    ["Validation set", `${formatCount(model.validation, "window")}, ${formatBytes(model.validation_bytes)}`],
    ["Trained state", formatBytes(model.state_bytes)],
    ["Sensors", assignedSensors.length ? sensorLinks : "None"],
  ]);
}

function renderClassesCard(model, version) {
  const recall = new Map(Object.entries(version.recall));
  const canRemoveClass = version.version === model.version && version.classes.length > 1;
  const rows = version.classes.map((label) =>
    renderTableRow(
      label,
      createElement("span.name", {}, label),
      renderRecallMeter(recall.get(label)?.after),
      recall.get(label)?.windows ?? "–",
      version.exemplars_by_class[label],
      canRemoveClass &&
        renderButton("Remove", () => openRemoveClassDialog(model, label), {
          variant: "link destructive",
          "aria-label": `Remove ${label}`,
        }),
    ),
  );
  const recallDescription = recall.size
    ? "Recall is measured on this version's validation windows, which were held out by time and never trained on."
    : "This version came from a file. Its recall is measured at its next training.";
  return renderCard(
    "Classes",
    createElement("span.muted", {}, `of version ${version.version}`),
    renderTable("Recall per class", ["Class", "Recall", "Windows", "Exemplars", "Actions"], rows),
    createElement("p.muted", {}, recallDescription),
  );
}
