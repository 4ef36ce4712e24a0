import numpy as np
import pytest

from rotorwatch.models.compute.fft import compute_long_rfft


@pytest.mark.parametrize("length", [4, 12, 1000, 1024, 1125, 2700])
@pytest.mark.parametrize("max_bin_count", [3, 300, 10_000])
def test_long_rfft_matches_numpy(length, max_bin_count):
    samples = np.random.default_rng(0).standard_normal((2, 3, length), np.float32)
    expected = np.fft.rfft(samples.astype(np.float64))[..., :max_bin_count]
    np.testing.assert_allclose(compute_long_rfft(samples, max_bin_count), expected, atol=1e-4)
