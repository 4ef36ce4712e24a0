// Card with the diagnoses, waveform and spectrum of the selected capture, or of the latest by default.

import { createCaptureCharts } from "../charts/capture.js";
import { getJson, encodePath } from "../core/api.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatTimestamp } from "../core/format.js";
import { renderEmptyState, renderCard, renderModelLink, renderNotice } from "../components/elements.js";
import { renderButton } from "../components/controls.js";
import { SIGNAL_STATE_MESSAGES, formatDiagnosis } from "../components/status.js";

// Longer than the key repeat interval, so a held arrow key requests only the final capture.
const DEBOUNCE_MS = 120;

export function createCaptureCard(abortSignal, id, picker) {
  const charts = createCaptureCharts(abortSignal);
  const [actions, diagnosisList, placeholderContainer] = [
    createElement("div.actions"),
    createElement("div.diagnoses"),
    createElement("div"),
  ];
  let [requestedTimestamp, renderedTimestamp, requestController, timeoutId] = [null, null, null, null];

  function setPlaceholder(placeholder) {
    charts.element.hidden = placeholder != null;
    charts.element.classList.remove("pending");
    patchChildren(placeholderContainer, placeholder);
  }

  function renderEvictedCapture(sensor, timeline) {
    const getTimeDistance = ({ timestamp }) => Math.abs(timestamp - requestedTimestamp);
    const [nearestCapture] = sensor.buffered
      .filter(({ timestamp }) => timestamp >= timeline.start)
      .sort((a, b) => getTimeDistance(a) - getTimeDistance(b));
    return renderEmptyState(
      "This capture is no longer buffered",
      createElement("p", {}, "Its condition indicators and labels are retained, but not its samples."),
      nearestCapture &&
        !picker.selectedRange &&
        renderButton("Show the nearest buffered capture", () =>
          picker.setSelection(nearestCapture.timestamp),
        ),
    );
  }

  async function fetchCharts(timestamp) {
    requestController = new AbortController();
    try {
      const chartData = await getJson(
        encodePath`sensors/${id}/charts?timestamp=${timestamp}`,
        AbortSignal.any([abortSignal, requestController.signal]),
      );
      // The service returns the nearest capture if the requested one has been evicted from the buffer.
      if (chartData.timestamp !== timestamp) return void (requestedTimestamp = null);
      renderedTimestamp = timestamp;
      setPlaceholder(null);
      charts.render(chartData);
    } catch (error) {
      if (error.name === "AbortError") return;
      requestedTimestamp = renderedTimestamp = null;
      setPlaceholder(renderNotice("bad", error.message));
    }
  }

  function render(sensor, timeline) {
    const isFollowingLatest = picker.selectedTimestamp == null;
    const captureTimestamp = picker.selectedTimestamp ?? timeline.timestamps.at(-1);
    const point = timeline.points.find(({ timestamp }) => timestamp === captureTimestamp);
    const followLatest = () => (picker.setSelection(null), picker.element.focus({ preventScroll: true }));
    patchChildren(
      actions,
      createElement("span.muted", {}, isFollowingLatest && "Latest, ", formatTimestamp(captureTimestamp)),
      !isFollowingLatest && !picker.selectedRange && renderButton("Follow the latest", followLatest),
    );
    patchChildren(
      diagnosisList,
      Object.entries(point?.diagnoses ?? {}).map(([model, diagnosis]) =>
        createElement(
          "div",
          { key: model },
          createElement("strong.name", {}, formatDiagnosis(diagnosis)),
          createElement("span.muted", {}, " by ", renderModelLink(model), ` version ${diagnosis.version}`),
        ),
      ),
      point && point.signal !== "ok" && renderNotice("warn", SIGNAL_STATE_MESSAGES[point.signal]),
    );
    if (captureTimestamp === requestedTimestamp) return;
    requestedTimestamp = captureTimestamp;
    clearTimeout(timeoutId);
    requestController?.abort();
    if (captureTimestamp === renderedTimestamp) return setPlaceholder(null);
    if (!sensor.buffered.some(({ timestamp }) => timestamp === captureTimestamp))
      return setPlaceholder(renderEvictedCapture(sensor, timeline));
    charts.element.classList.toggle("pending", !isFollowingLatest);
    timeoutId = setTimeout(fetchCharts, isFollowingLatest ? 0 : DEBOUNCE_MS, captureTimestamp);
  }

  charts.element.hidden = true;
  return {
    element: renderCard("Capture", actions, diagnosisList, placeholderContainer, charts.element),
    render,
  };
}
