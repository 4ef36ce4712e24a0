"""The CPU backward pass of a KAN linear layer, on the packed weights of `kernels`."""

import numpy as np
from numba import njit

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.compute.simd import (
    LANES,
    broadcast_scalar,
    copysign,
    exp,
    load_scalar,
    load_vector,
    maximum,
    store_vector,
    sum_lanes,
)
from rotorwatch.models.methods.kacformer.kan.grid import BASIS_COUNT, KNOT_SPACING
from rotorwatch.models.methods.kacformer.kan.kernels import (
    ACTIVE_BASIS_COUNT,
    INPUT_BLOCK_SIZE,
    UNIT_STRIDE,
    BasisOffsets,
    accumulate_terms,
    allocate_term_buffers,
    find_first_active_basis,
    to_grid_position,
)

# The upstream gradients of this many outputs, over several rows, fit in the L1 cache.
_CACHED_OUTPUT_COUNT = 4096


@njit(cache=True, nogil=True)
def _compute_term_derivatives(x: Float32Array) -> Float32Array:
    """Return the derivatives of the terms from `expand_terms`, in the same layout."""
    derivatives, _ = allocate_term_buffers(len(x))
    for unclamped_offset in range(0, len(x), LANES):
        offset = min(unclamped_offset, len(x) - LANES)
        value = load_vector(x, offset)
        sigmoid = 1 / (1 + exp(0 - value))
        store_vector(derivatives, offset, sigmoid * (1 + value * (1 - sigmoid)))
        position = to_grid_position(value)
        position = position - find_first_active_basis(position)
        for k in range(ACTIVE_BASIS_COUNT):
            outer = maximum(2 - copysign(position - k, 1), 0)
            inner = maximum(outer - 1, 0)
            derivative_magnitude = (outer * outer - 4 * inner * inner) * (0.5 / KNOT_SPACING)
            store_vector(
                derivatives,
                (1 + k) * derivatives.shape[1] + offset,
                copysign(derivative_magnitude, k - position),
            )
    return derivatives


@njit(cache=True, nogil=True)
def compute_input_gradient(
    x: Float32Array, basis_offsets: BasisOffsets, packed_weights: Float32Array, output_gradient: Float32Array
) -> Float32Array:
    """Return the gradient of flat `x`, from `output_gradient` (rows, outputs)."""
    (tile_count, input_count), (row_count, output_count) = packed_weights.shape[:2], output_gradient.shape
    derivatives, gradient = _compute_term_derivatives(x), np.empty_like(x)
    rows_per_block = max(1, _CACHED_OUTPUT_COUNT // output_count)
    for block_start in range(0, row_count, rows_per_block):
        for i in range(input_count):
            for row in range(block_start, min(block_start + rows_per_block, row_count)):
                offset, result = row * input_count + i, broadcast_scalar(0)
                for tile in range(tile_count):
                    derivative = accumulate_terms(
                        derivatives,
                        offset,
                        packed_weights,
                        (tile * input_count + i) * UNIT_STRIDE,
                        basis_offsets[np.uintp(offset)],
                    )
                    result += derivative * load_vector(output_gradient, row * output_count + tile * LANES)
                gradient[np.uintp(offset)] = sum_lanes(result)
    return gradient


@njit(cache=True, nogil=True)
def compute_packed_weight_gradient(
    terms: Float32Array, basis_offsets: BasisOffsets, output_gradient: Float32Array, gradient: Float32Array
) -> None:
    """Fill `gradient`, which has the shape of the packed weights."""
    (tile_count, input_count), (row_count, output_count) = gradient.shape[:2], output_gradient.shape
    term_stride = terms.shape[1]
    for tile in range(tile_count):
        for block_start in range(0, input_count, INPUT_BLOCK_SIZE):
            block_end = min(block_start + INPUT_BLOCK_SIZE, input_count)
            for offset in range(
                (tile * input_count + block_start) * UNIT_STRIDE,
                (tile * input_count + block_end) * UNIT_STRIDE,
                LANES,
            ):
                store_vector(gradient, offset, 0)
            for row in range(row_count):
                upstream_gradient = load_vector(output_gradient, row * output_count + tile * LANES)
                for i in range(block_start, block_end):
                    offset, unit_offset = row * input_count + i, (tile * input_count + i) * UNIT_STRIDE
                    basis_offset = unit_offset + basis_offsets[np.uintp(offset)]
                    store_vector(
                        gradient,
                        unit_offset,
                        load_vector(gradient, unit_offset) + load_scalar(terms, offset) * upstream_gradient,
                    )
                    for k in range(ACTIVE_BASIS_COUNT):
                        target_offset = basis_offset + k * LANES
                        term = load_scalar(terms, (1 + k) * term_stride + offset)
                        store_vector(
                            gradient,
                            target_offset,
                            load_vector(gradient, target_offset) + term * upstream_gradient,
                        )


@njit(cache=True, nogil=True)
def compute_parameter_gradients(
    packed_gradient: Float32Array, spline: Float32Array, scale: Float32Array
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return the gradients of the `base`, `spline` and `scale` arguments of `pack_weights`."""
    input_count, output_count = scale.shape
    base_gradient = np.empty_like(scale)
    spline_gradient = np.empty_like(spline)
    scale_gradient = np.empty_like(scale)
    for i in range(input_count):
        for tile in range(len(packed_gradient)):
            unit_offset = (tile * input_count + i) * UNIT_STRIDE
            offset = i * output_count + tile * LANES
            result = broadcast_scalar(0)
            store_vector(base_gradient, offset, load_vector(packed_gradient, unit_offset))
            for j in range(BASIS_COUNT):
                upstream_gradient = load_vector(packed_gradient, unit_offset + (1 + j) * LANES)
                target_offset = (i * BASIS_COUNT + j) * output_count + tile * LANES
                store_vector(spline_gradient, target_offset, upstream_gradient * load_vector(scale, offset))
                result += upstream_gradient * load_vector(spline, target_offset)
            store_vector(scale_gradient, offset, result)
    return base_gradient, spline_gradient, scale_gradient
