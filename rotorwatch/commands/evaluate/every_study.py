"""`rotorwatch evaluate all`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rotorwatch.commands.evaluate.continual import (
    DEFAULT_OUTPUT_DIRECTORY,
    OutputDirectoryOption,
    QuickOption,
    SeedCountOption,
    create_study_runner,
)
from rotorwatch.commands.evaluate.fault import evaluate_fault_model
from rotorwatch.commands.evaluate.kacformer import evaluate_kacformer
from rotorwatch.options import DeviceOption


def evaluate_all(
    data: Annotated[
        list[Path],
        typer.Argument(exists=True, file_okay=False, help="Directories to search recursively for datasets."),
    ],
    seed_count: SeedCountOption = 5,
    quick: QuickOption = False,
    output_directory: OutputDirectoryOption = DEFAULT_OUTPUT_DIRECTORY,
    device: DeviceOption = "auto",
) -> None:
    """Reproduce both papers and evaluate the built-in model, skipping studies whose dataset is not in DATA."""
    from rotorwatch.models.errors import InputError

    evaluations = create_study_runner(seed_count, quick, output_directory, device).list_studies(data)
    for data_directory in data:
        name = "kacformer" if len(data) == 1 else f"kacformer on {data_directory}"
        evaluations[name] = partial(
            evaluate_kacformer,
            data_directory,
            seed_count=seed_count,
            ablations=not quick,
            output_directory=output_directory,
            device=device,
        )
    evaluations["fault"] = partial(
        evaluate_fault_model, data, quick=quick, output_directory=output_directory, device=device
    )
    skip_reasons = {}
    for name, run_evaluation in evaluations.items():
        try:
            run_evaluation()
        except InputError as error:
            skip_reasons[name] = error
    completed_names = [name for name in evaluations if name not in skip_reasons]
    typer.echo(f"\nRan: {', '.join(completed_names)}. The reports are in {output_directory}.")
    for name, reason in skip_reasons.items():
        typer.echo(f"Skipped {name}: {reason}")


def register_commands(app: typer.Typer) -> None:
    app.command("all")(evaluate_all)
