"""One window of an order analysis on the CPU, in Hz, for evidence and charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rotorwatch.models.compute.array_types import Array, Float32Array
from rotorwatch.models.compute.backend import CPU_BACKEND
from rotorwatch.models.machines.faults import CombTemplate
from rotorwatch.models.orders.analysis import OrderBatch, analyze_windows, plan_signal_window
from rotorwatch.models.orders.comb_primitives import find_peaks, measure_harmonic_power
from rotorwatch.models.orders.comb_search import (
    COMBS_PER_VIEW,
    FAULT_COUNT,
    SHAFT_INDEX,
    OrderAnalysis,
    compute_modulation_depths,
    estimate_shaft_rpm,
)
from rotorwatch.models.orders.comb_weights import HARMONIC_COUNT
from rotorwatch.models.orders.planning import POINTS_PER_BIN
from rotorwatch.models.orders.windowing import validate_order_signal
from rotorwatch.models.signals.signal import Signal, Window

UNFILTERED, FILTERED = range(2)
"""The views of `comb_search`."""


@dataclass(frozen=True, slots=True, eq=False)
class Comb:
    """The best comb for a template, with its score in every band and in the best channel's raw spectrum."""

    template: CombTemplate
    frequency_hz: float
    band: int
    channel: int
    band_scores: Float32Array
    raw_spectrum_score: float

    @property
    def score(self) -> float:
        return float(self.band_scores[self.band])


class WindowAnalysis:
    """Row `row` of `batch`, which is the analysis of `window`."""

    def __init__(self, batch: OrderAnalysis, row: int, window: Window) -> None:
        self.batch, self.row, self.window = batch, row, window
        self.envelope_plan = plan_signal_window(window).envelopes
        self.point_spacing_hz = 1 / float(batch.parameters.points_per_hz[row])
        self.raw_bin_width_hz = POINTS_PER_BIN * self.point_spacing_hz
        self.nominal_shaft_hz = (window.signal.rpm or 0) / 60
        self.shaft_band_scores: Float32Array = batch.combs.band_scores[row, SHAFT_INDEX]
        self.mains_band_scores: Float32Array = batch.mains.band_scores[row]

    @cached_property
    def estimated_rpm(self) -> float | None:
        rpm = float(estimate_shaft_rpm(self.batch)[self.row])
        return None if np.isnan(rpm) else rpm

    @cached_property
    def fault_combs(self) -> tuple[tuple[Comb, ...], ...]:
        """Indexed by view, then by fault type."""
        return tuple(
            tuple(self._get_comb(view * COMBS_PER_VIEW + fault) for fault in range(FAULT_COUNT))
            for view in (UNFILTERED, FILTERED)
        )

    def find_envelope_peaks(
        self, band: int, frequencies_hz: Sequence[float], tolerances: Sequence[float]
    ) -> tuple[list[float], list[float]]:
        """Return the frequency and the relative power of the peak within `tolerances` points of each frequency."""
        centers = np.divide(frequencies_hz, self.point_spacing_hz)
        positions, powers = self._find_peaks(
            self.batch.power, self.batch.parameters.point_count, band, centers, tolerances
        )
        return (positions * self.point_spacing_hz).tolist(), powers.tolist()

    def find_raw_peaks(self, channel: int, frequencies_hz: Sequence[float]) -> list[float]:
        """Return the relative power of the raw spectrum's peak within one bin of each frequency."""
        centers, counts = (
            np.divide(frequencies_hz, self.raw_bin_width_hz),
            self.batch.parameters.raw_bin_count,
        )
        return list(
            self._find_peaks(self.batch.raw_power, counts, channel, centers, np.ones_like(centers))[
                1
            ].tolist()
        )

    def compute_modulation_depth(self, view: int, comb: Comb) -> float:
        rows = slice(self.row, self.row + 1)
        harmonic_power = measure_harmonic_power(
            self.batch.power[view][rows],
            self.batch.noise_floor[rows],
            self.batch.parameters.point_count[rows],
            np.array([[comb.band]]),
            np.array([[comb.frequency_hz / self.point_spacing_hz]]),
            np.array([[comb.template.spread]]),
            HARMONIC_COUNT,
        )
        return float(compute_modulation_depths(harmonic_power)[0, 0, 2])

    def _find_peaks(
        self, views: Sequence[Array], counts: Array, band: int, centers: Array, tolerances: Array
    ) -> Array:
        rows, bands = slice(self.row, self.row + 1), np.full((1, len(centers)), band)
        max_width = int(2 * max(tolerances)) + 2
        peaks = find_peaks(
            views[UNFILTERED][rows], counts[rows], bands, centers[None], np.array([tolerances]), max_width
        )
        return [values[0] for values in peaks]

    def _get_comb(self, index: int) -> Comb:
        frequency, band, _, band_scores, channel, raw_score = (
            field[self.row, index] for field in self.batch.combs
        )
        template = CombTemplate(*self.batch.templates[self.row, index].tolist())
        frequency_hz = float(frequency) * self.point_spacing_hz
        return Comb(template, frequency_hz, int(band), int(channel), band_scores, float(raw_score))


def analyze_window(signal: Signal) -> tuple[WindowAnalysis, OrderBatch]:
    """Analyze the whole of `signal` as one window. The batch holds its model inputs."""
    validate_order_signal(signal)
    (batch,) = analyze_windows(CPU_BACKEND, [window := Window.from_signal(signal)])
    assert batch.analysis is not None
    return WindowAnalysis(batch.analysis, 0, window), batch
