"""End-to-end tests of `rotorwatch demo`."""

import json
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.support.compose import get_clean_environment, require_executable
from tests.support.service import Service, find_free_port, wait_until

TEMPORARY_DIRECTORY_NAME = "it's temporary"  # requires shell quoting


class DemoProcess:
    def __init__(self, process, directory):
        self.process = process
        self.temporary_directory = directory / TEMPORARY_DIRECTORY_NAME
        self._log_path = directory / "demo.log"

    @property
    def output(self):
        return self._log_path.read_text()

    def wait_for_output(self, pattern):
        def find_match():
            has_exited = self.process.poll() is not None
            match = re.search(pattern, self.output, re.MULTILINE)
            assert match or not has_exited, self.output
            return match

        return wait_until(find_match, 600, pattern)

    def list_process_tree(self):
        """Return the PIDs of the demo and its descendants."""
        ps_output = subprocess.run(
            ["ps", "-Ao", "pid=,ppid="], capture_output=True, text=True, check=True
        ).stdout
        parent_pids = dict(line.split() for line in ps_output.splitlines())
        process_ids = [str(self.process.pid)]
        for tree_pid in process_ids:
            process_ids += [pid for pid, parent in parent_pids.items() if parent == tree_pid]
        return process_ids


@contextmanager
def launch_demo(directory, *arguments, **environment_overrides):
    temporary_directory = directory / TEMPORARY_DIRECTORY_NAME
    temporary_directory.mkdir()
    environment = get_clean_environment() | {"TMPDIR": str(temporary_directory)} | environment_overrides
    with (directory / "demo.log").open("w") as log:
        command = [sys.executable, "-m", "rotorwatch", "demo", *arguments]
        process = subprocess.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log)
    try:
        yield DemoProcess(process, directory)
    finally:
        process.terminate()
        process.wait(60)


def get_live_process_states(pids):
    states = subprocess.run(
        ["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True
    ).stdout
    return [state for state in states.split() if not state.startswith("Z")]


@pytest.fixture(scope="module")
def completed_demo(tmp_path_factory):
    """A demo that has completed its scenario, with an occupied --port and another service's ROTORWATCH_* settings."""
    unrelated_environment = {
        "ROTORWATCH_REDIS_URL": f"redis://127.0.0.1:{find_free_port()}",
        "ROTORWATCH_URL": f"http://127.0.0.1:{find_free_port()}",
        "ROTORWATCH_TOKEN": "secret",
    }
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        arguments = "--speed", "max", "--port", str(occupied_socket.getsockname()[1])
        directory = tmp_path_factory.mktemp("demo")
        with launch_demo(directory, *arguments, **unrelated_environment) as demo_process:
            demo_process.wait_for_output("until you press Ctrl-C")
            demo_process.url = demo_process.wait_for_output(r"^The console: (\S+)/$")[1]
            yield demo_process


def test_demo_occupied_port_reports_fallback_port_and_simulation_notice(completed_demo):
    assert "simulated" in completed_demo.output.splitlines()[0]
    assert completed_demo.url.endswith(
        completed_demo.wait_for_output(r"is in use, so the demo uses (\d+)")[1]
    )
    assert "<title>" in httpx.get(completed_demo.url).text


def test_demo_prints_scenario_steps_in_order(completed_demo):
    expected_patterns = (
        r"It predicts: healthy",
        r"demo-pump changes to alarm\. The model 'fault' found an outer race fault",
        r"demo-wear \(asbr\) trained on slight",
        r"demo-wear \(asbr\) trained on moderate",
        r"demo-wear \(asbr\) trained on severe",
        r"it predicts: severe",
        r"demo-fan-faults predicts: unfamiliar",
        r"demo-fan-faults \(asbr-ridge\) trained on looseness",
        r"it predicts: looseness",
        r"demo-new-bearing \(kacformer\) forked from demo-old-bearing",
        r"its sensor is reset",
        r"the fork predicts: unfamiliar",
        r"it predicts: healthy",
        r"and 0 failed\. Captures of demo-pump diagnosed: \d+ by version 1 and \d+ by version 2",
        r"were sent, and 0 failed\. "
        r"Alarm levels: demo-pump (normal|watch), demo-fan (alarm|danger), demo-conveyor normal",
    )
    remaining_output = completed_demo.output
    for pattern in expected_patterns:
        match = re.search(pattern, remaining_output)
        assert match, f"no {pattern!r} in\n{remaining_output}"
        remaining_output = remaining_output[match.end() :]


def test_demo_service_models_match_scenario_output(completed_demo):
    models = {model["name"]: model for model in httpx.get(f"{completed_demo.url}/models").json()["models"]}
    assert models["demo-wear"]["classes"] == ["normal", "slight", "moderate", "severe"]
    assert models["demo-wear"]["options"]["variant"] == "A3"
    assert models["demo-fan-faults"]["classes"] == ["healthy", "looseness"]
    forked_model = models["demo-new-bearing"]
    assert (forked_model["from"], forked_model["version"]) == ("demo-old-bearing", 2)
    assert models["demo-old-bearing"]["version"] == models["fault"]["version"] == 1


def test_demo_printed_curl_command_returns_diagnosis(completed_demo):
    require_executable("curl")
    curl_result = subprocess.run(
        completed_demo.wait_for_output(r"^curl .*")[0], shell=True, capture_output=True, check=True
    )
    assert json.loads(curl_result.stdout)["diagnoses"]["fault"]["label"] == "inner_race"


def test_demo_continues_sending_captures_after_scenario(completed_demo):
    def get_last_seen():
        return httpx.get(f"{completed_demo.url}/sensors/demo-conveyor").json()["last_seen"]

    initial_last_seen = get_last_seen()
    wait_until(lambda: get_last_seen() > initial_last_seen, description="another capture")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_demo_termination_signal_leaves_no_processes_or_files(tmp_path, signal_number):
    with launch_demo(tmp_path, "--port", "0") as demo_process:
        demo_process.wait_for_output("machines send")
        process_ids = demo_process.list_process_tree()
        assert len(get_live_process_states(process_ids)) >= 4, "the demo, its service, the trainer and Redis"
        demo_process.process.send_signal(signal_number)
        assert demo_process.process.wait(60) == (-signal_number if signal_number == signal.SIGKILL else 0)
        wait_until(lambda: not get_live_process_states(process_ids), description="every process to exit")
        assert list(demo_process.temporary_directory.iterdir()) == []
        assert "Traceback" not in demo_process.output


def test_demo_service_startup_failure_reports_cause(tmp_path):
    with launch_demo(tmp_path, "--port", "0", "--device", "abacus") as demo_process:
        assert demo_process.process.wait(120) == 1
        assert "Unknown device 'abacus'" in demo_process.output


def test_demo_rejected_updates_are_reported_and_scenario_continues(tmp_path):
    with (
        Service(tmp_path / "service", max_models=1) as service,
        launch_demo(tmp_path, "--url", service.url, "--speed", "max", "--exit") as demo_process,
    ):
        assert demo_process.process.wait(600) == 0, demo_process.output
        assert "demo-wear is unchanged" in demo_process.output
        assert not re.search(r"\) (trained on|forked from)|During the swap", demo_process.output)
        assert "End of the simulated scenario" in demo_process.output
