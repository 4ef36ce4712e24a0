"""Run a service that exits with its parent process and deletes its data."""

import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rotorwatch.models.errors import InputError
from rotorwatch.service.supervision.process import SupervisedProcess
from rotorwatch.streams.contract.client import ApiError, Client

_HOST = "127.0.0.1"
_LOG_FILE_NAME = "service.log"
# The shell outlives the service and deletes its directory, even if the parent process gets SIGKILL.
_CLEANUP_WRAPPER_SCRIPT = (
    f'trap "stopped=1" TERM; "$@" >"$0/{_LOG_FILE_NAME}" 2>&1; [ -z "$stopped" ] || rm -rf "$0"'
)


@dataclass(frozen=True)
class TemporaryService:
    port: int
    directory: Path
    process: SupervisedProcess

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}"

    def wait_until_ready(self) -> None:
        with closing(Client(self.url)) as client:
            while self.process.is_alive:
                with suppress(ApiError):
                    return client.wait_until_ready(0.2)
        log_text = (self.directory / _LOG_FILE_NAME).read_text().strip()
        raise InputError(f"The service could not start.\n{log_text}")


@contextmanager
def run_temporary_service(port: int, device: str) -> Iterator[TemporaryService]:
    """Start the service on `port`, or on a free port if `port` is in use."""
    port = _find_free_port(port)
    # The user's settings may specify a production Redis or a token. An empty variable counts as unset.
    environment_overrides = {name: "" for name in os.environ if name.upper().startswith("ROTORWATCH_")}
    with tempfile.TemporaryDirectory(prefix="rotorwatch-demo-") as directory:
        serve_command = [sys.executable, "-P", "-m", "rotorwatch", "serve", "--data-dir", f"{directory}/data"]
        serve_command += ["--port", str(port), "--device", device]
        command = ["/bin/sh", "-c", _CLEANUP_WRAPPER_SCRIPT, directory, *serve_command]
        process = SupervisedProcess("The service", command, environment_overrides)
        try:
            yield TemporaryService(port, Path(directory), process)
        finally:
            process.stop()


def _find_free_port(preferred_port: int) -> int:
    try:
        probe_socket = socket.create_server((_HOST, preferred_port))
    except OSError:
        probe_socket = socket.create_server((_HOST, 0))
    with probe_socket:
        return int(probe_socket.getsockname()[1])
