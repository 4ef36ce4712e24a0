"""`rotorwatch build-fault`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer


def build_fault_model(
    output_path: Annotated[Path, typer.Option("--out", dir_okay=False, help="The model file to write.")],
    example_count: Annotated[
        int | None,
        typer.Option(
            "--examples", min=200, max=5_000_000, help="Number of simulated machines. Default: 240000."
        ),
    ] = None,
    epoch_count: Annotated[
        int | None, typer.Option("--epochs", min=1, max=500, help="Training epochs. Default: 7.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=1000, help="Random seed. The built-in model uses 0.")] = 0,
) -> None:
    """Retrain the built-in model `fault` on simulated signals. Takes about half an hour."""
    from rich.console import Console
    from rich.progress import Progress

    from rotorwatch.models.errors import InputError

    if not output_path.parent.is_dir():
        raise InputError(
            f"The directory {output_path.parent} does not exist. Create it, or choose another --out."
        )

    from rotorwatch.replay.pretraining.training import PretrainingConfig, build_builtin_model

    with Progress(console=Console(stderr=True)) as progress_bars:

        def start_stage(name: str) -> Callable[[float], None]:
            task_id = progress_bars.add_task(name, total=1)
            return lambda fraction: progress_bars.update(task_id, completed=fraction)

        config = PretrainingConfig(
            example_count or PretrainingConfig.example_count,
            epoch_count or PretrainingConfig.epoch_count,
            seed,
        )
        content = build_builtin_model(config, start_stage)
    output_path.write_bytes(content)
    typer.echo(
        f"Wrote {output_path}, {len(content) / 1e6:.2f} MB. "
        "Evaluate it with `rotorwatch evaluate fault --model`."
    )


def register_commands(app: typer.Typer) -> None:
    app.command("build-fault")(build_fault_model)
