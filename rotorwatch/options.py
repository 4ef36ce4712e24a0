"""Options that several commands share."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rotorwatch.models.errors import InputError

if TYPE_CHECKING:
    from rotorwatch.streams.files.read_options import ReadOptions

DEFAULT_URL = "http://127.0.0.1:8000"

UrlOption = Annotated[str, typer.Option(envvar="ROTORWATCH_URL", help="The service's URL.")]
TokenOption = Annotated[
    str | None, typer.Option(envvar="ROTORWATCH_TOKEN", help="The service's API token, if required.")
]
DeviceOption = Annotated[str, typer.Option(envvar="ROTORWATCH_DEVICE", help="auto, cpu, cuda or cuda:N.")]
SampleRateOption = Annotated[
    float | None, typer.Option(help="The sample rate in Hz, if the file does not state it.")
]
RpmOption = Annotated[
    float | None, typer.Option(help="The running speed in rpm, if the file does not state it.")
]
UnitOption = Annotated[str | None, typer.Option(help="The samples' unit, such as g or m/s2.")]
ChannelOption = Annotated[
    list[str] | None, typer.Option(help="A channel name or zero-based index. Repeatable.")
]
BearingOption = Annotated[
    str | None,
    typer.Option(
        help="A catalog name such as 6205, fault orders such as bpfi=5.415,bpfo=3.585, or a geometry."
    ),
]
FilesArgument = Annotated[list[Path], typer.Argument(help="CSV or other text, .mat, .npy or .wav files.")]

AcceptOption = Annotated[
    list[str] | None, typer.Option(help="Also train on signals in this quality state, such as clipped.")
]
MethodOption = Annotated[
    str | None, typer.Option(help="For a new model: asbr-ridge (the default), asbr or kacformer.")
]
BudgetOption = Annotated[
    int | None, typer.Option(help="For a new model: the maximum number of exemplars. [default: 100]")
]
WindowOption = Annotated[int | None, typer.Option(help="For a new model: the window length in samples.")]
ModelSampleRateOption = Annotated[
    float | None, typer.Option(help="For a new model: the sample rate in Hz. [default: the files' lowest]")
]
MethodSettingsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="For a new model: a method setting, such as epochs=50 for asbr."
    ),
]


def build_read_options(
    channel: list[str] | None,
    sample_rate: float | None,
    rpm: float | None,
    bearing: str | None,
    unit: str | None,
) -> "ReadOptions":
    """This imports NumPy, so call `set_single_thread_default` first."""
    from rotorwatch.streams.files.read_options import ReadOptions

    return ReadOptions(tuple(channel or ()), sample_rate, rpm, bearing, unit)


def parse_method_settings(assignments: list[str] | None) -> dict[str, str | int | float | bool]:
    settings: dict[str, str | int | float | bool] = {}
    for assignment in assignments or ():
        name, separator, text = assignment.partition("=")
        if not separator:
            raise InputError("--set takes NAME=VALUE, such as variant=A3.")
        json_literal_match = re.fullmatch(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?(e-?[0-9]+)?", text)
        settings[name] = json.loads(text) if json_literal_match else text
    return settings


def broadcast_labels(files: list[Path], labels: list[str]) -> list[str]:
    if len(labels) not in (1, len(files)):
        raise InputError(
            f"Got {len(labels)} labels for {len(files)} files. Specify one --label for all, or one per file."
        )
    return labels * len(files) if len(labels) == 1 else labels


def create_empty_group(help_text: str | None) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        callback=lambda: None,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
