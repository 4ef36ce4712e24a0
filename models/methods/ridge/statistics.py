"""The sufficient statistics of one `asbr-ridge` class: two Gram matrices, stored as upper triangles.

Sums are independent of the order and grouping of their terms, so the method has no forgetting.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array, Float64Array, StateDict
from rotorwatch.models.methods.ridge import kernel

FEATURE_MAP_NAMES = ("frequencies", "phases", "axes")

QUANTIZATION_SCALE = 128
"""Fourier features are rounded to multiples of 1/128. That adds under 1% to the smallest ridge penalty."""

# Integer products over this many rows sum exactly in float32, which is twice as fast as float64.
_ROWS_PER_CHUNK = 2**24 // QUANTIZATION_SCALE**2


@dataclass(frozen=True, eq=False)
class GramStatistics:
    fourier: Float64Array
    linear: Float64Array

    def __add__(self, other: "GramStatistics") -> "GramStatistics":
        return GramStatistics(self.fourier + other.fourier, self.linear + other.linear)


@dataclass(frozen=True, eq=False)
class BalancedMoments:
    """Class-balanced moments of features z: the mean of z z' (m, m), and the class means (m, classes).

    `effective_window_count` is the number of equally weighted windows that would give the same variance.
    """

    second_moment: Float64Array
    class_means: Float64Array
    effective_window_count: float


def compute_gram_statistics(feature_maps: StateDict, features: Float32Array, device: str) -> GramStatistics:
    """Return the statistics of one class's `features` (n, d)."""
    return (
        compute_gram_statistics_with_backend(np, feature_maps, features, device)
        if device == "cpu"
        else compute_gram_statistics_with_backend(_import_torch(), feature_maps, features, device)
    )


def compute_gram_statistics_with_backend(
    xp: Any, feature_maps: StateDict, features: Float32Array, device: str
) -> GramStatistics:
    device_maps = {
        name: xp.asarray(feature_maps[name], device=device, copy=True) for name in FEATURE_MAP_NAMES
    }
    rows = xp.asarray(features.astype(np.float64), device=device)
    fourier_gram, linear_gram = (
        xp.zeros((size, size), dtype=xp.float64, device=device)
        for size in (len(feature_maps["phases"]), feature_maps["axes"].shape[1] + 1)
    )
    for start in range(0, len(rows), _ROWS_PER_CHUNK):
        chunk = rows[start : start + _ROWS_PER_CHUNK]
        fourier_features = kernel.compute_fourier_features(device_maps, chunk, xp)
        linear_features = kernel.compute_linear_features(device_maps, chunk, xp)
        fourier_features *= QUANTIZATION_SCALE
        fourier_features = xp.asarray(xp.round(fourier_features, out=fourier_features), dtype=xp.float32)
        fourier_gram += fourier_features.T @ fourier_features
        linear_gram += linear_features.T @ linear_features
    grams = (
        np.asarray(xp.asarray(gram, device="cpu"))
        for gram in (fourier_gram / QUANTIZATION_SCALE**2, linear_gram)
    )
    return GramStatistics(*(gram[_build_upper_triangle_mask(len(gram))] for gram in grams))


def compute_balanced_moments(triangles: Sequence[Float64Array]) -> BalancedMoments:
    size = math.isqrt(2 * len(triangles[0]))
    last_column = np.cumsum(np.arange(size, 0, -1)) - 1
    window_counts = np.array([triangle[-1] for triangle in triangles])
    second_moment = np.zeros((size, size))
    second_moment[_build_upper_triangle_mask(size)] = sum(
        t / (window_count * len(window_counts))
        for t, window_count in zip(triangles, window_counts, strict=True)
    )
    means = np.column_stack([triangle[last_column] for triangle in triangles]) / window_counts
    return BalancedMoments(
        second_moment + np.triu(second_moment, 1).T,
        means,
        float(len(window_counts) ** 2 / (1 / window_counts).sum()),
    )


def _build_upper_triangle_mask(size: int) -> np.typing.NDArray[np.bool_]:
    return ~np.tri(size, k=-1, dtype=bool)


def _import_torch() -> Any:
    import torch

    return torch
