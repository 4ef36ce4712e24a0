// Card for the update job started from this sensor: progress, recall, and a prompt to assign its model.

import { getJson, encodePath } from "../core/api.js";
import { createElement, patchChildren } from "../core/dom.js";
import { startPolling } from "../core/polling.js";
import { renderCard, getModelName, renderNotice } from "../components/elements.js";
import { renderButton, showToast } from "../components/controls.js";
import { isJobFinished, renderJobReport, renderJobTag, renderJobTitle } from "../components/job.js";
import { getModelReferences } from "../components/model-usage.js";
import { assignModels } from "./settings.js";

const JOB_POLL_INTERVAL_MS = 400;

export function createUpdateCard(abortSignal, id, reload) {
  // Stored in sessionStorage, so that the prompt persists across navigation and reloads.
  const storageKey = `rotorwatch.lesson.${id}`;
  const element = createElement("div", { tabindex: -1 });
  let trackedJob = JSON.parse(sessionStorage.getItem(storageKey));
  let [job, sensor] = [null, null];

  const refresh = startPolling(abortSignal, {
    intervalMs: JOB_POLL_INTERVAL_MS,
    load: (abortSignal) => trackedJob && getJson(encodePath`jobs/${trackedJob.id}`, abortSignal),
    render(loadedJob) {
      job = loadedJob;
      renderUpdate();
      return !job || isJobFinished(job);
    },
    onError: (error) => error.status === 404 && trackJob(null),
  });

  async function trackJob(nextJob) {
    trackedJob = nextJob;
    if (trackedJob) sessionStorage.setItem(storageKey, JSON.stringify(trackedJob));
    else sessionStorage.removeItem(storageKey);
    await refresh();
    if (trackedJob) element.focus();
  }

  function renderAssignmentPrompt() {
    const { model, source } = trackedJob;
    if (!job.promoted) {
      return (
        job.state === "done" &&
        createElement(
          "p",
          {},
          createElement("a", { href: encodePath`#/models/${model}` }, "Review its versions"),
        )
      );
    }
    if (getModelReferences(sensor).includes(model))
      return renderNotice("info", `${model} monitors this sensor.`);
    // A fork replaces its source model, which would otherwise keep reporting the signal as novel.
    const isReplaced = (reference) =>
      getModelName(reference) === model ||
      (source != null && getModelName(reference) === getModelName(source));
    const replacedReferences = getModelReferences(sensor).filter(isReplaced);
    const placementText = replacedReferences.length
      ? `in place of ${replacedReferences.join(" and ")}`
      : `alongside ${getModelReferences(sensor).join(" and ")}`;
    async function assignModel() {
      await assignModels(id, (references) => [
        ...references.filter((reference) => !isReplaced(reference)),
        model,
      ]);
      showToast(`${model} monitors this sensor from its next capture.`);
      element.focus();
      await reload();
    }
    const message = createElement(
      "span",
      {},
      `This sensor does not use ${model} yet. It would run ${placementText}.`,
    );
    return createElement(
      "div.selection",
      { key: "assignment-prompt" },
      message,
      renderButton("Use for this sensor", assignModel, { variant: "primary" }),
    );
  }

  function renderUpdate() {
    if (!job || !sensor) return patchChildren(element);
    const actions = isJobFinished(job) && renderButton("Dismiss", () => trackJob(null));
    const title = createElement("p", { role: "status" }, renderJobTag(job), " ", renderJobTitle(job));
    patchChildren(
      element,
      renderCard("Update", actions, title, renderJobReport(job, refresh), renderAssignmentPrompt()),
    );
  }

  function render(latestSensor) {
    sensor = latestSensor;
    renderUpdate();
  }

  return { element, trackJob, render };
}
