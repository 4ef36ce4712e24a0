"""Load the Compose files with Compose itself, and run their services as local processes on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
import pytest
import yaml

from tests.conftest import ROOT
from tests.support.service import find_free_port, wait_until


def require_executable(name):
    executable_path = shutil.which(
        name, path=os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)])
    )
    return executable_path or pytest.skip(f"needs {name}, which scripts/test installs where it can")


def get_clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("ROTORWATCH_")}


def load_compose_config(directory, *override_files, dotenv=""):
    """Return the resolved configuration. Read a copy of the files, so that a developer's .env is ignored."""
    compose_files = ["docker-compose.yml", *override_files]
    for name in compose_files:
        shutil.copy(ROOT / name, directory)
    (directory / ".env").write_text(dotenv)
    command = [
        require_executable("docker-compose"),
        *(f"--file={name}" for name in compose_files),
        "config",
        "--format=json",
    ]
    result = subprocess.run(
        command, cwd=directory, env=get_clean_environment(), capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout.replace(str(directory), str(ROOT)))


def resolve_mount_source(service, target):
    """Return the host path that is mounted at `target` in the container."""
    for volume in service["volumes"]:
        if volume["type"] == "bind" and Path(target).is_relative_to(volume["target"]):
            return Path(volume["source"], Path(target).relative_to(volume["target"]))
    raise AssertionError(f"nothing is mounted at {target}")


class ComposeStack(ExitStack):
    """Runs each service with its configured command, environment and files, changing only addresses and paths."""

    def __init__(self, directory, config, replica_count):
        super().__init__()
        self.directory, self.config, self.services = directory, config, config["services"]
        self.ports = {name: find_free_port() for name in ("redis", "proxy", "prometheus")}
        self.replica_ports = [find_free_port() for _ in range(replica_count)]
        self.replica_processes = []

    def get_url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def start(self):
        haproxy, prometheus = require_executable("haproxy"), require_executable("prometheus")
        redis_service, port = self.services["redis"], str(self.ports["redis"])
        self._start_process("redis", [*redis_service["command"], "--bind", "127.0.0.1", "--port", port])
        _, client_executable, *check_arguments = redis_service["healthcheck"]["test"]
        ping_command = [require_executable(client_executable), "-p", port, *check_arguments]
        wait_until(partial(self._command_succeeds, ping_command), description="Redis")
        for port in self.replica_ports:
            command, environment = self._build_rotorwatch_command("rotorwatch")
            self.replica_processes.append(
                self._start_process(f"replica-{port}", [*command, f"--port={port}"], environment)
            )
        for port in self.replica_ports:
            wait_until(partial(self._is_listening, port), 180, "a replica")
        self._start_process("proxy", [haproxy, "-f", self._write_haproxy_config()])
        address_option = f"--web.listen-address=127.0.0.1:{self.ports['prometheus']}"
        path_options = (
            f"--config.file={self._write_prometheus_config()}",
            f"--storage.tsdb.path={self.directory}/series",
        )
        self._start_process("prometheus", [prometheus, *path_options, address_option])
        wait_until(lambda: self.query_prometheus('up{job="rotorwatch"} == 1'), description="the first scrape")

    def passes_health_check(self, port):
        _, _, *arguments = self.services["rotorwatch"]["healthcheck"]["test"]
        return self._command_succeeds(
            [sys.executable, *(part.replace(":8000", f":{port}") for part in arguments)]
        )

    def run_replayer(self, *arguments):
        command, environment = self._build_rotorwatch_command("replayer")
        result = subprocess.run(
            [*command, *arguments], env=environment, capture_output=True, text=True, timeout=600
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def get_prometheus_data(self, path, **query_parameters):
        response = httpx.get(f"{self.get_url('prometheus')}/api/v1/{path}", params=query_parameters)
        assert response.status_code in (200, 503), response.text
        return response.json()["data"] if response.is_success else {"result": []}

    def query_prometheus(self, expression):
        try:
            return self.get_prometheus_data("query", query=expression)["result"]
        except httpx.ConnectError:
            return []

    def _build_rotorwatch_command(self, name):
        service = self.services[name]
        command = [sys.executable, "-m", "rotorwatch", *map(self._rewrite_addresses, service["command"])]
        service_environment = {
            variable: self._rewrite_addresses(value) for variable, value in service["environment"].items()
        }
        return command, get_clean_environment() | service_environment

    def _rewrite_addresses(self, text):
        ports_by_address = {"redis:6379": self.ports["redis"], "proxy:8000": self.ports["proxy"]}
        for name, port in ports_by_address.items():
            text = text.replace(name, f"127.0.0.1:{port}")
        return text.replace("0.0.0.0", "127.0.0.1")

    def _write_haproxy_config(self):
        text = resolve_mount_source(self.services["proxy"], "/usr/local/etc/haproxy/haproxy.cfg").read_text()
        servers = "\n".join(f"server {port} 127.0.0.1:{port}" for port in self.replica_ports)
        for pattern, replacement in (
            (r"bind :8000", f"bind 127.0.0.1:{self.ports['proxy']}"),
            (r"server-template .* rotorwatch:8000 .*", servers),
            (r"resolvers docker\n(    .*\n)+", ""),
        ):
            text, match_count = re.subn(pattern, replacement, text)
            assert match_count == 1, pattern
        return self._write_file("haproxy.cfg", text)

    def _write_prometheus_config(self):
        service = self.services["prometheus"]
        config_path = resolve_mount_source(service, "/etc/prometheus/prometheus.yml")
        config = yaml.safe_load(config_path.read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(config_path.parent / name) for name in config["rule_files"]]
        (job,) = config["scrape_configs"]
        (discovery,) = job.pop("dns_sd_configs")
        assert (discovery["names"], discovery["port"]) == (["rotorwatch"], 8000)
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in self.replica_ports]}]
        configs_by_target = {
            entry["target"]: self.config["configs"][entry["source"]] for entry in service["configs"]
        }
        token = configs_by_target[job["authorization"]["credentials_file"]]["content"]
        job["authorization"]["credentials_file"] = self._write_file("token", token)
        return self._write_file("prometheus.yml", yaml.safe_dump(config))

    def _write_file(self, name, text):
        (self.directory / name).write_text(text)
        return str(self.directory / name)

    def _start_process(self, name, command, environment=None):
        log = self.enter_context((self.directory / f"{name}.log").open("w"))
        process = subprocess.Popen(command, cwd=self.directory, env=environment, stdout=log, stderr=log)
        self.callback(process.wait, 60)
        self.callback(process.terminate)
        return process

    @staticmethod
    def _is_listening(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    @staticmethod
    def _command_succeeds(command):
        return subprocess.run(command, capture_output=True).returncode == 0
