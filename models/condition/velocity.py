"""Vibration velocity as ISO 20816-3 measures it."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from scipy.fft import prev_fast_len

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array
from rotorwatch.models.compute.backend import Backend
from rotorwatch.models.compute.fft import compute_long_rfft
from rotorwatch.models.signals.signal import Signal, Window
from rotorwatch.models.signals.units import UNITS

_MAX_FREQUENCY_HZ = 1000.0
_HANN_POWER = 3 / 8
_LOW_SPEED_RPM = 600.0
# The lower band edge in Hz, and the shortest capture in seconds that resolves it.
_BAND, _LOW_SPEED_BAND = (10.0, 0.5), (2.0, 1.0)


class _Shape(NamedTuple):
    channel_count: int
    length: int
    first_bin: int
    last_bin: int
    is_acceleration: bool


def start_velocity_measurement(backend: Backend, signals: Sequence[Signal]) -> Callable[[], dict[int, float]]:
    """Start measuring the highest channel's RMS in mm/s over 10-1000 Hz, or 2-1000 Hz up to 600 rpm.

    The returned function waits for the results, by signal index. A signal has none if its unit is undeclared or
    electrical, or if it cannot resolve the band.
    """
    groups: dict[_Shape, list[tuple[int, float]]] = defaultdict(list)
    for index, signal in enumerate(signals):
        if signal.unit is None:
            continue
        is_low_speed = bool(signal.rpm and signal.rpm <= _LOW_SPEED_RPM)
        if plan := _plan_band(signal.samples.shape, signal.sample_rate, signal.unit, is_low_speed):
            groups[plan[0]].append((index, plan[1]))
    results = []
    for shape, members in groups.items():
        for batch in backend.split_batches(members, shape.channel_count * shape.length):
            spans = [Window(signals[index].samples, 0, shape.length, signals[index]) for index, _ in batch]
            samples = backend.gather_spans(spans, shape.length)
            results.append((batch, backend.run_stage(_compute_band_power, shape, samples)))
    return lambda: {
        index: scale * math.sqrt(power)
        for batch, powers in results
        for (index, scale), power in zip(batch, backend.to_numpy(powers).tolist(), strict=True)
    }


@lru_cache(maxsize=1024)
def _plan_band(
    samples_shape: tuple[int, int], sample_rate: float, unit_name: str, is_low_speed: bool
) -> tuple[_Shape, float] | None:
    """Return the shape, and the factor from the root of its band power to mm/s."""
    (channel_count, length), unit = samples_shape, UNITS[unit_name]
    min_frequency_hz, min_seconds = _LOW_SPEED_BAND if is_low_speed else _BAND
    if (
        unit.quantity == "voltage"
        or length / sample_rate < min_seconds
        or sample_rate < 2 * _MAX_FREQUENCY_HZ
    ):
        return None
    length_step = 4 if sample_rate > 10 * _MAX_FREQUENCY_HZ else 1
    length = length_step * prev_fast_len(length // length_step, real=True)
    seconds = length / sample_rate
    first_bin, last_bin = (
        math.ceil(min_frequency_hz * seconds - 1e-6),
        math.floor(_MAX_FREQUENCY_HZ * seconds + 1e-6),
    )
    # The window of `_compute_band_power` is twice Hann's.
    scale = 1000 / 2 * unit.si_factor * math.sqrt(2 / _HANN_POWER) / length
    shape = _Shape(channel_count, length, first_bin, last_bin, unit.quantity == "acceleration")
    return shape, scale * seconds / math.tau if shape.is_acceleration else scale


def _compute_band_power(shape: _Shape, samples: Array) -> Array:
    centered = samples - samples.sum(-1)[..., None] / shape.length
    low_bins = compute_long_rfft(centered, shape.last_bin + 2)[..., shape.first_bin - 1 :]
    xp, bins = (
        arrays.get_namespace(samples),
        arrays.build_range(shape.last_bin + 1, samples)[shape.first_bin :],
    )
    spectra = xp.zeros((*samples.shape[:2], len(bins) + 2), dtype=xp.complex128, device=samples.device)
    spectra[..., : low_bins.shape[-1]] = low_bins
    # A Hann window, applied to the few bins needed, because integration would magnify the leakage of strong lines.
    windowed = spectra[..., 1:-1] - 0.5 * (spectra[..., :-2] + spectra[..., 2:])
    power = (windowed * windowed.conj()).real
    return arrays.reduce_max((power / (bins * bins) if shape.is_acceleration else power).sum(-1))
