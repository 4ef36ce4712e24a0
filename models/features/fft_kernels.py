"""The power in 32 equal-width bands of one window, from an FFT that stays in the CPU cache.

The window's N samples are viewed as N / 32 rows of 32 lanes. The four-step FFT transforms each lane down the
rows, and then each resulting row k across its lanes. Output j of row k is bin k + j N / 32, so every row
contributes one bin to every band, and the spectrum never needs reordering.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from rotorwatch.models.compute.array_types import Float32Array, Int64Array
from rotorwatch.models.compute.simd import (
    LANES,
    Vector,
    allocate_aligned,
    broadcast_scalar,
    load_scalar,
    load_vector,
    store_vector,
)

PAIR_LENGTH = 2 * LANES
"""Two rows of samples, which are transformed as the real and imaginary parts of one."""

_HALF_LANES = LANES // 2


class FftPlan(NamedTuple):
    """Precomputed tables for P = N / 64 row pairs. The last axis holds real parts, then imaginary parts."""

    taper: Float32Array
    offsets: Int64Array
    """(P,): the start of each pair in the workspace, in bit-reversed order."""
    roots: Float32Array
    """(P + 1, 2): exp(-i pi k / P)."""
    twiddles: Float32Array
    """(P + 1, 64): exp(-2 i pi k lane / N)."""
    dft_matrix: Float32Array
    """(64, 32): the contribution of each lane's real part, then imaginary part, to the first 16 outputs."""


def is_supported_length(length: int) -> bool:
    return length >= PAIR_LENGTH and length.bit_count() == 1


@cache
def build_fft_plan(length: int) -> FftPlan:
    pair_count, lanes = length // PAIR_LENGTH, np.arange(LANES)
    rows = np.arange(pair_count + 1)[:, None]
    offsets = np.zeros(1, dtype=np.int64)
    while len(offsets) < pair_count:
        offsets = np.concatenate([2 * offsets, 2 * offsets + 1])
    dft_matrix = np.exp(-2j * np.pi * np.outer(lanes, lanes[:_HALF_LANES]) / LANES)
    taper = allocate_aligned(length)
    taper[:] = np.hanning(length)
    return FftPlan(
        taper,
        offsets * PAIR_LENGTH,
        _split_real_imaginary(np.exp(-1j * np.pi * rows / pair_count)),
        # The scale normalizes by the length, and cancels the factor 2 of `_compute_twiddled_row`.
        _split_real_imaginary(np.exp(-2j * np.pi * rows * lanes / length) / (2 * length)),
        _split_real_imaginary(np.vstack([dft_matrix, 1j * dft_matrix])),
    )


def _split_real_imaginary(table: np.typing.NDArray[np.inexact]) -> Float32Array:
    parts = allocate_aligned(len(table), 2 * table.shape[1])
    parts[:] = np.hstack([table.real, table.imag])
    return parts


@njit(cache=True, nogil=True)
def compute_band_powers(
    workspace: Float32Array, plan: FftPlan, scratch: Float32Array, powers: Float32Array
) -> None:
    """Fill `powers` (32,) from the tapered pairs at `plan.offsets` in `workspace` (N,). `scratch` is (128,)."""
    pair_count = len(plan.offsets)
    _transform_columns(workspace, plan.roots, pair_count)
    lower_band_power, upper_band_power = broadcast_scalar(0), broadcast_scalar(0)
    for k in range(pair_count + 1):
        _compute_twiddled_row(workspace, plan, k, scratch)
        first_outputs, last_outputs = _transform_row(scratch, plan.dft_matrix)
        # The first 16 outputs lie in the lower of two bands. The last 16 mirror bins in the upper.
        if k > 0:
            lower_band_power += first_outputs * first_outputs
        if k < pair_count:
            upper_band_power += last_outputs * last_outputs
    store_vector(scratch, PAIR_LENGTH, lower_band_power)
    store_vector(scratch, PAIR_LENGTH + LANES, upper_band_power)
    for j in range(_HALF_LANES):
        powers[2 * j] = scratch[PAIR_LENGTH + j] + scratch[PAIR_LENGTH + _HALF_LANES + j]
        powers[LANES - 1 - 2 * j] = (
            scratch[PAIR_LENGTH + LANES + j] + scratch[PAIR_LENGTH + LANES + _HALF_LANES + j]
        )


@njit(forceinline=True)
def _transform_columns(workspace: Float32Array, roots: Float32Array, pair_count: int) -> None:
    """Apply an in-place radix-2 FFT across the pairs."""
    half_size = 1
    while half_size < pair_count:
        for k in range(half_size):
            root_index = 2 * k * (pair_count // half_size)
            cosine, sine = load_scalar(roots, root_index), load_scalar(roots, root_index + 1)
            for first_offset in range(k * PAIR_LENGTH, pair_count * PAIR_LENGTH, 2 * half_size * PAIR_LENGTH):
                second_offset = first_offset + half_size * PAIR_LENGTH
                real, imaginary = _multiply_complex(
                    load_vector(workspace, second_offset),
                    load_vector(workspace, second_offset + LANES),
                    cosine,
                    sine,
                )
                first_real = load_vector(workspace, first_offset)
                first_imaginary = load_vector(workspace, first_offset + LANES)
                store_vector(workspace, first_offset, first_real + real)
                store_vector(workspace, first_offset + LANES, first_imaginary + imaginary)
                store_vector(workspace, second_offset, first_real - real)
                store_vector(workspace, second_offset + LANES, first_imaginary - imaginary)
        half_size *= 2


@njit(forceinline=True)
def _compute_twiddled_row(workspace: Float32Array, plan: FftPlan, k: int, row: Float32Array) -> None:
    """Separate row k of the real-input FFT from the pairs' FFT. Store it, times 2 and its twiddle factors."""
    index_mask = len(plan.offsets) - 1
    row_offset, mirror_offset = (k & index_mask) * PAIR_LENGTH, (-k & index_mask) * PAIR_LENGTH
    a = load_vector(workspace, row_offset)
    b = load_vector(workspace, row_offset + LANES)
    c = load_vector(workspace, mirror_offset)
    d = load_vector(workspace, mirror_offset + LANES)
    real, imaginary = _multiply_complex(
        b + d, c - a, load_scalar(plan.roots, 2 * k), load_scalar(plan.roots, 2 * k + 1)
    )
    cosine = load_vector(plan.twiddles, k * PAIR_LENGTH)
    sine = load_vector(plan.twiddles, k * PAIR_LENGTH + LANES)
    real, imaginary = _multiply_complex(real + a + c, imaginary + b - d, cosine, sine)
    store_vector(row, 0, real)
    store_vector(row, LANES, imaginary)


@njit(forceinline=True)
def _transform_row(row: Float32Array, dft_matrix: Float32Array) -> tuple[Vector, Vector]:
    """Return the first and last 16 DFT outputs, which differ only in the sign of the odd lanes' terms."""
    even = broadcast_scalar(0)
    odd = broadcast_scalar(0)
    second_even = broadcast_scalar(0)
    second_odd = broadcast_scalar(0)
    for lane in range(0, PAIR_LENGTH, 4):
        even += load_scalar(row, lane) * load_vector(dft_matrix, lane * LANES)
        odd += load_scalar(row, lane + 1) * load_vector(dft_matrix, (lane + 1) * LANES)
        second_even += load_scalar(row, lane + 2) * load_vector(dft_matrix, (lane + 2) * LANES)
        second_odd += load_scalar(row, lane + 3) * load_vector(dft_matrix, (lane + 3) * LANES)
    even, odd = even + second_even, odd + second_odd
    return even + odd, even - odd


@njit(forceinline=True)
def _multiply_complex(real: Vector, imaginary: Vector, cosine: Vector, sine: Vector) -> tuple[Vector, Vector]:
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine
