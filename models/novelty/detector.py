"""Novelty detection: the distance of a window from every training class.

A classifier always predicts some class, often with high confidence. Only a distance shows that none fits.
"""

import numpy as np
from numba import njit

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array, Float32Array, Int64Array, StateDict
from rotorwatch.models.compute.cpu_kernels import with_cpu_kernel
from rotorwatch.models.features.log_spectrum import LOG_FEATURES_PER_CHANNEL
from rotorwatch.models.novelty.ellipsoids import ClassStatistics, accumulate_class_statistics, fit_ellipsoid

# A single feature this far outside a class's range is novel by itself: e^2.25 is a factor of nearly 10.
_OUT_OF_RANGE_DISTANCE = 2.25
_MAX_DUPLICATE_SCORE_RATIO = 1.15
# The range of n windows is widened by this factor over n, to allow for unobserved extremes.
_RANGE_MARGIN_FACTOR = 10.0


def update_class_statistics(
    state: StateDict, class_count: int, novelty_features: Float32Array, labels: Int64Array
) -> StateDict:
    """Add `novelty_features` (n, d) to the classes in `labels` (n,), independently of order and grouping."""
    statistics_by_class: list[ClassStatistics | None] = [*_unpack_class_statistics(state)]
    statistics_by_class += [None] * (class_count - len(statistics_by_class))
    blocks = _split_feature_blocks(novelty_features)
    for index in np.unique(labels):
        statistics_by_class[index] = accumulate_class_statistics(
            blocks[labels == index], statistics_by_class[index]
        )
    return _pack_class_statistics(
        [class_statistics for class_statistics in statistics_by_class if class_statistics is not None]
    )


def remove_class_statistics(state: StateDict, index: int) -> StateDict:
    statistics_by_class = _unpack_class_statistics(state)
    return _pack_class_statistics(statistics_by_class[:index] + statistics_by_class[index + 1 :])


def is_duplicate_class(
    state: StateDict, index: int, class_features: Float32Array, candidate_features: Float32Array
) -> bool:
    """Return whether `candidate_features` are as typical of class `index` as its own `class_features`.

    An adjacent wear stage may be equally close, but most of it lies beyond one end of the class's range.
    """
    class_statistics = _unpack_class_statistics(state)[index]
    detector = NoveltyDetector(_pack_class_statistics([class_statistics]))
    class_score, candidate_score = (
        np.median(detector.compute_novelty_scores(features, np.ones((len(features), 1), np.float32)))
        for features in (class_features, candidate_features)
    )
    lower_bounds, upper_bounds = class_statistics.extremes.min(axis=1), class_statistics.extremes.max(axis=1)
    margin = (upper_bounds - lower_bounds) * _RANGE_MARGIN_FACTOR / class_statistics.window_count + 1e-3
    blocks = _split_feature_blocks(candidate_features)
    out_of_range_fraction = max(
        (blocks > upper_bounds + margin).mean(axis=0).max(),
        (blocks < lower_bounds - margin).mean(axis=0).max(),
    )
    return bool(candidate_score <= _MAX_DUPLICATE_SCORE_RATIO * class_score and out_of_range_fraction < 0.5)


class NoveltyDetector:
    """Scores windows against each class's ellipsoid, or only the predicted class's if `predicted_class_only`."""

    def __init__(self, state: StateDict, predicted_class_only: bool = False) -> None:
        ellipsoids = [fit_ellipsoid(class_statistics) for class_statistics in _unpack_class_statistics(state)]
        if not ellipsoids:
            raise ValueError("it has no novelty statistics")
        self._candidate_class_count = 1 if predicted_class_only else len(ellipsoids)
        self._whitening = np.array([ellipsoid.whitening for ellipsoid in ellipsoids], dtype=np.float32)
        self._centers_and_bounds = np.array(
            [(ellipsoid.center, ellipsoid.lower_bounds, ellipsoid.upper_bounds) for ellipsoid in ellipsoids],
            dtype=np.float32,
        )

    def compute_novelty_scores(self, novelty_features: Array, probabilities: Array) -> Array:
        """Return the distance (n,) to the nearest class. A capture whose mean score exceeds 1 is novel."""
        blocks = _split_feature_blocks(novelty_features)
        if blocks.shape[1:] != self._centers_and_bounds.shape[2:]:
            raise ValueError("the shape of its novelty statistics does not fit its novelty features")
        tables = (arrays.get_constant(table, blocks) for table in (self._centers_and_bounds, self._whitening))
        return _measure_class_distances(blocks, probabilities, *tables, self._candidate_class_count)


def _split_feature_blocks(novelty_features: Array) -> Array:
    """Reshape (n, d) to b blocks of s features, (n, b, s), padding with zeros."""
    window_count, feature_count = novelty_features.shape
    block_count = -(-feature_count // LOG_FEATURES_PER_CHANNEL)
    if feature_count % block_count:
        padding = arrays.get_namespace(novelty_features).zeros_like(
            novelty_features[:, : -feature_count % block_count]
        )
        novelty_features = arrays.get_namespace(padding).concatenate([novelty_features, padding], 1)
    return arrays.to_float32(novelty_features).reshape(window_count, block_count, -1)


def _unpack_class_statistics(state: StateDict) -> list[ClassStatistics]:
    class_count = sum(name.endswith("/moments") for name in state)
    return [ClassStatistics(state[f"{i}/moments"], state[f"{i}/extremes"]) for i in range(class_count)]


def _pack_class_statistics(statistics_by_class: list[ClassStatistics]) -> StateDict:
    """Use separate tensors per class, so that model versions can share those of unchanged classes."""
    moments = {
        f"{i}/moments": class_statistics.moments for i, class_statistics in enumerate(statistics_by_class)
    }
    return moments | {
        f"{i}/extremes": class_statistics.extremes for i, class_statistics in enumerate(statistics_by_class)
    }


@njit(cache=True, nogil=True, fastmath=True)
def _compute_nearest_class_distances(
    feature_blocks: Float32Array,
    probabilities: Float32Array,
    centers_and_bounds: Float32Array,
    whitening: Float32Array,
    candidate_class_count: int,
) -> Float32Array:
    """Start at the predicted class, so that the loop over most other classes exits after a few features."""
    class_count, block_count, block_size, _ = whitening.shape
    distances = np.empty(len(feature_blocks), dtype=np.float32)
    offset = np.empty(block_size, dtype=np.float32)
    for n in range(len(feature_blocks)):
        predicted_class, min_squared_distance = probabilities[n].argmax(), 1e30
        for step in range(candidate_class_count):
            c = (predicted_class + step) % class_count
            squared_distance, range_excess = 0.0, 0.0
            for b in range(block_count):
                for i in range(block_size):
                    value = feature_blocks[n, b, i]
                    offset[i] = value - centers_and_bounds[c, 0, b, i]
                    range_excess = max(
                        range_excess,
                        centers_and_bounds[c, 1, b, i] - value,
                        value - centers_and_bounds[c, 2, b, i],
                    )
                    whitened = np.float32(0)
                    for j in range(i + 1):
                        whitened += whitening[c, b, i, j] * offset[j]
                    squared_distance += float(whitened) ** 2
                    if squared_distance >= min_squared_distance:
                        break
                if squared_distance >= min_squared_distance:
                    break
            min_squared_distance = min(
                min_squared_distance, max(squared_distance, (range_excess / _OUT_OF_RANGE_DISTANCE) ** 2)
            )
        distances[n] = np.sqrt(min_squared_distance)
    return distances


@with_cpu_kernel(_compute_nearest_class_distances)
def _measure_class_distances(
    feature_blocks: Array,
    probabilities: Array,
    centers_and_bounds: Array,
    whitening: Array,
    candidate_class_count: int,
) -> Array:
    """Return (n,): the distance to the predicted class if `candidate_class_count` is 1, else to the nearest."""
    centers, lower_bounds, upper_bounds = centers_and_bounds.unbind(1)
    values = feature_blocks[:, None]
    whitened = (values - centers).permute(1, 2, 0, 3) @ whitening.mT
    range_excess = (lower_bounds - values).maximum(values - upper_bounds).amax((2, 3))
    distances = whitened.norm(dim=(1, 3)).T.maximum(range_excess / _OUT_OF_RANGE_DISTANCE)
    return (
        arrays.select_last(distances, probabilities.argmax(1))
        if candidate_class_count == 1
        else distances.amin(1)
    )
