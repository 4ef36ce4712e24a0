"""Plot a capture's waveform and envelope spectrum, for `rotorwatch diagnose --plot`."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rotorwatch.models.errors import InputError
from rotorwatch.models.machines.faults import FAULT_TYPES
from rotorwatch.models.orders.window_analysis import WindowAnalysis
from rotorwatch.models.signals.signal import Signal
from rotorwatch.streams.contract.charts import Charts, Spectrum
from rotorwatch.streams.responses.charts import build_charts

_ZOOM_REVOLUTIONS, _ZOOM_SECONDS = 4, 0.1
_LINE_COLOR = "#23415f"
_FAULT_COLORS = {fault_type.name: fault_type.color for fault_type in FAULT_TYPES}


def save_plot(signal: Signal, analysis: WindowAnalysis | None, title: str, path: Path) -> None:
    charts = build_charts(signal, analysis=analysis)
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    figure.suptitle(textwrap.fill(title, 110), parse_math=False)
    waveform_axes, zoom_axes, spectrum_axes = figure.subplot_mosaic("wc;ss", height_ratios=(2, 3)).values()
    waveform = charts.waveform
    times = np.linspace(0, waveform.seconds, len(waveform.low))
    waveform_axes.fill_between(times, waveform.low, waveform.high, color=_LINE_COLOR, linewidth=0.6)
    waveform_axes.set(xlabel="Time (s)", ylabel=charts.unit or "Amplitude", xlim=(0, waveform.seconds))
    waveform_axes.set_title(f"Waveform, channel {waveform.channel}", loc="left")
    _draw_zoomed_waveform(zoom_axes, signal, waveform.channel)
    if charts.spectrum is not None:
        _draw_spectrum(spectrum_axes, charts, charts.spectrum)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        figure.savefig(path, dpi=110)
    except ValueError as error:
        raise InputError(f"--plot {path}: {error}") from error


def _draw_zoomed_waveform(axes: Axes, signal: Signal, channel_index: int) -> None:
    """Plot the start of the waveform, short enough to resolve individual impacts."""
    duration_seconds = _ZOOM_REVOLUTIONS * 60 / signal.rpm if signal.rpm else _ZOOM_SECONDS
    samples = signal.samples[channel_index, : round(duration_seconds * signal.sample_rate) + 2]
    times = np.arange(len(samples)) / signal.sample_rate
    axes.plot(times, samples, color=_LINE_COLOR, linewidth=0.6)
    axes.margins(x=0)
    axes.set(xlabel="Time (s)")
    axes.set_title("Start of the waveform", loc="left")


def _draw_spectrum(axes: Axes, charts: Charts, spectrum: Spectrum) -> None:
    frequencies_hz = np.arange(len(spectrum.depths)) * spectrum.step_hz
    axes.plot(frequencies_hz, spectrum.depths, color=_LINE_COLOR, linewidth=0.9)
    for marker in charts.markers:
        color = _FAULT_COLORS.get(marker.fault, "grey")
        label = marker.fault.replace("_", " ") if marker.harmonic == 1 else None
        line_style = "--" if marker.found else ":"
        axes.axvline(
            marker.hertz, color=color, linestyle=line_style, linewidth=1, alpha=0.7, label=label, zorder=0
        )
    axes.set(xlabel="Frequency (Hz)", ylabel="Modulation depth", xlim=(0, frequencies_hz[-1]), ylim=(0, None))
    axes.set_title(
        f"Envelope spectrum of {spectrum.band.low_hz:.0f}-{spectrum.band.high_hz:.0f} Hz", loc="left"
    )
    if charts.markers:
        axes.legend(title="Fault harmonics (dotted: not detected)", loc="upper right")
