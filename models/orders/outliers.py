"""Replacement of outliers, such as a logger's -9999, whose flat spectrum would mask every line."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array, Float32Array, Float64Array
from rotorwatch.models.compute.cpu_kernels import with_cpu_kernel

# A channel whose peak is under this multiple of its mean absolute deviation has no outliers.
_MIN_PEAK_RATIO = 20.0
# An impact rings, so it has samples of every amplitude. Outliers exceed all other samples by this factor.
_MIN_GAP_RATIO = 4.0
# More samples than this could be the impacts of a fault, unless they all have the same value.
_MAX_DISTINCT_COUNT = 12
_MAX_REPEATED_FRACTION = 0.02


def replace_outliers(samples: Array, lengths: Array) -> Array:
    """Replace outliers in `samples` (rows, channels, n) with the channel median. Row i has `lengths[i]` samples."""
    is_candidate = _may_have_outliers(samples, lengths)[..., None]
    if arrays.can_skip(is_candidate):
        return samples
    xp, lengths = arrays.get_namespace(samples), lengths[:, None, None]
    is_valid = arrays.build_range(samples.shape[-1], samples) < lengths
    medians = arrays.compute_nan_median(xp.where(is_valid, samples, math.nan))
    samples = xp.where(is_valid, samples, medians)
    deviations = abs(samples - medians)
    largest = arrays.find_largest(deviations, _MAX_DISTINCT_COUNT + 1)
    is_above_gap = largest[..., :-1] > _MIN_GAP_RATIO * largest[..., 1:]
    thresholds = xp.amin(xp.where(is_above_gap, largest[..., :-1], math.inf), -1)[..., None]

    is_peak_value = samples == arrays.gather_last(samples, deviations.argmax(-1)[..., None])
    next_largest = xp.amax(xp.where(is_peak_value, 0, deviations), -1)[..., None]
    is_sentinel = (next_largest > 0) & (largest[..., :1] > _MIN_GAP_RATIO * next_largest)
    is_sentinel &= is_peak_value.sum(-1)[..., None] <= _MAX_REPEATED_FRACTION * lengths
    thresholds = xp.where(is_sentinel, xp.minimum(thresholds, largest[..., :1]), thresholds)
    return xp.where(deviations >= xp.where(is_candidate, thresholds, math.inf), medians, samples)


@njit(cache=True, nogil=True, fastmath=True)
def _screen_channels(samples: Float32Array, lengths: Float64Array) -> NDArray[np.bool_]:
    is_candidate = np.zeros(samples.shape[:2], np.bool_)
    for row, channel in np.ndindex(is_candidate.shape):
        x = samples[row, channel, : int(lengths[row])]
        total, deviation_sum, peak = 0.0, np.float32(0), np.float32(0)
        for i in range(len(x)):
            total += x[i]
        mean = np.float32(total / len(x))
        for i in range(len(x)):
            deviation_sum += abs(x[i] - mean)
            peak = max(peak, abs(x[i] - mean))
        if peak * len(x) > _MIN_PEAK_RATIO * deviation_sum:
            large_count = peak_count = 0
            for i in range(len(x)):
                large_count += abs(x[i] - mean) * _MIN_GAP_RATIO > peak
                peak_count += abs(x[i] - mean) == peak
            is_candidate[row, channel] = large_count <= max(_MAX_DISTINCT_COUNT, peak_count)
    return is_candidate


@with_cpu_kernel(_screen_channels)
def _may_have_outliers(samples: Array, lengths: Array) -> Array:
    """Return (rows, channels): a cheap test that rules out most signals, including those with sharp impacts."""
    deviations = arrays.remove_mean(samples, lengths).abs_()
    peaks = deviations.amax(-1, keepdim=True)
    large_counts, peak_counts = (deviations > peaks / _MIN_GAP_RATIO).sum(-1), (deviations == peaks).sum(-1)
    is_impulsive = peaks[..., 0] * lengths[:, None] > _MIN_PEAK_RATIO * deviations.sum(-1)
    return is_impulsive & (large_counts <= peak_counts.clamp(min=_MAX_DISTINCT_COUNT))
