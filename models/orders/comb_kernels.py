"""CPU kernels for the primitives of `comb_primitives`, which defines and documents them."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rotorwatch.models.compute.array_types import Float32Array, Float64Array, Int64Array
from rotorwatch.models.compute.simd import (
    LANES,
    broadcast_scalar,
    load_scalar,
    load_vector,
    maximum,
    minimum,
    sqrt,
    store_vector,
)

NOISE_PROMINENCE, MAX_PROMINENCE = 1.2, 100.0
SPREAD_BLOCK = 32
MIN_MULTIPLE = 0.01
NOTCH_HALF_WIDTH_BINS, NOTCH_SKIRT_SLOPE, NOTCH_LEVEL = 6, 2.2, 2.0
SIDEBAND_TOLERANCE, NOISE_LOG_LEVEL = 0.012, 0.7
MIN_SCORE = -1e30
_HALF_LANES = LANES // 2


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def compute_line_prominence(
    power: Float32Array, counts: Float64Array, spreads: tuple[float, ...]
) -> Float32Array:
    row_count, point_count, band_count = power.shape
    prominence = np.empty((row_count, len(spreads), point_count, band_count), np.float32)
    cumulative = np.empty((point_count + 1) * band_count + LANES, np.float32)
    cumulative[:band_count] = 0
    for row in range(row_count):
        source, count = power[row].reshape(-1), int(counts[row])
        # A vector can overlap the next point's first bands, so those are written last.
        for band in range((band_count - 1) // LANES * LANES, -1, -LANES):
            total = broadcast_scalar(0)
            for offset in range(band, count * band_count, band_count):
                total += load_vector(source, offset)
                store_vector(cumulative, offset + band_count, total)
        for layer, spread in enumerate(spreads):
            target = prominence[row, layer].reshape(-1)
            first_point, end_point = int(1.5 / spread), int(count * (1 - spread)) - SPREAD_BLOCK - 1
            start = 0
            while start < count:
                stop = min(count, first_point if start < first_point else start + SPREAD_BLOCK)
                half_width = int(start * spread)
                scale = 1 / np.sqrt(4 * half_width + 2)
                for offset in range(start * band_count, stop * band_count, LANES):
                    value = load_vector(source, offset)
                    if first_point <= start < end_point:
                        window_sum = load_vector(cumulative, offset + (half_width + 1) * band_count)
                        window_sum = window_sum - load_vector(cumulative, offset - half_width * band_count)
                        value = maximum(value, 1 + (window_sum - (2 * half_width + 1)) * scale)
                    store_vector(
                        target, offset, minimum(sqrt(sqrt(1 + value)) - NOISE_PROMINENCE, MAX_PROMINENCE)
                    )
                start = stop
            target[count * band_count :] = 0
    return prominence


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def score_comb_grid(
    prominence: Float32Array,
    layers: Int64Array,
    starts: Float64Array,
    step: float,
    counts: Float64Array,
    weights: Float64Array,
    axis_length: int,
) -> Float32Array:
    row_count, _, point_count, band_count = prominence.shape
    scores = np.full((row_count, len(layers), axis_length), np.float32(MIN_SCORE))
    line_count = weights.shape[2]
    offsets, line_weights = np.empty((line_count, axis_length), np.uint32), np.empty(line_count, np.float32)
    band_scores = np.empty(band_count + LANES, np.float32)
    for row, comb in np.ndindex(row_count, len(layers)):
        source, target = prominence[row, layers[comb]].reshape(-1), scores[row, comb]
        start, count, used_count = starts[row, comb], int(counts[row, comb]), 0
        for multiple, weight in weights[row % len(weights), comb % weights.shape[1]]:
            if weight != 0 and multiple > MIN_MULTIPLE:
                line_offsets, line_weights[used_count] = offsets[used_count], weight
                for i in range(count):
                    point = min(max(multiple * (start + step * i) + 0.5, 0.0), point_count - 1.0)
                    line_offsets[i] = np.int32(point) * band_count
                used_count += 1
        if band_count % _HALF_LANES == 0:
            for i in range(count):
                target[i] = _score_best_band(
                    source, offsets, line_weights, used_count, i, band_count, band_scores
                )
            continue
        totals = np.empty(count, np.float32)
        for band in range(band_count):
            totals[:] = 0
            for line in range(used_count):
                line_offsets, weight = offsets[line], line_weights[line]
                for i in range(count):
                    totals[i] += weight * load_scalar(source, line_offsets[i] + band)
            for i in range(count):
                target[i] = max(target[i], totals[i])
    return scores


@njit(forceinline=True, fastmath=True)
def _score_best_band(
    source: Float32Array,
    offsets: NDArray[np.uint32],
    weights: Float32Array,
    line_count: int,
    candidate: int,
    band_count: int,
    scratch: Float32Array,
) -> np.float32:
    """Score 16 bands at a time, in the lower half of a vector. The last point is zero, so it is not read."""
    best, last_offset = broadcast_scalar(MIN_SCORE), len(source) - band_count
    for band in range(0, band_count, _HALF_LANES):
        total = broadcast_scalar(0)
        for line in range(line_count):
            offset = offsets[line, candidate]
            if offset != last_offset:
                total += load_scalar(weights, line) * load_vector(source, offset + band)
        best = maximum(best, total)
    store_vector(scratch, 0, best)
    for half in (8, 4, 2, 1):
        for lane in range(half):
            scratch[lane] = max(scratch[lane], scratch[lane + half])
    return np.float32(scratch[0])


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def score_combs(
    prominence: Float32Array, layers: Int64Array, frequencies: Float64Array, weights: Float64Array
) -> Float32Array:
    row_count, _, point_count, band_count = prominence.shape
    scores = np.zeros((row_count, len(layers), band_count), np.float32)
    for row, comb in np.ndindex(row_count, len(layers)):
        for multiple, weight in weights[row % len(weights), comb % weights.shape[1]]:
            if multiple > MIN_MULTIPLE:
                point = min(max(int(multiple * frequencies[row, comb] + 0.5), 0), point_count - 1)
                source, target = prominence[row, layers[comb], point], scores[row, comb]
                for band in range(band_count):
                    target[band] += np.float32(weight) * source[band]
    return scores


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def apply_notch_filter(
    power: Float32Array, counts: Float64Array, spacings: Float64Array, points_per_bin: int, tolerance: float
) -> Float32Array:
    filtered, band_count = power.copy(), power.shape[2]
    excess = np.empty(band_count, np.float32)
    for row, series in np.ndindex(spacings.shape):
        values, spacing = filtered[row].reshape(-1), float(spacings[row, series])
        half_width = int(min(spacing / 2, NOTCH_HALF_WIDTH_BINS * points_per_bin))
        for multiple in range(1, int((counts[row] - half_width - 2) / spacing) + 1):
            center = multiple * spacing
            below = int(center) * band_count
            for band in range(band_count):
                peak = max(load_scalar(values, below + band), load_scalar(values, below + band_count + band))
                excess[band] = max(peak / np.float32(NOTCH_LEVEL) - np.float32(1), np.float32(0))
            if not excess.any():
                continue
            for point in range(int(center + 0.5) - half_width, int(center + 0.5) + half_width + 1):
                if int(point / spacing + 0.5) != multiple:
                    continue
                distance_bins = max(0.0, abs(point - center) - tolerance * center) / points_per_bin
                skirt = np.float32(1 / max(1.0, (NOTCH_SKIRT_SLOPE * distance_bins) ** 2))
                for band in range(band_count):
                    values[np.uintp(point * band_count + band)] /= np.float32(1) + excess[band] * skirt
    return filtered


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def find_peaks(
    power: Float32Array,
    counts: Float64Array,
    bands: Int64Array,
    centers: Float64Array,
    tolerances: Float64Array,
    max_width: int,
) -> tuple[Float64Array, Float64Array]:
    positions, peak_powers = centers.copy(), np.zeros(centers.shape)
    for row, peak in np.ndindex(centers.shape):
        values, center, tolerance = power[row, :, bands[row, peak]], centers[row, peak], tolerances[row, peak]
        low, high = (
            max(1, int(center - tolerance + 0.5)),
            min(int(counts[row]) - 2, int(center + tolerance + 0.5)),
        )
        if low <= high:
            best = low + values[low : high + 1].argmax()
            left, top, right = np.sqrt(values[best - 1]), np.sqrt(values[best]), np.sqrt(values[best + 1])
            shift = 0.5 * (right - left) / (2 * top - left - right) if top > max(left, right) else 0.0
            positions[row, peak], peak_powers[row, peak] = best + shift, values[best]
    return positions, peak_powers


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def sample_spectrum(
    power: Float32Array,
    counts: Float64Array,
    bands: Int64Array,
    spacings: Float64Array,
    probes: Float64Array,
    slot_count: int,
    max_width: int,
) -> Float32Array:
    levels = np.empty((*bands.shape, slot_count), np.float32)
    for row, comb in np.ndindex(bands.shape):
        values, (spacing, sideband, secondary) = power[row, :, bands[row, comb]], spacings[row, comb]
        product, used_count = 1.0, 0
        for i in range(len(probes)):
            offset = probes[i, 2] * sideband + probes[i, 3] * secondary
            center = abs(probes[i, 1] * spacing + offset)
            tolerance = 0.5 + probes[i, 4] * center + SIDEBAND_TOLERANCE * abs(offset)
            low, high = max(0, int(center - tolerance + 0.5)), int(center + tolerance + 0.5)
            if high < counts[row]:
                peak = np.float32(0)
                for point in range(low, min(high + 1, low + max_width)):
                    peak = max(peak, values[np.uintp(point)])
                product *= 1.0 + float(peak)
                used_count += 1
            if i + 1 == len(probes) or probes[i + 1, 0] != probes[i, 0]:
                level = np.log(product) / used_count if used_count else NOISE_LOG_LEVEL
                levels[row, comb, int(probes[i, 0])], product, used_count = level, 1.0, 0
    return levels


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def measure_harmonic_power(
    power: Float32Array,
    noise_floor: Float32Array,
    counts: Float64Array,
    bands: Int64Array,
    frequencies: Float64Array,
    spreads: Float64Array,
    harmonic_count: int,
) -> Float64Array:
    harmonic_power = np.zeros((*bands.shape, harmonic_count))
    for row, comb, index in np.ndindex(harmonic_power.shape):
        band, position = bands[row, comb], (index + 1) * frequencies[row, comb]
        center, half_width = int(position + 0.5), 2 + int(spreads[row, comb] * position)
        if half_width <= center < counts[row] - half_width:
            for i in range(center - half_width, center + half_width + 1):
                harmonic_power[row, comb, index] += (power[row, i, band] - 1) * noise_floor[row, band, i] / 2
    return harmonic_power
