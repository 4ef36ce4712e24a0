"""Log-scaled spectral features. A difference of 1 is a factor of e in any unit, so no scaling is fitted."""

import math
from functools import cache

import numpy as np

from rotorwatch.models.compute.array_types import Array, Float32Array
from rotorwatch.models.compute.arrays import get_constant
from rotorwatch.models.features.statistics import EPSILON, WindowStatistics

BAND_COUNT = 32
LOG_FEATURES_PER_CHANNEL = BAND_COUNT + 3
SHAPE_FEATURES_PER_CHANNEL = 2
# A band below this fraction of the total power holds only rounding error and leakage.
MIN_POWER_FRACTION = 1e-8


def compute_log_features(stats: WindowStatistics) -> Array:
    """Return (n, 35 c): for each of c channels, log RMS, kurtosis, crest factor and 32 band power fractions.

    The mean is removed first, because a sensor's DC offset carries no information about the machine.
    """
    xp = stats.xp
    taper, band_matrix = (
        get_constant(table, stats.windows) for table in _build_taper_and_band_matrix(stats.length)
    )
    energy = stats.compute_power_spectrum(stats.normalized_samples * taper) @ band_matrix
    band_fractions = (
        energy / (energy.sum(-1)[..., None] + MIN_POWER_FRACTION * MIN_POWER_FRACTION) + MIN_POWER_FRACTION
    )
    # Kurtosis and crest factor are at least 1, and are set to 1 for a flat window.
    crest_factor = (stats.normalized_variance > MIN_POWER_FRACTION) * stats.normalized_variance**-0.5
    time_domain_features = xp.stack([stats.std, stats.kurtosis.clip(1, None), crest_factor.clip(1, None)], -1)
    return xp.log(xp.concatenate([time_domain_features, band_fractions], -1)).reshape(len(energy), -1)


def compute_log_shape_features(stats: WindowStatistics) -> Array:
    """Return (n, 37 c): the log features, then each channel's asinh skewness and log shape factor."""
    xp = stats.xp
    mean_absolute = xp.abs(stats.normalized_samples).sum(-1) / stats.length
    shape_factor = xp.sqrt(stats.normalized_variance) / (mean_absolute + math.sqrt(EPSILON))
    shape_features = xp.stack([xp.asinh(stats.skewness), xp.log(shape_factor.clip(1, None))], -1)
    return xp.concatenate([compute_log_features(stats), shape_features.reshape(len(shape_features), -1)], -1)


@cache
def _build_taper_and_band_matrix(length: int) -> tuple[Float32Array, Float32Array]:
    """Return a Hann taper (length,) and the matrix (bins, 32) that sums bins into equal-width bands."""
    bin_count = length // 2
    band_indices = np.arange(bin_count) * BAND_COUNT // bin_count
    return np.hanning(length).astype(np.float32), np.eye(BAND_COUNT, dtype=np.float32)[band_indices]
