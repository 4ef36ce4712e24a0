// Page that lists every model with its active version.

import { getJson } from "../core/api.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatBytes, formatNumber } from "../core/format.js";
import { createPollingView } from "../core/polling.js";
import {
  renderMeter,
  renderModelLink,
  renderPageHeader,
  renderTableRow,
  renderTable,
  renderTag,
} from "../components/elements.js";
import { renderButton } from "../components/controls.js";
import { BUILTIN_MODEL, getAssignedSensors } from "../components/model-usage.js";
import { openUploadDialog } from "./transfer.js";

const COLUMN_HEADINGS = ["Model", "Method", "Version", "Classes", "Exemplars", "Size", "Sensors"];
const MAX_LISTED_CLASSES = 6;

export function createModelListPage(abortSignal) {
  const modelList = createElement("section.card.flush");
  const hintElement = createElement(
    "p.muted",
    {},
    "To create or train a model, select a time range on a sensor's trend and label it.",
  );
  const pollingView = createPollingView(abortSignal, createElement("div.stack", {}, modelList, hintElement), {
    load: (abortSignal) => Promise.all([getJson("models", abortSignal), getJson("sensors", abortSignal)]),
    render: ([{ models }, { sensors }]) =>
      patchChildren(
        modelList,
        renderTable(
          "Models",
          COLUMN_HEADINGS,
          models.map((model) => renderModelRow(model, sensors)),
        ),
      ),
  });
  const actions = createElement(
    "div.actions",
    {},
    renderButton("Upload a model", () => openUploadDialog("", pollingView.refresh)),
  );
  return createElement("div", {}, renderPageHeader("Models", { actions }), pollingView.element);
}

function renderModelRow(model, sensors) {
  const latestVersion = model.history.at(-1);
  const omittedCount = model.classes.length - MAX_LISTED_CLASSES;
  return renderTableRow(
    model.name,
    [
      renderModelLink(model.name),
      " ",
      model.name === BUILTIN_MODEL && renderTag("Built in"),
      model.from && createElement("small", {}, `from ${model.from}`),
    ],
    model.method,
    [
      model.version,
      " ",
      latestVersion.held_back &&
        latestVersion.version !== model.version &&
        renderTag(`${latestVersion.version} not activated`, "warn"),
    ],
    createElement(
      "span.tags",
      {},
      model.classes.slice(0, MAX_LISTED_CLASSES).map((label) => renderTag(label, "name")),
      omittedCount > 0 && `and ${omittedCount} more`,
    ),
    renderMeter(model.exemplars / model.budget, `${model.exemplars} of ${model.budget}`),
    formatBytes(model.exemplar_bytes + model.validation_bytes + model.state_bytes),
    formatNumber(getAssignedSensors(model.name, sensors).length),
  );
}
