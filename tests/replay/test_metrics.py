import json

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle

from rotorwatch.replay.evaluation import plots
from rotorwatch.replay.evaluation.report import PercentCell, Report, Table
from rotorwatch.replay.metrics import (
    ConfusionMatrix,
    compute_average_forgetting,
    compute_backward_transfer,
    compute_paired_p_value,
)


def test_confusion_metrics_match_sklearn():
    generator = np.random.default_rng(0)
    true_labels = generator.choice(list("abc"), 200, p=[0.7, 0.2, 0.1])
    predictions = generator.choice(list("abcd"), 200)
    confusion = ConfusionMatrix.from_matrices(
        [
            ConfusionMatrix.from_labels(true_labels[:50], predictions[:50], "dcba"),
            ConfusionMatrix.from_labels(true_labels[50:], predictions[50:]),
        ]
    )
    np.testing.assert_array_equal(
        confusion.counts, oracle.confusion_matrix(true_labels, predictions, labels=list("dcba"))
    )
    assert confusion.accuracy == pytest.approx(oracle.accuracy_score(true_labels, predictions))
    macro_options = {"labels": list("abc"), "average": "macro"}
    assert confusion.macro_recall == pytest.approx(
        oracle.recall_score(true_labels, predictions, **macro_options)
    )
    assert confusion.macro_f1 == pytest.approx(oracle.f1_score(true_labels, predictions, **macro_options))


def test_forgetting_uses_best_recall_and_backward_transfer_uses_first():
    matrix = np.array([[0.8, np.nan, np.nan], [0.9, 0.7, np.nan], [0.5, 0.6, 1.0]])
    assert compute_average_forgetting(matrix) == pytest.approx((0.4 + 0.1) / 2)
    assert compute_backward_transfer(matrix) == pytest.approx((-0.3 - 0.1) / 2)


def test_paired_p_value_matches_scipy():
    first_scores, second_scores = [0.9, 0.8, 0.85, 0.7, 0.95], [0.8, 0.78, 0.7, 0.71, 0.8]
    assert compute_paired_p_value(first_scores, second_scores) == pytest.approx(
        stats.ttest_rel(first_scores, second_scores).pvalue
    )
    assert compute_paired_p_value(first_scores, first_scores) is None


def test_report_label_with_markup_is_escaped_in_every_output(tmp_path, capsys):
    label = r"[/red] $\frac$ a|b <i>"
    report = Report(tmp_path, "run")
    report.add_table(Table("Title", ["Class", "Recall"], [[label, PercentCell([0.5, 0.7])]]))
    report.add_detail("matrix", np.array([1.0, np.nan]))
    plots.plot_confusion_matrix(
        ConfusionMatrix.from_labels([label], [label]), label, report.register_plot("confusion")
    )
    assert label in capsys.readouterr().out
    assert r"| \[/red\] $\\frac$ a\|b \<i\> | 60.00 ± 14.14 |" in (tmp_path / "run.md").read_text("utf-8")
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["tables"][0]["rows"], record["matrix"]) == ([[label, {"values": [0.5, 0.7]}]], [1.0, None])
    assert (tmp_path / "run-confusion.png").read_bytes().startswith(b"\x89PNG")
