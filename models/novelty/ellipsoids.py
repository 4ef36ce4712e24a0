"""Fixed-size statistics of one class's novelty features, and the ellipsoid fitted to them.

Features form b blocks of s values. The covariance is block-diagonal, with one block per channel for waveform
models, so the statistics grow linearly with the channel count instead of quadratically.
"""

from dataclasses import dataclass

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array, Float64Array

# Features are logarithms, so this tolerates a factor of 1.5 even if the training windows are identical.
_MIN_STANDARD_DEVIATION = 0.4
# The variance floor doubles for a class with this many windows, whose spread is poorly estimated.
_PRIOR_WINDOW_COUNT = 4
_MIN_THRESHOLD_PER_FEATURE = 1.3
_THRESHOLD_STANDARD_DEVIATIONS = 5.0
_MAX_INFLATION_ITERATIONS = 12
# The training range is widened by two standard deviations, up to this limit.
_MAX_MARGIN = 1.5


@dataclass(frozen=True, eq=False)
class ClassStatistics:
    """Sums and extremes, which merge independently of order.

    `moments` (b, s + 1, s + 1) is the sum of the outer products of (features, 1). `extremes` (b, 2 s, s)
    holds the windows that maximize each feature, then those that minimize it.
    """

    moments: Float64Array
    extremes: Float32Array

    @property
    def window_count(self) -> float:
        return float(self.moments[0, -1, -1])


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The points x for which the norm of whitening (x - center), over all blocks, is at most 1.

    `whitening` (b, s, s) is lower triangular. `center`, `lower_bounds` and `upper_bounds` are (b, s).
    """

    center: Float64Array
    whitening: Float64Array
    lower_bounds: Float64Array
    upper_bounds: Float64Array


def accumulate_class_statistics(
    feature_blocks: Float32Array, previous_statistics: ClassStatistics | None = None
) -> ClassStatistics:
    """Return the statistics of `feature_blocks` (n, b, s), merged with `previous_statistics`."""
    points = feature_blocks.transpose(1, 0, 2)
    augmented_points = np.concatenate([points, np.ones_like(points[..., :1])], axis=2, dtype=np.float64)
    moments = augmented_points.transpose(0, 2, 1) @ augmented_points
    if previous_statistics is not None:
        moments += previous_statistics.moments
        points = np.concatenate([previous_statistics.extremes, points], axis=1)
    # Ties are broken by the windows' own values, since breaking them by position would depend on order.
    sort_keys = points + 1e-9 * points.sum(axis=2, keepdims=True, dtype=np.float64)
    extreme_rows = np.concatenate([sort_keys.argmax(axis=1), sort_keys.argmin(axis=1)], axis=1)
    return ClassStatistics(moments, np.take_along_axis(points, extreme_rows[..., None], axis=1))


def fit_ellipsoid(class_statistics: ClassStatistics) -> Ellipsoid:
    window_count = class_statistics.window_count
    center = class_statistics.moments[:, -1, :-1] / window_count
    scatter = class_statistics.moments[:, :-1, :-1] - window_count * center[:, :, None] * center[:, None, :]
    covariance = scatter / max(1, window_count - 1)
    block_count, block_size = center.shape
    variances = np.linalg.eigvalsh(covariance).clip(0)
    noise_variance = np.maximum(_MIN_STANDARD_DEVIATION**2, _estimate_noise_variance(variances, window_count))
    variance_floor = noise_variance * (1 + _PRIOR_WINDOW_COUNT / window_count)
    # The squared distance of a Gaussian window is a sum of chi-squares with these weights.
    weights = variances / (variances + variance_floor[:, None])
    distance_bound = weights.sum() + _THRESHOLD_STANDARD_DEVIATIONS * np.sqrt(2 * (weights**2).sum())
    threshold = max(_MIN_THRESHOLD_PER_FEATURE * block_count * block_size, distance_bound)
    regularized_covariance = covariance + variance_floor[:, None, None] * np.eye(block_size)
    regularized_covariance = _inflate_covariance(
        regularized_covariance, class_statistics.extremes - center[:, None], threshold / block_count
    )
    whitening = np.linalg.inv(np.linalg.cholesky(regularized_covariance * threshold))
    margin = (2 * np.sqrt(covariance.diagonal(axis1=1, axis2=2).clip(0))).clip(None, _MAX_MARGIN)
    lower_bounds = class_statistics.extremes.min(axis=1) - margin
    upper_bounds = class_statistics.extremes.max(axis=1) + margin
    return Ellipsoid(center, whitening, lower_bounds, upper_bounds)


def _estimate_noise_variance(variances: Float64Array, window_count: float) -> Float64Array:
    """Estimate the variance (b,) in the null space of a covariance fitted to too few windows."""
    block_size = variances.shape[1]
    rank = max(1, window_count - 1)
    effective_rank = int(min(block_size, rank))
    # For pure noise, the median of the nonzero eigenvalues is about this fraction of their mean.
    median_to_mean_ratio = 1 - effective_rank / max(block_size, rank) / 3
    return np.asarray(
        np.median(variances[:, -effective_rank:], axis=1) * effective_rank / block_size / median_to_mean_ratio
    )


def _inflate_covariance(covariance: Float64Array, offsets: Float64Array, threshold: float) -> Float64Array:
    """Inflate each block's covariance until its ellipsoid contains the extreme windows.

    Otherwise thousands of old windows would outweigh a few from a new load, which would remain novel.
    """
    for _ in range(_MAX_INFLATION_ITERATIONS):
        distances = (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=2)
        is_outside = distances.max(axis=1) > threshold
        if not is_outside.any():
            break
        farthest_offsets = offsets[np.arange(len(offsets)), distances.argmax(axis=1)] * is_outside[:, None]
        outer_products = farthest_offsets[:, :, None] * farthest_offsets[:, None, :]
        covariance = covariance + outer_products * (4 / threshold)
    return covariance
