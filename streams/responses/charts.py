"""Chart data of a signal."""

from contextlib import suppress

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.condition.quality import check_signal_quality
from rotorwatch.models.errors import IncompatibleSignalError
from rotorwatch.models.orders.evidence import (
    analyze_best_window,
    build_evidence,
    compute_strongest_spectrum,
    get_fault_spectrum,
)
from rotorwatch.models.orders.window_analysis import WindowAnalysis
from rotorwatch.models.signals.signal import Signal
from rotorwatch.streams.contract.charts import Charts, FaultMarker, MinMaxWaveform, Spectrum
from rotorwatch.streams.responses.diagnoses import convert_band

_WAVEFORM_COLUMN_COUNT = 1200
_MAX_BINS = 4000
_SIGNIFICANT_DIGITS = 5


def build_charts(
    signal: Signal, timestamp: float | None = None, analysis: WindowAnalysis | None = None
) -> Charts:
    """`analysis` is that of an earlier diagnosis of `signal`, which is then not analyzed again."""
    spectrum, markers = None, []
    if analysis or check_signal_quality(signal).state != "flat":
        with suppress(IncompatibleSignalError):
            analysis = analysis or analyze_best_window(signal)
        with suppress(IncompatibleSignalError):
            markers = _build_fault_markers(analysis) if analysis else []
            envelope = get_fault_spectrum(analysis) if analysis else compute_strongest_spectrum(signal)
            # Above the last marker there is only noise floor. Plotting it would compress the fault lines.
            max_frequency_hz = 1.15 * max((marker.hertz for marker in markers), default=np.inf)
            depths = envelope.depths[: int(min(_MAX_BINS, 1 + max_frequency_hz / envelope.step_hz))]
            spectrum = Spectrum(convert_band(envelope.band), envelope.step_hz, _round_values(depths))
    channel = spectrum.band.channel if spectrum else 0
    waveform = build_min_max_waveform(signal, _WAVEFORM_COLUMN_COUNT, channel)
    return Charts(timestamp, signal.sample_rate, signal.unit, signal.rpm, waveform, spectrum, markers)


def build_min_max_waveform(signal: Signal, column_count: int, channel: int = 0) -> MinMaxWaveform:
    samples = signal.samples[channel]
    start_indices = np.linspace(0, len(samples), min(column_count, len(samples)), endpoint=False).astype(int)
    minima, maxima = np.minimum.reduceat(samples, start_indices), np.maximum.reduceat(samples, start_indices)
    return MinMaxWaveform(channel, signal.duration_seconds, _round_values(minima), _round_values(maxima))


def _build_fault_markers(analysis: WindowAnalysis) -> list[FaultMarker]:
    """The chart shows the primary fault's band, so a line detected in another band is marked as expected only."""
    faults, markers = build_evidence(analysis).faults, []
    for fault in faults:
        for line in fault.lines:
            found_hz = line.found_hz if fault.band == faults[0].band else None
            markers.append(
                FaultMarker(fault.fault, line.harmonic, found_hz or line.expected_hz, bool(found_hz))
            )
    return markers


def _round_values(values: Float32Array) -> list[float]:
    return [float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in values.tolist()]
