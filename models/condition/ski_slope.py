"""Ski-slope detection: distinguishing low-frequency sensor drift from a machine's slow vibration."""

import numpy as np

from rotorwatch.models.compute.array_types import Float64Array

# Without an rpm, the running speed is assumed to be at least 600 rpm.
_ASSUMED_SHAFT_HZ = 10.0
_SLOPE_PEAK_HZ = 1.5
_SLOPE_BAND_HZ = 5.0
_MIN_SPECTRAL_REVOLUTIONS = 3.0


def has_ski_slope(
    block_means: Float64Array, variance_fraction: float, duration_seconds: float, rpm: float | None
) -> bool:
    """Return whether most of a channel's variance is below running speed and rises toward 0 Hz.

    `block_means` are the means of equal-length blocks, and hold `variance_fraction` of the channel's
    variance.
    """
    shaft_hz = rpm / 60 if rpm else _ASSUMED_SHAFT_HZ
    revolutions = shaft_hz * duration_seconds
    if revolutions < 0.75 or len(block_means) < 8:
        return False  # a partial revolution of an unbalanced rotor also looks like a ramp
    if revolutions < _MIN_SPECTRAL_REVOLUTIONS:
        total_variation = np.abs(np.diff(block_means[::2])).sum()
        return bool(np.abs(block_means[::2][-1] - block_means[0]) > 0.8 * total_variation)
    # The even extension prevents a ramp from leaking into every bin.
    power = np.abs(np.fft.rfft(np.concatenate([block_means, block_means[::-1]]))[1:]) ** 2
    frequencies_hz = np.arange(1, len(power) + 1) / (2 * duration_seconds)
    cutoff_hz = max(frequencies_hz[0], min(_SLOPE_BAND_HZ, shaft_hz / 2))
    has_low_frequency_peak = frequencies_hz[power.argmax()] <= max(
        frequencies_hz[0], min(_SLOPE_PEAK_HZ, cutoff_hz)
    )
    return bool(
        has_low_frequency_peak
        and variance_fraction * power[frequencies_hz <= cutoff_hz].sum() > 0.5 * power.sum()
    )
