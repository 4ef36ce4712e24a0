import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from rotorwatch.cli import build_command_group
from rotorwatch.commands import evaluate
from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.replay.datasets.dataset_file import DatasetError
from rotorwatch.replay.evaluation.continual import protocols
from rotorwatch.replay.evaluation.continual.comparison import EvaluationConfig, compare_methods
from rotorwatch.replay.evaluation.continual.method_configs import RIDGE, build_variant_config
from rotorwatch.replay.evaluation.continual.run import run_scenario
from rotorwatch.replay.evaluation.continual.scenario import (
    assign_stratified_splits,
    build_scenario,
    split_signal_by_time,
)
from rotorwatch.replay.evaluation.report import Report
from tests.support.tones import SAMPLE_RATE, WINDOW_LENGTH, generate_resonance_signal

CLASS_FREQUENCIES_HZ = {"low": 500, "middle": 1800, "high": 3200}


@pytest.fixture(scope="module")
def scenario():
    segments = [
        segment
        for label, frequency_hz in CLASS_FREQUENCIES_HZ.items()
        for segment in split_signal_by_time(
            label, generate_resonance_signal(label, frequency_hz, 0).signal, label
        )
    ]
    return build_scenario(
        "Tones", list(CLASS_FREQUENCIES_HZ), ModelSpec("asbr", SAMPLE_RATE, WINDOW_LENGTH, 1), segments
    )


@pytest.fixture
def short_training(monkeypatch):
    monkeypatch.setattr("rotorwatch.models.methods.asbr.training._STEPS_PER_EPOCH", 1)


def run_evaluate_command(*arguments):
    return CliRunner().invoke(
        build_command_group(evaluate), [str(a) for a in arguments], catch_exceptions=False
    )


def test_split_by_time_has_no_overlapping_samples():
    signal = replace(
        generate_resonance_signal("a", 500, 0).signal, samples=np.arange(1000, dtype=np.float32)[None]
    )
    sample_ranges = [
        (segment.split, segment.signal.samples.min(), segment.signal.samples.max())
        for segment in split_signal_by_time("a", signal, "")
    ]
    assert sample_ranges == [("training", 0, 599), ("validation", 600, 799), ("test", 800, 999)]


def test_stratified_split_divides_each_stratum_60_20_20():
    strata = [("slow", "Normal")] * 100 + [("slow", "Severe")] * 10 + [("fast", "Severe")] * 2
    split_counts = Counter(zip(strata, assign_stratified_splits(strata, 0), strict=True))
    sizes = [
        [split_counts[s, part] for part in ("training", "validation", "test")] for s in dict.fromkeys(strata)
    ]
    assert sizes == [[60, 20, 20], [6, 2, 2], [1, 0, 1]]


def test_comparison_report_includes_every_method_table_and_plot(
    scenario, short_training, tmp_path, monkeypatch
):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda self, path, dpi: path.touch())
    monkeypatch.setattr("rotorwatch.replay.evaluation.continual.comparison._BUDGETS", (6, 100))
    compare_methods(scenario, EvaluationConfig(seed_count=2), Report(tmp_path, "tones"))
    record = json.loads((tmp_path / "tones.json").read_text())
    last_runs = {name: runs[-1] for name, runs in record["runs"]["K=100"].items()}
    assert [last_runs[name]["exemplars"] for name in ("Fine-tuning", "LwF", "EWC", "ER")] == [0, 0, 0, 72]
    assert last_runs["Fine-tuning"]["forgetting"] > 0.9
    for name in ("ER", "iCaRL", "Joint training", "asbr A0", "asbr A1", "asbr A2", "asbr A3", "asbr-ridge"):
        assert last_runs[name]["macro_recall"] > 0.9, name
    assert {runs[0]["exemplars"] for runs in record["runs"]["K=6"].values()} == {6}
    assert len(record["tables"]) == 5
    assert len(list(tmp_path.glob("*.png"))) == 6


def test_run_does_not_train_on_test_windows(scenario, short_training):
    """With permuted test labels, a learner that did not train on them has zero recall."""
    rotated_examples = {
        key: replace(examples, labels=(examples.labels + 1) % 3) if key[1] == "test" else examples
        for key, examples in scenario.examples.items()
    }
    for method_config in (build_variant_config("A3"), RIDGE):
        assert (
            run_scenario(method_config, replace(scenario, examples=rotated_examples), 0, 100).macro_recall
            == 0
        )


@pytest.fixture
def recordings_directory(tmp_path):
    """Write two bearings per label. The second bearings swap resonances, so only leakage can score well."""
    for label, frequencies_hz in {"inner": (500, 3200), "outer": (3200, 500)}.items():
        for bearing, frequency_hz in enumerate(frequencies_hz):
            path = tmp_path / "data" / label / f"{label}-{bearing}" / "1.npy"
            path.parent.mkdir(parents=True)
            np.save(path, generate_resonance_signal(label, frequency_hz, bearing).signal.samples[0])
    return tmp_path / "data"


def test_evaluate_directory_tests_on_held_out_bearings(recordings_directory, short_training, tmp_path):
    run_evaluate_command(
        "folder",
        recordings_directory,
        "--sample-rate",
        SAMPLE_RATE,
        "--window",
        WINDOW_LENGTH,
        "--quick",
        "--seeds",
        1,
        "--out",
        tmp_path,
    )
    (ridge_run,) = json.loads((tmp_path / "folder.json").read_text())["runs"]["K=100"]["asbr-ridge"]
    assert ridge_run["confusion"] == {"classes": ["inner", "outer"], "counts": [[0, 40], [40, 0]]}


def test_split_by_bearing_label_with_single_bearing_raises(recordings_directory):
    (recordings_directory / "outer" / "outer-1" / "1.npy").unlink()
    with pytest.raises(DatasetError, match=r"'outer' was recorded on one bearing.*--split time"):
        run_evaluate_command("folder", recordings_directory, "--sample-rate", SAMPLE_RATE)


@pytest.mark.parametrize("name", ["cwru", "seu", "xjtu"])
def test_evaluate_missing_dataset_error_names_dataset(name, tmp_path):
    with pytest.raises(DatasetError, match=name.upper()):
        run_evaluate_command(name, tmp_path)


def test_seu_protocol_reads_three_channels_in_2048_sample_windows(tmp_path, monkeypatch):
    for label in ("Health", "Chipped", "Miss", "Root", "Surface"):
        for condition in ("20_0", "30_2"):
            (tmp_path / f"{label}_{condition}.csv").touch()
    signal = replace(
        generate_resonance_signal("a", 500, 0).signal,
        samples=np.zeros((3, 1_048_560), np.float32),
        sample_rate=5120.0,
    )
    monkeypatch.setattr(
        protocols,
        "load_signals",
        lambda dataset_files: ((dataset_file, signal) for dataset_file in dataset_files),
    )
    seu_scenario = protocols.build_seu_scenario(tmp_path)
    assert seu_scenario.examples["92", "training"].inputs.shape == (3070, 92)
    assert (seu_scenario.count_windows("test"), seu_scenario.note) == (1020, "")


def test_asbr_ridge_trained_at_one_load_generalizes_to_another(data_directory):
    cross_load_scenario = protocols.build_cwru_cross_load_scenario(data_directory / "cwru")
    assert len(cross_load_scenario.classes) == 14
    assert run_scenario(RIDGE, cross_load_scenario, 42, 100).macro_recall >= 0.97


def test_evaluate_all_runs_available_studies_and_lists_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "rotorwatch.replay.evaluation.continual.studies.StudyRunner.run_update_time", lambda self: None
    )
    output = run_evaluate_command("all", tmp_path, "--out", tmp_path / "out").stdout
    assert "Ran: update-time." in output
    assert all(f"Skipped {name}:" in output for name in ("xjtu-table", "cwru", "xjtu", "seu", "kacformer"))
