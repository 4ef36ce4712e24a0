// Sensor detail page: alarm level and reason, trend and capture charts, events and settings.

import { Timeline } from "../charts/timeline.js";
import { getJson, encodePath } from "../core/api.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatTimestamp } from "../core/format.js";
import { createPollingView } from "../core/polling.js";
import { renderEmptyState, renderCard, renderPageHeader } from "../components/elements.js";
import { renderButton } from "../components/controls.js";
import { renderStatusTags, renderSensorBadge, getStatusReason } from "../components/status.js";
import { renderAlarmActions, renderDeleteButton } from "./actions.js";
import { createCaptureCard } from "./capture-card.js";
import { renderEventTable } from "./events.js";
import { createUpdateCard } from "./update-card.js";
import { CapturePicker } from "./capture-picker.js";
import { openEditSensorDialog, renderSensorSettings } from "./settings.js";
import { openTrainingDialog } from "./training-dialog.js";
import { createTrendCard } from "./trend-card.js";

export function createSensorPage(abortSignal, id) {
  let sensor, timeline;
  const reload = () => pollingView.refresh();
  const picker = new CapturePicker(renderSelection);
  const updateCard = createUpdateCard(abortSignal, id, reload);

  function startTraining(selectedRange, bufferedCount) {
    return openTrainingDialog(sensor, selectedRange, bufferedCount, (startedJob) => {
      picker.setSelection(null);
      updateCard.trackJob(startedJob);
    });
  }

  const trendCard = createTrendCard(abortSignal, picker, { reload, onTrain: startTraining });
  const captureCard = createCaptureCard(abortSignal, id, picker);
  const [summary, emptyState, events, settings] = [
    createElement("section.summary", { "aria-label": "State" }),
    createElement("div"),
    createElement("div.events"),
    createElement("div"),
  ];
  const chartsSection = createElement("div.columns", {}, trendCard.element, captureCard.element);
  const actions = createElement(
    "div.actions",
    {},
    renderButton("Edit settings", () => openEditSensorDialog(sensor, reload)),
    renderDeleteButton(id),
  );
  const detailsSection = createElement(
    "div.columns",
    {},
    renderCard("Alarm history", null, events),
    renderCard("Settings", actions, settings),
  );

  function renderSelection() {
    trendCard.renderSelection(sensor, timeline);
    captureCard.render(sensor, timeline);
  }

  function render(latestSensor) {
    // Skip updates during a drag, so that the time axis does not shift under the pointer.
    if (picker.isDragging) return;
    sensor = latestSensor;
    summary.dataset.level = sensor.alarm;
    patchChildren(
      summary,
      renderSensorState(sensor),
      createElement("div.actions", {}, renderAlarmActions(sensor, reload)),
    );
    patchChildren(events, renderEventTable(sensor.events));
    patchChildren(settings, renderSensorSettings(sensor));
    updateCard.render(sensor);
    chartsSection.hidden = !sensor.history.length;
    patchChildren(emptyState, chartsSection.hidden && renderNoCaptures(id));
    if (chartsSection.hidden) return;
    timeline = new Timeline(sensor.history);
    trendCard.render(sensor, timeline);
    renderSelection();
  }

  const content = createElement(
    "div.stack",
    {},
    summary,
    updateCard.element,
    emptyState,
    chartsSection,
    detailsSection,
  );
  const loadSensor = (abortSignal) =>
    getJson(encodePath`sensors/${id}?history=${trendCard.getHistoryLength()}`, abortSignal);
  const pollingView = createPollingView(abortSignal, content, { load: loadSensor, render });
  return createElement("div", {}, renderPageHeader(id, { backLink: ["Fleet", "#/"] }), pollingView.element);
}

function renderSensorState(sensor) {
  const timestampLabels = [
    sensor.alarm !== "normal" && `Since ${formatTimestamp(sensor.since)}`,
    sensor.latest && `Last seen ${formatTimestamp(sensor.last_seen)}`,
  ];
  return createElement(
    "div",
    {},
    createElement(
      "div.tags",
      {},
      createElement("span", { role: "status" }, renderSensorBadge(sensor)),
      renderStatusTags(sensor),
      createElement("span.muted", { key: "times" }, timestampLabels.filter(Boolean).join(" · ")),
    ),
    createElement("p", {}, getStatusReason(sensor) ?? "No action is required."),
  );
}

function renderNoCaptures(id) {
  const messageSuffix =
    " as their sensor. A capture that lacks the running speed or bearing that its models require is rejected and not shown here.";
  return createElement(
    "div.card",
    {},
    renderEmptyState(
      "Waiting for its first capture",
      createElement("p", {}, "Send captures with ", createElement("code.name", {}, id), messageSuffix),
    ),
  );
}
