// Waveform and envelope spectrum charts of a capture, with markers at the bearing fault frequencies.

import { CHOICES } from "../core/choices.js";
import { createElement, patchChildren } from "../core/dom.js";
import { formatNumber, formatEnumValue } from "../core/format.js";
import { renderButton } from "../components/controls.js";
import { buildAxis, getThemeColor, createPlot, buildLineSeries, buildValueAxis } from "./plot.js";

const FAULT_NAMES = CHOICES.fault_types.map(({ name }) => name);
const LABEL_ROW_HEIGHT = 12;

// theme.css overrides a fault's color where the light or the dark theme needs more contrast.
for (const { name, color } of CHOICES.fault_types) {
  if (!getThemeColor(name)) document.documentElement.style.setProperty(`--${name}`, color);
}

export function createCaptureCharts(abortSignal) {
  let markers = [];
  const hiddenFaults = new Set();
  const isMarkerVisible = ({ fault }) => !hiddenFaults.has(fault);
  const waveform = createZoomableChart(abortSignal, "s", {
    height: 170,
    scales: {
      y: {
        range: (_, low, high) => (low < high ? uPlot.rangeNum(low, high, 0.1, true) : [low - 1, low + 1]),
      },
    },
    series: [{}, buildLineSeries("series-0", { width: 1 }), buildLineSeries("series-0", { width: 1 })],
    bands: [{ series: [1, 2], fill: () => getThemeColor("series-0") }],
  });
  const spectrum = createZoomableChart(abortSignal, "Hz", {
    height: 270,
    padding: [FAULT_NAMES.length * LABEL_ROW_HEIGHT + 4, 16, 0, 0],
    series: [{}, buildLineSeries("text", { width: 1 })],
    scales: { y: { range: (_, low, high) => [0, 1.05 * high || 1] } },
    hooks: { drawAxes: [(plot) => drawMarkers(plot, markers.filter(isMarkerVisible))] },
  });
  const [legend, hintElement] = [createElement("div.chips.markers"), createElement("p.muted")];

  function renderLegend() {
    const renderChip = (fault) => {
      const faultMarkers = markers.filter((marker) => marker.fault === fault);
      const detectedCount = faultMarkers.filter((marker) => marker.found).length;
      const toggleFault = () => {
        if (!hiddenFaults.delete(fault)) hiddenFaults.add(fault);
        spectrum.plot.redraw(false);
        renderLegend();
      };
      const style = { cssText: `--fault-color: var(--${fault})` };
      const attributes = { key: fault, style, "aria-pressed": String(!hiddenFaults.has(fault)) };
      return (
        faultMarkers.length > 0 &&
        renderButton(
          `${formatEnumValue(fault)}: ${detectedCount} of ${faultMarkers.length} lines`,
          toggleFault,
          attributes,
        )
      );
    };
    patchChildren(legend, FAULT_NAMES.map(renderChip));
  }

  function render(charts) {
    const { low, high, seconds: durationSeconds, channel } = charts.waveform;
    const peak = Math.max(...high, -Math.min(...low));
    const description = `channel ${channel}, ${formatNumber(charts.sample_rate, "Hz")}, peak ${formatNumber(peak, charts.unit)}`;
    waveform.render("Waveform", description, [
      low.map((_, index) => (index * durationSeconds) / low.length),
      high,
      low,
    ]);
    markers = charts.markers;
    spectrum.element.hidden = !charts.spectrum;
    if (charts.spectrum) {
      const { band, step_hz, depths } = charts.spectrum;
      const description = `${formatNumber(band.low_hz)}–${formatNumber(band.high_hz, "Hz")} band${charts.rpm ? `, ${formatNumber(charts.rpm, "rpm")}` : ""}`;
      spectrum.render("Envelope spectrum", description, [depths.map((_, index) => index * step_hz), depths]);
    }
    renderLegend();
    patchChildren(hintElement, getSpectrumHint(charts));
  }

  function resetZoom() {
    waveform.resetZoom();
    spectrum.resetZoom();
  }

  return {
    element: createElement("div.stack.tight", {}, waveform.element, spectrum.element, legend, hintElement),
    render,
    resetZoom,
  };
}

function getSpectrumHint({ spectrum, markers }) {
  if (!spectrum) return "The capture is too short or too flat for an envelope spectrum.";
  if (!markers.length)
    return "Fault markers require the running speed, the bearing, and enough shaft revolutions.";
  return "Solid markers are detected lines; dotted ones are expected but not detected. A single line does not prove a fault. Drag across a chart to zoom.";
}

/** Creates a chart that keeps its zoom range when its data changes. */
function createZoomableChart(abortSignal, unit, options) {
  let zoomRange = null;
  const [caption, readout] = [createElement("span"), createElement("span.readout")];
  const resetZoom = () => {
    zoomRange = null;
    setPlotData(plot.data);
  };
  const resetButton = renderButton("Zoom out", resetZoom, { variant: "link", hidden: true });
  const { element, plot } = createPlot(abortSignal, {
    padding: [8, 16, 0, 0],
    ...options,
    scales: { x: { time: false }, ...options.scales },
    axes: [
      buildAxis({
        size: 24,
        space: 70,
        values: (_, ticks) => ticks.map((tick) => `${+tick.toPrecision(6)} ${unit}`),
      }),
      buildValueAxis(48),
    ],
    cursor: {
      y: false,
      points: { show: false },
      drag: { setScale: false, dist: 4 },
      bind: { dblclick: () => resetZoom },
    },
    hooks: {
      ...options.hooks,
      setCursor: [
        ({ cursor: { idx }, data }) =>
          patchChildren(
            readout,
            idx != null && `${data[0][idx]?.toPrecision(4)} ${unit}: ${formatNumber(data[1][idx])}`,
          ),
      ],
      setSelect: [
        ({ select: { left, width } }) => {
          zoomRange = { min: plot.posToVal(left, "x"), max: plot.posToVal(left + width, "x") };
          plot.setSelect({ width: 0 }, false);
          setPlotData(plot.data);
        },
      ],
    },
  });

  function setPlotData(data) {
    plot.setData(data, !zoomRange);
    if (zoomRange) plot.setScale("x", zoomRange);
    resetButton.hidden = !zoomRange;
  }

  function render(title, description, data) {
    patchChildren(caption, createElement("strong", {}, title), " ", description);
    element.ariaLabel = `${title}: ${description}`;
    setPlotData(data);
  }

  return {
    element: createElement(
      "figure",
      {},
      createElement("figcaption", {}, caption, readout, resetButton),
      element,
    ),
    plot,
    render,
    resetZoom,
  };
}

function drawMarkers(plot, markers) {
  const { ctx, bbox } = plot;
  const pixelRatio = uPlot.pxRatio;
  const [lastLabelXByFault, solidLineXs] = [{}, []];
  ctx.save();
  Object.assign(ctx, {
    font: `600 ${10 * pixelRatio}px ${getThemeColor("font")}`,
    textAlign: "center",
    textBaseline: "bottom",
  });
  for (const { fault, harmonic, hertz: frequencyHz, found: isDetected } of markers) {
    const x = Math.round(plot.valToPos(frequencyHz, "x", true));
    if (!(x >= bbox.left && x <= bbox.left + bbox.width)) continue;
    ctx.strokeStyle = ctx.fillStyle = getThemeColor(fault);
    if (x - (lastLabelXByFault[fault] ?? -Infinity) > 20 * pixelRatio) {
      lastLabelXByFault[fault] = x;
      const labelOffset =
        (FAULT_NAMES.length - 1 - FAULT_NAMES.indexOf(fault)) * LABEL_ROW_HEIGHT * pixelRatio;
      ctx.fillText(`${fault[0].toUpperCase()}${harmonic}`, x, bbox.top - labelOffset);
    }
    // Where two faults' markers overlap, use the color of the higher-scoring fault, which is first in `markers`.
    if (solidLineXs.some((solidX) => Math.abs(solidX - x) <= 2 * pixelRatio)) continue;
    if (isDetected) solidLineXs.push(x);
    ctx.globalAlpha = isDetected ? 0.5 : 0.7;
    ctx.lineWidth = (isDetected ? 3 : 1) * pixelRatio;
    ctx.setLineDash(isDetected ? [] : [pixelRatio, 4 * pixelRatio]);
    ctx.beginPath();
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
    ctx.globalAlpha = 1;
  }
  ctx.restore();
}
