"""The CPU forward pass of a KAN linear layer.

Only four cubic B-spline bases are nonzero at any x, so each input reads five rows of weights instead of nine.
Packed weights have shape (tiles, inputs, TERM_COUNT, LANES), where a tile is LANES outputs.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.compute.simd import (
    LANES,
    Vector,
    allocate_aligned,
    broadcast_scalar,
    copysign,
    exp,
    floor,
    load_scalar,
    load_vector,
    maximum,
    minimum,
    store_integers,
    store_vector,
)
from rotorwatch.models.methods.kacformer.kan.grid import BASIS_COUNT, FIRST_CENTER, KNOT_SPACING, TERM_COUNT

BasisOffsets = NDArray[np.uint32]

ACTIVE_BASIS_COUNT = 4
UNIT_STRIDE = TERM_COUNT * LANES
"""The number of packed weights per input and tile."""

# The weights of this many inputs stay in the L1 cache while all rows are processed.
INPUT_BLOCK_SIZE = 16


def pack_weights(base: Float32Array, spline: Float32Array, scale: Float32Array) -> Float32Array:
    """Pack a layer's weights, with w_s multiplied into the spline. Outputs must be a multiple of LANES."""
    input_count, output_count = base.shape
    if (
        output_count % LANES
        or scale.shape != base.shape
        or spline.shape != (input_count, BASIS_COUNT, output_count)
    ):
        raise ValueError(
            f"inconsistent layer shapes: base {base.shape}, spline {spline.shape}, scale {scale.shape}"
        )
    packed_weights = allocate_aligned(output_count // LANES, input_count, TERM_COUNT, LANES)
    # A read-only array is a distinct numba type, and would trigger another compilation.
    base, spline, scale = (np.require(weights, np.float32, ["C", "W"]) for weights in (base, spline, scale))
    _fill_packed_weights(base, spline, scale, packed_weights)
    return packed_weights


@njit(cache=True, nogil=True)
def _fill_packed_weights(
    base: Float32Array, spline: Float32Array, scale: Float32Array, packed_weights: Float32Array
) -> None:
    input_count, output_count = base.shape
    for i in range(input_count):
        for tile in range(len(packed_weights)):
            unit_offset, offset = (tile * input_count + i) * UNIT_STRIDE, i * output_count + tile * LANES
            store_vector(packed_weights, unit_offset, load_vector(base, offset))
            for j in range(BASIS_COUNT):
                coefficients = load_vector(spline, (i * BASIS_COUNT + j) * output_count + tile * LANES)
                store_vector(
                    packed_weights, unit_offset + (1 + j) * LANES, coefficients * load_vector(scale, offset)
                )


@njit(forceinline=True)
def silu(x: Vector) -> Vector:
    return x / (1 + exp(0 - x))


@njit(forceinline=True)
def to_grid_position(x: Vector) -> Vector:
    """Convert `x` to grid coordinates, in which basis j is centered on j."""
    return x * (1 / KNOT_SPACING) - FIRST_CENTER / KNOT_SPACING


@njit(forceinline=True)
def find_first_active_basis(position: Vector) -> Vector:
    return minimum(maximum(floor(position) - 1, 0), BASIS_COUNT - ACTIVE_BASIS_COUNT)


@njit(forceinline=True)
def evaluate_basis(offset: Vector) -> Vector:
    """Return the value of a basis at `offset` knot spacings from its center."""
    outer = maximum(2 - copysign(offset, 1), 0)
    inner = maximum(outer - 1, 0)
    return outer * outer * (outer * (1 / 6)) - inner * inner * (inner * (4 / 6))


@njit(cache=True, nogil=True)
def allocate_term_buffers(value_count: int) -> tuple[Float32Array, BasisOffsets]:
    """Allocate the outputs of `expand_terms`. The padding keeps the five rows in different cache sets."""
    terms = np.empty((1 + ACTIVE_BASIS_COUNT, value_count + LANES), np.float32)
    return terms, np.empty(value_count, np.uint32)


@njit(cache=True, nogil=True)
def expand_terms(x: Float32Array, value_count: int, terms: Float32Array, basis_offsets: BasisOffsets) -> None:
    """Store SiLU and the four active bases in `terms`, and those bases' weight offset in `basis_offsets`.

    Reads the first `value_count` elements of flat `x`. `value_count` must be at least LANES.
    """
    term_stride = terms.shape[1]
    for unclamped_offset in range(0, value_count, LANES):
        offset = min(unclamped_offset, value_count - LANES)
        value = load_vector(x, offset)
        position = to_grid_position(value)
        first_basis = find_first_active_basis(position)
        store_integers(basis_offsets, offset, (first_basis + 1) * LANES)
        store_vector(terms, offset, silu(value))
        for k in range(ACTIVE_BASIS_COUNT):
            store_vector(terms, (1 + k) * term_stride + offset, evaluate_basis(position - first_basis - k))


@njit(forceinline=True)
def accumulate_terms(
    terms: Float32Array, offset: int, packed_weights: Float32Array, unit_offset: int, basis_offset: int
) -> Vector:
    """Return the weighted sum of one input's five terms, for one tile of outputs."""
    term_stride = terms.shape[1]
    result = load_scalar(terms, offset) * load_vector(packed_weights, unit_offset)
    for k in range(ACTIVE_BASIS_COUNT):
        term = load_scalar(terms, (1 + k) * term_stride + offset)
        result += term * load_vector(packed_weights, unit_offset + basis_offset + k * LANES)
    return result


@njit(cache=True, nogil=True)
def apply_layer(
    terms: Float32Array,
    basis_offsets: BasisOffsets,
    row_count: int,
    packed_weights: Float32Array,
    output: Float32Array,
) -> None:
    """Apply a layer to expanded inputs (rows, inputs), writing (rows, outputs) into flat `output`."""
    tile_count, input_count = packed_weights.shape[:2]
    for tile in range(tile_count):
        for block_start in range(0, input_count, INPUT_BLOCK_SIZE):
            for row in range(row_count):
                target_offset = (row * tile_count + tile) * LANES
                result = load_vector(output, target_offset) if block_start else broadcast_scalar(0)
                for i in range(block_start, min(block_start + INPUT_BLOCK_SIZE, input_count)):
                    offset = row * input_count + i
                    result += accumulate_terms(
                        terms,
                        offset,
                        packed_weights,
                        (tile * input_count + i) * UNIT_STRIDE,
                        basis_offsets[np.uintp(offset)],
                    )
                store_vector(output, target_offset, result)
