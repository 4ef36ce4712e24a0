"""Score the service's responses against the true labels, in constant memory."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from rotorwatch.replay.metrics import ConfusionMatrix
from rotorwatch.streams.contract.errors import ErrorResponse
from rotorwatch.streams.redis.producer import CaptureResponse

_NO_PREDICTION_LABEL = "(no answer)"
_MAX_REJECTION_REASONS = 5


@dataclass(frozen=True)
class ClassificationScore:
    """Scores are fractions from 0 to 1. `confusion[true_label][predicted_label]` is a capture count."""

    captures: int
    accuracy: float
    macro_recall: float
    recall: dict[str, float]
    confusion: dict[str, dict[str, int]]


class ScoreTracker:
    """A live capture is scored only if its label is a class of the model version that diagnosed it.

    A held-out capture is always scored: it is a miss if it is rejected or its label was never trained.
    """

    def __init__(self, model: str) -> None:
        self.diagnosed_count = self.rejected_count = self.lost_count = 0
        self.before_model_count = self.novel_count = 0
        self.unscored_counts = Counter[str]()
        self.rejection_counts = Counter[str]()
        self.alarm_levels: dict[str, str] = {}
        self._model_name = model.partition("@")[0]
        self._classes: Collection[str] = ()
        self._live_pair_counts = Counter[tuple[str, str]]()
        self._held_out_pair_counts = Counter[tuple[str, str]]()

    def record_response(self, label: str | None, is_held_out: bool, response: CaptureResponse | None) -> None:
        diagnosis = None
        if response is None:
            self.lost_count += 1
        elif isinstance(response, ErrorResponse):
            self.rejected_count += 1
            reason = response.detail
            if reason in self.rejection_counts or len(self.rejection_counts) < _MAX_REJECTION_REASONS:
                self.rejection_counts[reason] += 1
        else:
            self.diagnosed_count += 1
            diagnosis = response.diagnoses.get(self._model_name)
            if response.sensor and response.alarm:
                self.alarm_levels[response.sensor] = response.alarm
        # The diagnosis of an unusable signal, such as a flat one, has no label.
        predicted_label = (diagnosis.label if diagnosis else None) or _NO_PREDICTION_LABEL
        if diagnosis:
            self._classes = diagnosis.probabilities or self._classes
        if label is not None and is_held_out:
            self._held_out_pair_counts[label, predicted_label] += 1
        elif label is not None and diagnosis and label in self._classes:
            self._live_pair_counts[label, predicted_label] += 1
        elif diagnosis:
            self.unscored_counts[predicted_label] += 1
            self.novel_count += bool(diagnosis.unfamiliar)

    def record_response_before_model(self, _: CaptureResponse | None) -> None:
        """Count a capture sent before the model exists. It contributes only to the sensor's baseline."""
        self.before_model_count += 1

    @property
    def live_score(self) -> ClassificationScore | None:
        return _compute_score(self._live_pair_counts)

    @property
    def held_out_score(self) -> ClassificationScore | None:
        return _compute_score(self._held_out_pair_counts)


def _compute_score(pair_counts: Counter[tuple[str, str]]) -> ClassificationScore | None:
    if not pair_counts:
        return None
    confusion = ConfusionMatrix.from_pair_counts(pair_counts)
    rows = {
        true_label: {
            predicted_label: pair_counts[true_label, predicted_label]
            for predicted_label in confusion.classes
            if pair_counts[true_label, predicted_label]
        }
        for true_label in confusion.recalls
    }
    return ClassificationScore(
        pair_counts.total(), confusion.accuracy, confusion.macro_recall, confusion.recalls, rows
    )
