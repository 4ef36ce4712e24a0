"""The CPU kernel for `channel_statistics`, which defines and documents it."""

import numpy as np
from numba import njit

from rotorwatch.models.compute.array_types import Float32Array, Float64Array

# Each criterion is (width, inner width, minimum count ratio), with widths as fractions of the peak-to-peak
# range. A clipping limit holds many times more samples than the band just inside it, whereas the ratio is 2.4
# at the crest of a sine and about 5 for a flat-topped sum of harmonics. The narrow criterion detects ADC
# saturation. The wide one detects amplifier saturation, which later noise has blurred.
CLIPPING_CRITERIA = ((1e-6, 1e-3, 4.0), (0.02, 0.02, 10.0))
FLOAT32_TOLERANCE = 4 * 2.0**-23
MIDPOINT_TOLERANCE, MAX_SQUARE_WAVE_KURTOSIS, MIN_TWO_LEVEL_GAP = 1e-3, 2.01, 0.9


@njit(cache=True, nogil=True, fastmath=True)
def compute_channel_statistics(
    samples: Float32Array, lengths: Float64Array, min_clipped_counts: Float64Array, block_count: int
) -> Float64Array:
    table = np.zeros((*samples.shape[:2], 6 + block_count))
    for row, channel in np.ndindex(samples.shape[:2]):
        length, min_clipped_count = int(lengths[row]), min_clipped_counts[row]
        x, statistics, block_means = (
            samples[row, channel, :length],
            table[row, channel],
            table[row, channel, 6:],
        )
        low, high, total, max_flat_run, flat_run = x[0], x[0], 0.0, 0, 0
        for block in range(block_count):
            segment = x[block * length // block_count : (block + 1) * length // block_count]
            block_min, block_max, block_sum = _compute_min_max_sum(segment)
            low, high, total = min(low, block_min), max(high, block_max), total + block_sum
            block_means[block] = block_sum / len(segment)
            flat_run = flat_run + 1 if block_min == block_max else 0
            max_flat_run = max(max_flat_run, flat_run)
        if high == low:
            statistics[4] = 1.0
            continue
        mean, peak_to_peak = total / length, np.float64(high) - np.float64(low)
        second_moment, fourth_moment, near_limit_count, quantized_count = _compute_moments(
            x, mean, peak_to_peak, low, high
        )
        rms = peak_to_peak * np.sqrt(second_moment)
        statistics[0] = rms
        statistics[1] = max(high - mean, mean - low) / rms
        statistics[2] = fourth_moment / second_moment**2
        statistics[4] = max_flat_run / block_count
        statistics[5] = block_means.var() / rms**2
        # Toggling of the least significant bit, of float32 or of the ADC, counts as flat. A square wave does
        # not.
        is_square_wave = low < 0 < high and statistics[2] < MAX_SQUARE_WAVE_KURTOSIS
        if peak_to_peak <= FLOAT32_TOLERANCE * abs(mean) or (
            quantized_count == length and not is_square_wave
        ):
            statistics[4] = 1.0
        elif near_limit_count >= min_clipped_count:
            for sign, clip_level in ((1.0, np.float64(high)), (-1.0, -np.float64(low))):
                statistics[3] += _count_clipped_samples(
                    x, sign, clip_level, peak_to_peak, sign * mean + rms / 2
                )
    return table


@njit(cache=True, nogil=True, fastmath=True)
def _compute_min_max_sum(x: Float32Array) -> tuple[np.float32, np.float32, float]:
    low, high, total = x[0], x[0], 0.0
    for i in range(len(x)):
        low, high, total = min(low, x[i]), max(high, x[i]), total + x[i]
    return low, high, total


@njit(cache=True, nogil=True, fastmath=True)
def _compute_moments(
    x: Float32Array, mean: float, peak_to_peak: float, low: float, high: float
) -> tuple[float, float, int, int]:
    """Return the second and fourth central moments, normalized by `peak_to_peak`, and two sample counts.

    The counts are of samples near the extremes, and of samples exactly at an extreme or the midpoint.
    """
    second_moment, fourth_moment, near_limit_count, quantized_count = 0.0, 0.0, 0, 0
    midpoint, tolerance = low + peak_to_peak / 2, MIDPOINT_TOLERANCE * peak_to_peak
    scale = 1 / peak_to_peak
    lower_threshold = low + CLIPPING_CRITERIA[1][0] * peak_to_peak
    upper_threshold = high - CLIPPING_CRITERIA[1][0] * peak_to_peak
    for i in range(len(x)):
        square = ((x[i] - mean) * scale) ** 2
        second_moment += square
        fourth_moment += square * square
        near_limit_count += (x[i] <= lower_threshold) | (x[i] >= upper_threshold)
        quantized_count += (x[i] == low) | (x[i] == high) | (abs(x[i] - midpoint) <= tolerance)
    return second_moment / len(x), fourth_moment / len(x), near_limit_count, quantized_count


@njit(cache=True, nogil=True, fastmath=True)
def _count_clipped_samples(
    x: Float32Array, sign: float, clip_level: float, peak_to_peak: float, min_clip_level: float
) -> int:
    """Count the samples saturated at the maximum of `sign * x`.

    The inner band starts at the next lower sample value, so the test works for any quantization step.
    """
    for width, inner_width, min_count_ratio in CLIPPING_CRITERIA:
        threshold = clip_level - width * peak_to_peak
        clipped_count = 0
        max_unclipped = clip_level - peak_to_peak
        # With one-sided spikes, most samples lie near the opposite extreme without being clipped.
        if threshold <= min_clip_level:
            continue
        for i in range(len(x)):
            value = sign * x[i]
            clipped_count += value >= threshold
            max_unclipped = max(max_unclipped, value if value < threshold else clip_level - peak_to_peak)
        if clipped_count <= min_count_ratio:
            continue
        inner_threshold, inner_count = max_unclipped - inner_width * peak_to_peak, -clipped_count
        for i in range(len(x)):
            inner_count += sign * x[i] >= inner_threshold
        if (
            clipped_count > min_count_ratio * inner_count + 2
            or max_unclipped < clip_level - MIN_TWO_LEVEL_GAP * peak_to_peak
        ):
            return clipped_count
    return 0
