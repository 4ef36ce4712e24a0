"""`rotorwatch update`."""

from typing import Annotated

import typer

from rotorwatch import options


def register_commands(app: typer.Typer) -> None:
    app.command("update")(update_from_files)


def update_from_files(
    model: Annotated[str, typer.Argument(help="The model to update or create.")],
    files: options.FilesArgument,
    label: Annotated[list[str], typer.Option(help="The class label: one for all files, or one per file.")],
    source_model: Annotated[
        str | None, typer.Option("--from", help="Create the new model as a fork of this one.")
    ] = None,
    sensor: Annotated[
        str | None, typer.Option(help="The sensor whose settings supply metadata missing from the files.")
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
    url: options.UrlOption = options.DEFAULT_URL,
    token: options.TokenOption = None,
) -> None:
    """Train a model in a running service from files, listed in chronological order."""
    from rotorwatch.output.tables import open_progress_bar, print_job_result
    from rotorwatch.streams.contract.client import Client

    labels = options.broadcast_labels(files, label)
    read_options = options.build_read_options(channel, sample_rate, rpm, bearing, unit)
    captures = [read_options.read_capture(path) for path in files]
    overrides: dict[str, object] = {
        "from": source_model,
        "sensor": sensor,
        "accept": accept,
        "method": method,
        "budget": budget,
        "window": window,
        "sample_rate": model_sample_rate,
        **options.parse_method_settings(settings),
    }
    recordings = list(zip(labels, captures, strict=True))
    with open_progress_bar("Training") as on_progress:
        job = Client(url, token).update_model(model, recordings, overrides, on_progress)
    print_job_result(job)
