import numpy as np
import pytest
from sklearn.metrics import recall_score

from rotorwatch.models.compute.metrics import compute_macro_recall, count_correct_by_class


def test_macro_recall_with_absent_class_matches_sklearn():
    generator = np.random.default_rng(0)
    labels, predictions = generator.choice([0, 1, 3], 200, p=[0.7, 0.2, 0.1]), generator.integers(3, size=200)
    expected = recall_score(labels, predictions, labels=[0, 1, 3], average="macro")
    assert compute_macro_recall(*count_correct_by_class(labels, predictions)) == pytest.approx(expected)
