"""`rotorwatch evaluate kacformer`."""

from pathlib import Path
from typing import Annotated

import typer

from rotorwatch.options import DeviceOption


def evaluate_kacformer(
    data: Annotated[Path, typer.Argument(help="Directory with CWRU files, Paderborn files, or both.")],
    task: Annotated[
        int | None, typer.Option(min=1, max=2, help="1 is Paderborn and 2 is CWRU. Default: those in DATA.")
    ] = None,
    seed_count: Annotated[
        int, typer.Option("--seeds", min=1, max=100, help="Runs per model. The paper uses 15.")
    ] = 5,
    epoch_count: Annotated[int, typer.Option("--epochs", min=1, max=500, help="Epochs per run.")] = 20,
    ablations: Annotated[bool, typer.Option(help="Also run the paper's ablations and WDCNN.")] = True,
    output_directory: Annotated[
        Path, typer.Option("--out", help="Output directory for tables, JSON and plots.")
    ] = Path("results"),
    device: DeviceOption = "auto",
) -> None:
    """Reproduce the KACFormer paper: train on some bearings and test on others."""
    from rotorwatch.models.compute.device import validate_device
    from rotorwatch.replay.evaluation.kacformer import tasks

    device = validate_device(device)
    loaded_tasks = [
        tasks.load_task(task_number, data)
        for task_number in ([task] if task else tasks.list_available_tasks(data))
    ]

    # These import torch, which is slow, so a wrong directory is reported first.
    from rotorwatch.replay.evaluation.kacformer.reporting import evaluate_task
    from rotorwatch.replay.evaluation.kacformer.variants import COMPARISON_VARIANTS, KACFORMER
    from rotorwatch.replay.evaluation.report import Report

    report = Report(output_directory, "kacformer")
    for loaded_task in loaded_tasks:
        evaluate_task(
            loaded_task,
            [KACFORMER, *(COMPARISON_VARIANTS if ablations else ())],
            seed_count,
            epoch_count,
            device,
            report,
        )
    report.print_summary()


def register_commands(app: typer.Typer) -> None:
    app.command("kacformer")(evaluate_kacformer)
