// Sensor status rendering. Color is always paired with text, and alarm levels also with a shape.

import { CHOICES } from "../core/choices.js";
import { createElement } from "../core/dom.js";
import { formatTimestamp, formatPercent, formatEnumValue } from "../core/format.js";
import { renderTag } from "./elements.js";

export const ALARM_LEVELS = ["danger", "alarm", "watch", "normal"];

export const SIGNAL_STATE_MESSAGES = CHOICES.signal_messages;

export const renderLevelBadge = (level) => createElement(`span.level.${level}`, {}, formatEnumValue(level));

export const hasBadSignal = ({ latest }) => latest != null && !["ok", "machine_off"].includes(latest.signal);

export const isNovel = (point) =>
  Object.values(point?.diagnoses ?? {}).some((diagnosis) => diagnosis.unfamiliar);

export const needsAcknowledgment = (sensor) => sensor.alarm !== "normal" && !sensor.acknowledged;

/** A sensor at level "normal" with no usable captures gets a distinct badge, so it does not look healthy. */
export function renderSensorBadge(sensor) {
  const isUnmonitored = sensor.silent || sensor.refusal || !sensor.latest || hasBadSignal(sensor);
  if (!isUnmonitored || sensor.alarm !== "normal") return renderLevelBadge(sensor.alarm);
  return createElement("span.level.unmonitored", {}, sensor.latest ? "Normal" : "No data");
}

export function renderStatusTags(sensor) {
  const { latest } = sensor;
  return [
    sensor.silent && renderTag("Silent", "warn"),
    sensor.refusal && renderTag("Rejected", "warn"),
    hasBadSignal(sensor) && renderTag(`Bad signal: ${formatEnumValue(latest.signal).toLowerCase()}`, "warn"),
    latest?.signal === "machine_off" && renderTag("Stopped"),
    isNovel(latest) && renderTag("Anomaly", "novel"),
    sensor.acknowledged && renderTag("Acknowledged"),
    latest?.signal === "ok" && !sensor.baseline_ready && renderTag("Measuring baseline"),
  ];
}

/** Returns the reason that `sensor` needs attention, or null. */
export function getStatusReason(sensor) {
  const rejectionMessage = sensor.refusal && `The latest capture had no effect. ${sensor.refusal}`;
  if (!sensor.latest) return rejectionMessage ?? "No capture has been diagnosed yet.";
  const timeoutMessage =
    sensor.silent && `No capture has arrived since ${formatTimestamp(sensor.last_seen)}.`;
  return (
    [sensor.reason ?? SIGNAL_STATE_MESSAGES[sensor.latest.signal], rejectionMessage, timeoutMessage]
      .filter(Boolean)
      .join(" ") || null
  );
}

/** For a novel capture, `label` is only the nearest class, so it is not presented as the diagnosis. */
export function formatDiagnosis({ label, confidence, unfamiliar: isNovelCapture }) {
  if (label == null) return "not diagnosed";
  if (isNovelCapture) return `anomaly (nearest: ${label})`;
  return confidence == null ? label : `${label} ${formatPercent(confidence)}`;
}
