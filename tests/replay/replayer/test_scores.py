import pytest
from sklearn.metrics import accuracy_score, recall_score

from rotorwatch.replay.replayer.scores import ScoreTracker
from rotorwatch.streams.contract.diagnoses import DiagnosisResponse, ModelDiagnosis
from rotorwatch.streams.contract.errors import ErrorResponse


def build_diagnosis_response(label, is_novel=False):
    diagnosis = ModelDiagnosis(1, label, 0.5, {"a": 0.5, "b": 0.5}, is_novel)
    return DiagnosisResponse(None, "ok", None, {"m": diagnosis}, None)


def test_live_scores_match_sklearn_and_exclude_untrained_labels():
    true_labels, predictions = list("aaaaabb"), list("aaaabab")
    scores = ScoreTracker("m@2")
    for label, predicted_label in zip(true_labels, predictions, strict=True):
        scores.record_response(label, False, build_diagnosis_response(predicted_label))
    scores.record_response("c", False, build_diagnosis_response("a", is_novel=True))
    scores.record_response(None, False, build_diagnosis_response("a"))
    assert scores.live_score.accuracy == pytest.approx(accuracy_score(true_labels, predictions))
    assert scores.live_score.macro_recall == pytest.approx(
        recall_score(true_labels, predictions, average="macro")
    )
    assert (scores.live_score.captures, scores.unscored_counts, scores.novel_count) == (7, {"a": 2}, 1)


def test_held_out_scores_count_lost_rejected_and_wrong_results_as_misses():
    scores = ScoreTracker("m")
    for label, response in [
        ("a", build_diagnosis_response("a")),
        ("a", None),
        ("b", ErrorResponse("Too short.")),
        ("c", build_diagnosis_response("a")),
    ]:
        scores.record_response(label, True, response)
    assert scores.held_out_score.recall == {"a": 0.5, "b": 0, "c": 0}
    assert (scores.lost_count, scores.rejected_count, scores.rejection_counts) == (1, 1, {"Too short.": 1})
