"""`rotorwatch demo`."""

import signal
from contextlib import ExitStack, closing, suppress
from typing import Annotated

import typer

from rotorwatch import options
from rotorwatch.threads import set_single_thread_default

_READY_TIMEOUT_SECONDS = 120
_JOB_TIMEOUT_SECONDS = 600


def register_commands(app: typer.Typer) -> None:
    app.command("demo")(run_demo)


def run_demo(
    port: Annotated[
        int,
        typer.Option(min=0, max=65535, help="The service's port. If it is in use, a free port is chosen."),
    ] = 8000,
    speed: Annotated[str, typer.Option(help="A multiple of the default playback speed, or `max`.")] = "1",
    exit_when_done: Annotated[bool, typer.Option("--exit", help="Exit when the scenario ends.")] = False,
    device: options.DeviceOption = "auto",
    # Not read from ROTORWATCH_URL, which may point to a production service.
    url: Annotated[
        str | None,
        typer.Option(help="Use this running service. Sensors and models from an earlier demo are replaced."),
    ] = None,
    token: options.TokenOption = None,
    redis_url: Annotated[
        str | None, typer.Option(help="The Redis URL, with --url. Default: the URL the service reports.")
    ] = None,
) -> None:
    """Monitor a simulated plant live. Requires no setup."""
    set_single_thread_default()
    from rotorwatch.models.errors import InputError
    from rotorwatch.replay.demo.display import DemoDisplay
    from rotorwatch.replay.demo.example import create_curl_example
    from rotorwatch.replay.demo.machines import create_fleet
    from rotorwatch.replay.demo.plant import DemoPlant
    from rotorwatch.replay.demo.scenario import DemoScenario
    from rotorwatch.replay.replayer.clock import parse_speed
    from rotorwatch.replay.replayer.connection import connect_to_redis
    from rotorwatch.streams.contract.client import Client
    from rotorwatch.temporary_service import run_temporary_service

    speed_factor = parse_speed(speed)
    if redis_url and not url:
        raise InputError(
            "--redis-url requires --url. Without them the demo starts its own service and Redis."
        )
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    display, fleet = DemoDisplay(), create_fleet()
    display.print_lines("rotorwatch demo: simulated machines monitored by a real service.")
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.enter_context(display.open_live_view())
        usage_lines = []
        if url is None:
            display.set_activity("Starting the service")
            display.print_message("Starting the service. The first start compiles its kernels.")
            service = stack.enter_context(run_temporary_service(port, device))
            url = service.url
            if port and service.port != port:
                display.print_message(f"Port {port} is in use, so the demo uses {service.port}.")
            curl_command = create_curl_example(url, service.directory)
            usage_lines = [
                "",
                f"The console: {url}/",
                "To diagnose a simulated inner race fault:",
                curl_command,
            ]
            service.wait_until_ready()
        client = stack.enter_context(closing(Client(url, token, _JOB_TIMEOUT_SECONDS)))
        client.wait_until_ready(_READY_TIMEOUT_SECONDS)
        display.print_message("The service is ready.")
        display.print_lines(*usage_lines)
        redis_client = stack.enter_context(connect_to_redis(client, redis_url))
        plant = DemoPlant(fleet.assets, client, redis_client, display, speed_factor)
        demo_scenario = DemoScenario(fleet, plant, display)
        demo_scenario.run_steps()
        if not exit_when_done:
            display.print_lines(*usage_lines, "", "The simulation continues until you press Ctrl-C.")
            demo_scenario.run_forever()
