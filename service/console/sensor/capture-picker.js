// Selects a capture or a time range on the trend, by pointer or keyboard. The selection is stored as
// timestamps, not indices, so it is unaffected by new captures.

import { createElement, patchChildren } from "../core/dom.js";
import { formatTimestamp } from "../core/format.js";
import { formatDiagnosis } from "../components/status.js";

const STEP_BY_KEY = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  PageDown: -10,
  PageUp: 10,
  Home: -Infinity,
  End: Infinity,
};
const DRAG_THRESHOLD_PIXELS = 4;

export class CapturePicker {
  /** Timestamp of the selected capture, or null to follow the latest. */
  selectedTimestamp = null;
  /** Fixed end of the selected range. The other end is `selectedTimestamp`. */
  #anchorTimestamp = null;
  #dragState = null;
  #timeline = null;

  constructor(onChange) {
    this.onChange = onChange;
    this.element = createElement("div.picker", {
      tabindex: 0,
      role: "slider",
      "aria-label": "Capture",
      "aria-describedby": "picker-help",
      "aria-valuemin": 1,
      onkeydown: (event) => this.#handleKeyDown(event),
      onpointerdown: (event) => this.#handlePointerDown(event),
      onpointermove: (event) => this.#handlePointerMove(event),
      onpointerup: (event) => this.#handlePointerUp(event),
      onlostpointercapture: () => (this.#dragState = null),
    });
  }

  get isDragging() {
    return this.#dragState != null;
  }

  /** Inclusive [start, end] timestamps, or null if no range is selected. */
  get selectedRange() {
    return this.#anchorTimestamp == null
      ? null
      : [this.#anchorTimestamp, this.selectedTimestamp].sort((a, b) => a - b);
  }

  setSelection(selectedTimestamp, anchorTimestamp = null) {
    this.selectedTimestamp = selectedTimestamp;
    this.#anchorTimestamp = anchorTimestamp;
    this.render(this.#timeline);
    this.onChange();
  }

  render(timeline) {
    this.#timeline = timeline;
    const { element, selectedRange, selectedTimestamp } = this;
    const index = this.#getSelectedIndex();
    const { timestamp, diagnoses } = timeline.points[index];
    const rangeDescription =
      selectedRange &&
      `Selected from ${formatTimestamp(selectedRange[0])} to ${formatTimestamp(selectedRange[1])}`;
    element.ariaValueMax = timeline.points.length;
    element.ariaValueNow = index + 1;
    element.ariaValueText =
      selectedTimestamp == null
        ? "Latest capture"
        : [formatTimestamp(timestamp), ...Object.values(diagnoses).map(formatDiagnosis), rangeDescription]
            .filter(Boolean)
            .join(". ");
    const isVisible =
      selectedTimestamp != null && (selectedRange?.[1] ?? selectedTimestamp) >= timeline.start;
    patchChildren(
      element,
      isVisible &&
        selectedRange &&
        createElement("div.time-range", {
          style: timeline.getPositionStyle(
            timeline.getTimeRange(...selectedRange.map((timestamp) => timeline.findNearestIndex(timestamp))),
          ),
        }),
      isVisible &&
        createElement("span.selected-capture", {
          style: timeline.getPositionStyle([selectedTimestamp, selectedTimestamp]),
        }),
    );
  }

  #getSelectedIndex() {
    return this.#timeline.findNearestIndex(this.selectedTimestamp ?? Infinity);
  }

  #handleKeyDown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") this.setSelection(null);
    if (!Object.hasOwn(STEP_BY_KEY, event.key)) return;
    event.preventDefault();
    const { timestamps } = this.#timeline;
    const currentIndex = this.#getSelectedIndex();
    const targetIndex = Math.max(0, Math.min(timestamps.length - 1, currentIndex + STEP_BY_KEY[event.key]));
    this.setSelection(
      timestamps[targetIndex],
      event.shiftKey ? (this.#anchorTimestamp ?? timestamps[currentIndex]) : null,
    );
  }

  #getTimestampAt({ clientX }) {
    const { left, width } = this.element.getBoundingClientRect();
    const { start, end, timestamps } = this.#timeline;
    return timestamps[this.#timeline.findNearestIndex(start + ((clientX - left) / width) * (end - start))];
  }

  #handlePointerDown(event) {
    if (event.button !== 0) return;
    this.element.setPointerCapture(event.pointerId);
    this.#dragState = { x: event.clientX, timestamp: this.#getTimestampAt(event), hasMoved: false };
  }

  #handlePointerMove(event) {
    const dragState = this.#dragState;
    if (dragState && (dragState.hasMoved ||= Math.abs(event.clientX - dragState.x) > DRAG_THRESHOLD_PIXELS))
      this.setSelection(this.#getTimestampAt(event), dragState.timestamp);
  }

  #handlePointerUp(event) {
    if (this.#dragState?.hasMoved === false)
      this.setSelection(
        this.#dragState.timestamp,
        event.shiftKey ? (this.#anchorTimestamp ?? this.selectedTimestamp) : null,
      );
  }
}
