// Trend charts of a sensor's condition metrics: one chart per metric, with a shared time axis.

import { createElement, patchChildren } from "../core/dom.js";
import { formatNumber } from "../core/format.js";
import { buildAxis, getThemeColor, createPlot, buildLineSeries, buildValueAxis } from "./plot.js";

const SERIES_COLOR_COUNT = 4;
const TIME_TEMPLATE = "{HH}:{mm}";
// uPlot tick formats, as [minimum tick step in seconds, format].
const TICK_FORMATS = [
  [28 * 86400, "{MMM} {YYYY}"],
  [86400, "{D} {MMM}"],
  [3600, `{D} {MMM} ${TIME_TEMPLATE}`],
  [60, TIME_TEMPLATE],
  [1, `${TIME_TEMPLATE}:{ss}`],
  [0.001, "{mm}:{ss}.{fff}"],
];

const METRICS = [
  {
    title: "RMS",
    height: 130,
    getValues: (condition) => condition.rms,
    getUnit: (condition) => condition.unit,
  },
  { title: "Velocity", height: 64, getValues: (condition) => [condition.velocity], getUnit: () => "mm/s" },
  { title: "Crest factor", height: 64, getValues: (condition) => [condition.crest] },
  { title: "Kurtosis", height: 88, getValues: (condition) => [condition.kurtosis], hasTimeAxis: true },
];

export function createTrendCharts(abortSignal) {
  const charts = METRICS.map((metric) => createTrendChart(abortSignal, metric));
  return {
    elements: charts.map((chart) => chart.element),
    render: (sensor, timeline) => charts.forEach((chart) => chart.render(sensor, timeline)),
    renderReadout: (point) => charts.forEach((chart) => chart.renderReadout(point)),
  };
}

function createTrendChart(abortSignal, { title, height, getValues, getUnit, hasTimeAxis }) {
  let [timeRange, baseline] = [[0, 1], []];
  const [readout, legend] = [createElement("span"), createElement("span")];
  const { element, plot } = createPlot(abortSignal, {
    height,
    padding: [6, 0, hasTimeAxis ? 0 : 6, 0],
    cursor: { show: false },
    series: [{}],
    scales: {
      x: { range: () => timeRange },
      y: { range: (_, low, high) => [0, 1.1 * Math.max(high, ...baseline) || 1] },
    },
    axes: [
      buildAxis({ size: hasTimeAxis ? 24 : 0, space: 90, values: hasTimeAxis ? TICK_FORMATS : () => [] }),
      buildValueAxis(),
    ],
    hooks: { draw: [() => drawBaseline(plot, baseline)] },
  });
  const figure = createElement(
    "figure",
    {},
    createElement(
      "figcaption",
      {},
      createElement("span", {}, createElement("strong", {}, title), " ", readout),
      legend,
    ),
    element,
  );

  function render(sensor, timeline) {
    const latestCondition = timeline.points.at(-1).condition;
    const columns = [[], ...getValues(latestCondition).map(() => [])];
    const appendRow = (timestamp, values) =>
      columns.forEach((column, index) => column.push(index ? (values[index - 1] ?? null) : timestamp));
    timeline.points.forEach(({ timestamp, condition }, index) => {
      // Omit values whose unit differs from the latest capture's: they would plot as a spurious step.
      appendRow(timestamp, getUnit?.(condition) === getUnit?.(latestCondition) ? getValues(condition) : []);
      if (timeline.hasGapAfter(index)) appendRow(timestamp + timeline.interval, []);
    });
    const values = columns
      .slice(1)
      .flat()
      .filter((value) => value != null);
    figure.hidden = !values.length && !hasTimeAxis;
    timeRange = [timeline.start, timeline.end];
    baseline =
      title === "RMS" && sensor.baseline_ready && sensor.baseline_unit === latestCondition.unit
        ? sensor.baseline
        : [];
    setSeriesCount(plot, columns.length - 1);
    plot.setData(columns);
    patchChildren(
      legend,
      baseline.length > 0 &&
        createElement("span.dashed", {}, `baseline ${formatValueList(baseline, latestCondition.unit)}`),
    );
    const rangeDescription = values.length
      ? `from ${formatNumber(Math.min(...values))} to ${formatNumber(Math.max(...values))}`
      : "not measured";
    element.ariaLabel = `${title} over time, ${rangeDescription}`;
  }

  function renderReadout({ condition }) {
    const zoneSuffix = title === "Velocity" && condition.zone && `, zone ${condition.zone}`;
    const values = getValues(condition);
    const renderChannelValue = (value, index) =>
      createElement(
        "span.channel",
        { "data-series": index % SERIES_COLOR_COUNT },
        formatNumber(value, getUnit?.(condition)),
      );
    patchChildren(
      readout,
      values.length > 1 ? values.map(renderChannelValue) : formatNumber(values[0], getUnit?.(condition)),
      zoneSuffix,
    );
  }

  return { element: figure, render, renderReadout };
}

const formatValueList = (values, unit) => values.map((value) => formatNumber(value, unit)).join(", ");

function setSeriesCount(plot, seriesCount) {
  while (plot.series.length - 1 > seriesCount) plot.delSeries(plot.series.length - 1);
  while (plot.series.length - 1 < seriesCount) {
    const colorName = `series-${(plot.series.length - 1) % SERIES_COLOR_COUNT}`;
    plot.addSeries(
      buildLineSeries(colorName, { points: { size: 4, space: 12, fill: () => getThemeColor(colorName) } }),
    );
  }
}

function drawBaseline(plot, baseline) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.strokeStyle = getThemeColor("muted");
  ctx.lineWidth = uPlot.pxRatio;
  ctx.setLineDash([5 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
  ctx.beginPath();
  for (const rms of baseline) {
    const y = Math.round(plot.valToPos(rms, "y", true));
    ctx.moveTo(bbox.left, y);
    ctx.lineTo(bbox.left + bbox.width, y);
  }
  ctx.stroke();
  ctx.restore();
}
