// Renders an update job: progress, result, and recall before and after training.

import { encodePath, sendRequest } from "../core/api.js";
import { createElement } from "../core/dom.js";
import { formatCount, formatPercent, formatEnumValue } from "../core/format.js";
import {
  renderMeter,
  renderModelLink,
  renderNotice,
  renderTableRow,
  renderTable,
  renderTag,
} from "./elements.js";
import { renderButton } from "./controls.js";

export const isJobFinished = (job) => job.state === "done" || job.state === "failed";

export function renderJobTitle(job) {
  const model = renderModelLink(job.model);
  if (job.removes != null) return ["Remove ", createElement("q.name", {}, job.removes), " from ", model];
  if (!job.teaches.length) return ["Create ", model];
  const labels =
    job.teaches.length > 3
      ? `${job.teaches.length} classes`
      : createElement("q.name", {}, job.teaches.join(", "));
  return ["Train ", model, " on ", labels];
}

export function renderJobTag(job) {
  if (job.state === "done")
    return job.promoted ? renderTag("Done", "good") : renderTag("Not activated", "warn");
  return renderTag(formatEnumValue(job.state), job.state === "failed" ? "bad" : "info");
}

export function renderJobReport(job, refresh) {
  if (!isJobFinished(job)) {
    const cancelJob = () => sendRequest("DELETE", encodePath`jobs/${job.job}`).finally(refresh);
    return createElement(
      "div.progress",
      { key: "progress" },
      createElement("progress", { value: job.progress || null, "aria-label": "Training" }),
      job.state === "queued" ? "Queued" : `Training, ${Math.floor(100 * job.progress)}%`,
      renderButton("Cancel job", cancelJob),
    );
  }
  if (job.state === "failed") return renderNotice("bad", `${job.detail} Nothing was changed.`);
  const skippedLabels = Object.entries(job.skipped).map(
    ([state, captureCount]) =>
      `${formatCount(captureCount, "capture")} (${formatEnumValue(state).toLowerCase()})`,
  );
  return [
    job.promoted
      ? renderNotice("good", `Version ${job.version} was created and activated.`)
      : renderNotice("warn", `Version ${job.version}: ${job.detail}`),
    skippedLabels.length > 0 && renderNotice("info", `Skipped: ${skippedLabels.join(", ")}.`),
    job.measured_on && [
      renderRecallTable(job),
      createElement("p.muted", {}, `Measured on ${job.measured_on}.`),
    ],
  ];
}

export const renderRecallMeter = (recall) =>
  recall == null
    ? createElement("span.muted", {}, "not measured")
    : renderMeter(recall, formatPercent(recall));

function renderRecallTable(job) {
  const rows = Object.entries(job.recall).map(([label, { before, after, windows: windowCount }]) => {
    const hasRegression = job.regressions.some((regression) => regression.label === label);
    return renderTableRow(
      label,
      [createElement("span.name", {}, label), " ", hasRegression && renderTag("Recall dropped", "warn")],
      before == null && after != null
        ? createElement("span.muted", {}, "new class")
        : renderRecallMeter(before),
      renderRecallMeter(after),
      windowCount,
    );
  });
  return renderTable("Recall before and after", ["Class", "Recall before", "Recall after", "Windows"], rows);
}
