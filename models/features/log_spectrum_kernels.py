"""The feature set `log-shape` in one compiled CPU pass, for window lengths that are a power of two.

`log_spectrum` defines the features, and computes them for other lengths and on CUDA.
"""

import math

import numpy as np
from numba import njit

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.compute.simd import (
    LANES,
    allocate_aligned_zeros,
    broadcast_scalar,
    copysign,
    load_vector,
    maximum,
    minimum,
    store_vector,
    sum_lanes,
)
from rotorwatch.models.features.fft_kernels import PAIR_LENGTH, FftPlan, build_fft_plan, compute_band_powers
from rotorwatch.models.features.log_spectrum import (
    BAND_COUNT,
    LOG_FEATURES_PER_CHANNEL,
    MIN_POWER_FRACTION,
    SHAPE_FEATURES_PER_CHANNEL,
)
from rotorwatch.models.features.statistics import EPSILON, MIN_AMPLITUDE


def compute_log_shape_features_compiled(windows: Float32Array) -> Float32Array:
    """Map windows (n, c, length) to features (n, 37 c)."""
    return _compute_features(
        np.ascontiguousarray(windows, dtype=np.float32), build_fft_plan(windows.shape[2])
    )


@njit(cache=True, nogil=True)
def _compute_features(windows: Float32Array, plan: FftPlan) -> Float32Array:
    window_count, channel_count, length = windows.shape
    features = np.empty(
        (window_count, channel_count * (LOG_FEATURES_PER_CHANNEL + SHAPE_FEATURES_PER_CHANNEL)),
        dtype=np.float32,
    )
    workspace = allocate_aligned_zeros(length)
    scratch = allocate_aligned_zeros(2 * PAIR_LENGTH)
    powers = allocate_aligned_zeros(BAND_COUNT)
    for n in range(window_count):
        for c in range(channel_count):
            mean, peak = _compute_mean_and_peak(windows[n, c], scratch)
            mean_absolute, variance, third_moment, fourth_moment = _compute_moments(
                windows[n, c], mean, peak, plan, workspace
            )
            compute_band_powers(workspace, plan, scratch, powers)
            log_features = features[n, c * LOG_FEATURES_PER_CHANNEL :]
            log_features[0] = math.log(peak * math.sqrt(variance))
            log_features[1] = math.log(max(fourth_moment / variance**2, 1))
            log_features[2] = max(-0.5 * math.log(variance), 0) if variance > MIN_POWER_FRACTION else 0
            total_power = powers.sum() + MIN_POWER_FRACTION * MIN_POWER_FRACTION
            for band in range(BAND_COUNT):
                log_features[LOG_FEATURES_PER_CHANNEL - BAND_COUNT + band] = math.log(
                    np.float32(powers[band] / total_power + MIN_POWER_FRACTION)
                )
            shape_offset = channel_count * LOG_FEATURES_PER_CHANNEL + c * SHAPE_FEATURES_PER_CHANNEL
            shape_features = features[n, shape_offset:]
            shape_features[0] = math.asinh(third_moment / variance**1.5)
            shape_features[1] = math.log(max(math.sqrt(variance) / (mean_absolute + math.sqrt(EPSILON)), 1))
    return features


@njit(forceinline=True)
def _compute_mean_and_peak(samples: Float32Array, scratch: Float32Array) -> tuple[float, float]:
    """Return the mean and the maximum absolute deviation from it."""
    lane_minima = lane_maxima = lane_sums = load_vector(samples, 0)
    for offset in range(LANES, len(samples), LANES):
        row = load_vector(samples, offset)
        lane_minima = minimum(lane_minima, row)
        lane_maxima = maximum(lane_maxima, row)
        lane_sums = lane_sums + row
    store_vector(scratch, 0, lane_minima)
    store_vector(scratch, LANES, lane_maxima)
    low, high = scratch[0], scratch[LANES]
    for lane in range(1, LANES):
        low, high = min(low, scratch[lane]), max(high, scratch[LANES + lane])
    mean = min(max(sum_lanes(lane_sums) / np.float32(len(samples)), low), high)
    return mean, max(high - mean, mean - low) + MIN_AMPLITUDE


@njit(forceinline=True)
def _compute_moments(
    samples: Float32Array, mean: float, peak: float, plan: FftPlan, workspace: Float32Array
) -> tuple[float, float, float, float]:
    """Return the mean absolute value and moments 2 to 4 of (samples - mean) / peak.

    Also store those normalized samples, tapered, in `workspace` for the FFT.
    """
    length = len(samples)
    absolute_sums = broadcast_scalar(0)
    second_moment = broadcast_scalar(0)
    third_moment = broadcast_scalar(0)
    fourth_moment = broadcast_scalar(0)
    for pair, pair_offset in enumerate(plan.offsets):
        for row_offset in (0, LANES):
            normalized = (load_vector(samples, pair * PAIR_LENGTH + row_offset) - mean) * (1 / peak)
            store_vector(
                workspace,
                pair_offset + row_offset,
                normalized * load_vector(plan.taper, pair * PAIR_LENGTH + row_offset),
            )
            square = normalized * normalized
            absolute_sums += copysign(normalized, 1)
            second_moment += square
            third_moment += square * normalized
            fourth_moment += square * square
    return (
        sum_lanes(absolute_sums) / length,
        sum_lanes(second_moment) / length + EPSILON,
        sum_lanes(third_moment) / length,
        sum_lanes(fourth_moment) / length,
    )
