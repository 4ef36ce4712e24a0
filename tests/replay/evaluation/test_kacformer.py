import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from rotorwatch.commands.evaluate import kacformer
from rotorwatch.models.methods.base import Examples, TrainingData
from rotorwatch.models.methods.kacformer.learner import Kacformer
from rotorwatch.models.signals.signal import Recording, parse_signal
from rotorwatch.options import create_empty_group
from rotorwatch.replay.datasets import paderborn
from rotorwatch.replay.datasets.dataset_file import DatasetError
from rotorwatch.replay.evaluation.kacformer import tasks
from rotorwatch.replay.evaluation.kacformer.protocol import (
    TaskResult,
    run_task,
    select_oracle_epoch_accuracies,
)
from rotorwatch.replay.evaluation.kacformer.variants import COMPARISON_VARIANTS, KACFORMER
from rotorwatch.replay.metrics import ConfusionMatrix
from tests.support import files
from tests.support.tones import generate_resonance_signal

CLASS_FREQUENCIES_HZ = {"K0": 500, "KI": 1500, "KA": 3000}


@pytest.fixture(scope="module")
def paderborn_directory(tmp_path_factory):
    """Write Task 1's bearings in Paderborn's layout, with one resonance per class. One file is truncated."""
    root = tmp_path_factory.mktemp("paderborn")
    for seed, bearing in enumerate(paderborn.TASK_1_SOURCE + paderborn.TASK_1_TARGET):
        for number in (1, 2, 3, 10):
            name = f"{paderborn.TASK_1_CONDITION}_{bearing}_{number}"
            samples = generate_resonance_signal(
                "", CLASS_FREQUENCIES_HZ[bearing[:2]], 100 * number + seed, 12 if number < 10 else 24
            ).signal.samples
            content = files.build_paderborn_file(name, samples[0])
            (root / f"{name}.mat").write_bytes(
                content[:-900] if (bearing, number) == ("KA04", 1) else content
            )
    return root


def test_task_1_loads_two_readable_files_per_bearing(paderborn_directory, capsys):
    task = tasks.load_task(1, paderborn_directory)
    assert "KA04_1.mat" in capsys.readouterr().err
    # 6144 samples give 7 windows in their first two thirds, 3 in the last, and 11 in all.
    counts = [
        np.bincount(part.labels).tolist()
        for part in (task.training_examples, task.validation_examples, task.target_examples)
    ]
    assert counts == [[42] * 3, [18] * 3, [22] * 3]


def test_task_training_and_validation_samples_are_disjoint():
    quadratic_recording = Recording("healthy", parse_signal(np.arange(9000.0) ** 2, 12_000))
    task = tasks.build_task(2, "", [quadratic_recording], [quadratic_recording])
    # Encoding removes the mean, but each first difference, 2 t + 1, still identifies the sample index t.
    training_times, validation_times = (
        (np.diff(part.inputs) - 1) / 2 for part in (task.training_examples, task.validation_examples)
    )
    assert training_times.max() < 5995 < validation_times.min()


def test_run_with_perfect_validation_matches_learner_first_update():
    source = [
        generate_resonance_signal(label, 500, seed, gain=4**seed) for seed, label in enumerate(tasks.CLASSES)
    ]
    task = tasks.build_task(2, "", source, source)
    task = replace(task, validation_examples=task.training_examples)
    learner = Kacformer(replace(task.spec, seed=3, options={"epochs": 6}), "cpu")
    empty_examples = Examples(task.training_examples.inputs[:0], task.training_examples.labels[:0])
    state = learner.fit_increment(
        {}, TrainingData(3, task.training_examples, empty_examples, task.validation_examples)
    ).state
    learner_probabilities = learner.build_classifier(state, 3)(task.validation_examples.inputs)
    labels = task.validation_examples.labels
    loss = -np.log(learner_probabilities[np.arange(len(labels)), labels]).mean()
    selected_epoch = run_task(task, KACFORMER, seed=3, epoch_count=6).chosen
    assert (selected_epoch.recall, selected_epoch.loss) == (1, pytest.approx(loss, rel=1e-3))


def test_epoch_selection_is_independent_of_target_domain(paderborn_directory):
    task = tasks.load_task(1, paderborn_directory)
    altered_task = replace(
        task, target_examples=Examples(3 * task.target_examples.inputs, (task.target_examples.labels + 1) % 3)
    )
    original_run, altered_run = (
        run_task(current_task, KACFORMER, seed=0, epoch_count=2) for current_task in (task, altered_task)
    )
    assert original_run.chosen == altered_run.chosen
    assert original_run.target_by_epoch != altered_run.target_by_epoch


def test_target_selection_uses_same_epoch_for_all_seeds():
    runs = [
        TaskResult(None, ConfusionMatrix.from_labels([], []), curve, 0)
        for curve in ([0.9, 0.8, 0.5], [0.2, 0.7, 0.8])
    ]
    assert select_oracle_epoch_accuracies(runs) == [0.8, 0.7]


def test_evaluate_kacformer_command_reports_all_variants_and_paper_result(paderborn_directory, tmp_path):
    app = create_empty_group(None)
    kacformer.register_commands(app)
    arguments = [
        "kacformer",
        str(paderborn_directory),
        "--seeds",
        "1",
        "--epochs",
        "1",
        "--out",
        str(tmp_path),
    ]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    report = json.loads((tmp_path / "kacformer.json").read_text())
    (table,) = report["tables"]
    assert [row[0] for row in table["rows"]] == [
        variant.name for variant in (KACFORMER, *COMPARISON_VARIANTS)
    ]
    assert table["rows"][0][-1] == 95.73
    assert len({runs[0]["parameters"] for runs in report["task_1"].values()}) == len(table["rows"])
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_task_discovery_without_datasets_suggests_download(tmp_path):
    with pytest.raises(DatasetError, match="rotorwatch download cwru"):
        tasks.list_available_tasks(tmp_path)


def test_task_2_reaches_87_percent_accuracy_over_five_seeds(data_directory):
    task = tasks.load_task(2, data_directory / "cwru")
    assert task.spec.sample_rate == 12_000
    assert (
        np.mean([run_task(task, KACFORMER, seed, epoch_count=20).confusion.accuracy for seed in range(5)])
        >= 0.87
    )
