// Card with the trend charts and the selected time range.

import { buildTimelineRows } from "../charts/timeline-rows.js";
import { createTrendCharts } from "../charts/trend.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatCount, formatTimestamp } from "../core/format.js";
import { renderCard } from "../components/elements.js";
import { renderButton, renderSelect } from "../components/controls.js";
import { isNovel } from "../components/status.js";

const HISTORY_LENGTH_OPTIONS = [
  [100, "Last 100 captures"],
  [500, "Last 500 captures"],
  [1_000_000, "Full history"],
];
// Novelty scores fluctuate around the threshold, so runs at most this many captures apart are merged.
const MAX_NOVELTY_GAP_CAPTURES = 3;

const createRangeFilter =
  ([start, end]) =>
  ({ timestamp }) =>
    start <= timestamp && timestamp <= end;

export function createTrendCard(abortSignal, picker, { reload, onTrain }) {
  const lengthSelect = renderSelect(
    { "aria-label": "Trend length", onchange: reload },
    HISTORY_LENGTH_OPTIONS,
    500,
  );
  const [timelineRows, selectionBar] = [
    createElement("div.timeline-rows", { "aria-hidden": "true" }),
    createElement("div.selection"),
  ];
  const charts = createTrendCharts(abortSignal);
  const helpText =
    "Click a capture, or drag to select a time range. With the keyboard: arrows move, Shift selects, Escape clears.";
  const element = renderCard(
    "Trend",
    lengthSelect,
    selectionBar,
    createElement("div.trend", {}, timelineRows, charts.elements, picker.element),
    createElement("p.muted", { id: "picker-help" }, helpText),
  );

  function render(sensor, timeline) {
    patchChildren(timelineRows, buildTimelineRows(sensor, timeline));
    charts.render(sensor, timeline);
    picker.render(timeline);
  }

  function renderSelection(sensor, timeline) {
    charts.renderReadout(timeline.points[timeline.findNearestIndex(picker.selectedTimestamp ?? Infinity)]);
    patchChildren(
      selectionBar,
      picker.selectedRange
        ? renderRangeActions(sensor, picker.selectedRange)
        : renderSelectionShortcuts(sensor, timeline),
    );
  }

  function renderRangeActions(sensor, selectedRange) {
    const bufferedCount = sensor.buffered.filter(createRangeFilter(selectedRange)).length;
    const captureCount = Math.max(
      bufferedCount,
      sensor.history.filter(createRangeFilter(selectedRange)).length,
    );
    const bufferedLabel = bufferedCount === captureCount && bufferedCount ? "all" : bufferedCount || "none";
    return [
      createElement(
        "span",
        {},
        createElement("strong", {}, `${formatCount(captureCount, "capture")} selected`),
        `, ${formatTimestamp(selectedRange[0])} to ${formatTimestamp(selectedRange[1])}; ${bufferedLabel} buffered`,
      ),
      renderButton("Clear", () => selectAndFocus(null)),
      renderButton("Label time range", () => onTrain(selectedRange, bufferedCount), {
        variant: "primary",
        disabled: !bufferedCount,
      }),
    ];
  }

  function renderSelectionShortcuts(sensor, timeline) {
    const novelRun = findLastNovelRun(timeline);
    const renderShortcut = (text, startTimestamp, endTimestamp) =>
      renderButton(text, () => selectAndFocus(endTimestamp, startTimestamp));
    return [
      createElement("span", {}, "To train on a known condition, select its time range and label it."),
      novelRun &&
        renderShortcut(
          "Select anomaly",
          timeline.timestamps[novelRun.firstIndex],
          timeline.timestamps[novelRun.lastIndex],
        ),
      picker.selectedTimestamp != null &&
        renderShortcut(
          "Select from here to the latest",
          picker.selectedTimestamp,
          timeline.timestamps.at(-1),
        ),
    ];
  }

  // Re-rendering removes the clicked button, so move the focus explicitly.
  function selectAndFocus(...timestamps) {
    picker.setSelection(...timestamps);
    (selectionBar.querySelector(".primary:enabled") ?? picker.element).focus({ preventScroll: true });
  }

  return { element, render, renderSelection, getHistoryLength: () => lengthSelect.value };
}

function findLastNovelRun(timeline) {
  const runs = timeline.findRuns((point) => isNovel(point) || null);
  const firstRun = runs.findLast(
    (run, index) => !index || run.firstIndex - runs[index - 1].lastIndex - 1 > MAX_NOVELTY_GAP_CAPTURES,
  );
  return firstRun && { firstIndex: firstRun.firstIndex, lastIndex: runs.at(-1).lastIndex };
}
