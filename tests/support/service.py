"""Real rotorwatch and Redis processes on loopback, for tests and benchmarks."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import redis

from rotorwatch.streams.contract.client import Client


def wait_until(condition, timeout_seconds=60, description="the condition"):
    """Poll `condition` and return its first truthy value. The timeout guards against hangs, not slowness."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s waiting for {description}"
        time.sleep(0.02)
    return value


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Service:
    """`rotorwatch serve` with its files in `directory`. `settings` are service settings, such as `redis_url`."""

    def __init__(self, directory, **settings):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.settings = {"data_dir": self.directory / "data", "port": 0, **settings}
        self.process = None

    def start(self, wait_for_ready=True):
        log_path = self.directory / "service.log"
        base_environment = {
            name: value for name, value in os.environ.items() if not name.startswith("ROTORWATCH_")
        }
        settings_environment = {
            f"ROTORWATCH_{name.upper()}": str(value) for name, value in self.settings.items()
        }
        with log_path.open("w") as log_file:
            command = [sys.executable, "-m", "rotorwatch", "serve"]
            self.process = subprocess.Popen(
                command, env=base_environment | settings_environment, stdout=log_file, stderr=log_file
            )
        self.settings["port"] = int(wait_until(self._read_port_from_log, 180, "the service to start"))
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        token = self.settings.get("token")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=180)
        self.client = Client(self.url, token)
        probe_path = "/readyz" if wait_for_ready else "/healthz"
        wait_until(lambda: self.is_endpoint_ok(probe_path), 180, "the service to be ready")
        return self

    def stop(self, stop_signal=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(stop_signal)
        return self.process.wait(60)

    def is_endpoint_ok(self, path):
        with suppress(httpx.TransportError):
            return self.http.get(path).status_code == 200
        return False

    def create_redis_client(self):
        return redis.Redis.from_url(
            self.settings.get("redis_url") or self.client.get_status().redis_url, protocol=2
        )

    @property
    def log(self):
        return (self.directory / "service.log").read_text()

    def _read_port_from_log(self):
        assert self.process.poll() is None, self.log
        match = re.search(r"Serving on http://\S+:(\d+)", self.log)
        return match and match[1]

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception_info):
        self.stop()


class RedisServer:
    """A dedicated Redis server on a loopback port, with an append-only file in `directory`."""

    def __init__(self, directory, *arguments):
        self.directory, self.arguments, self.port = Path(directory), arguments, find_free_port()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, protocol=2)

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port)]
        command += ["--dir", str(self.directory), "--logfile", "redis.log"]
        command += ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
        self.process = subprocess.Popen([*command, *self.arguments])
        wait_until(self._responds_to_ping, description="Redis to start")
        return self

    def stop(self, stop_signal=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(stop_signal)
        self.process.wait(60)

    def _responds_to_ping(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.RedisError:
            return False

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception_info):
        self.stop()
