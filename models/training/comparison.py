"""Comparison of an updated model with its parent version."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.methods.base import Learner
from rotorwatch.models.novelty.detector import is_duplicate_class
from rotorwatch.models.training import regression_check
from rotorwatch.models.training.encoding import EncodedExamples

# This many windows of a new class suffice to find the most similar old class.
_DUPLICATE_CHECK_WINDOW_COUNT = 64


@dataclass(frozen=True)
class Recall:
    """One class's recall on the updated model's validation windows. None if it could not be measured."""

    before: float | None
    after: float | None
    window_count: int


class ModelComparison:
    """Compares two versions on encoded examples, whose labels index the classes of `updated_model`."""

    def __init__(self, learner: Learner, previous_model: Model, updated_model: Model) -> None:
        self._previous_model, self._updated_model = previous_model, updated_model
        # The novelty features of an order model do not distinguish between classes.
        self._detects_duplicate_classes = not learner.frontend.uses_order_features
        self._classifiers = {
            model: learner.build_classifier(model.state, len(model.classes))
            for model in (previous_model, updated_model)
            if model.classes
        }

    def compare_recall(self, validation: EncodedExamples) -> dict[str, Recall]:
        previous_recalls, updated_recalls = (
            self._compute_class_recalls(model, validation)
            for model in (self._previous_model, self._updated_model)
        )
        return {
            label: Recall(
                previous_recalls.get(label),
                updated_recalls.get(label),
                int((validation.labels == index).sum()),
            )
            for index, label in enumerate(self._updated_model.classes)
        }

    def find_regressions(
        self,
        validation: EncodedExamples,
        inherited_mask: NDArray[np.bool_],
        exemplars: EncodedExamples,
        new_examples: EncodedExamples,
    ) -> list[regression_check.Regression]:
        """Return the old classes whose recall dropped too far.

        `inherited_mask` marks the validation windows of the previous version. A class that has any is
        evaluated on those alone, so that gains on new data cannot mask forgetting.
        """
        if not self._previous_model.classes:
            return []
        labels = validation.labels
        evaluation_mask = inherited_mask | (
            (labels < len(self._previous_model.classes)) & ~np.isin(labels, labels[inherited_mask])
        )
        return regression_check.find_regressions(
            self._updated_model.classes,
            self._build_paired_predictions(validation, evaluation_mask),
            self._build_paired_predictions(exemplars, np.ones(len(exemplars), dtype=bool)),
            self._find_duplicate_classes(validation, exemplars, new_examples)
            if self._detects_duplicate_classes
            else {},
        )

    def _predict_probabilities(self, model: Model, inputs: Float32Array) -> Float32Array:
        if not len(inputs):
            return np.empty((0, len(model.classes)), dtype=np.float32)
        return np.asarray(self._classifiers[model](inputs))

    def _compute_class_recalls(self, model: Model, validation: EncodedExamples) -> dict[str, float]:
        class_index_map = np.array(
            [model.classes.index(c) if c in model.classes else -1 for c in self._updated_model.classes]
        )
        labels = class_index_map[validation.labels]
        is_known = labels >= 0
        labels = labels[is_known]
        is_correct = regression_check.compute_correct_mask(
            self._predict_probabilities(model, validation.inputs[is_known]), labels
        )
        return {
            model.classes[index]: float(is_correct[labels == index].mean()) for index in np.unique(labels)
        }

    def _build_paired_predictions(
        self, examples: EncodedExamples, mask: NDArray[np.bool_]
    ) -> regression_check.PairedPredictions:
        previous_probabilities, updated_probabilities = (
            self._predict_probabilities(model, examples.inputs[mask])
            for model in (self._previous_model, self._updated_model)
        )
        return regression_check.PairedPredictions(
            examples.labels[mask], previous_probabilities, updated_probabilities
        )

    def _find_duplicate_classes(
        self, validation: EncodedExamples, exemplars: EncodedExamples, new_examples: EncodedExamples
    ) -> dict[int, int]:
        """Map each old class index to a new class that the previous version cannot distinguish from it."""
        duplicate_classes = {}
        for new_class_index in range(len(self._previous_model.classes), len(self._updated_model.classes)):
            rows = np.flatnonzero(new_examples.labels == new_class_index)
            rows = rows[:: -(-len(rows) // _DUPLICATE_CHECK_WINDOW_COUNT)]
            old_class_index = int(
                self._predict_probabilities(self._previous_model, new_examples.inputs[rows])
                .mean(axis=0)
                .argmax()
            )
            reference_examples = validation if old_class_index in validation.labels else exemplars
            is_old_class = reference_examples.labels == old_class_index
            old_class_features = reference_examples.novelty_features[is_old_class]
            if len(old_class_features) and is_duplicate_class(
                self._previous_model.novelty_statistics,
                old_class_index,
                old_class_features,
                new_examples.novelty_features[rows],
            ):
                duplicate_classes[old_class_index] = new_class_index
        return duplicate_classes
