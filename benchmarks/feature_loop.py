"""The paper's feature sets per window, in plain NumPy and SciPy: the benchmark peer and test oracle."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import signal, stats

from rotorwatch.models.compute.array_types import Float64Array


def compute_enhanced92_features(window: Float64Array) -> Float64Array:
    """Map one window (channels, length) to features (d,)."""
    rms = np.sqrt(np.mean(window**2, axis=1))
    correlations = [np.corrcoef(first, second)[0, 1] for first, second in combinations(window, 2)]
    global_features = [
        np.mean(np.abs(window)),
        np.sqrt(np.mean(window**2)),
        np.max(np.abs(window)),
        np.ptp(window),
        np.mean(window**2),
        rms.max() / rms.min(),
        stats.entropy(rms),
        _compute_normalized_entropy(_compute_power_fractions(window[rms.argmax()])),
    ]
    return np.concatenate([*map(_compute_channel_features, window), correlations, global_features])


def compute_bearing23_features(window: Float64Array) -> Float64Array:
    """Map one window (channels, length) to features (d,)."""
    per_channel = np.zeros((max(3, len(window)), 5))
    for row, samples in zip(per_channel, window, strict=False):
        row[:] = (
            samples.mean(),
            samples.std(),
            np.sqrt(np.mean(samples**2)),
            stats.skew(samples),
            stats.kurtosis(samples, fisher=False),
        )
    mean_absolute, peak, energy = np.mean(np.abs(window)), np.max(np.abs(window)), np.mean(window**2)
    factors = [peak / np.sqrt(energy), np.sqrt(energy) / mean_absolute, peak / mean_absolute]
    entropy = _compute_normalized_entropy(_compute_power_fractions(window[per_channel[:, 2].argmax()]))
    return np.array([*per_channel.ravel(), mean_absolute, peak, np.ptp(window), energy, *factors, entropy])


def _compute_channel_features(samples: Float64Array) -> list[Any]:
    first_quartile, median, third_quartile = np.percentile(samples, [25, 50, 75])
    rms, mean_absolute, peak = np.sqrt(np.mean(samples**2)), np.mean(np.abs(samples)), np.max(np.abs(samples))
    power_fractions = _compute_power_fractions(samples)
    bin_count = len(power_fractions)
    return [
        *(
            samples.mean(),
            samples.std(),
            rms,
            samples.var(),
            median,
            first_quartile,
            third_quartile,
            third_quartile - first_quartile,
        ),
        *(
            samples.min(),
            samples.max(),
            np.ptp(samples),
            mean_absolute,
            stats.skew(samples),
            stats.kurtosis(samples, fisher=False),
        ),
        *(
            peak / rms,
            rms / mean_absolute,
            peak / mean_absolute,
            peak / np.mean(np.sqrt(np.abs(samples))) ** 2,
        ),
        np.mean(np.diff(samples > samples.mean())),
        np.mean(np.abs(np.diff(samples))),
        np.average(np.arange(1, bin_count + 1) / bin_count, weights=power_fractions),
        _compute_normalized_entropy(power_fractions),
        stats.gmean(power_fractions) / power_fractions.mean(),
        power_fractions.max(),
        *(band.sum() for band in np.split(power_fractions, [bin_count // 3, 2 * bin_count // 3])),
    ]


def _compute_power_fractions(samples: Float64Array) -> Float64Array:
    power = np.abs(np.fft.rfft(signal.detrend(samples, type="constant"))[1:]) ** 2
    return np.asarray(power / power.sum())


def _compute_normalized_entropy(power_fractions: Float64Array) -> float:
    return float(stats.entropy(power_fractions, base=len(power_fractions)))
