"""Perturbations that degrade a real capture without changing its label."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.signal import iirpeak, lfilter, resample_poly

from rotorwatch.models.compute.array_types import Float64Array
from rotorwatch.models.signals.resampling import downsample_signal
from rotorwatch.models.signals.signal import Signal
from rotorwatch.replay.simulator.distributions import Rng

Perturbation = Callable[[Signal, Rng], Signal]


def _scale_nominal_rpm(factor: float, signal: Signal, rng: Rng) -> Signal:
    return replace(signal, rpm=factor * (signal.rpm or 0))


def _apply_gain_and_offset(signal: Signal, rng: Rng) -> Signal:
    return replace(signal, samples=1000 * (signal.samples + 50 * signal.samples.std()))


def _decimate_signal(target_sample_rate: float, signal: Signal, rng: Rng) -> Signal:
    factor = round(signal.sample_rate / target_sample_rate)
    return replace(
        signal, samples=downsample_signal(signal.samples, factor, 1), sample_rate=signal.sample_rate / factor
    )


def _truncate_signal(revolutions: float, signal: Signal, rng: Rng) -> Signal:
    return signal.slice_samples(0, round(revolutions * 60 / (signal.rpm or 1) * signal.sample_rate))


def _apply_speed_ramp(max_speed_deviation: float, signal: Signal, rng: Rng) -> Signal:
    """Resample as if the speed rose linearly from 1 - `max_speed_deviation` to 1 + that, times nominal."""
    upsampled = resample_poly(signal.samples, 4, 1, axis=1, padtype="mean")
    normalized_time = np.linspace(0, 1, signal.length)
    warped_time = normalized_time + max_speed_deviation * (normalized_time**2 - normalized_time)
    sample_positions = warped_time * (upsampled.shape[1] - 1)
    warped_channels = [np.interp(sample_positions, np.arange(len(channel)), channel) for channel in upsampled]
    return replace(signal, samples=np.array(warped_channels, dtype=np.float32))


def _add_white_noise(rms_ratio: float, signal: Signal, rng: Rng) -> Signal:
    return _add_interference(signal, rms_ratio, rng.standard_normal(signal.samples.shape))


def _add_periodic_impacts(frequency_hz: float | None, signal: Signal, rng: Rng) -> Signal:
    """Add impacts at `frequency_hz`, or once per revolution if it is None."""
    period_samples = signal.sample_rate / (frequency_hz or (signal.rpm or 1) / 60)
    impact_positions = np.arange(rng.random() * period_samples, signal.length, period_samples)
    return _add_impacts(signal, 0.5, impact_positions, rng.lognormal(0, 0.2, len(impact_positions)), rng)


def _add_random_impacts(signal: Signal, rng: Rng) -> Signal:
    return _add_impacts(signal, 1.0, rng.uniform(0, signal.length, 15), rng.lognormal(0, 0.7, 15), rng)


def _add_impacts(
    signal: Signal, rms_ratio: float, impact_positions: Float64Array, amplitudes: Float64Array, rng: Rng
) -> Signal:
    impulse_train = np.zeros(signal.length)
    impulse_train[impact_positions.astype(int)] = amplitudes
    return _add_interference(signal, rms_ratio, lfilter(*iirpeak(rng.uniform(0.2, 0.8), 6), impulse_train))


def _add_interference(signal: Signal, rms_ratio: float, interference: Float64Array) -> Signal:
    scale = rms_ratio * signal.samples.std(axis=1, keepdims=True) / interference.std()
    return replace(signal, samples=(signal.samples + scale * interference).astype(np.float32))


PERTURBATIONS: dict[str, Perturbation] = {
    "nominal rpm 5% high": partial(_scale_nominal_rpm, 1.05),
    "nominal rpm 5% low": partial(_scale_nominal_rpm, 0.95),
    "gain 1000, offset 50 x RMS": _apply_gain_and_offset,
    "decimated to 6 kHz": partial(_decimate_signal, 6000),
    "decimated to 3 kHz": partial(_decimate_signal, 3000),
    "only 10 revolutions": partial(_truncate_signal, 10),
    "speed rising 2% per second": partial(_apply_speed_ramp, 0.01),
    "speed rising 5% per second": partial(_apply_speed_ramp, 0.025),
    "speed rising 10% per second": partial(_apply_speed_ramp, 0.05),
    "white noise, 0.5 x RMS": partial(_add_white_noise, 0.5),
    "white noise, 1 x RMS": partial(_add_white_noise, 1.0),
    "15 random impacts, 1 x RMS": _add_random_impacts,
    "100 Hz impacts, 0.5 x RMS": partial(_add_periodic_impacts, 100.0),
    "120 Hz impacts, 0.5 x RMS": partial(_add_periodic_impacts, 120.0),
    "one impact per revolution, 0.5 x RMS": partial(_add_periodic_impacts, None),
}
