"""Allocation of the budget to classes, and exemplar selection within each (ASBR-CL, section 3.4)."""

from typing import Literal

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array, Int64Array
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.methods.base import Examples, TrainingData
from rotorwatch.models.methods.exemplars import rules

SelectionRule = Literal["boundary", "boundary-random", "stage", "herding", "random"]

RANDOM_FRACTION = 0.1


def select_exemplars(
    embeddings: Float32Array,
    labels: Int64Array,
    probabilities: Float32Array | None,
    budget: int,
    *,
    rule: SelectionRule = "boundary-random",
    existing_count: int = 0,
    seed: int = 0,
) -> Int64Array:
    """Return at most `budget` ascending indices into n candidates, with at least one for every class.

    `embeddings` is (n, d) and `labels` is (n,), in acquisition order within each class. The boundary rules
    require `probabilities` (n, classes). The first `existing_count` candidates are the current exemplars; see
    `split_quota`.
    """
    generator = np.random.default_rng([seed, len(labels)])

    def select_candidates(candidates: Int64Array, exemplar_count: int) -> Int64Array:
        if exemplar_count in (0, len(candidates)):
            return candidates[:exemplar_count]
        points = embeddings[candidates].astype(np.float64)
        if rule == "stage":
            return candidates[rules.select_stage_aware(points, exemplar_count)]
        if rule == "herding":
            return candidates[rules.select_by_herding(points, exemplar_count)]
        if rule == "random":
            return generator.choice(candidates, exemplar_count, replace=False)
        if probabilities is None:
            raise ValueError(f"The rule {rule} needs probabilities.")
        margins = rules.compute_margins(probabilities[candidates], int(labels[candidates[0]]))
        random_fraction = RANDOM_FRACTION if rule == "boundary-random" else 0.0
        indices = rules.select_by_boundary_diversity(
            points, margins, exemplar_count, random_fraction, generator
        )
        return candidates[indices]

    classes, class_sizes = np.unique(labels, return_counts=True)
    selected_indices = []
    for label, quota in zip(classes, allocate_class_quotas(class_sizes, budget).tolist(), strict=True):
        class_rows = np.flatnonzero(labels == label)
        existing_rows = class_rows[class_rows < existing_count]
        new_rows = class_rows[class_rows >= existing_count]
        existing_quota, new_quota = split_quota(quota, len(existing_rows), len(new_rows))
        selected_indices += [
            select_candidates(existing_rows, existing_quota),
            select_candidates(new_rows, new_quota),
        ]
    return np.sort(np.concatenate(selected_indices))


def allocate_class_quotas(class_sizes: Int64Array, budget: int) -> Int64Array:
    """Return the exemplar count of each class, as equal as `class_sizes` allows.

    The paper's ceil(K / C) per class can exceed K in total, so here the remainder goes to the largest
    classes.
    """
    if len(class_sizes) > budget:
        raise TrainingError(
            f"A budget of {budget} exemplars is too small for {len(class_sizes)} classes: each needs at "
            "least one."
        )
    quotas = np.zeros_like(class_sizes)
    for allocated_class_count, index in enumerate(np.argsort(class_sizes, kind="stable")):
        quotas[index] = min(
            class_sizes[index], (budget - quotas.sum()) // (len(class_sizes) - allocated_class_count)
        )
    return quotas


def split_quota(quota: int, existing_count: int, new_count: int) -> tuple[int, int]:
    """Return how many existing and how many new windows of one class to retain, at most `quota` in total.

    Existing windows keep half of the quota however many are new, because each represents many discarded
    ones. Either group takes the slots that the other cannot fill.
    """
    existing_quota = min(existing_count, max(quota // 2, quota - new_count))
    return existing_quota, min(new_count, quota - existing_quota)


def concatenate_examples(training_data: TrainingData) -> Examples:
    """Return an update's exemplar candidates: its replay examples followed by its new examples."""
    parts = [part for part in (training_data.replay_examples, training_data.new_examples) if len(part)]
    return Examples(np.concatenate([p.inputs for p in parts]), np.concatenate([p.labels for p in parts]))
