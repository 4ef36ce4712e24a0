// Page that lists recent update jobs, newest first.

import { getJson } from "../core/api.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatTimestamp, formatNumber } from "../core/format.js";
import { createPollingView } from "../core/polling.js";
import { renderEmptyState, renderPageHeader } from "../components/elements.js";
import { renderJobReport, renderJobTag, renderJobTitle } from "../components/job.js";

export function createJobsPage(abortSignal) {
  const jobList = createElement("section.card.flush");
  const renderNoJobs = () =>
    renderEmptyState(
      "No updates yet",
      createElement(
        "p",
        {},
        "Select a time range on a sensor's trend and label it. The training job appears here.",
      ),
    );
  const pollingView = createPollingView(abortSignal, jobList, {
    load: (abortSignal) => getJson("jobs", abortSignal),
    render: ({ jobs }) => patchChildren(jobList, jobs.length ? jobs.map(renderJob) : renderNoJobs()),
  });

  function renderJob(job) {
    const durationSuffix =
      job.finished && job.started && `, took ${formatNumber(job.finished - job.started, "s")}`;
    const report = createElement("div.stack.tight", {}, renderJobReport(job, pollingView.refresh));
    return createElement(
      "article.job",
      { key: job.job },
      createElement(
        "header",
        {},
        createElement("span", {}, renderJobTag(job)),
        createElement("span", {}, renderJobTitle(job)),
        createElement("span.muted", {}, formatTimestamp(job.created), durationSuffix),
      ),
      job.state === "done"
        ? createElement(
            "details",
            {},
            createElement(
              "summary",
              {},
              `Version ${job.version}: ${job.promoted ? "recall" : "why it was not activated"}`,
            ),
            report,
          )
        : report,
    );
  }

  return createElement("div", {}, renderPageHeader("Jobs"), pollingView.element);
}
