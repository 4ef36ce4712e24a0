// Cards for the diagnosis of an uploaded file and its evidence.

import { createElement } from "../core/dom.js";
import { formatNumber, formatPercent, formatEnumValue } from "../core/format.js";
import {
  renderCard,
  renderDefinitionList,
  renderMeter,
  renderModelLink,
  renderNotice,
  renderTableRow,
  renderTable,
} from "../components/elements.js";
import { SIGNAL_STATE_MESSAGES } from "../components/status.js";

export function renderDiagnosisCard({ signal: signalState, diagnoses, condition }) {
  return renderCard(
    "Diagnosis",
    null,
    signalState !== "ok" && renderNotice("warn", SIGNAL_STATE_MESSAGES[signalState]),
    Object.entries(diagnoses).map(([model, diagnosis]) => renderModelDiagnosis(model, diagnosis)),
    renderDefinitionList([
      ["RMS", condition.rms.map((rms) => formatNumber(rms, condition.unit)).join(", ")],
      ["Crest factor", formatNumber(condition.crest)],
      ["Kurtosis", formatNumber(condition.kurtosis)],
      condition.velocity != null && ["Velocity", formatNumber(condition.velocity, "mm/s")],
    ]),
  );
}

function renderModelDiagnosis(
  model,
  { version, label, confidence, probabilities, unfamiliar: isNovelCapture },
) {
  const headline = label == null ? "No diagnosis" : isNovelCapture ? "Anomaly" : label;
  const sortedProbabilities = Object.entries(probabilities ?? {}).sort((a, b) => b[1] - a[1]);
  const renderProbability = ([name, probability]) => [
    createElement("dt.name", {}, name),
    createElement("dd", {}, renderMeter(probability, formatPercent(probability))),
  ];
  return [
    createElement(
      "div",
      {},
      createElement("p.headline.name", {}, headline),
      createElement(
        "p.muted",
        {},
        confidence != null && !isNovelCapture ? `${formatPercent(confidence)} by ` : "By ",
        renderModelLink(model),
        ` version ${version}`,
      ),
    ),
    isNovelCapture &&
      renderNotice(
        "warn",
        `The signal is unlike the model's training data. The nearest class is ${label}, which may be wrong.`,
      ),
    confidence != null && createElement("dl.probabilities", {}, sortedProbabilities.map(renderProbability)),
  ];
}

export function renderEvidenceCard({ stated_rpm, found_rpm, faults }) {
  const rows = faults.map(
    ({ fault, band, expected_hz, lines_found, lines_expected, sideband_spacing_hz, lines }) => {
      const formatMaxLevel = (getLevelDb) => formatNumber(Math.max(0, ...lines.map(getLevelDb)), "dB");
      return renderTableRow(
        fault,
        formatEnumValue(fault),
        formatNumber(expected_hz, "Hz"),
        renderMeter(lines_found / lines_expected, `${lines_found} of ${lines_expected}`),
        formatMaxLevel((line) => line.height_db),
        `${formatMaxLevel((line) => Math.max(line.lower_sideband_db, line.upper_sideband_db))} at ±${formatNumber(sideband_spacing_hz, "Hz")}`,
        `${formatNumber(band.low_hz)}–${formatNumber(band.high_hz, "Hz")}`,
      );
    },
  );
  const speedDescription = `The nominal running speed is ${formatNumber(stated_rpm, "rpm")}${found_rpm ? `, and the measured speed is ${formatNumber(found_rpm, "rpm")}` : ""}.`;
  return renderCard(
    "Evidence",
    null,
    renderTable(
      "Fault lines",
      ["Fault", "Fault frequency", "Lines detected", "Highest line", "Highest sideband", "Band"],
      rows,
    ),
    createElement(
      "p.muted",
      {},
      `Line heights are relative to the local noise floor. ${speedDescription} Healthy machines also show lines, so a single line does not prove a fault.`,
    ),
  );
}
