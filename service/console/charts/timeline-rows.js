// Timeline rows above the trend charts: alarm level, each model's label, ISO zone and buffered captures.

import { createElement } from "../core/dom.js";
import { formatEnumValue } from "../core/format.js";

const LABEL_COLOR_COUNT = 5;
const ZONE_LEVELS = { A: "normal", B: "good", C: "alarm", D: "danger" };

export function buildTimelineRows(sensor, timeline) {
  const { points } = timeline;
  const bufferedTimestamps = new Set(sensor.buffered.map((capture) => capture.timestamp));
  const models = new Set(points.flatMap((point) => Object.keys(point.diagnoses)));
  const renderRow = (key, title, getValue, getStyle) => {
    const renderSegment = ({ value, firstIndex, lastIndex }) => {
      const [text, className] = getStyle(value);
      return createElement(
        "span",
        { class: className, style: timeline.getPositionStyle(timeline.getTimeRange(firstIndex, lastIndex)) },
        createElement("span", {}, text),
      );
    };
    return createElement(
      "div.timeline-row",
      { key, "data-row": key },
      createElement("span", { title }, title),
      createElement("div", {}, timeline.findRuns(getValue).map(renderSegment)),
    );
  };
  const getLevelStyle = (level) => [formatEnumValue(level), level];
  return [
    renderRow("level", "Level", createLevelLookup(sensor), getLevelStyle),
    [...models].map((model) =>
      renderRow(
        `model ${model}`,
        model,
        (point) => getDiagnosisKey(point, model),
        (value) => getDiagnosisStyle(value, sensor),
      ),
    ),
    points.some((point) => point.condition.zone) &&
      renderRow(
        "zone",
        "Zone",
        (point) => point.condition.zone,
        (zone) => [zone, ZONE_LEVELS[zone]],
      ),
    renderRow(
      "buffered",
      "Buffered",
      (point) => bufferedTimestamps.has(point.timestamp) || null,
      () => ["Available for charts and training", "buffered"],
    ),
  ];
}

/** A predicted label is prefixed with `=`, so that it cannot collide with a signal state or "anomaly". */
function getDiagnosisKey({ diagnoses, signal: signalState }, model) {
  if (!Object.hasOwn(diagnoses, model)) return null;
  const { label, unfamiliar: isNovelCapture } = diagnoses[model];
  return label == null ? signalState : isNovelCapture ? "anomaly" : `=${label}`;
}

function getDiagnosisStyle(value, sensor) {
  if (!value.startsWith("=")) return [formatEnumValue(value), value === "anomaly" ? "novel" : "off"];
  const label = value.slice(1);
  if (sensor.healthy_labels.includes(label)) return [label, "normal"];
  const labelHash = [...label].reduce((total, character) => total + character.codePointAt(0), 0);
  return [label, `label-${labelHash % LABEL_COLOR_COUNT}`];
}

/** Returns a function that derives the alarm level at a history point from the sensor's `events`. */
function createLevelLookup({ events }) {
  const appliesToPoint = (point, { event, timestamp, after }) =>
    event === "level" ? timestamp <= point.timestamp : event === "reset" && after < point.timestamp;
  return (point) => events.findLast((event) => appliesToPoint(point, event))?.level ?? "normal";
}
