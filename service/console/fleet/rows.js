// Renders one sensor as a row of the fleet table.

import { createElement } from "../core/dom.js";
import { formatTimestamp, formatNumber } from "../core/format.js";
import { renderSensorLink } from "../components/elements.js";
import {
  renderStatusTags,
  needsAcknowledgment,
  renderSensorBadge,
  formatDiagnosis,
  getStatusReason,
} from "../components/status.js";

export const COLUMN_HEADINGS = ["Level", "Sensor", "Reason", "Since", "Latest diagnosis", "RMS", "Last seen"];

export function renderSensorRow(sensor) {
  const { latest, rms_ratio: rmsRatio } = sensor;
  const renderCell = (className, heading, ...content) =>
    createElement(`td.${className}`, { "data-heading": heading }, content);
  return createElement(
    "tr",
    { key: sensor.id, "data-level": sensor.alarm, class: needsAcknowledgment(sensor) && "unacknowledged" },
    createElement("td.state", {}, renderSensorBadge(sensor)),
    createElement("th", { scope: "row" }, renderSensorLink(sensor.id)),
    createElement(
      "td.reason",
      {},
      createElement("span.tags", {}, renderStatusTags(sensor)),
      getStatusReason(sensor),
    ),
    renderCell("since", "Since", sensor.alarm !== "normal" && formatTimestamp(sensor.since)),
    renderCell(
      "name",
      "Latest",
      Object.values(latest?.diagnoses ?? {}).map((diagnosis) =>
        createElement("div", {}, formatDiagnosis(diagnosis)),
      ),
    ),
    renderCell(
      "rms",
      "RMS",
      latest && formatNumber(Math.max(...latest.condition.rms), latest.condition.unit),
      rmsRatio != null &&
        createElement("small", { title: "Ratio to the baseline RMS" }, ` ${rmsRatio.toFixed(1)}×`),
    ),
    renderCell("last-seen", "Last seen", latest && formatTimestamp(sensor.last_seen)),
  );
}
