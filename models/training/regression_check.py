"""The regression check: whether an update reduced an old class's recall too much."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rotorwatch.models.compute.array_types import Float32Array, Int64Array

MAX_RECALL_LOSS = 0.3
"""Adjacent wear stages overlap, so training one always reduces the recall of the other somewhat."""
MAX_RECALL_LOSS_WITH_DUPLICATE = 0.1
"""A new class that duplicates an old one adds no information, so less loss is tolerated."""

_SIGNIFICANCE_LEVEL = 0.03
# Duplication is itself evidence of mislabeling, so weaker statistical evidence suffices.
_SIGNIFICANCE_LEVEL_WITH_DUPLICATE = 0.2
_TIE_TOLERANCE = 1e-3
_MIN_ODDS_OVER_DUPLICATE = 2.0


@dataclass(frozen=True)
class Regression:
    """A class whose recall dropped too far. `duplicate_label` is a new class that duplicates it.

    Recall is measured on validation windows. If the class has none, it is measured on the exemplars, and
    `is_held_out` is false.
    """

    label: str
    before: float
    after: float
    window_count: int = 0
    is_held_out: bool = True
    duplicate_label: str | None = None

    def __str__(self) -> str:
        window_description = "held-out" if self.is_held_out else "previously trained"
        noun = "window" if self.window_count == 1 else "windows"
        message = (
            f"Recall of {self.label!r} would fall by {100 * (self.before - self.after):.0f} points, from "
            f"{self.before:.0%} to {self.after:.0%}, on {self.window_count} {window_description} {noun}"
        )
        if self.duplicate_label is None:
            return f"{message}."
        return (
            f"{message}, counting near ties with {self.duplicate_label!r} as misses. The recordings of "
            f"{self.duplicate_label!r} are indistinguishable from {self.label!r}: check their label."
        )


@dataclass(frozen=True, eq=False)
class PairedPredictions:
    """The labels (n,) of old-class windows, and each version's probabilities (n, classes) for them."""

    labels: Int64Array
    previous_probabilities: Float32Array
    updated_probabilities: Float32Array


def compute_correct_mask(probabilities: Float32Array, labels: Int64Array) -> NDArray[np.bool_]:
    """Return which windows are classified correctly. A tie is a miss, since only class order would break it."""
    true_class_probabilities = probabilities[np.arange(len(labels)), labels]
    return np.asarray((probabilities > true_class_probabilities[:, None] - _TIE_TOLERANCE).sum(axis=1) == 1)


def find_regressions(
    classes: Sequence[str],
    validation: PairedPredictions,
    exemplars: PairedPredictions,
    duplicate_classes: Mapping[int, int],
) -> list[Regression]:
    """Return the classes whose recall loss exceeds the limit with statistical significance.

    `duplicate_classes` maps old class indices to new ones. Exemplars are training data, so they are biased in
    favor of the updated model. They cannot overturn a loss on the validation windows, but can confirm one
    when those are too few.
    """
    regressions = []
    for index in np.union1d(validation.labels, exemplars.labels).tolist():
        duplicate_class = duplicate_classes.get(index)
        max_recall_loss, significance_level = (
            (MAX_RECALL_LOSS, _SIGNIFICANCE_LEVEL)
            if duplicate_class is None
            else (MAX_RECALL_LOSS_WITH_DUPLICATE, _SIGNIFICANCE_LEVEL_WITH_DUPLICATE)
        )
        validation_counts = _count_recalled(validation, index, duplicate_class)
        exemplar_counts = _count_recalled(exemplars, index, duplicate_class)
        window_count, previous_correct_count, updated_correct_count = (
            validation_counts if validation_counts[0] else exemplar_counts
        )
        if previous_correct_count - updated_correct_count > max_recall_loss * window_count and (
            min(
                _compute_p_value(validation_counts, max_recall_loss),
                _compute_p_value(validation_counts + exemplar_counts, max_recall_loss),
            )
            < significance_level
        ):
            regressions.append(
                Regression(
                    classes[index],
                    float(previous_correct_count / window_count),
                    float(updated_correct_count / window_count),
                    int(window_count),
                    bool(validation_counts[0]),
                    None if duplicate_class is None else classes[duplicate_class],
                )
            )
    return regressions


def _count_recalled(predictions: PairedPredictions, index: int, duplicate_class: int | None) -> Int64Array:
    """Return the window count of class `index`, and its correct counts before and after the update."""
    class_mask = predictions.labels == index
    labels = predictions.labels[class_mask]
    updated_probabilities = predictions.updated_probabilities[class_mask]
    is_still_correct = compute_correct_mask(updated_probabilities, labels)
    if duplicate_class is not None:
        is_still_correct &= (
            updated_probabilities[:, index]
            > _MIN_ODDS_OVER_DUPLICATE * updated_probabilities[:, duplicate_class]
        )
    return np.array(
        [
            len(labels),
            compute_correct_mask(predictions.previous_probabilities[class_mask], labels).sum(),
            is_still_correct.sum(),
        ]
    )


def _compute_p_value(counts: Int64Array, max_recall_loss: float) -> float:
    """Return the binomial probability of losing at least this many windows at a rate of `max_recall_loss`."""
    from scipy.special import bdtrc  # slow to import, and a service that only diagnoses never needs it

    window_count, previous_correct_count, updated_correct_count = counts.tolist()
    return float(bdtrc(previous_correct_count - updated_correct_count - 1, window_count, max_recall_loss))
