"""KACFormer's CPU forward pass in numba, equivalent to `KacformerNetwork` with dropout disabled.

The 32 channels occupy the 32 lanes of a vector, so attention needs no cross-lane sum and no transposition.
Shapes are not validated here: `cpu_classifier` does that once.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.compute.simd import (
    LANES,
    allocate_aligned_zeros,
    broadcast_scalar,
    exp,
    load_scalar,
    load_vector,
    maximum,
    minimum,
    sqrt,
    store_vector,
    sum_lanes,
)
from rotorwatch.models.methods.kacformer.kan.grid import BASIS_COUNT, TERM_COUNT
from rotorwatch.models.methods.kacformer.kan.kernels import (
    allocate_term_buffers,
    apply_layer,
    evaluate_basis,
    expand_terms,
    silu,
    to_grid_position,
)
from rotorwatch.models.methods.kacformer.shapes import (
    EMBEDDING_SIZE,
    FEATURE_COUNT,
    FILTERS_1,
    FILTERS_2,
    KERNEL_1,
    MAX_INPUT_MAGNITUDE,
    NORM_EPSILON,
    PADDING,
    STRIDE_1,
)

HIDDEN_LANES = 4 * LANES
"""The hidden layer's 100 units, zero-padded to whole vectors."""

_FRAMES_PER_PATCH = KERNEL_1 // STRIDE_1
_FRAME_OUTPUTS = _FRAMES_PER_PATCH * FILTERS_1
# The feed-forward weights exceed the CPU caches, so they are read once per group of this many windows.
_WINDOWS_PER_GROUP = 32


class PackedWeights(NamedTuple):
    """KAN layers are in the layout of `pack_weights`. A layer norm has its weight in row 0 and bias in row 1."""

    gain: Float32Array  # (channels,)
    first_convolution: Float32Array
    second_convolution: Float32Array
    pooling: Float32Array  # (positions, EMBEDDING_SIZE)
    projection: Float32Array
    attention_norm: Float32Array  # (2, EMBEDDING_SIZE)
    feed_forward: Float32Array
    output_norm: Float32Array  # (2, FEATURE_COUNT)
    hidden: Float32Array  # (FEATURE_COUNT + 1, HIDDEN_LANES), with the bias in the last row
    output: Float32Array  # (classes, HIDDEN_LANES), divided by the temperature
    output_bias: Float32Array  # (classes,), divided by the temperature


@njit(nogil=True)
def _pad_window(
    inputs: Float32Array, window_index: int, gain: Float32Array, padded: Float32Array, sample_count: int
) -> None:
    """Write one window, scaled by `gain` and clamped, into zero-padded flat `padded` as (length, channels)."""
    _, channel_count, length = inputs.shape
    for channel in range(channel_count):
        source_offset = (window_index * channel_count + channel) * length
        if channel_count == 1:
            for unclamped_offset in range(0, length, LANES):
                offset = min(unclamped_offset, length - LANES)
                store_vector(padded, PADDING + offset, load_vector(inputs, source_offset + offset) * gain[0])
        else:
            for offset in range(length):
                padded[np.uintp((PADDING + offset) * channel_count + channel)] = (
                    load_scalar(inputs, source_offset + offset) * gain[channel]
                )
    for offset in range(0, sample_count, LANES):
        store_vector(
            padded,
            offset,
            minimum(maximum(load_vector(padded, offset), -MAX_INPUT_MAGNITUDE), MAX_INPUT_MAGNITUDE),
        )


@njit(nogil=True)
def _apply_max_pooling(partial_sums: Float32Array, pair_count: int, pooled: Float32Array) -> None:
    """Finish block 1: sum each patch, apply SiLU and max pooling, into zero-padded (pairs, FILTERS_1).

    A vector is twice as wide as one position, so the next store overwrites each store's upper half.
    """
    for pair in range(pair_count):
        even, odd = broadcast_scalar(0), broadcast_scalar(0)
        for frame in range(_FRAMES_PER_PATCH):
            offset = (2 * pair + frame) * _FRAME_OUTPUTS + frame * FILTERS_1
            even += load_vector(partial_sums, offset)
            odd += load_vector(partial_sums, offset + _FRAME_OUTPUTS)
        store_vector(pooled, (PADDING + pair) * FILTERS_1, maximum(silu(even), silu(odd)))
    store_vector(pooled, (PADDING + pair_count) * FILTERS_1, 0)


@njit(nogil=True)
def _apply_average_pooling(convolved: Float32Array, pooling: Float32Array, x: Float32Array) -> None:
    """Finish block 2: apply SiLU and pool `convolved` (positions, 32) into `x` (EMBEDDING_SIZE, 32)."""
    for d in range(EMBEDDING_SIZE):
        result = broadcast_scalar(0)
        for position in range(len(pooling)):
            weight = load_scalar(pooling, position * EMBEDDING_SIZE + d)
            if weight > 0:
                result += weight * silu(load_vector(convolved, position * LANES))
        store_vector(x, d * LANES, result)


@njit(nogil=True)
def _project_qkv(
    x: Float32Array, packed_weights: Float32Array, terms: Float32Array, qkv: Float32Array
) -> None:
    """Compute equations 10 to 12: project `x` (EMBEDDING_SIZE, 32) into `qkv` (3 x EMBEDDING_SIZE, 32)."""
    for d in range(EMBEDDING_SIZE):
        value = load_vector(x, d * LANES)
        store_vector(terms, d * TERM_COUNT * LANES, silu(value))
        for j in range(BASIS_COUNT):
            store_vector(terms, (d * TERM_COUNT + 1 + j) * LANES, evaluate_basis(to_grid_position(value) - j))
    for d in range(0, 3 * EMBEDDING_SIZE, 4):
        sum_0 = broadcast_scalar(0)
        sum_1 = broadcast_scalar(0)
        sum_2 = broadcast_scalar(0)
        sum_3 = broadcast_scalar(0)
        for offset in range(0, EMBEDDING_SIZE * TERM_COUNT * LANES, LANES):
            term = load_vector(terms, offset)
            sum_0 += term * load_scalar(packed_weights, offset + d)
            sum_1 += term * load_scalar(packed_weights, offset + d + 1)
            sum_2 += term * load_scalar(packed_weights, offset + d + 2)
            sum_3 += term * load_scalar(packed_weights, offset + d + 3)
        store_vector(qkv, d * LANES, sum_0)
        store_vector(qkv, (d + 1) * LANES, sum_1)
        store_vector(qkv, (d + 2) * LANES, sum_2)
        store_vector(qkv, (d + 3) * LANES, sum_3)


@njit(nogil=True)
def _apply_attention(qkv: Float32Array, scores: Float32Array, x: Float32Array) -> None:
    """Compute equation 16, and add the result to `x`. Each lane is one query."""
    max_score, weight_sum = broadcast_scalar(-np.inf), broadcast_scalar(0)
    for key in range(FILTERS_2):
        score = broadcast_scalar(0)
        for d in range(EMBEDDING_SIZE):
            score += load_vector(qkv, d * LANES) * load_scalar(qkv, (EMBEDDING_SIZE + d) * LANES + key)
        store_vector(scores, key * LANES, score)
        max_score = maximum(score, max_score)
    for key in range(FILTERS_2):
        weight = exp((load_vector(scores, key * LANES) - max_score) * EMBEDDING_SIZE**-0.5)
        store_vector(scores, key * LANES, weight)
        weight_sum += weight
    for d in range(EMBEDDING_SIZE):
        result = broadcast_scalar(0)
        for key in range(FILTERS_2):
            value = load_scalar(qkv, (2 * EMBEDDING_SIZE + d) * LANES + key)
            result += load_vector(scores, key * LANES) * value
        store_vector(x, d * LANES, load_vector(x, d * LANES) + result / weight_sum)


@njit(nogil=True)
def _normalize_tokens(x: Float32Array, norm: Float32Array, residual: Float32Array, row: int) -> None:
    """Compute equation 20: normalize `x` (EMBEDDING_SIZE, 32) into one row of `residual`, channel-major."""
    mean, variance = broadcast_scalar(0), broadcast_scalar(NORM_EPSILON)
    for d in range(EMBEDDING_SIZE):
        mean += load_vector(x, d * LANES) * (1 / EMBEDDING_SIZE)
    for d in range(EMBEDDING_SIZE):
        centered = load_vector(x, d * LANES) - mean
        variance += centered * centered * (1 / EMBEDDING_SIZE)
    scale = 1 / sqrt(variance)
    for d in range(EMBEDDING_SIZE):
        store_vector(
            x,
            d * LANES,
            (load_vector(x, d * LANES) - mean) * scale * load_scalar(norm, d)
            + load_scalar(norm, EMBEDDING_SIZE + d),
        )
    for channel in range(FILTERS_2):
        for d in range(EMBEDDING_SIZE):
            residual[np.uintp(row * FEATURE_COUNT + channel * EMBEDDING_SIZE + d)] = load_scalar(
                x, d * LANES + channel
            )


@njit(nogil=True)
def _normalize_features(
    feed_forward_output: Float32Array, residual: Float32Array, row: int, norm: Float32Array, x: Float32Array
) -> None:
    """Compute equations 19 and 21 for one row, into `x` (FEATURE_COUNT,)."""
    lane_sums, squared_deviations = broadcast_scalar(0), broadcast_scalar(0)
    for offset in range(0, FEATURE_COUNT, LANES):
        source_offset = row * FEATURE_COUNT + offset
        value = silu(load_vector(feed_forward_output, source_offset)) + load_vector(residual, source_offset)
        store_vector(x, offset, value)
        lane_sums += value
    mean = sum_lanes(lane_sums) / FEATURE_COUNT
    for offset in range(0, FEATURE_COUNT, LANES):
        squared_deviations += (load_vector(x, offset) - mean) * (load_vector(x, offset) - mean)
    scale = 1 / sqrt(sum_lanes(squared_deviations) / FEATURE_COUNT + NORM_EPSILON)
    for offset in range(0, FEATURE_COUNT, LANES):
        store_vector(
            x,
            offset,
            (load_vector(x, offset) - mean) * scale * load_vector(norm, offset)
            + load_vector(norm, FEATURE_COUNT + offset),
        )


@njit(nogil=True, error_model="numpy")
def _apply_classifier_head(
    x: Float32Array,
    hidden: Float32Array,
    output: Float32Array,
    bias: Float32Array,
    probabilities: Float32Array,
    row: int,
) -> None:
    """Apply the MLP classifier and softmax to `x` (FEATURE_COUNT,), into one row of `probabilities`."""
    offset = FEATURE_COUNT * HIDDEN_LANES
    hidden_0, hidden_1 = load_vector(hidden, offset), load_vector(hidden, offset + LANES)
    hidden_2, hidden_3 = load_vector(hidden, offset + 2 * LANES), load_vector(hidden, offset + 3 * LANES)
    for feature in range(FEATURE_COUNT):
        value, offset = load_scalar(x, feature), feature * HIDDEN_LANES
        hidden_0 += value * load_vector(hidden, offset)
        hidden_1 += value * load_vector(hidden, offset + LANES)
        hidden_2 += value * load_vector(hidden, offset + 2 * LANES)
        hidden_3 += value * load_vector(hidden, offset + 3 * LANES)
    max_logit, exp_sum = -np.inf, 0.0
    for label in range(len(bias)):
        offset = label * HIDDEN_LANES
        result = maximum(hidden_0, 0) * load_vector(output, offset)
        result += maximum(hidden_1, 0) * load_vector(output, offset + LANES)
        result += maximum(hidden_2, 0) * load_vector(output, offset + 2 * LANES)
        result += maximum(hidden_3, 0) * load_vector(output, offset + 3 * LANES)
        probabilities[row, label] = sum_lanes(result) + bias[label]
        max_logit = max(max_logit, probabilities[row, label])
    for label in range(len(bias)):
        probabilities[row, label] = np.exp(probabilities[row, label] - max_logit)
        exp_sum += probabilities[row, label]
    for label in range(len(bias)):
        probabilities[row, label] /= exp_sum


@njit(cache=True, nogil=True)
def predict_probabilities(inputs: Float32Array, weights: PackedWeights) -> Float32Array:
    """Map inputs (n, channels, length) to probabilities (n, classes)."""
    window_count, channel_count, length = inputs.shape
    frame_count = (length + 2 * PADDING) // STRIDE_1
    pair_count, position_count = (frame_count - _FRAMES_PER_PATCH + 1) // 2, len(weights.pooling)
    sample_count, group_size = frame_count * STRIDE_1 * channel_count, min(window_count, _WINDOWS_PER_GROUP)
    terms, basis_offsets = allocate_term_buffers(max(sample_count, group_size * FEATURE_COUNT))
    padded = allocate_aligned_zeros((length + 2 * PADDING) * channel_count + LANES)
    pooled = allocate_aligned_zeros((PADDING + pair_count) * FILTERS_1 + LANES)
    convolved = allocate_aligned_zeros(
        max(
            frame_count * _FRAME_OUTPUTS + LANES,
            group_size * FEATURE_COUNT,
            EMBEDDING_SIZE * TERM_COUNT * LANES,
        )
    )
    x = allocate_aligned_zeros(FEATURE_COUNT)
    qkv = allocate_aligned_zeros(3 * FEATURE_COUNT)
    residual = allocate_aligned_zeros(group_size * FEATURE_COUNT)
    probabilities = np.empty((window_count, len(weights.output_bias)), np.float32)
    for group_start in range(0, window_count, _WINDOWS_PER_GROUP):
        row_count = min(_WINDOWS_PER_GROUP, window_count - group_start)
        for row in range(row_count):
            _pad_window(inputs, group_start + row, weights.gain, padded, sample_count)
            expand_terms(padded, sample_count, terms, basis_offsets)
            apply_layer(terms, basis_offsets, frame_count, weights.first_convolution, convolved)
            _apply_max_pooling(convolved, pair_count, pooled)
            expand_terms(pooled, position_count * 2 * FILTERS_1, terms, basis_offsets)
            apply_layer(terms, basis_offsets, position_count, weights.second_convolution, convolved)
            _apply_average_pooling(convolved, weights.pooling, x)
            _project_qkv(x, weights.projection, convolved, qkv)
            _apply_attention(qkv, convolved, x)
            _normalize_tokens(x, weights.attention_norm, residual, row)
        expand_terms(residual, row_count * FEATURE_COUNT, terms, basis_offsets)
        apply_layer(terms, basis_offsets, row_count, weights.feed_forward, convolved)
        for row in range(row_count):
            _normalize_features(convolved, residual, row, weights.output_norm, x)
            _apply_classifier_head(
                x, weights.hidden, weights.output, weights.output_bias, probabilities, group_start + row
            )
    return probabilities
