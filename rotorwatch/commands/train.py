"""`rotorwatch train`."""

from pathlib import Path
from typing import Annotated

import typer

from rotorwatch import options
from rotorwatch.threads import set_single_thread_default


def register_commands(app: typer.Typer) -> None:
    app.command("train")(train_from_files)


def train_from_files(
    sources: Annotated[
        list[Path], typer.Argument(help="Directories with a subdirectory per label, data sets, or files.")
    ],
    output_path: Annotated[Path, typer.Option("--out", help="The model file to write.")],
    label: Annotated[
        list[str] | None, typer.Option(help="For files: one label for all, or one for each.")
    ] = None,
    base_model_path: Annotated[
        Path | None, typer.Option("--from", help="Continue training from this model file, or from `fault`.")
    ] = None,
    accept: options.AcceptOption = None,
    sample_rate: options.SampleRateOption = None,
    rpm: options.RpmOption = None,
    bearing: options.BearingOption = None,
    channel: options.ChannelOption = None,
    unit: options.UnitOption = None,
    method: options.MethodOption = None,
    budget: options.BudgetOption = None,
    window: options.WindowOption = None,
    model_sample_rate: options.ModelSampleRateOption = None,
    settings: options.MethodSettingsOption = None,
    seed: Annotated[int | None, typer.Option(help="For a new model: the random seed. [default: 0]")] = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Train a model and write it to a file. Requires no service."""
    set_single_thread_default()
    from rotorwatch.models.compute.device import validate_device
    from rotorwatch.models.training.spec_resolution import SpecOverrides
    from rotorwatch.offline.training import load_training_recordings, train_model_file

    overrides = SpecOverrides(
        method, budget, model_sample_rate, window, None, seed, options.parse_method_settings(settings)
    )
    read_options = options.build_read_options(channel, sample_rate, rpm, bearing, unit)
    train_model_file(
        load_training_recordings(sources, label, read_options, accept or ()),
        overrides,
        base_model_path,
        validate_device(device),
        output_path,
    )
