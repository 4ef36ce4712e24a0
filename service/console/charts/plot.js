// uPlot wrapper: takes its size from the container and its colors from CSS custom properties.

import { createElement } from "../core/dom.js";
import { formatNumber } from "../core/format.js";

/** Width in pixels left of the plot area. charts.css uses the same width for the timeline rows. */
const GUTTER_WIDTH = 64;

export const getThemeColor = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export function buildAxis(overrides) {
  return {
    stroke: () => getThemeColor("muted"),
    font: `11px ${getThemeColor("font")}`,
    grid: { stroke: () => getThemeColor("grid"), width: 1 },
    ticks: { show: false },
    ...overrides,
  };
}

export function buildValueAxis(size = GUTTER_WIDTH) {
  return buildAxis({ size, space: 24, values: (_, ticks) => ticks.map((tick) => formatNumber(tick)) });
}

export function buildLineSeries(colorName, overrides) {
  return { stroke: () => getThemeColor(colorName), width: 1.5, ...overrides };
}

/** `options` are passed to uPlot. The element has role="img"; the caller sets its accessible name. */
export function createPlot(abortSignal, options) {
  const element = createElement("div.plot", { role: "img" });
  const getSize = () => ({ width: element.clientWidth || 300, height: options.height });
  const plot = new uPlot(
    { legend: { show: false }, ...options, ...getSize() },
    options.series.map(() => []),
    element,
  );
  const resizeObserver = new ResizeObserver(() => element.clientWidth && plot.setSize(getSize()));
  resizeObserver.observe(element);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(false, true), {
    signal: abortSignal,
  });
  abortSignal.addEventListener("abort", () => {
    resizeObserver.disconnect();
    plot.destroy();
  });
  return { element, plot };
}
