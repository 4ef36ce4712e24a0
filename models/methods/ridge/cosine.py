"""A float64 cosine that LLVM can vectorize. `numpy.cos` is scalar for float64; see `benchmarks.kernels`."""

import math

import numpy as np
from numba import njit

from rotorwatch.models.compute.array_types import Float64Array

# Taylor series of cos(2 pi t) in t squared, highest power first. The error is about 1e-14 for |t| <= 0.5.
_TAYLOR_COEFFICIENTS = tuple(
    (-1) ** k * math.tau ** (2 * k) / math.factorial(2 * k) for k in range(13, -1, -1)
)


@njit(cache=True, nogil=True, fastmath={"contract"})
def compute_shifted_cosine(angles: Float64Array, phases: Float64Array) -> Float64Array:
    """Overwrite `angles` (n, m) with cos(angles + phases), and return it."""
    for n in range(len(angles)):
        row = angles[n]
        for m in range(len(phases)):
            cycles = (row[m] + phases[m]) * (1 / math.tau)
            square = (cycles - np.rint(cycles)) ** 2
            value = 0.0
            for coefficient in _TAYLOR_COEFFICIENTS:
                value = value * square + coefficient
            row[m] = value
    return angles
