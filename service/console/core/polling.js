// Polling and the connection status indicator.

import { ApiError } from "./api.js";
import { createElement, patchChildren } from "./dom.js";
import { formatTimestamp } from "./format.js";

const POLL_INTERVAL_MS = 2000;
// Back off in proportion to the load and render time, to limit the load on a busy service or a large fleet.
const BACKOFF_FACTOR = 10;
const MAX_BACKOFF_MS = 10_000;

/**
 * Calls `load(abortSignal)` and `render(data)` in a loop until `abortSignal` aborts or `render` returns true.
 * Pauses while the tab is hidden. Returns a function that restarts polling immediately.
 */
export function startPolling(abortSignal, { load, render, onError, intervalMs = POLL_INTERVAL_MS }) {
  let requestController, timeoutId;
  async function refresh() {
    clearTimeout(timeoutId);
    requestController?.abort();
    requestController = new AbortController();
    if (abortSignal.aborted || document.hidden) return;
    const requestSignal = AbortSignal.any([abortSignal, requestController.signal]);
    const startTime = performance.now();
    try {
      const data = await load(requestSignal);
      if (requestSignal.aborted || render(data) === true) return;
    } catch (error) {
      if (requestSignal.aborted) return;
      if (!(error instanceof ApiError)) reportError(error);
      onError(error);
    }
    const delayMs = Math.min(MAX_BACKOFF_MS, BACKOFF_FACTOR * (performance.now() - startTime));
    timeoutId = setTimeout(refresh, Math.max(intervalMs, delayMs));
  }
  document.addEventListener("visibilitychange", refresh, { signal: abortSignal });
  queueMicrotask(refresh);
  return refresh;
}

/**
 * Polls a page's data. `element` shows `content` once data has loaded, otherwise a loading or error state.
 * During an outage the last data stays visible, marked as stale.
 */
export function createPollingView(abortSignal, content, { load, render }) {
  const statusElement = createElement(
    "div",
    {},
    createElement("p.empty-state.loading", { role: "status" }, "Loading…"),
  );
  let lastRenderTimestamp = null;
  content.hidden = true;
  const refresh = startPolling(abortSignal, {
    load,
    render(data) {
      lastRenderTimestamp = Date.now() / 1000;
      content.hidden = false;
      patchChildren(statusElement);
      setConnectionStatus("live");
      render(data);
    },
    onError(error) {
      const isOutage = error.status === 0 || error.status >= 500 || error.status === 429;
      if (isOutage && lastRenderTimestamp) {
        setConnectionStatus(
          "down",
          `${error.message} Showing data from ${formatTimestamp(lastRenderTimestamp)}. Retrying…`,
        );
        return;
      }
      const title = { 403: "No access", 404: "Not found" }[error.status] ?? "This page cannot be loaded";
      const recoveryHint =
        error.status === 404 ? createElement("a", { href: "#/" }, "Go to the fleet") : "Retrying…";
      lastRenderTimestamp = null;
      content.hidden = true;
      setConnectionStatus(isOutage ? "down" : null);
      patchChildren(
        statusElement,
        createElement(
          "div.empty-state",
          { role: "alert" },
          createElement("h2", {}, title),
          createElement("p", {}, error.message),
          createElement("p", {}, recoveryHint),
        ),
      );
    },
  });
  return { element: createElement("div", {}, statusElement, content), refresh };
}

export function setConnectionStatus(state, message) {
  document.body.dataset.connection = state ?? "";
  patchChildren(document.getElementById("connection"), { live: "Live", down: "Disconnected" }[state]);
  patchChildren(document.getElementById("banner"), message);
}
