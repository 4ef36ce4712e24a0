"""Rules that select `exemplar_count` indices from one class's points (n, d), for 0 < exemplar_count < n."""

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array, Float64Array, Int64Array

# The boundary rule selects from this fraction of the class, the part with the smallest margins.
_NEAR_BOUNDARY_FRACTION = 0.5


def select_stage_aware(points: Float64Array, exemplar_count: int) -> Int64Array:
    """Split the points into segments in acquisition order, and select the nearest to each segment's mean."""
    segments = np.array_split(np.arange(len(points)), exemplar_count)
    return np.array(
        [
            segment[_compute_squared_distances(points[segment], points[segment].mean(axis=0)).argmin()]
            for segment in segments
        ]
    )


def select_by_herding(points: Float64Array, exemplar_count: int) -> Int64Array:
    """Apply iCaRL's herding: greedily keep the mean of the selection nearest to the class mean."""
    centered = points - points.mean(axis=0)
    squared_norms = _compute_squared_distances(centered, np.zeros(1))
    selected_sum = np.zeros(points.shape[1])
    selected_indices = []
    for _ in range(exemplar_count):
        selected_indices.append((squared_norms + 2 * centered @ selected_sum).argmin())
        squared_norms[selected_indices[-1]] = np.inf
        selected_sum += centered[selected_indices[-1]]
    return np.array(selected_indices)


def compute_margins(probabilities: Float32Array, label: int) -> Float32Array:
    """Return the probability of `label` minus the highest other one. A small margin is near the boundary."""
    max_other_probabilities = np.delete(probabilities, label, axis=1).max(axis=1, initial=0)
    return np.asarray(probabilities[:, label] - max_other_probabilities)


def select_by_boundary_diversity(
    points: Float64Array,
    margins: Float32Array,
    exemplar_count: int,
    random_fraction: float,
    generator: np.random.Generator,
) -> Int64Array:
    """Apply random boundary diversity (RBD), which the paper names but does not define.

    The first selection is the point nearest to the class mean. Each later one is a random point with
    probability `random_fraction`, and otherwise the near-boundary point farthest from those already selected.
    Any prefix of the result therefore has the same proportions.
    """
    is_near_boundary = margins <= np.quantile(
        margins, max(_NEAR_BOUNDARY_FRACTION, exemplar_count / len(points))
    )
    min_distances = np.full(len(points), np.inf)
    selected_indices = [_compute_squared_distances(points, points.mean(axis=0)).argmin()]
    for _ in range(exemplar_count - 1):
        min_distances = np.minimum(
            min_distances, _compute_squared_distances(points, points[selected_indices[-1]])
        )
        min_distances[selected_indices[-1]] = -np.inf
        if generator.random() < random_fraction:
            selected_indices.append(generator.choice(np.flatnonzero(min_distances >= 0)))
        else:
            selected_indices.append(
                np.where(is_near_boundary, min_distances, np.minimum(min_distances, -1)).argmax()
            )
    return np.array(selected_indices)


def _compute_squared_distances(points: Float64Array, point: Float64Array) -> Float64Array:
    offsets = points - point
    return np.asarray(np.vecdot(offsets, offsets))
