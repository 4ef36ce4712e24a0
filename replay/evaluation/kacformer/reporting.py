"""Evaluation of all variants on a task, reported next to the published results."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from rotorwatch.replay.evaluation.kacformer.protocol import (
    TaskResult,
    run_task,
    select_oracle_epoch_accuracies,
)
from rotorwatch.replay.evaluation.kacformer.tasks import Task
from rotorwatch.replay.evaluation.kacformer.variants import ModelVariant
from rotorwatch.replay.evaluation.plots import plot_confusion_matrix, plot_lines
from rotorwatch.replay.evaluation.report import Cell, PercentCell, Report, Table, track_progress
from rotorwatch.replay.metrics import ConfusionMatrix, compute_paired_p_value

_COLUMN_TITLES = (
    "Model",
    "Accuracy",
    "Macro recall",
    "p",
    "Accuracy, selected on target",
    "Paper, selected on target",
)


def evaluate_task(
    task: Task,
    variants: Sequence[ModelVariant],
    seed_count: int,
    epoch_count: int,
    device: str,
    report: Report,
) -> None:
    """Run and report every variant. The first is the reference of the paired t-tests."""
    runs: dict[str, list[TaskResult]] = {variant.name: [] for variant in variants}
    for variant, seed in track_progress(list(product(variants, range(seed_count))), task.title):
        runs[variant.name].append(run_task(task, variant, seed, epoch_count, device))
    reference_runs = runs[variants[0].name]
    note = (
        f"Percent on the target bearings, over {seed_count} seeds. {len(task.training_examples)} training, "
        f"{len(task.validation_examples)} validation and {len(task.target_examples)} target windows. "
        "Accuracy and macro recall are at the epoch selected on source validation data; p is from a paired "
        "t-test of accuracy against the first row. The last two columns select the epoch on target labels, "
        "which a user does not have."
    )
    rows = [_build_variant_row(variant, task, runs[variant.name], reference_runs) for variant in variants]
    report.add_table(Table(task.title, _COLUMN_TITLES, rows, note))
    report.add_detail(f"task_{task.number}", runs)
    plot_confusion_matrix(
        ConfusionMatrix.from_matrices([result.confusion for result in reference_runs]),
        f"{task.title}: {variants[0].name} on the target, epoch chosen on source validation",
        report.register_plot(f"task-{task.number}-confusion"),
    )
    curves = {
        name: (
            range(1, epoch_count + 1),
            100 * np.mean([result.target_by_epoch for result in variant_runs], axis=0),
        )
        for name, variant_runs in runs.items()
    }
    plot_lines(
        curves,
        ("Epoch", "Accuracy on the target (%)"),
        f"{task.title}: mean of {seed_count} seeds",
        report.register_plot(f"task-{task.number}-epochs"),
    )


def _build_variant_row(
    variant: ModelVariant, task: Task, runs: Sequence[TaskResult], reference_runs: Sequence[TaskResult]
) -> list[Cell]:
    accuracies = [result.confusion.accuracy for result in runs]
    p_value = compute_paired_p_value(accuracies, [result.confusion.accuracy for result in reference_runs])
    return [
        variant.name,
        PercentCell(accuracies),
        PercentCell([result.confusion.macro_recall for result in runs]),
        None if p_value is None else f"{p_value:.2g}",
        PercentCell(select_oracle_epoch_accuracies(runs)),
        variant.published_accuracies.get(task.number),
    ]
