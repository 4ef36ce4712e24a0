"""Start Redis, the service and the CLI as subprocesses."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import redis

TIMEOUT_SECONDS = 180


def wait_until(condition, description):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out after {TIMEOUT_SECONDS} s waiting for {description}.")
        time.sleep(0.02)
    return value


@contextmanager
def run_process(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()


@contextmanager
def run_redis(directory):
    """Yield a client of an empty Redis without persistence."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    client = redis.Redis.from_url(f"redis://127.0.0.1:{port}", protocol=2)

    def is_ready():
        with suppress(redis.ConnectionError):
            return client.ping()

    with run_process([*command, "--logfile", "redis.log"], cwd=directory), client:
        wait_until(is_ready, "Redis to start")
        yield client


@dataclass(frozen=True)
class Installation:
    """The rotorwatch that `python` imports, or the one in `checkout`. It runs in `working_directory`."""

    working_directory: Path
    python: str = sys.executable
    checkout: Path | None = None

    def read_help(self, subcommands):
        command = [self.python, "-m", "rotorwatch", *subcommands, "--help"]
        result = subprocess.run(command, capture_output=True, text=True, **self._build_process_options())
        assert result.returncode == 0, result.stderr
        return result.stdout

    @contextmanager
    def run_service(self, redis_client):
        """Yield an HTTP client of `rotorwatch serve` once it is ready."""
        options = self._build_process_options(
            ROTORWATCH_REDIS_URL=f"redis://127.0.0.1:{redis_client.get_connection_kwargs()['port']}",
            ROTORWATCH_BUFFER_SECONDS="1e10",  # buffered captures in a fixture must not expire
        )
        command = [self.python, "-m", "rotorwatch", "serve", "--port", "0", "--device", "cpu"]
        log_path = self.working_directory / "service.log"
        with log_path.open("w") as log, run_process(command, stdout=log, stderr=log, **options) as process:

            def find_url():
                assert process.poll() is None, log_path.read_text()
                return re.search(r"http://127\.0\.0\.1:\d+(?=\D)", log_path.read_text())

            def is_ready():
                assert process.poll() is None, log_path.read_text()
                with suppress(httpx.TransportError):
                    return http.get("/readyz").is_success

            url = wait_until(find_url, f"the service to write its URL to {log_path}")[0]
            with httpx.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False) as http:
                wait_until(is_ready, f"/readyz to return 200 (log: {log_path})")
                yield http

    def _build_process_options(self, **variables):
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("ROTORWATCH_")
        }
        environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "COLUMNS": "80", **variables}
        if self.checkout is not None:
            environment["PYTHONPATH"] = str(self.checkout)
        return {"cwd": self.working_directory, "env": environment}
