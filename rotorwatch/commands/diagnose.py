"""`rotorwatch diagnose`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from rotorwatch import options
from rotorwatch.models.errors import InputError
from rotorwatch.threads import set_single_thread_default


def register_commands(app: typer.Typer) -> None:
    app.command("diagnose")(diagnose_files)


def diagnose_files(
    files: options.FilesArgument,
    sample_rate: options.SampleRateOption = None,
    rpm: options.RpmOption = None,
    bearing: options.BearingOption = None,
    channel: options.ChannelOption = None,
    unit: options.UnitOption = None,
    model: Annotated[
        Path | None, typer.Option(help="A model file to use instead of the built-in one.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON line per file, in the /diagnose response format.")
    ] = False,
    include_evidence: Annotated[
        bool, typer.Option("--evidence", help="Add the evidence to the JSON.")
    ] = False,
    plot_path: Annotated[
        Path | None,
        typer.Option(
            "--plot",
            help="Plot the waveform and envelope spectrum to this file, or directory for multiple inputs.",
        ),
    ] = None,
) -> None:
    """Diagnose bearing faults from files. Requires no service and no training."""
    set_single_thread_default()
    from rotorwatch.offline.diagnosis import FileDiagnoser, OutputOptions, load_offline_model
    from rotorwatch.output.compilation_notice import enable_compilation_notice

    enable_compilation_notice()
    read_options = options.build_read_options(channel, sample_rate, rpm, bearing, unit)
    output_options = OutputOptions(as_json, include_evidence, plot_path, len(files) > 1)
    diagnoser = FileDiagnoser(load_offline_model(model), read_options, output_options)
    has_failures = False
    for path in files:
        try:
            typer.echo(diagnoser.diagnose_file(path))
        except InputError as error:
            has_failures = True
            typer.echo(f"rotorwatch: {error}", err=True)
            if as_json:
                typer.echo(json.dumps({"file": str(path), "detail": str(error)}))
    raise typer.Exit(int(has_failures))
