// Fleet filters. The view state is stored in the URL, so it persists across reloads and can be shared.

import { formatEnumValue } from "../core/format.js";
import { ALARM_LEVELS, hasBadSignal, isNovel, needsAcknowledgment } from "../components/status.js";
import { getModelReferences } from "../components/model-usage.js";

export const LEVEL_FILTERS = ALARM_LEVELS.map((level) => ({
  id: level,
  label: formatEnumValue(level),
  predicate: (sensor) => sensor.alarm === level,
}));

export const STATUS_FILTERS = [
  { id: "unacknowledged", label: "Unacknowledged", predicate: needsAcknowledgment },
  { id: "unfamiliar", label: "Anomaly", predicate: (sensor) => isNovel(sensor.latest) },
  { id: "silent", label: "Silent", predicate: (sensor) => sensor.silent },
  { id: "signal", label: "Bad signal", predicate: hasBadSignal },
];

export function readViewState() {
  const query = new URLSearchParams(location.hash.split("?")[1]);
  const page = Math.max(1, parseInt(query.get("page")) || 1);
  return { search: query.get("search") ?? "", level: query.get("level"), mark: query.get("mark"), page };
}

export function writeViewState(viewState) {
  const query = new URLSearchParams(Object.entries(viewState).filter(([, value]) => value && value !== 1));
  history.replaceState(null, "", query.size ? `#/?${query}` : "#/");
}

export function filterSensors(sensors, { search, level, mark: statusFilterId }) {
  const activeFilters = [...LEVEL_FILTERS, ...STATUS_FILTERS].filter(
    ({ id }) => id === level || id === statusFilterId,
  );
  const terms = search.toLowerCase().split(/\s+/).filter(Boolean);
  return sensors.filter(
    (sensor) =>
      activeFilters.every(({ predicate }) => predicate(sensor)) &&
      (!terms.length || matchesSearchTerms(sensor, terms)),
  );
}

function matchesSearchTerms(sensor, terms) {
  const labels = Object.values(sensor.latest?.diagnoses ?? {}).map((diagnosis) => diagnosis.label);
  const searchableText = [sensor.id, sensor.reason, ...getModelReferences(sensor), ...labels]
    .join(" ")
    .toLowerCase();
  return terms.every((term) => searchableText.includes(term));
}
