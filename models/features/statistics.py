"""Window statistics shared by the feature sets, in NumPy or torch.

The feature sets use only operations that both libraries name identically, so one implementation serves the
CPU and CUDA.
"""

from functools import cached_property

from rotorwatch.models.compute.array_types import Array
from rotorwatch.models.compute.arrays import get_namespace

# Prevents division by zero in ratios of peak-normalized values.
EPSILON = 1e-12
# A channel below this amplitude is treated as zero: its reciprocal would overflow float32.
MIN_AMPLITUDE = 1e-30


class WindowStatistics:
    """Statistics (n, channels) of windows (n, channels, length). `xp` is the array module.

    Moments are computed from `normalized_samples`, the centered samples divided by their peak, so that no
    amplitude overflows or underflows float32.
    """

    def __init__(self, windows: Array) -> None:
        self.xp = xp = get_namespace(windows)
        self.windows = windows
        self.length = windows.shape[-1]
        self.minimum, self.maximum = xp.amin(windows, -1), xp.amax(windows, -1)
        # Rounding can put the mean of a flat window outside its range, which would create a spurious signal.
        self.mean = xp.minimum(xp.maximum(windows.sum(-1) / self.length, self.minimum), self.maximum)
        self.centered_peak = xp.maximum(self.maximum - self.mean, self.mean - self.minimum) + MIN_AMPLITUDE
        self.normalized_samples = windows - self.mean[..., None]
        self.normalized_samples *= (1 / self.centered_peak)[..., None]
        self._squares = self.normalized_samples * self.normalized_samples
        self.normalized_variance = (
            self.compute_mean_product(self.normalized_samples, self.normalized_samples) + EPSILON
        )
        self.std = self.centered_peak * xp.sqrt(self.normalized_variance)

    def compute_mean_product(self, first: Array, second: Array) -> Array:
        return self.xp.linalg.vecdot(first, second) / self.length

    def compute_power_spectrum(self, samples: Array) -> Array:
        """Return the power spectrum without the DC bin, (n, channels, length // 2)."""
        # With the default `norm`, NumPy transforms float32 samples as float64, at a quarter of the speed.
        spectrum = self.xp.fft.rfft(samples, norm="forward")[..., 1:]
        return spectrum.real**2 + spectrum.imag**2

    @property
    def skewness(self) -> Array:
        return (
            self.compute_mean_product(self._squares, self.normalized_samples) / self.normalized_variance**1.5
        )

    @property
    def kurtosis(self) -> Array:
        """Pearson's kurtosis: 3 for Gaussian noise, and 0 for a flat window."""
        return self.compute_mean_product(self._squares, self._squares) / self.normalized_variance**2

    @cached_property
    def rms(self) -> Array:
        return self.xp.hypot(self.mean, self.std)

    @cached_property
    def peak(self) -> Array:
        return self.xp.maximum(self.maximum, -self.minimum)
