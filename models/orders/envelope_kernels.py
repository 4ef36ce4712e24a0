"""CPU kernels for the primitives of `envelope_primitives`, which defines and documents them."""

import numpy as np
from numba import njit

from rotorwatch.models.compute.array_types import Complex64Array, Float32Array, Float64Array

TAPER_FRACTION = 0.01
MIN_TAPER_LENGTH = 4
ENVELOPE_TAPER_DIVISOR = 12
MIN_DEVIATION_SUM = 1e-30
MIN_ENVELOPE_SUM = 1e-20
# Power is clipped at this multiple of the noise level, which lowers the mean of pure noise by the second factor.
CLIP_RATIO, CLIPPED_MEAN_RATIO = 3.0, 0.95


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def normalize_windows(samples: Float32Array, lengths: Float64Array, padded_length: int) -> Float32Array:
    windows = np.empty((*samples.shape[:2], padded_length), np.float32)
    for row, channel in np.ndindex(samples.shape[:2]):
        length = int(lengths[row])
        x, window = samples[row, channel], windows[row, channel]
        total, deviation_sum = 0.0, np.float32(0)
        for i in range(length):
            total += x[i]
        mean = np.float32(total / length)
        for i in range(length):
            deviation_sum += abs(x[i] - mean)
        scale = np.float32(length / deviation_sum if deviation_sum >= MIN_DEVIATION_SUM else 0)
        for i in range(length):
            window[i] = (x[i] - mean) * scale
        window[length:] = 0
        _apply_taper(window[:length], _build_ramp(max(MIN_TAPER_LENGTH, int(TAPER_FRACTION * length))))
    return windows


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def normalize_by_noise_floor(
    spectra: Complex64Array,
    counts: Float64Array,
    block_lengths: Float64Array,
    min_level: float,
    axis_length: int,
    max_blocks: tuple[int, int],
) -> tuple[Float32Array, Float32Array]:
    row_count, band_count, _ = spectra.shape
    power = np.empty((band_count, axis_length), np.float32)
    ratios = np.empty((row_count, axis_length, band_count), np.float32)
    floors = np.empty((row_count, band_count, axis_length), np.float32)
    for row in range(row_count):
        count, block_length = int(counts[row]), int(block_lengths[row])
        for band in range(band_count):
            parts, values, floor = spectra[row, band].view(np.float32), power[band], floors[row, band]
            for i in range(count):
                values[i] = parts[2 * i] ** 2 + parts[2 * i + 1] ** 2
            _fit_noise_floor(values[:count], block_length, np.float32(min_level), floor)
            for i in range(count):
                values[i] /= floor[i]
            values[count:] = 0
            target = ratios[row].reshape(-1)
            for i in range(axis_length):
                target[np.uintp(i * band_count + band)] = values[i]
    return ratios, floors


@njit(cache=True, nogil=True, fastmath=True)
def extract_subbands(
    spectra: Complex64Array,
    gains: Float32Array,
    starts: Float64Array,
    widths: Float64Array,
    subband_length: int,
) -> Complex64Array:
    subbands = np.empty((*spectra.shape[:2], starts.shape[1], subband_length), np.complex64)
    for row, channel, subband in np.ndindex(subbands.shape[:3]):
        start, width = int(starts[row, subband]), int(widths[row])
        source, gain = spectra[row, channel, start:].view(np.float32), gains[row, channel, start:]
        target = subbands[row, channel, subband].view(np.float32)
        for i in range(width):
            target[2 * i], target[2 * i + 1] = source[2 * i] * gain[i], source[2 * i + 1] * gain[i]
        target[2 * width :] = 0
    return subbands


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def compute_band_envelopes(
    subbands: Complex64Array, band_ranges: Float64Array, lengths: Float64Array, padded_length: int
) -> Float32Array:
    row_count, channel_count, subband_count, subband_length = subbands.shape
    envelopes = np.empty((row_count, channel_count, band_ranges.shape[1], padded_length), np.float32)
    cumulative_power = np.empty((subband_count + 1, subband_length), np.float32)
    cumulative_power[0] = 0
    for row, channel in np.ndindex(row_count, channel_count):
        for subband in range(subband_count):
            parts = subbands[row, channel, subband].view(np.float32)
            previous, current = cumulative_power[subband], cumulative_power[subband + 1]
            for i in range(subband_length):
                current[i] = previous[i] + parts[2 * i] ** 2 + parts[2 * i + 1] ** 2
        margin = int(TAPER_FRACTION * lengths[row]) + 1
        count = int(lengths[row]) - 2 * margin
        ramp = _build_ramp(count // ENVELOPE_TAPER_DIVISOR)
        for band in range(band_ranges.shape[1]):
            low = cumulative_power[int(band_ranges[row, band, 0]), margin:]
            high = cumulative_power[int(band_ranges[row, band, 1]), margin:]
            envelopes[row, channel, band, :margin] = 0
            envelope, total = envelopes[row, channel, band, margin:], np.float32(MIN_ENVELOPE_SUM)
            for i in range(count):
                envelope[i] = np.sqrt(abs(high[i] - low[i]))
                total += envelope[i]
            mean, scale = total / np.float32(count), np.float32(2) / total
            for i in range(count):
                envelope[i] = (envelope[i] - mean) * scale
            envelope[count:] = 0
            _apply_taper(envelope[:count], ramp)
    return envelopes


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _build_ramp(length: int) -> Float32Array:
    return (np.sin(np.pi / 2 * (np.arange(length) + 0.5) / max(1, length)) ** 2).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _apply_taper(values: Float32Array, ramp: Float32Array) -> None:
    for i in range(len(ramp)):
        values[i] *= ramp[i]
        values[np.uintp(len(values) - 1 - i)] *= ramp[i]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fit_noise_floor(
    power: Float32Array, block_length: int, min_level: np.float32, floor: Float32Array
) -> None:
    level = _estimate_noise_level(power[:block_length]) + min_level
    floor[: block_length // 2] = level
    block_count = len(power) // block_length
    for block in range(1, block_count):
        segment = floor[block * block_length - (block_length + 1) // 2 :]
        previous_level = level
        level = _estimate_noise_level(power[block * block_length : (block + 1) * block_length]) + min_level
        slope = (level - previous_level) / np.float32(block_length)
        for i in range(block_length):
            segment[i] = previous_level + slope * np.float32(i)
    floor[block_count * block_length - (block_length + 1) // 2 :] = level


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", inline="always")
def _estimate_noise_level(power: Float32Array) -> np.float32:
    weight, total = np.float32(1 / len(power)), np.float32(0)
    for i in range(len(power)):
        total += np.sqrt(power[i])
    level = (total * weight) ** 2 * np.float32(4 / np.pi)
    for _ in range(2):
        limit, total = np.float32(CLIP_RATIO) * level, np.float32(0)
        for i in range(len(power)):
            total += min(power[i], limit)
        level = total * weight / np.float32(CLIPPED_MEAN_RATIO)
    return np.float32(level)
