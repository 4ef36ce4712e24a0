"""Signal quality checks and time-domain condition indicators."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from rotorwatch.models.compute.array_types import Array, Float64Array
from rotorwatch.models.compute.backend import CPU_BACKEND, Backend
from rotorwatch.models.condition.channel_statistics import compute_channel_statistics
from rotorwatch.models.condition.ski_slope import has_ski_slope
from rotorwatch.models.signals.signal import Signal, Window

SignalState = Literal["ok", "flat", "clipped", "ski_slope", "machine_off"]

DIAGNOSABLE_STATES = ("ok", "clipped")
"""The states in which the levels describe a running machine."""

MACHINE_OFF_RMS_RATIO = 0.1
"""The machine is considered off when every channel's RMS is below this fraction of its baseline."""

_MIN_CLIPPED_FRACTION = 0.01
_MIN_CLIPPED_SAMPLES = 32  # fewer can come from a single strong impact
_MIN_FLAT_FRACTION = 0.25
_MIN_FLAT_FRACTION_WHEN_CLIPPED = 0.5  # a slow clipped wave stays at the limit for up to half a period
_BLOCKS_PER_SECOND = 32
_MIN_BLOCKS = 16
_STATISTIC_COUNT = 6


@dataclass(frozen=True, slots=True)
class SignalQuality:
    """The result of `check_signal_quality`.

    `rms` is per channel, with the mean removed. `crest_factor` and `kurtosis` (3 for Gaussian noise) are
    maxima over the channels. `flat_channels` are excluded from those maxima and from the other checks.
    """

    state: SignalState
    rms: tuple[float, ...]
    crest_factor: float | None
    kurtosis: float | None
    flat_channels: tuple[int, ...] = ()


def check_signal_quality(signal: Signal) -> SignalQuality:
    """Classify the signal's state. Every check except `machine_off` is invariant to gain and offset."""
    return start_quality_check(CPU_BACKEND, [signal])()[0]


def start_quality_check(backend: Backend, signals: Sequence[Signal]) -> Callable[[], list[SignalQuality]]:
    """Start `check_signal_quality` on a batch. The returned function waits for the results."""
    groups: dict[tuple[int, int, int], list[int]] = defaultdict(list)
    for index, signal in enumerate(signals):
        channel_count, length = signal.samples.shape
        block_count = _count_blocks(length, signal.sample_rate)
        groups[channel_count, backend.get_padded_length(length), block_count].append(index)
    tables = []
    for (channel_count, padded_length, block_count), members in groups.items():
        for indices in backend.split_batches(members, channel_count * padded_length):
            windows = [Window.from_signal(signals[index]) for index in indices]
            samples = backend.gather_spans(windows, padded_length)
            lengths = np.array([window.length for window in windows], np.float64)
            shape = (channel_count, padded_length, block_count)
            min_clipped_counts = np.maximum(_MIN_CLIPPED_FRACTION * lengths, _MIN_CLIPPED_SAMPLES)
            table = backend.run_stage(_measure_channels, shape, samples, lengths, min_clipped_counts)
            tables.append((indices, min_clipped_counts.tolist(), table))

    def collect_results() -> list[SignalQuality]:
        results = {}
        for indices, min_counts, device_table in tables:
            table = backend.to_numpy(device_table)
            for row, (index, statistics) in enumerate(
                zip(indices, table[..., :_STATISTIC_COUNT].tolist(), strict=True)
            ):
                results[index] = _classify_quality(signals[index], statistics, min_counts[row], table, row)
        return [results[index] for index in range(len(signals))]

    return collect_results


@lru_cache(maxsize=1024)
def _count_blocks(length: int, sample_rate: float) -> int:
    return max(1, min(length // 4, max(_MIN_BLOCKS, int(length / sample_rate * _BLOCKS_PER_SECOND))))


def _measure_channels(
    shape: tuple[int, int, int], samples: Array, lengths: Array, min_clipped_counts: Array
) -> Array:
    return compute_channel_statistics(samples, lengths, min_clipped_counts, shape[2])


def _classify_quality(
    signal: Signal, statistics: list[list[float]], min_clipped_count: float, table: Float64Array, row: int
) -> SignalQuality:
    """Apply the limits to `statistics`, which are the leading columns of `table[row]`."""
    rms_levels, flat_channels = [], []
    crest_factor = kurtosis = 0.0
    is_clipped = is_ski_slope = False
    for channel, values in enumerate(statistics):
        rms, channel_crest, channel_kurtosis, clipped_count, flat_fraction, low_frequency_fraction = values
        rms_levels.append(rms)
        if flat_fraction >= (
            _MIN_FLAT_FRACTION if clipped_count < min_clipped_count else _MIN_FLAT_FRACTION_WHEN_CLIPPED
        ):
            flat_channels.append(channel)
            continue
        crest_factor, kurtosis = max(crest_factor, channel_crest), max(kurtosis, channel_kurtosis)
        is_clipped = is_clipped or clipped_count >= min_clipped_count
        is_ski_slope = is_ski_slope or (
            low_frequency_fraction > 0.5
            and has_ski_slope(
                table[row, channel, _STATISTIC_COUNT:],
                low_frequency_fraction,
                signal.duration_seconds,
                signal.rpm,
            )
        )
    if len(flat_channels) == len(rms_levels):
        return SignalQuality(
            "machine_off" if signal.is_stopped else "flat",
            tuple(rms_levels),
            None,
            None,
            tuple(flat_channels),
        )
    state: SignalState = "ski_slope" if is_ski_slope else "clipped" if is_clipped else "ok"
    if signal.is_stopped or is_below_machine_off_level(rms_levels, signal.baseline):
        state = "machine_off"
    return SignalQuality(state, tuple(rms_levels), crest_factor, kurtosis, tuple(flat_channels))


def is_below_machine_off_level(rms_levels: Sequence[float], baseline: tuple[float, ...] | None) -> bool:
    if baseline is None or len(baseline) != len(rms_levels):
        return False
    return all(
        rms < MACHINE_OFF_RMS_RATIO * baseline_rms
        for rms, baseline_rms in zip(rms_levels, baseline, strict=True)
    )
