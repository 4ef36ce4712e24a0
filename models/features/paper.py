"""The two feature sets of the ASBR-CL paper (section 4.1), for any number of channels.

The paper names its features without formulas; docs/learning.md gives the definitions used here.
"""

import math
from functools import cache

import numpy as np

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array, Int64Array
from rotorwatch.models.features.statistics import EPSILON, MIN_AMPLITUDE, WindowStatistics

_BEARING_CHANNEL_COUNT = 3
_BAND_COUNT = 3


def compute_enhanced92_features(stats: WindowStatistics) -> Array:
    """Return (n, 27 c + c (c - 1) / 2 + 8) for c channels: 92 features for three."""
    xp = stats.xp
    magnitude = xp.abs(stats.windows)
    absolute_mean = magnitude.sum(-1) / stats.length + MIN_AMPLITUDE
    root_amplitude = (xp.sqrt(magnitude).sum(-1) / stats.length) ** 2 + MIN_AMPLITUDE
    first_quartile, median, third_quartile = _compute_quartiles(stats)
    is_above_mean = stats.normalized_samples > 0
    power_fractions = _compute_power_fractions(stats)
    entropy = _compute_spectral_entropy(stats, power_fractions)
    channel_features = [
        stats.mean,
        stats.std,
        stats.rms,
        stats.std**2,
        median,
        first_quartile,
        third_quartile,
        third_quartile - first_quartile,
        stats.minimum,
        stats.maximum,
        stats.maximum - stats.minimum,
        absolute_mean,
        stats.skewness,
        stats.kurtosis,
        stats.peak / stats.rms,
        stats.rms / absolute_mean,
        stats.peak / absolute_mean,
        stats.peak / root_amplitude,
        (is_above_mean[..., 1:] != is_above_mean[..., :-1]).sum(-1, dtype=xp.float32) / (stats.length - 1),
        xp.abs(stats.windows[..., 1:] - stats.windows[..., :-1]).sum(-1) / (stats.length - 1),
        *_compute_spectral_features(stats, power_fractions, entropy),
    ]
    energy = (stats.rms**2).mean(-1)
    global_features = [
        absolute_mean.mean(-1),
        xp.sqrt(energy),
        xp.amax(stats.peak, -1),
        xp.amax(stats.maximum, -1) - xp.amin(stats.minimum, -1),
        energy,
        xp.amax(stats.rms, -1) / xp.maximum(xp.amin(stats.rms, -1), xp.amax(stats.rms, -1) * EPSILON),
        -_compute_expected_log(stats, stats.rms / stats.rms.sum(-1)[:, None]),
        _select_dominant_channel(stats, entropy),
    ]
    return xp.concatenate(
        [
            _stack_channel_features(stats, channel_features),
            _compute_channel_correlations(stats),
            xp.stack(global_features, -1),
        ],
        -1,
    )


def compute_bearing23_features(stats: WindowStatistics) -> Array:
    """Return (n, 5 max(c, 3) + 8) for c channels: 23 features for up to three, zero for missing channels."""
    xp = stats.xp
    window_count, channel_count = stats.mean.shape
    absolute_mean = xp.abs(stats.windows).mean((1, 2)) + MIN_AMPLITUDE
    peak = xp.amax(stats.peak, -1)
    max_rms = xp.amax(stats.rms, -1)
    rms = max_rms * xp.sqrt(((stats.rms / max_rms[:, None]) ** 2).mean(-1))
    global_features = [
        absolute_mean,
        peak,
        xp.amax(stats.maximum, -1) - xp.amin(stats.minimum, -1),
        rms**2,
        peak / rms,
        rms / absolute_mean,
        peak / absolute_mean,
        _select_dominant_channel(stats, _compute_spectral_entropy(stats, _compute_power_fractions(stats))),
    ]
    channel_features = _stack_channel_features(
        stats, [stats.mean, stats.std, stats.rms, stats.skewness, stats.kurtosis]
    )
    padding = xp.zeros(
        (window_count, 5 * max(0, _BEARING_CHANNEL_COUNT - channel_count)),
        dtype=xp.float32,
        device=stats.windows.device,
    )
    return xp.concatenate([channel_features, padding, xp.stack(global_features, -1)], -1)


def _stack_channel_features(stats: WindowStatistics, features: list[Array]) -> Array:
    return stats.xp.stack(features, -1).reshape(len(stats.windows), -1)


def _compute_quartiles(stats: WindowStatistics) -> list[Array]:
    # One vectorized sort is faster than three selections.
    sorted_samples = arrays.sort_last(stats.windows)
    quartiles = []
    for quantile in (0.25, 0.5, 0.75):
        fraction, lower_index = math.modf(quantile * (stats.length - 1))
        quartiles.append(
            sorted_samples[..., int(lower_index)] * (1 - fraction)
            + sorted_samples[..., int(lower_index) + 1] * fraction
        )
    return quartiles


def _compute_power_fractions(stats: WindowStatistics) -> Array:
    """Return each bin's fraction of the power, (n, channels, bins). It is uniform for a flat window."""
    power = stats.compute_power_spectrum(stats.normalized_samples)
    power += EPSILON * EPSILON
    power /= power.sum(-1)[..., None]
    return power


def _compute_expected_log(stats: WindowStatistics, fractions: Array) -> Array:
    return stats.xp.linalg.vecdot(fractions, stats.xp.log(fractions + MIN_AMPLITUDE))


def _compute_spectral_entropy(stats: WindowStatistics, power_fractions: Array) -> Array:
    """Return the normalized entropy: 0 for a single line, 1 for a flat spectrum."""
    return -_compute_expected_log(stats, power_fractions) / math.log(power_fractions.shape[-1])


def _compute_spectral_features(
    stats: WindowStatistics, power_fractions: Array, entropy: Array
) -> list[Array]:
    """Return centroid, entropy, flatness, dominant-frequency ratio, and low, mid and high band energies."""
    xp, bin_count = stats.xp, power_fractions.shape[-1]
    frequencies = arrays.to_float32(arrays.build_range(bin_count, stats.windows) + 1) / bin_count
    edges = [bin_count * band // _BAND_COUNT for band in range(_BAND_COUNT + 1)]
    return [
        power_fractions @ frequencies,
        entropy,
        xp.exp(xp.log(power_fractions).sum(-1) / bin_count) * bin_count,
        xp.amax(power_fractions, -1),
        *(power_fractions[..., edges[band] : edges[band + 1]].sum(-1) for band in range(_BAND_COUNT)),
    ]


def _compute_channel_correlations(stats: WindowStatistics) -> Array:
    """Return Pearson correlations (n, pairs), in the channel order 0-1, 0-2, 1-2."""
    first_channels, second_channels = arrays.get_constant(
        _list_channel_pairs(stats.mean.shape[1]), stats.windows
    )
    products = stats.normalized_samples @ stats.normalized_samples.mT
    covariance = products[:, first_channels, second_channels] / stats.length
    variance = stats.normalized_variance
    return covariance / stats.xp.sqrt(variance[:, first_channels] * variance[:, second_channels])


def _select_dominant_channel(stats: WindowStatistics, values: Array) -> Array:
    return arrays.select_last(values, stats.rms.argmax(-1))


@cache
def _list_channel_pairs(channel_count: int) -> Int64Array:
    return np.array(np.triu_indices(channel_count, 1))
