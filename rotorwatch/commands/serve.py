"""`rotorwatch serve`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from rotorwatch.threads import set_single_thread_default


def register_commands(app: typer.Typer) -> None:
    app.command("serve")(run_service)


def run_service(
    host: Annotated[str | None, typer.Option(help="The address to listen on. [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(help="[default: 8000]")] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="The private Redis's data directory. [default: rotorwatch-data]")
    ] = None,
    redis_url: Annotated[str | None, typer.Option(help="Use this Redis instead of a private one.")] = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N. [default: auto]")] = None,
    allow_anonymous: Annotated[
        bool, typer.Option("--allow-anonymous", help="Allow a non-loopback host without a token.")
    ] = False,
) -> None:
    """Run the service. Every setting is also a ROTORWATCH_* environment variable."""
    set_single_thread_default()
    # Re-enabled once the service has started. Collections during imports free nothing and take 10% of startup.
    gc.disable()
    from rotorwatch.service import server
    from rotorwatch.service.settings import Settings

    settings = Settings.from_environment(
        host=host,
        port=port,
        data_dir=data_dir,
        redis_url=redis_url,
        device=device,
        allow_anonymous=allow_anonymous or None,
    )
    server.run_server(settings)
