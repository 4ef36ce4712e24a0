"""`rotorwatch evaluate fault`."""

from pathlib import Path
from typing import Annotated

import typer

from rotorwatch.commands.evaluate.continual import DEFAULT_OUTPUT_DIRECTORY, OutputDirectoryOption
from rotorwatch.options import DeviceOption

_SIMULATED_EXAMPLE_COUNT = 4000


def evaluate_fault_model(
    data: Annotated[
        list[Path],
        typer.Argument(
            exists=True,
            file_okay=False,
            help="Directories to search recursively for CWRU, MFPT, HIT-SM, XJTU-SY or Paderborn.",
        ),
    ],
    model: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Model file to use instead of the built-in model."),
    ] = None,
    quick: Annotated[
        bool,
        typer.Option("--quick", help="Skip the raw KACFormer, the perturbations and the simulated test."),
    ] = False,
    output_directory: OutputDirectoryOption = DEFAULT_OUTPUT_DIRECTORY,
    device: DeviceOption = "auto",
) -> None:
    """Evaluate the built-in model on unseen test rigs, against a harmonic rule and the raw KACFormer."""
    from rotorwatch.models.artifacts.builtin import read_builtin_model
    from rotorwatch.models.compute.device import resolve_device, validate_device
    from rotorwatch.models.inference.loading import load_model
    from rotorwatch.models.inference.predictor import Predictor
    from rotorwatch.replay.evaluation.fault import rigs, study
    from rotorwatch.replay.evaluation.fault.baselines import RawKacformer
    from rotorwatch.replay.evaluation.report import Report

    device = validate_device(device)
    inference_device = resolve_device(device, saved_seconds=0)  # one capture at a time is faster on the CPU
    predictor = Predictor(load_model(model.read_bytes() if model else read_builtin_model()), inference_device)
    loaded_rigs, report = rigs.load_rigs(data), Report(output_directory, "fault")
    study.compare_with_baselines(
        predictor, loaded_rigs, None if quick else RawKacformer.train_on_cwru(data, device), report
    )
    if not quick:
        study.evaluate_perturbations(predictor, loaded_rigs, report)
        study.evaluate_simulated_machines(predictor, _SIMULATED_EXAMPLE_COUNT, report)
    study.measure_latency(predictor, report)
    report.print_summary()


def register_commands(app: typer.Typer) -> None:
    app.command("fault")(evaluate_fault_model)
