"""`rotorwatch replay`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rotorwatch import options


class TrainingOrder(StrEnum):
    LABEL = "label"
    TIME = "time"


def register_commands(app: typer.Typer) -> None:
    app.command("replay")(run_replay)


def run_replay(
    source: Annotated[
        str, typer.Argument(help="A data set directory, a directory of recordings, a file, or `simulator`.")
    ],
    speed: Annotated[
        str, typer.Option(help="A multiple of real time, or `max` for as fast as the service responds.")
    ] = "1",
    sensor_count: Annotated[
        int | None,
        typer.Option(
            "--sensors",
            min=1,
            max=2000,
            help="Number of sensors. Default: one per recorded machine, or 8 simulated.",
        ),
    ] = None,
    capture_seconds: Annotated[
        float | None,
        typer.Option(
            "--seconds",
            min=0.001,
            max=600,
            help="Capture duration in seconds. Default: 1, or a whole snapshot.",
        ),
    ] = None,
    repeat_forever: Annotated[bool, typer.Option("--forever", help="Repeat until interrupted.")] = False,
    model: Annotated[str | None, typer.Option(help="The model to score. Default: fault.")] = None,
    training_model: Annotated[
        str | None,
        typer.Option("--teach", metavar="MODEL", help="Train this model on each new label, and score it."),
    ] = None,
    training_order: Annotated[
        TrainingOrder | None,
        typer.Option(
            "--order",
            help="label: train one label at a time and test on its last 20% (files only). time: chronologically.",
        ),
    ] = None,
    captures_per_update: Annotated[
        int,
        typer.Option(
            "--after", min=1, max=500, help="In time order, the number of training captures per label."
        ),
    ] = 20,
    method: Annotated[str | None, typer.Option(help="For a new model: the training method.")] = None,
    variant: Annotated[str | None, typer.Option(help="For a new model: the asbr variant, A0 to A3.")] = None,
    budget: Annotated[int | None, typer.Option(help="For a new model: the exemplar budget K.")] = None,
    window: Annotated[int | None, typer.Option(help="For a new model: the window length in samples.")] = None,
    relative: Annotated[
        bool, typer.Option("--relative", help="For a new model: measure amplitudes relative to the baseline.")
    ] = False,
    has_stage_labels: Annotated[bool, typer.Option("--stages", help="The labels are wear stages.")] = False,
    captures_per_life: Annotated[
        int,
        typer.Option("--life", min=1, max=1_000_000, help="The life of a simulated bearing, in captures."),
    ] = 120,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Random seed for the simulator and a new model.")
    ] = None,
    channel: options.ChannelOption = None,
    sample_rate: options.SampleRateOption = None,
    rpm: options.RpmOption = None,
    bearing: options.BearingOption = None,
    unit: options.UnitOption = None,
    url: options.UrlOption = options.DEFAULT_URL,
    token: options.TokenOption = None,
    redis_url: Annotated[
        str | None,
        typer.Option(envvar="ROTORWATCH_REDIS_URL", help="Default: the URL the service reports."),
    ] = None,
    ready_timeout_seconds: Annotated[
        float, typer.Option("--wait", min=0, help="Seconds to wait for the service to be ready.")
    ] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Replay recordings or simulated machines into a running service, and score its diagnoses."""
    import signal
    from contextlib import closing, suppress

    import msgspec

    from rotorwatch.models.errors import InputError
    from rotorwatch.replay.replayer.clock import parse_speed
    from rotorwatch.replay.replayer.connection import connect_to_redis
    from rotorwatch.replay.replayer.display import ReplayDisplay, format_summary
    from rotorwatch.replay.replayer.options import ReplayOptions, prepare_replay
    from rotorwatch.replay.replayer.run import ReplayRunner
    from rotorwatch.streams.contract.client import Client

    speed_factor = parse_speed(speed)
    replay_options = ReplayOptions(
        None if source == "simulator" else Path(source),
        options.build_read_options(channel, sample_rate, rpm, bearing, unit),
        sensor_count=sensor_count,
        capture_seconds=capture_seconds,
        repeat_forever=repeat_forever,
        model=model,
        training_model=training_model,
        is_class_incremental=None if training_order is None else training_order is TrainingOrder.LABEL,
        captures_per_update=captures_per_update,
        overrides={
            "method": method,
            "variant": variant,
            "budget": budget,
            "window": window,
            "relative": relative or None,
        },
        has_stage_labels=has_stage_labels,
        captures_per_life=captures_per_life,
        seed=seed,
    )
    display = ReplayDisplay()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(Client(url, token)) as client, display.progress:
        client.wait_until_ready(ready_timeout_seconds)
        with connect_to_redis(client, redis_url) as redis_client:
            timeline, target = prepare_replay(
                replay_options, client, display.print_message, display.show_read_progress
            )
            runner = ReplayRunner(
                timeline, target, client, redis_client, speed_factor, display.show_replay_progress
            )
            with suppress(KeyboardInterrupt):
                runner.run()
            display.show_replay_progress(runner)
    summary = runner.build_summary()
    print(msgspec.json.encode(summary).decode() if as_json else format_summary(summary))
    if summary.refused and not summary.answered:
        raise InputError("The service rejected every capture.")
    if not (summary.finished or repeat_forever):
        raise typer.Exit(130)
