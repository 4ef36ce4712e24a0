"""Scores of strong, periodic impacts that no bearing fault explains, such as those of a chipped gear tooth."""

import numpy as np

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array
from rotorwatch.models.orders.comb_primitives import score_combs
from rotorwatch.models.orders.comb_search import COMBS_PER_VIEW, FAULT_COUNT, FAULT_LAYERS, OrderAnalysis
from rotorwatch.models.orders.comb_weights import HARMONIC_WEIGHTS
from rotorwatch.models.orders.planning import POINTS_PER_BIN

_IMPACT_COMBS = slice(FAULT_COUNT, None, COMBS_PER_VIEW)
"""The shaft comb and the comb of unknown order."""

# Impacts are strong from this comb score and these modulation depths. Healthy machines stay well below both.
_STRONG_SCORE = 2.2
_STRONG_DEPTHS = np.array([
    # Unexplained: load also modulates a bearing fault once per revolution, so the shaft comb needs more.
    [0.8, 0.35],
    # Any: about one in 300 simulated healthy machines exceeds this depth at the shaft's rate.
    [0.65, 0.35],
])  # fmt: skip
_IS_SHAFT = np.array([True, False])
_MIN_FAULT_SCORE_BESIDE_SHAFT = 1.3
# A fault explains a comb if it scores this fraction of it. If its lines are among the comb's harmonics, they must
# also exceed their neighbors by the second factor.
_MIN_SCORE_FRACTION, _MIN_NEIGHBOR_RATIO = 0.7, 1.4
_MAX_SCORE = 3.0
_SIDES = np.array([0.0, -1.0, 1.0])
_LAYERS, _MULTIPLE_COLUMN = FAULT_LAYERS.repeat(len(_SIDES)), np.array([1.0, 0.0])


def score_impacts(analysis: OrderAnalysis) -> tuple[Array, Array]:
    """Score the shaft comb and the unknown comb from 0, for normal vibration, up to 3.

    Returns the scores (rows, 2) of impacts that no bearing fault explains, and the highest score (rows,) of any.
    """
    xp, strong_depths = (
        arrays.get_namespace(analysis.depths),
        arrays.get_constant(_STRONG_DEPTHS, analysis.depths),
    )
    relative_depths = analysis.depths[:, None, _IMPACT_COMBS, 2] / strong_depths
    relative_scores = analysis.combs.score[:, None, _IMPACT_COMBS] / _STRONG_SCORE
    scores = arrays.clamp_max(
        arrays.clamp_min(4 * xp.minimum(relative_depths, relative_scores) - 4, 0), _MAX_SCORE
    )
    unexplained_scores = scores[:, 0]
    if not arrays.can_skip(unexplained_scores):
        unexplained_scores = xp.where(_find_explained_impacts(analysis), 0, unexplained_scores)
    return unexplained_scores, arrays.reduce_max(scores[:, 1])


def _find_explained_impacts(analysis: OrderAnalysis) -> Array:
    xp, combs = arrays.get_namespace(analysis.depths), analysis.combs
    # The axes below are (rows, views, faults).
    frequencies, bands = (field.reshape(-1, 2, COMBS_PER_VIEW) for field in (combs.frequency, combs.band))
    fault_frequencies, impact_frequencies = frequencies[..., :FAULT_COUNT], frequencies[..., FAULT_COUNT:]
    ratios = impact_frequencies / fault_frequencies
    line_scores = _score_fault_lines(analysis, fault_frequencies, bands[..., :FAULT_COUNT], ratios)
    fault_scores, neighbor_scores = line_scores[..., 0], arrays.reduce_max(line_scores[..., 1:])

    # A ball's two strikes differ, which halves its spacing, and a second spall can double that of a race.
    templates = analysis.templates[:, None, :FAULT_COUNT]
    other_ratios = xp.where(templates[..., 4] > 0, 2 * ratios, ratios / 2)
    is_explained = xp.minimum(abs(ratios - 1), abs(other_ratios - 1)) < templates[..., 5]
    is_separate = measure_distance_to_multiple(fault_frequencies, impact_frequencies) > POINTS_PER_BIN / 2
    impact_scores = combs.score[:, _IMPACT_COMBS][..., None]
    is_explained |= (fault_scores >= _MIN_SCORE_FRACTION * impact_scores) & (
        is_separate | (fault_scores > _MIN_NEIGHBOR_RATIO * neighbor_scores)
    )
    is_shaft = arrays.get_constant(_IS_SHAFT, ratios)[:, None]
    is_explained |= is_shaft & (fault_scores[:, 1:] > _MIN_FAULT_SCORE_BESIDE_SHAFT)
    return is_explained.any(-1)


def measure_distance_to_multiple(values: Array, units: Array) -> Array:
    return abs(values - (values / units).round() * units)


def _score_fault_lines(analysis: OrderAnalysis, frequencies: Array, bands: Array, shifts: Array) -> Array:
    """Return (rows, views, faults, 3): the scores of the harmonics alone, and of the lines `shifts` below and above."""
    xp, shape = arrays.get_namespace(frequencies), (len(frequencies), 2, -1)
    sides, layers, harmonic_weights, multiple_column = (
        arrays.get_constant(table, frequencies)
        for table in (_SIDES, _LAYERS, HARMONIC_WEIGHTS, _MULTIPLE_COLUMN)
    )
    weights = harmonic_weights + (shifts[..., None] * sides).reshape(*shape, 1, 1) * multiple_column
    frequencies = (frequencies[..., None] + 0 * sides).reshape(shape)
    band_scores = xp.stack(
        [
            score_combs(prominence, layers, frequencies[:, view], weights[:, view])
            for view, prominence in enumerate(analysis.prominence)
        ],
        1,
    )
    band_scores = band_scores.reshape(*bands.shape, len(_SIDES), -1)
    return arrays.select_last(band_scores, bands[..., None] + arrays.to_int64(0 * sides))
