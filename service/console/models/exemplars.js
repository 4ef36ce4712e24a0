// Waveform thumbnails of a model version's exemplars, grouped by class.

import { getJson, encodePath } from "../core/api.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatCount, formatNumber } from "../core/format.js";
import { renderCard, renderNotice } from "../components/elements.js";

export function createExemplarsCard(abortSignal, name) {
  const body = createElement("div.stack");
  let requestedDigest = null;

  // Versions are immutable: fetch only when the digest changes, or after a failure.
  async function render({ version, digest, classes }) {
    if (digest === requestedDigest) return;
    requestedDigest = digest;
    patchChildren(body, createElement("p.empty-state.loading", {}, "Loading…"));
    try {
      const { exemplars } = await getJson(
        encodePath`models/${name}/exemplars?version=${version}`,
        abortSignal,
      );
      const getExemplars = (label) => exemplars.filter((exemplar) => exemplar.label === label);
      const classGroups = classes.map((label) => renderClassGroup(label, getExemplars(label)));
      if (digest === requestedDigest) patchChildren(body, classGroups);
    } catch (error) {
      if (digest !== requestedDigest) return;
      requestedDigest = null;
      patchChildren(body, renderNotice("bad", error.message));
    }
  }

  return {
    element: renderCard(
      "Exemplars",
      createElement("span.muted", {}, "Windows retained for later training, each scaled independently"),
      body,
    ),
    render,
  };
}

function renderClassGroup(label, exemplars) {
  const countLabel = formatCount(exemplars.length, "exemplar");
  return createElement(
    "figure",
    { key: label },
    createElement(
      "figcaption",
      {},
      createElement("span", {}, createElement("strong.name", {}, label), ` ${countLabel}`),
    ),
    createElement(
      "div.thumbnails",
      { role: "img", "aria-label": `Waveforms of ${countLabel} of ${label}` },
      exemplars.map(renderWaveformThumbnail),
    ),
  );
}

function renderWaveformThumbnail({ waveform: { low, high, seconds: durationSeconds }, sample_rate, rpm }) {
  const [minValue, maxValue] = [Math.min(...low), Math.max(...high)];
  const formatPoint = (value, x) =>
    `${x} ${((100 * (maxValue - value)) / (maxValue - minValue || 1)).toFixed(1)}`;
  const pathData = `M${[...high.map(formatPoint), ...low.map(formatPoint).reverse()].join("L")}Z`;
  const title = [
    formatNumber(durationSeconds, "s"),
    formatNumber(sample_rate, "Hz"),
    rpm && formatNumber(rpm, "rpm"),
  ]
    .filter(Boolean)
    .join(", ");
  return createElement(
    "span",
    { title },
    createElement(
      "svg",
      { viewBox: `0 0 ${low.length - 1} 100`, preserveAspectRatio: "none" },
      createElement("path", { d: pathData }),
    ),
  );
}
