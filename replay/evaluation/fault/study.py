"""The tables of `rotorwatch evaluate fault`."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise

import numpy as np

from rotorwatch.models.inference.predictor import Diagnosis, Predictor
from rotorwatch.models.signals.signal import Recording
from rotorwatch.replay.evaluation.fault.baselines import (
    HARMONIC_THRESHOLDS,
    RawKacformer,
    classify_by_threshold,
    compute_harmonic_scores,
)
from rotorwatch.replay.evaluation.fault.perturbations import PERTURBATIONS
from rotorwatch.replay.evaluation.fault.rigs import (
    CWRU_BALL_RIG,
    HEALTHY,
    EvaluationCase,
    Rig,
    list_distinct_cases,
)
from rotorwatch.replay.evaluation.inference import WITHHELD, diagnose_signal, get_predicted_label
from rotorwatch.replay.evaluation.plots import plot_confusion_matrix
from rotorwatch.replay.evaluation.report import Cell, PercentCell, Report, Table, track_progress
from rotorwatch.replay.metrics import ConfusionMatrix
from rotorwatch.replay.pretraining.examples import TEST_SPLIT, VALIDATION_SPLIT, generate_examples
from rotorwatch.replay.simulator import sample_machine, simulate_capture

Predictions = Mapping[EvaluationCase, str]

_CONFIDENCE_BIN_EDGES = (0.0, 0.6, 0.8, 0.9, 0.99, 1.01)
_RULE_TUNING_EXAMPLE_COUNT = 1000
_TIMING_REPETITION_COUNT = 300


def compute_rig_macro_recall(rig: Rig, predictions: Predictions) -> float:
    return ConfusionMatrix.from_labels(
        (case.label for case in rig.cases), (predictions[case] for case in rig.cases)
    ).macro_recall


def compute_mean_macro_recall(rigs: Sequence[Rig], predictions: Predictions) -> float:
    """Average macro recall over `rigs`, excluding CWRU's ball faults unless they are the only rig."""
    included_rigs = [rig for rig in rigs if rig.name != CWRU_BALL_RIG] or rigs
    return float(np.mean([compute_rig_macro_recall(rig, predictions) for rig in included_rigs]))


def compare_with_baselines(
    predictor: Predictor, rigs: Sequence[Rig], raw_kacformer: RawKacformer | None, report: Report
) -> None:
    cases = list_distinct_cases(rigs)
    diagnoses = {
        case: diagnose_signal(predictor, case.signal) for case in track_progress(cases, "Diagnosing")
    }
    predictions = {case: get_predicted_label(diagnosis) for case, diagnosis in diagnoses.items()}
    predictions_by_method = {"Model": predictions, **_predict_with_harmonic_rules(rigs)}
    if raw_kacformer:
        predictions_by_method["Raw KACFormer"] = {
            case: raw_kacformer.predict_label(case.signal) for case in cases
        }
    rows = [
        [name, *_compute_score_cells(rigs, method_predictions)]
        for name, method_predictions in predictions_by_method.items()
    ]
    novel_count = sum(diagnosis.is_novel for diagnosis in diagnoses.values() if diagnosis)
    note = (
        f"Captures: {', '.join(f'{len(rig.cases)} ({rig.name})' for rig in rigs)}. Overall excludes ball faults. "
        "False alarms are healthy captures diagnosed as a fault. A withheld diagnosis counts as a miss. "
        f"The model flagged {novel_count} of {len(cases)} as unfamiliar. "
        "The raw KACFormer was trained on CWRU's 97, 105 and 130, and has no ball class."
    )
    report.add_table(
        Table("Macro recall on one-second captures, %", ["", *_list_column_titles(rigs)], rows, note)
    )
    report.add_table(_build_misclassification_table(predictions))
    confusion = ConfusionMatrix.from_labels(
        (case.label for case in cases), predictions.values(), predictor.classes
    )
    plot_confusion_matrix(confusion, "All real captures", report.register_plot("confusion"))
    for title, selected_cases in (
        ("real captures", cases),
        ("real captures without ball faults", [case for case in cases if case.label != "ball"]),
    ):
        report.add_table(
            _build_calibration_table(title, [(diagnoses[case], case.label) for case in selected_cases])
        )


def evaluate_perturbations(predictor: Predictor, rigs: Sequence[Rig], report: Report) -> None:
    rows = []
    for name in track_progress(list(PERTURBATIONS), "Perturbing"):
        perturb, rng = PERTURBATIONS[name], np.random.default_rng(0)
        predictions = {
            case: get_predicted_label(diagnose_signal(predictor, perturb(case.signal, rng)))
            for case in list_distinct_cases(rigs)
        }
        rows.append([name, *_compute_score_cells(rigs, predictions)])
    report.add_table(Table("Macro recall on perturbed captures, %", ["", *_list_column_titles(rigs)], rows))


def evaluate_simulated_machines(predictor: Predictor, example_count: int, report: Report) -> None:
    windows = _simulate_recordings(TEST_SPLIT, example_count)
    labeled_diagnoses = [(diagnose_signal(predictor, window.signal), window.label) for window in windows]
    confusion = ConfusionMatrix.from_labels(
        (label for _, label in labeled_diagnoses),
        (get_predicted_label(diagnosis) for diagnosis, _ in labeled_diagnoses),
        predictor.classes,
    )
    plot_confusion_matrix(confusion, "Simulated test machines", report.register_plot("simulated"))
    report.add_table(
        _build_calibration_table(
            f"simulated machines (macro recall {100 * confusion.macro_recall:.1f}%)", labeled_diagnoses
        )
    )


def measure_latency(predictor: Predictor, report: Report) -> None:
    rows: list[list[Cell]] = []
    for channel_count in (1, 3):
        signal = simulate_capture(
            sample_machine(0, sample_rate=25_600, rpm=1800, bearing="6205", channel_count=channel_count)
        )
        diagnose_signal(predictor, signal)
        cpu_start_time = time.process_time()
        for _ in range(_TIMING_REPETITION_COUNT):
            diagnose_signal(predictor, signal)
        rows.append([channel_count, 1000 * (time.process_time() - cpu_start_time) / _TIMING_REPETITION_COUNT])
    report.add_table(
        Table("Pipeline time for one second at 25.6 kHz, batch size 1", ["Channels", "CPU time, ms"], rows)
    )


def _simulate_recordings(split: int, example_count: int) -> list[Recording]:
    examples = islice(generate_examples(split, 0), example_count)
    return [next(examples).recording for _ in track_progress(range(example_count), "Simulating")]


def _predict_with_harmonic_rules(rigs: Sequence[Rig]) -> dict[str, Predictions]:
    """Predict with two thresholds: one tuned on simulated data, and an oracle tuned on the test captures."""
    tuning_cases = [
        EvaluationCase("", window.label, window.signal)
        for window in _simulate_recordings(VALIDATION_SPLIT, _RULE_TUNING_EXAMPLE_COUNT)
    ]
    scores = {
        case: compute_harmonic_scores(case.signal) for case in (*tuning_cases, *list_distinct_cases(rigs))
    }
    candidates = [
        {case: classify_by_threshold(case_scores, threshold) for case, case_scores in scores.items()}
        for threshold in HARMONIC_THRESHOLDS
    ]
    return {
        "Harmonic rule": max(
            candidates, key=lambda predictions: compute_rig_macro_recall(Rig("", tuning_cases), predictions)
        ),
        "Harmonic rule, tuned on these files": max(
            candidates, key=lambda predictions: compute_mean_macro_recall(rigs, predictions)
        ),
    }


def _list_column_titles(rigs: Sequence[Rig]) -> list[str]:
    return [*(rig.name for rig in rigs), "Overall", "False alarms", "Withheld"]


def _compute_score_cells(rigs: Sequence[Rig], predictions: Predictions) -> list[Cell]:
    cases = list_distinct_cases(rigs)
    healthy_predictions = [predictions[case] for case in cases if case.label == HEALTHY]
    false_alarm_count = sum(prediction not in (HEALTHY, WITHHELD) for prediction in healthy_predictions)
    return [
        *(PercentCell([compute_rig_macro_recall(rig, predictions)]) for rig in rigs),
        PercentCell([compute_mean_macro_recall(rigs, predictions)]),
        f"{false_alarm_count} of {len(healthy_predictions)}",
        sum(predictions[case] == WITHHELD for case in cases),
    ]


def _build_misclassification_table(predictions: Predictions) -> Table:
    counts_by_source: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for case, prediction in predictions.items():
        counts_by_source[case.source_name, case.label][prediction] += 1
    rows = [
        [source, label, ", ".join(f"{count} {prediction}" for prediction, count in counts.most_common())]
        for (source, label), counts in counts_by_source.items()
        if set(counts) != {label}
    ]
    return Table("Files with a misclassified capture", ["File", "True label", "Predictions"], rows)


def _build_calibration_table(title: str, labeled_diagnoses: Sequence[tuple[Diagnosis | None, str]]) -> Table:
    """Bin the diagnoses by confidence. A withheld one has no confidence, and gets a row of its own."""
    issued = [(diagnosis, label) for diagnosis, label in labeled_diagnoses if diagnosis]
    confidence = np.array([max(diagnosis.probabilities) for diagnosis, _ in issued])
    is_correct = np.array([diagnosis.label == label for diagnosis, label in issued])
    rows: list[list[Cell]] = []
    calibration_error = 0.0
    for low, high in pairwise(_CONFIDENCE_BIN_EDGES):
        if (is_in_bin := (confidence >= low) & (confidence < high)).any():
            mean_confidence = float(confidence[is_in_bin].mean())
            accuracy = float(is_correct[is_in_bin].mean())
            calibration_error += abs(mean_confidence - accuracy) * is_in_bin.mean()
            rows.append(
                [
                    f"{low:g} to {min(high, 1):g}",
                    int(is_in_bin.sum()),
                    PercentCell([mean_confidence]),
                    PercentCell([accuracy]),
                ]
            )
    if withheld_count := len(labeled_diagnoses) - len(issued):
        rows.append([WITHHELD, withheld_count, None, PercentCell([0.0])])
    columns = ["Confidence", "Captures", "Mean confidence, %", "Accuracy, %"]
    return Table(
        f"Calibration on {title}",
        columns,
        rows,
        f"Expected calibration error: {100 * calibration_error:.1f}%.",
    )
