"""Evidence with which an analyst can verify a diagnosis: the envelope spectrum and its detected lines."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.compute.backend import CPU_BACKEND
from rotorwatch.models.errors import IncompatibleSignalError
from rotorwatch.models.machines.faults import FAULT_NAMES
from rotorwatch.models.orders.analysis import analyze_windows
from rotorwatch.models.orders.comb_weights import HARMONIC_COUNT, RAW_HARMONIC_COUNT
from rotorwatch.models.orders.envelopes import compute_envelope_spectra
from rotorwatch.models.orders.planning import POINTS_PER_BIN, EnvelopePlan, plan_envelopes
from rotorwatch.models.orders.window_analysis import FILTERED, UNFILTERED, Comb, WindowAnalysis
from rotorwatch.models.orders.windowing import compute_window_length
from rotorwatch.models.signals.signal import Signal, Window

# A long capture is represented by the highest-scoring of this many evenly spaced windows.
_CANDIDATE_WINDOW_COUNT = 4
# Noise alone exceeds this level at one spectrum point in 20,000.
_DETECTION_THRESHOLD_DB = 10.0
_MIN_INTERFERENCE_SCORE_RATIO = 1.4
# With this many detected lines, the primary fault claims its harmonics and any sidebands.
_MIN_HARMONIC_FAMILY_SIZE = 3
_FALLBACK_MAX_FREQUENCY_HZ, _FALLBACK_DURATION_SECONDS, _FALLBACK_MIN_SAMPLES = 1000.0, 2.0, 256


@dataclass(frozen=True, slots=True)
class Band:
    """The demodulation band of an envelope spectrum."""

    channel: int
    low_hz: float
    high_hz: float


@dataclass(frozen=True, slots=True)
class Line:
    """One harmonic of a fault frequency. Levels are in dB above the local noise floor.

    `found_hz` is None if no line is detected, or if the primary fault accounts for it. `direct_db` is the
    level at the same harmonic in the raw spectrum instead of the envelope spectrum.
    """

    harmonic: int
    expected_hz: float
    found_hz: float | None
    height_db: float
    lower_sideband_db: float
    upper_sideband_db: float
    direct_db: float


@dataclass(frozen=True, slots=True)
class FaultEvidence:
    """The lines of one fault type. `expected_hz` follows from the running speed and the bearing.

    `lines` are the envelope harmonics within the available bandwidth. `direct_lines_found` counts detections
    among the first 16 harmonics in the raw spectrum, where a wide, worn spall is most visible.
    """

    fault: str
    band: Band
    expected_hz: float
    sideband_spacing_hz: float
    lines_expected: int
    lines_found: int
    direct_lines_found: int
    modulation_depth: float
    lines: tuple[Line, ...]


@dataclass(frozen=True, slots=True)
class Evidence:
    """`faults` is sorted by descending score. `found_rpm` is None if no running-speed harmonics are detected."""

    stated_rpm: float
    found_rpm: float | None
    start_seconds: float
    seconds: float
    faults: tuple[FaultEvidence, ...]


@dataclass(frozen=True, slots=True, eq=False)
class EnvelopeSpectrum:
    """Modulation depths in `band`, from 0 Hz in steps of `step_hz`."""

    step_hz: float
    depths: Float32Array
    band: Band


def select_candidate_windows(window_count: int) -> list[int]:
    return sorted(
        {
            round(i * (window_count - 1) / (_CANDIDATE_WINDOW_COUNT - 1))
            for i in range(_CANDIDATE_WINDOW_COUNT)
        }
    )


def select_best_window(candidates: Iterable[WindowAnalysis]) -> WindowAnalysis:
    return max(candidates, key=lambda analysis: _compute_detection_score(_rank_faults(analysis)[0][1]))


def analyze_best_window(signal: Signal) -> WindowAnalysis:
    """Analyze the candidate windows alone. Raise `IncompatibleSignalError` if order analysis is impossible."""
    length = compute_window_length(signal)
    indices = select_candidate_windows(signal.length // length)
    windows = [Window(signal.samples, index * length, length, signal) for index in indices]
    return select_best_window(
        WindowAnalysis(batch.analysis, row, windows[index])
        for batch in analyze_windows(CPU_BACKEND, windows)
        for row, index in enumerate(batch.indices)
        if batch.analysis is not None
    )


def build_evidence(analysis: WindowAnalysis) -> Evidence:
    window, estimated_rpm = analysis.window, analysis.estimated_rpm
    shaft_hz = analysis.nominal_shaft_hz if estimated_rpm is None else estimated_rpm / 60
    ranked_faults = _rank_faults(analysis)
    primary_fault, *other_faults = (
        _build_fault_evidence(analysis, fault, comb, shaft_hz) for fault, comb in ranked_faults
    )
    if primary_fault.lines_found >= _MIN_HARMONIC_FAMILY_SIZE:
        other_faults = [
            _remove_duplicate_lines(
                other_fault,
                primary_fault,
                ranked_faults[0][1].frequency_hz,
                analysis.raw_bin_width_hz,
            )
            for other_fault in other_faults
        ]
    return Evidence(
        round(60 * analysis.nominal_shaft_hz, 1),
        None if estimated_rpm is None else round(estimated_rpm, 1),
        round(window.start / window.signal.sample_rate, 3),
        round(window.length / window.signal.sample_rate, 3),
        (primary_fault, *other_faults),
    )


def get_fault_spectrum(analysis: WindowAnalysis) -> EnvelopeSpectrum:
    """Return the envelope spectrum in the band of the primary fault of `build_evidence`."""
    batch, band = analysis.batch, _rank_faults(analysis)[0][1].band
    power, noise_floor = batch.power[UNFILTERED][analysis.row], batch.noise_floor[analysis.row]
    return _build_spectrum(analysis.envelope_plan, analysis.point_spacing_hz, power, noise_floor, band)


def compute_strongest_spectrum(signal: Signal) -> EnvelopeSpectrum:
    """Return the envelope spectrum in the band with the highest lines, which needs no rpm or bearing."""
    if signal.length < _FALLBACK_MIN_SAMPLES:
        raise IncompatibleSignalError(f"An envelope spectrum needs {_FALLBACK_MIN_SAMPLES} samples or more.")
    samples = signal.samples[
        :, : max(_FALLBACK_MIN_SAMPLES, int(_FALLBACK_DURATION_SECONDS * signal.sample_rate))
    ]
    max_frequency_hz = max(_FALLBACK_MAX_FREQUENCY_HZ, 64 / signal.duration_seconds)
    plan = plan_envelopes(signal.channel_count, samples.shape[1], signal.sample_rate, max_frequency_hz)
    (power,), (noise_floor,), _ = compute_envelope_spectra(plan.shape, samples[None], plan.row[None])
    band = int(np.sqrt(np.sort(power, axis=0)[-16:]).sum(axis=0).argmax())
    return _build_spectrum(
        plan, signal.sample_rate / (POINTS_PER_BIN * plan.shape.length), power, noise_floor, band
    )


def _build_spectrum(
    plan: EnvelopePlan, step_hz: float, power: Float32Array, noise_floor: Float32Array, band: int
) -> EnvelopeSpectrum:
    depths = np.sqrt(power[: plan.point_count, band] * noise_floor[band, : plan.point_count])
    return EnvelopeSpectrum(step_hz, depths, _get_band(plan, step_hz, band))


def _rank_faults(analysis: WindowAnalysis) -> list[tuple[str, Comb]]:
    """Return each fault's comb, by descending score.

    The notch-filtered comb is used, so that shaft and mains lines are not attributed to a fault, unless the
    unfiltered comb clearly exceeds that interference.
    """
    fault_combs = []
    for fault, unfiltered_comb, filtered_comb in zip(
        FAULT_NAMES, analysis.fault_combs[UNFILTERED], analysis.fault_combs[FILTERED], strict=True
    ):
        interference_score = max(
            analysis.shaft_band_scores[unfiltered_comb.band],
            analysis.mains_band_scores[unfiltered_comb.band],
            1,
        )
        exceeds_interference = (
            _compute_detection_score(unfiltered_comb) > _compute_detection_score(filtered_comb)
            and unfiltered_comb.score > _MIN_INTERFERENCE_SCORE_RATIO * interference_score
        )
        fault_combs.append((fault, unfiltered_comb if exceeds_interference else filtered_comb))
    return sorted(fault_combs, key=lambda fault_comb: -_compute_detection_score(fault_comb[1]))


def _compute_detection_score(comb: Comb) -> float:
    """Return a score that is comparable between fault types, correcting for their sideband weights."""
    return comb.score / (1 + comb.template.sideband_weight / 2) + comb.raw_spectrum_score / 2


def _build_fault_evidence(analysis: WindowAnalysis, fault: str, comb: Comb, shaft_hz: float) -> FaultEvidence:
    expected_hz, sideband_spacing_hz = comb.template.order * shaft_hz, comb.template.sideband_order * shaft_hz
    raw_frequencies_hz = [k * comb.frequency_hz for k in range(1, RAW_HARMONIC_COUNT + 1)]
    raw_levels_db = list(map(_to_decibels, analysis.find_raw_peaks(comb.channel, raw_frequencies_hz)))

    def build_line(k: int) -> Line:
        center_hz = k * comb.frequency_hz
        frequencies_hz = (center_hz, center_hz - sideband_spacing_hz, center_hz + sideband_spacing_hz)
        tolerances = [1 + 0.003 * center_hz / analysis.point_spacing_hz] * 3
        peaks_hz, powers = analysis.find_envelope_peaks(comb.band, frequencies_hz, tolerances)
        levels_db = list(map(_to_decibels, powers))
        detected_hz = round(peaks_hz[0], 2) if levels_db[0] >= _DETECTION_THRESHOLD_DB else None
        return Line(
            k,
            round(k * expected_hz, 2),
            detected_hz,
            levels_db[0],
            levels_db[1],
            levels_db[2],
            raw_levels_db[k - 1],
        )

    max_frequency_hz = (
        analysis.envelope_plan.point_count - 3
    ) * analysis.point_spacing_hz - sideband_spacing_hz
    lines = tuple(
        build_line(k) for k in range(1, HARMONIC_COUNT + 1) if k * comb.frequency_hz <= max_frequency_hz
    )
    return FaultEvidence(
        fault=fault,
        band=_get_band(analysis.envelope_plan, analysis.point_spacing_hz, comb.band),
        expected_hz=round(expected_hz, 2),
        sideband_spacing_hz=round(sideband_spacing_hz, 2),
        lines_expected=len(lines),
        lines_found=sum(harmonic_line.found_hz is not None for harmonic_line in lines),
        direct_lines_found=sum(level_db >= _DETECTION_THRESHOLD_DB for level_db in raw_levels_db),
        modulation_depth=round(analysis.compute_modulation_depth(UNFILTERED, comb), 3),
        lines=lines,
    )


def _remove_duplicate_lines(
    fault: FaultEvidence, primary_fault: FaultEvidence, spacing_hz: float, resolution_hz: float
) -> FaultEvidence:
    """Clear the detections in `fault` that coincide with the harmonics or sidebands of `primary_fault`."""
    is_modulated = any(
        min(line.lower_sideband_db, line.upper_sideband_db) >= _DETECTION_THRESHOLD_DB
        for line in primary_fault.lines
    )
    sideband_indices = range(-HARMONIC_COUNT, HARMONIC_COUNT + 1) if is_modulated else (0,)

    def matches_primary_fault(frequency_hz: float) -> bool:
        carrier_frequencies_hz = (
            frequency_hz + sideband_index * primary_fault.sideband_spacing_hz
            for sideband_index in sideband_indices
        )
        return any(
            abs(math.remainder(carrier_hz, spacing_hz)) <= resolution_hz
            for carrier_hz in carrier_frequencies_hz
        )

    lines = tuple(
        replace(line, found_hz=None) if line.found_hz and matches_primary_fault(line.found_hz) else line
        for line in fault.lines
    )
    return replace(fault, lines=lines, lines_found=sum(line.found_hz is not None for line in lines))


def _get_band(plan: EnvelopePlan, point_spacing_hz: float, index: int) -> Band:
    channel, *edges = plan.get_band_edges(index)
    return Band(channel, *(float(round(edge * POINTS_PER_BIN * point_spacing_hz)) for edge in edges))


def _to_decibels(power: float) -> float:
    return round(10 * math.log10(max(power, 1.0)), 1)
