"""One model version, prepared for inference."""

from dataclasses import dataclass

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array, Float64Array
from rotorwatch.models.methods.registry import create_learner
from rotorwatch.models.novelty.detector import NoveltyDetector


@dataclass(slots=True)
class Diagnosis:
    """One model's prediction. `probabilities` is in class order. `confidence` is None for a one-class model."""

    label: str
    confidence: float | None
    probabilities: list[float]
    is_novel: bool


class Predictor:
    """A model's front end, classifier and novelty detector. It runs on the CPU, and also on `device`."""

    def __init__(self, model: Model, device: str = "cpu") -> None:
        self.spec, self.device = model.spec, device
        self.classes = model.classes
        self.class_meanings = model.class_meanings
        learner = create_learner(model.spec)
        self.frontend = learner.frontend
        self.uses_order_features = self.frontend.uses_order_features
        self._classifiers = {
            name: learner.build_classifier(model.state, len(model.classes), name) for name in {"cpu", device}
        }
        # Strong impacts are expected in a fault class, but novel in a capture classified as healthy.
        self._novelty_detector = NoveltyDetector(
            model.novelty_statistics, predicted_class_only=self.uses_order_features
        )

    def score_windows(self, shape: None, inputs: Array, novelty_features: Array) -> Array:
        """The stage that returns (n, classes + 1): the class probabilities, then the novelty score.

        `shape` is unused, because the model fixes every shape.
        """
        probabilities = self._classifiers["cpu" if arrays.is_numpy(inputs) else self.device](inputs)
        novelty_scores = self._novelty_detector.compute_novelty_scores(novelty_features, probabilities)
        return arrays.get_namespace(inputs).concatenate([probabilities, novelty_scores[:, None]], 1)

    def build_diagnoses(self, scores: Float64Array) -> list[Diagnosis]:
        """Convert one row of `score_windows` per capture, averaged over its windows."""
        classes, is_multiclass = self.classes, len(self.classes) > 1
        return [
            Diagnosis(classes[index], row[index] if is_multiclass else None, row[:-1], row[-1] > 1)
            for index, row in zip(scores[:, :-1].argmax(axis=1).tolist(), scores.tolist(), strict=True)
        ]
