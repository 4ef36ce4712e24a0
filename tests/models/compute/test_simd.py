import numpy as np
from numba import njit

from rotorwatch.models.compute.simd import LANES, allocate_aligned, exp, load_vector, store_vector


@njit
def compute_exponentials(x):
    result = np.empty_like(x)
    for offset in range(0, len(x), LANES):
        store_vector(result, offset, exp(load_vector(x, offset)))
    return result


def test_exp_is_accurate_and_saturates():
    x = np.append(np.linspace(-60, 60, 100 * LANES - 4), [-1e30, 1e30, -np.inf, np.inf]).astype(np.float32)
    np.testing.assert_allclose(compute_exponentials(x), np.exp(x.clip(-60, 60).astype(np.float64)), rtol=5e-6)


def test_aligned_arrays_start_on_cache_line():
    arrays = [allocate_aligned(row_count, 3) for row_count in range(1, 20)]
    assert {array.ctypes.data % 64 for array in arrays} == {0}
