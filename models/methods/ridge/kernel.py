"""The fixed maps from log features to the inputs of the two heads. They depend only on the seed.

Random Fourier features cos(x F + phase) approximate a Gaussian kernel whose width along each feature is the
inverse of that feature's frequency scale. Each map appends a constant 1, so that a Gram matrix also contains
its class's sum and count.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rotorwatch.models.compute.array_types import Array, Float64Array, StateDict
from rotorwatch.models.features.log_spectrum import (
    BAND_COUNT,
    LOG_FEATURES_PER_CHANNEL,
    SHAPE_FEATURES_PER_CHANNEL,
)
from rotorwatch.models.methods.ridge.cosine import compute_shifted_cosine
from rotorwatch.models.methods.ridge.options import KernelName

# With this and 664 random features, a class's two Gram triangles take at most 1.98 MB as float64.
_MAX_LINEAR_FEATURES = 222


@dataclass(frozen=True)
class FeatureScales:
    """One scale factor for each feature type in the set `log-shape`."""

    level: float
    kurtosis: float
    crest_factor: float
    bands: float
    skewness: float
    shape_factor: float

    def to_feature_vector(self, channel_count: int) -> Float64Array:
        log_feature_scales = [self.level, self.kurtosis, self.crest_factor, *[self.bands] * BAND_COUNT]
        return np.array(
            log_feature_scales * channel_count + [self.skewness, self.shape_factor] * channel_count,
            dtype=np.float64,
        )


@dataclass(frozen=True)
class FrequencyBlock:
    """`frequency_count` random frequencies, with scales from `scales / spread` to `scales * spread`."""

    frequency_count: int
    scales: FeatureScales
    spread: float


@dataclass(frozen=True)
class KernelConfig:
    """`linear_scales` weights the discriminant's inputs. `ridge` is the kernel head's minimum penalty."""

    blocks: tuple[FrequencyBlock, ...]
    linear_scales: FeatureScales
    ridge: float


KERNELS: dict[KernelName, KernelConfig] = {
    # Narrow in level and impulsiveness, where adjacent wear stages differ, and wide in the spectrum.
    "fine": KernelConfig(
        (
            FrequencyBlock(260, FeatureScales(7.7, 3.7, 0.9, 0, 7.2, 29), 2),
            FrequencyBlock(72, FeatureScales(0.3, 0.3, 0.3, 0.18, 0, 0), 2),
        ),
        FeatureScales(1, 1, 1, 1, 1, 1),
        ridge=2e-6,
    ),
    # Dominated by the level, the only wear feature that transfers between bearings. Wide, to avoid fitting
    # the plateaus of individual bearings. The discriminant is weak because stages differ in variance; it
    # serves to extrapolate beyond the training levels, where the Fourier features are uninformative.
    "level": KernelConfig(
        (
            FrequencyBlock(64, FeatureScales(1, 0.04, 0.02, 0, 0, 0), 1.5),
            FrequencyBlock(64, FeatureScales(0, 0, 0, 0.018, 0, 0), 2),
        ),
        FeatureScales(0.3, 0.03, 0.03, 0.03, 0.03, 0.03),
        ridge=1e-3,
    ),
}


def sample_feature_maps(kernel: KernelConfig, feature_count: int, seed: int) -> StateDict:
    """Return the kernel head's `frequencies` (d, m + 1) and `phases` (m + 1,), and the discriminant's `axes`.

    `axes` is (d, l). The maps are stored in the model, so its statistics stay valid if NumPy's generators
    change.
    """
    generator = np.random.default_rng(seed)
    channel_count = feature_count // (LOG_FEATURES_PER_CHANNEL + SHAPE_FEATURES_PER_CHANNEL)
    frequencies = np.hstack([
        generator.normal(size=(feature_count, block.frequency_count))
        * block.scales.to_feature_vector(channel_count)[:, None]
        * np.geomspace(1 / block.spread, block.spread, block.frequency_count)
        for block in kernel.blocks
    ])  # fmt: skip
    # A cosine and a sine per frequency approximate the kernel with lower variance than random phases.
    phases = np.tile([0, np.pi / 2], frequencies.shape[1])
    # The discriminant is invariant to rotation. Above six channels, this also caps the feature count.
    rotation = np.linalg.qr(
        generator.normal(size=(feature_count, min(feature_count, _MAX_LINEAR_FEATURES)))
    ).Q
    return {
        "frequencies": np.pad(frequencies.repeat(2, axis=1) / np.sqrt(channel_count), ((0, 0), (0, 1))),
        "phases": np.append(phases, 0),
        "axes": np.ascontiguousarray(
            kernel.linear_scales.to_feature_vector(channel_count)[:, None] * rotation
        ),
    }


def compute_fourier_features(feature_maps: StateDict, features: Array, xp: Any = np) -> Array:
    """Map float64 features (n, d) to Fourier features (n, m + 1)."""
    angles = features @ feature_maps["frequencies"]
    return (
        compute_shifted_cosine(angles, feature_maps["phases"])
        if xp is np
        else xp.cos(angles + feature_maps["phases"])
    )


def compute_linear_features(feature_maps: StateDict, features: Array, xp: Any = np) -> Array:
    """Map float64 features (n, d) to the discriminant's inputs (n, l + 1)."""
    return xp.concatenate([features @ feature_maps["axes"], xp.ones_like(features[:, :1])], 1)
