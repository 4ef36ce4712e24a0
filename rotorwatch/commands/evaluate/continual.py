"""The `rotorwatch evaluate` commands for continual learning."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rotorwatch.options import ChannelOption, DeviceOption, SampleRateOption, UnitOption, build_read_options

if TYPE_CHECKING:
    from rotorwatch.replay.evaluation.continual.studies import StudyRunner

SeedCountOption = Annotated[
    int, typer.Option("--seeds", min=1, max=40, help="Runs per method. The first five use the paper's seeds.")
]
QuickOption = Annotated[
    bool, typer.Option("--quick", help="Skip the baselines, ablations and other budgets.")
]
OutputDirectoryOption = Annotated[
    Path, typer.Option("--out", file_okay=False, help="Output directory for tables, JSON and plots.")
]
DataPathArgument = Annotated[
    Path, typer.Argument(exists=True, help="Directory of recordings, or the table's CSV file.")
]

DEFAULT_OUTPUT_DIRECTORY = Path("results")

_STUDY_DESCRIPTIONS = {
    "seu": "Run ASBR-CL's SEU protocol on the publisher's files.",
    "xjtu": "Run ASBR-CL's XJTU-SY protocol on the publisher's files.",
    "xjtu_table": "Run ASBR-CL's XJTU-SY protocol on the 15-bearing table.",
    "left_out": "Run leave-one-bearing-out on the 15-bearing table.",
    "cwru": "Train CWRU's 14 classes incrementally, and test across loads.",
}


class SplitStrategy(StrEnum):
    BEARING = "bearing"
    TIME = "time"


def create_study_runner(seed_count: int, quick: bool, output_directory: Path, device: str) -> "StudyRunner":
    from rotorwatch.models.compute.device import validate_device
    from rotorwatch.replay.evaluation.continual.comparison import EvaluationConfig
    from rotorwatch.replay.evaluation.continual.studies import StudyRunner

    return StudyRunner(EvaluationConfig(seed_count, quick, validate_device(device)), output_directory)


def _create_study_command(study_name: str) -> Callable[..., None]:
    def run_study(
        data: DataPathArgument,
        seed_count: SeedCountOption = 5,
        quick: QuickOption = False,
        output_directory: OutputDirectoryOption = DEFAULT_OUTPUT_DIRECTORY,
        device: DeviceOption = "auto",
    ) -> None:
        getattr(create_study_runner(seed_count, quick, output_directory, device), f"run_{study_name}")(data)

    return run_study


def evaluate_directory(
    data: DataPathArgument,
    split: Annotated[
        SplitStrategy, typer.Option(help="Test on other bearings, or on later time ranges of the same ones.")
    ] = SplitStrategy.BEARING,
    has_stage_labels: Annotated[bool, typer.Option("--stages", help="The labels are wear stages.")] = False,
    label: Annotated[
        list[str] | None, typer.Option(help="A label to train first. Repeat it to set the order.")
    ] = None,
    window: Annotated[int, typer.Option(help="Window length in samples.")] = 2048,
    sample_rate: SampleRateOption = None,
    channel: ChannelOption = None,
    unit: UnitOption = None,
    seed_count: SeedCountOption = 5,
    quick: QuickOption = False,
    output_directory: OutputDirectoryOption = DEFAULT_OUTPUT_DIRECTORY,
    device: DeviceOption = "auto",
) -> None:
    """Evaluate on your own recordings, arranged as LABEL/BEARING/FILE."""
    from rotorwatch.replay.datasets import user_files
    from rotorwatch.replay.evaluation.continual.user_dataset import build_directory_scenario

    dataset_files = user_files.list_files(data, build_read_options(channel, sample_rate, None, None, unit))
    scenario = build_directory_scenario(
        dataset_files,
        split_by_bearing=split is SplitStrategy.BEARING,
        has_stage_labels=has_stage_labels,
        window_length=window,
        label_order=label or (),
    )
    create_study_runner(seed_count, quick, output_directory, device).run_comparison("folder", scenario)


def benchmark_update_time(
    window_count: Annotated[
        int, typer.Option("--windows", min=100, max=1_000_000, help="Number of windows of 2 x 4096 samples.")
    ] = 44_000,
    output_directory: OutputDirectoryOption = DEFAULT_OUTPUT_DIRECTORY,
    device: DeviceOption = "auto",
) -> None:
    """Time the updates of four wear stages against the paper's result."""
    create_study_runner(1, False, output_directory, device).run_update_time(window_count)


def register_commands(app: typer.Typer) -> None:
    for study_name, description in _STUDY_DESCRIPTIONS.items():
        app.command(study_name.replace("_", "-"), help=description)(_create_study_command(study_name))
    app.command("folder")(evaluate_directory)
    app.command("update-time")(benchmark_update_time)
