"""Classification and continual learning metrics (ASBR-CL, section 3.8), as fractions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rotorwatch.models.compute.array_types import Float64Array, Int64Array
from rotorwatch.models.compute.metrics import compute_macro_recall


@dataclass(frozen=True, eq=False)
class ConfusionMatrix:
    """`counts[i, j]` is how often true class i was predicted as class j.

    Macro averages cover only the classes that occur among the true labels.
    """

    classes: tuple[str, ...]
    counts: Int64Array

    @classmethod
    def from_labels(
        cls, true_labels: Iterable[str], predicted_labels: Iterable[str], classes: Iterable[str] = ()
    ) -> "ConfusionMatrix":
        """Count label pairs. `classes` fixes the order; other labels follow in order of appearance."""
        return cls.from_pair_counts(Counter(zip(true_labels, predicted_labels, strict=True)), classes)

    @classmethod
    def from_pair_counts(
        cls, pair_counts: Counter[tuple[str, str]], classes: Iterable[str] = ()
    ) -> "ConfusionMatrix":
        """Build a matrix from counts of (true label, predicted label)."""
        class_names = tuple(
            dict.fromkeys([*classes, *(str(pair[axis]) for axis in (0, 1) for pair in pair_counts)])
        )
        return cls(
            class_names,
            np.array(
                [[pair_counts[row, column] for column in class_names] for row in class_names], dtype=np.int64
            ),
        )

    @classmethod
    def from_matrices(cls, matrices: Sequence["ConfusionMatrix"]) -> "ConfusionMatrix":
        """Sum the matrices of several runs or folds."""
        class_names = tuple(dict.fromkeys(name for matrix in matrices for name in matrix.classes))
        counts = np.zeros((len(class_names), len(class_names)), dtype=np.int64)
        for matrix in matrices:
            indices = [class_names.index(name) for name in matrix.classes]
            counts[np.ix_(indices, indices)] += matrix.counts
        return cls(class_names, counts)

    @property
    def accuracy(self) -> float:
        return float(self.counts.trace() / self.counts.sum())

    @property
    def recalls(self) -> dict[str, float]:
        rows = zip(self.classes, self.counts.diagonal(), self.counts.sum(axis=1), strict=True)
        return {
            name: float(correct_count / total_count)
            for name, correct_count, total_count in rows
            if total_count
        }

    @property
    def macro_recall(self) -> float:
        return compute_macro_recall(self.counts.diagonal(), self.counts.sum(axis=1))

    @property
    def macro_f1(self) -> float:
        true_counts, predicted_counts = self.counts.sum(axis=1), self.counts.sum(axis=0)
        return float(
            np.mean(
                2
                * self.counts.diagonal()[true_counts > 0]
                / (true_counts + predicted_counts)[true_counts > 0]
            )
        )


def compute_average_forgetting(accuracy_matrix: Float64Array) -> float:
    """Compute equation 4. Entry [i, j] is the accuracy on task j after step i, and NaN for j > i."""
    return float(np.mean(np.nanmax(accuracy_matrix[:-1, :-1], axis=0) - accuracy_matrix[-1, :-1]))


def compute_backward_transfer(accuracy_matrix: Float64Array) -> float:
    """Compute equation 5, BWT: the mean change in a task's accuracy from its own step to the last."""
    return float(np.mean(accuracy_matrix[-1, :-1] - accuracy_matrix.diagonal()[:-1]))


def compute_paired_p_value(first_scores: Sequence[float], second_scores: Sequence[float]) -> float | None:
    """Return the p-value of a two-sided paired t-test, or None if the differences have zero variance."""
    from scipy.special import stdtr

    differences = np.subtract(first_scores, second_scores)
    if np.ptp(differences) < 1e-12:
        return None
    t_statistic = differences.mean() / differences.std(ddof=1) * np.sqrt(len(differences))
    return float(2 * stdtr(len(differences) - 1, -abs(t_statistic)))
