"""The built-in model on real rigs, none of which it was trained on."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from rotorwatch.cli import build_command_group
from rotorwatch.commands import evaluate
from rotorwatch.models.artifacts.builtin import read_builtin_model
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.replay.datasets.dataset_file import DatasetError
from rotorwatch.replay.evaluation.fault import rigs, study
from rotorwatch.replay.evaluation.fault.baselines import (
    HARMONIC_THRESHOLDS,
    classify_by_threshold,
    compute_harmonic_scores,
)
from rotorwatch.replay.evaluation.fault.perturbations import PERTURBATIONS
from rotorwatch.replay.evaluation.inference import diagnose_signal, get_predicted_label
from rotorwatch.replay.evaluation.report import Report
from tests.support.impacts import BPFO, build_6205_signal, generate_impact_signal

MIN_MACRO_RECALLS = {
    "MFPT": 0.97,
    "HIT-SM": 0.97,
    "XJTU-SY": 0.97,
    rigs.CWRU_TASK_2_RIG: 0.96,
    rigs.CWRU_RACE_RIG: 0.88,
}


@pytest.fixture(scope="module")
def predictor():
    return Predictor(load_model(read_builtin_model()))


@pytest.fixture(scope="module")
def real_rigs(data_directory, xjtu_directory):
    return [rig for rig in rigs.load_rigs([data_directory, xjtu_directory]) if rig.name in MIN_MACRO_RECALLS]


@pytest.fixture(scope="module")
def diagnoses(predictor, real_rigs):
    return {case: diagnose_signal(predictor, case.signal) for case in rigs.list_distinct_cases(real_rigs)}


def get_predicted_labels(diagnoses):
    return {case: get_predicted_label(diagnosis) for case, diagnosis in diagnoses.items()}


@pytest.mark.parametrize("name", MIN_MACRO_RECALLS)
def test_builtin_model_each_rig_meets_min_macro_recall(real_rigs, diagnoses, name):
    (rig,) = (rig for rig in real_rigs if rig.name == name)
    assert study.compute_rig_macro_recall(rig, get_predicted_labels(diagnoses)) >= MIN_MACRO_RECALLS[name]


def test_builtin_model_healthy_captures_are_neither_faulty_nor_novel(diagnoses):
    healthy_diagnoses = [diagnosis for case, diagnosis in diagnoses.items() if case.label == "healthy"]
    assert len(healthy_diagnoses) == 83
    assert {(diagnosis.label, diagnosis.is_novel) for diagnosis in healthy_diagnoses} == {("healthy", False)}


def test_builtin_model_outperforms_harmonic_rule_at_any_threshold(real_rigs, diagnoses):
    scores = {case: compute_harmonic_scores(case.signal) for case in diagnoses}
    rule_recalls = [
        study.compute_mean_macro_recall(
            real_rigs, {case: classify_by_threshold(s, threshold) for case, s in scores.items()}
        )
        for threshold in HARMONIC_THRESHOLDS
    ]
    assert (
        0.8 < max(rule_recalls) < study.compute_mean_macro_recall(real_rigs, get_predicted_labels(diagnoses))
    )


@pytest.mark.parametrize("name", ["nominal rpm 5% high", "nominal rpm 5% low", "decimated to 6 kHz"])
def test_builtin_model_perturbed_captures_retain_recall(predictor, real_rigs, name):
    rng = np.random.default_rng(0)
    predictions = {
        c: get_predicted_label(diagnose_signal(predictor, PERTURBATIONS[name](c.signal, rng)))
        for c in rigs.list_distinct_cases(real_rigs)
    }
    assert study.compute_mean_macro_recall(real_rigs, predictions) >= 0.96


def test_evaluate_fault_command_writes_report(data_directory, tmp_path):
    result = CliRunner().invoke(
        build_command_group(evaluate),
        ["fault", str(data_directory / "mfpt"), "--quick", "--out", str(tmp_path)],
    )
    assert result.exit_code == 0, result.output
    table = json.loads((tmp_path / "fault.json").read_text())["tables"][0]
    assert table["columns"] == ["", "MFPT", "Overall", "False alarms", "Withheld"]
    assert table["rows"][0][::3] == ["Model", "0 of 18"]
    assert (tmp_path / "fault-confusion.png").is_file()


def test_evaluation_withheld_diagnosis_is_reported_as_miss(predictor, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "_RULE_TUNING_EXAMPLE_COUNT", 4)
    noise = np.random.default_rng(0).standard_normal(25_600)
    cases = [
        rigs.EvaluationCase("noise", "healthy", build_6205_signal(noise)),
        rigs.EvaluationCase("clipped", "healthy", build_6205_signal(noise.clip(-1.5, 1.5))),
        rigs.EvaluationCase("fault", "outer_race", build_6205_signal(generate_impact_signal(25 * BPFO))),
    ]
    study.compare_with_baselines(predictor, [rigs.Rig("rig", cases)], None, Report(tmp_path, "fault"))
    scores, errors, calibration, _ = json.loads((tmp_path / "fault.json").read_text())["tables"]
    assert scores["rows"][0][2:] == [{"values": [0.75]}, "0 of 2", 1]
    assert errors["rows"] == [["clipped", "healthy", "1 withheld"]]
    assert calibration["rows"][-1][:2] == ["withheld", 1]


def test_load_rigs_directory_without_known_dataset_raises(tmp_path):
    with pytest.raises(DatasetError, match="download cwru"):
        rigs.load_rigs([tmp_path])
