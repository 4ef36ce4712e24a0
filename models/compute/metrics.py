"""Classification metrics shared by checkpoint selection and the evaluations."""

import numpy as np

from rotorwatch.models.compute.array_types import Int64Array


def compute_macro_recall(correct_counts: Int64Array, total_counts: Int64Array) -> float:
    """Return the mean recall (ASBR-CL, equation 3) over the classes whose total count is nonzero."""
    is_present = total_counts > 0
    return float(np.mean(correct_counts[is_present] / total_counts[is_present]))


def count_correct_by_class(labels: Int64Array, predictions: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Return the correct and the total count of each class, from class indices (n,)."""
    total_counts = np.bincount(labels)
    return np.bincount(labels[predictions == labels], minlength=len(total_counts)), total_counts
