"""Feature extraction by set name, with NumPy on the CPU or torch on CUDA."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from rotorwatch.models.compute.array_types import Array
from rotorwatch.models.compute.arrays import is_numpy
from rotorwatch.models.features.fft_kernels import is_supported_length
from rotorwatch.models.features.log_spectrum import (
    LOG_FEATURES_PER_CHANNEL,
    compute_log_features,
    compute_log_shape_features,
)
from rotorwatch.models.features.log_spectrum_kernels import compute_log_shape_features_compiled
from rotorwatch.models.features.paper import compute_bearing23_features, compute_enhanced92_features
from rotorwatch.models.features.statistics import WindowStatistics

FeatureSet = Literal["92", "23", "log", "log-shape"]

_FEATURE_EXTRACTORS: dict[FeatureSet, Callable[[WindowStatistics], Array]] = {
    "92": compute_enhanced92_features,
    "23": compute_bearing23_features,
    "log": compute_log_features,
    "log-shape": compute_log_shape_features,
}
# Keeps the intermediate arrays within one core's cache.
_MAX_SAMPLES_PER_CHUNK = 1 << 17


def extract_features(feature_set: FeatureSet, windows: Array) -> Array:
    """Map windows (n, channels, length) to features (n, d)."""
    if not is_numpy(windows):
        return _FEATURE_EXTRACTORS[feature_set](WindowStatistics(windows))
    if feature_set.startswith("log") and is_supported_length(windows.shape[2]):
        features = compute_log_shape_features_compiled(windows)
        return (
            features[:, : LOG_FEATURES_PER_CHANNEL * windows.shape[1]] if feature_set == "log" else features
        )
    chunk_size = max(1, _MAX_SAMPLES_PER_CHUNK // windows[0].size)
    chunks = [
        _FEATURE_EXTRACTORS[feature_set](WindowStatistics(windows[start : start + chunk_size]))
        for start in range(0, len(windows), chunk_size)
    ]
    return np.concatenate(chunks, dtype=np.float32)
