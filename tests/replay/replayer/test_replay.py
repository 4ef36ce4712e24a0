"""End-to-end tests of `rotorwatch replay` with a real service."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from rotorwatch.models.errors import InputError
from rotorwatch.replay.replayer.options import ReplayOptions
from tests.support.files import generate_noise
from tests.support.service import Service, wait_until


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service")) as running_service:
        yield running_service


def start_replay(service, *arguments):
    command = [sys.executable, "-m", "rotorwatch", "replay", *map(str, arguments), "--url", service.url]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ROTORWATCH_")}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def run_replay(service, *arguments, speed="max"):
    process = start_replay(service, *arguments, "--speed", speed, "--json")
    output, stderr = process.communicate(timeout=600)
    assert process.returncode == 0, stderr
    summary = json.loads(output)
    assert (summary["refused"], summary["lost"]) == (0, 0), summary["reasons"]
    assert summary["sent"] == summary["answered"] + summary["before_model"]
    return summary


def write_tone_recordings(directory):
    """Write two labels with different tone frequencies and sample rates, the higher sample rate first."""
    for label, frequency_hz, sample_rate in (("[bold]hum", 300, 8000), ("whine", 900, 4000)):
        time = np.arange(10 * sample_rate) / sample_rate
        (directory / label).mkdir()
        samples = np.sin(2 * np.pi * frequency_hz * time) + generate_noise(len(time))[0]
        np.save(directory / label / "1.npy", np.column_stack([time, samples]))
    return directory


def test_replay_xjtu_variant_a3_learns_stages_incrementally(service, xjtu_directory):
    summary = run_replay(service, xjtu_directory, "--teach", "wear", "--variant", "A3")
    stages = ["Normal", "Slight", "Moderate", "Severe"]
    outcomes = [(update["label"], update["promoted"]) for update in summary["updates"]]
    assert outcomes == [(stage, True) for stage in stages]
    model = service.http.get("/models/wear").json()
    assert (model["method"], model["classes"], model["options"]["variant"]) == ("asbr", stages, "A3")
    assert model["exemplars"] <= 100
    assert (summary["sensors"], summary["sent"]) == (2, 123 + 158)
    assert summary["live"]["macro_recall"] >= 0.9
    # The last 20% of a stage is adjacent to the next stage, so that is the only acceptable confusion.
    assert summary["held_out"]["macro_recall"] >= 0.5
    for true_label, prediction_counts in summary["held_out"]["confusion"].items():
        assert prediction_counts[true_label]
        assert all(
            stages.index(predicted_label) - stages.index(true_label) in (0, 1)
            for predicted_label in prediction_counts
        )


def test_replay_cwru_variant_a2_learns_classes_incrementally(service, data_directory):
    training_options = ("--teach", "cwru", "--variant", "A2", "--budget", 100)
    summary = run_replay(service, data_directory / "cwru", *training_options, "--seconds", 0.171)
    assert [update["version"] for update in summary["updates"] if update["promoted"]] == list(range(1, 15))
    model = service.http.get("/models/cwru").json()
    assert (model["sample_rate"], model["options"]["variant"]) == (12000, "A2")
    assert model["exemplars"] <= model["budget"] == 100
    assert len(summary["held_out"]["recall"]) == 14
    assert summary["held_out"]["macro_recall"] >= 0.935


def test_replay_directory_at_fixed_speed_trains_model_then_scores_it(service, tmp_path):
    summary = run_replay(service, write_tone_recordings(tmp_path), "--teach", "tones", speed=50)
    assert summary["held_out"]["confusion"] == {"[bold]hum": {"[bold]hum": 2}, "whine": {"whine": 2}}
    assert service.http.get("/models/tones").json()["sample_rate"] == 4000
    output, _ = start_replay(service, tmp_path, "--model", "tones", "--speed", "max").communicate(timeout=600)
    assert "20 diagnosed" in output
    assert "[bold]hum" in output
    assert output.split()[-2:] == ["Accuracy", "100.0%"]


def test_replay_simulator_registers_sensors_and_reports_scores(service):
    summary = run_replay(service, "simulator", "--sensors", 4, "--life", 20)
    assert summary["live"]["captures"] == 80
    assert set(summary["live"]["recall"]) == {"healthy", "inner_race", "outer_race", "ball"}
    assert summary["live"]["macro_recall"] > 0.7
    assert set(summary["alarms"]) == {f"replay-machine-{n}" for n in range(1, 5)}


def test_replay_forever_runs_until_sigterm(service):
    with service.create_redis_client() as redis_client:
        initial_result_count = redis_client.xlen("rotorwatch:results")
        process = start_replay(
            service, "simulator", "--forever", "--sensors", 1, "--life", 3, "--speed", 50, "--json"
        )
        try:
            wait_until(lambda: redis_client.xlen("rotorwatch:results") > initial_result_count + 9)
        finally:
            process.send_signal(signal.SIGTERM)
    summary = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, summary["finished"]) == (0, False)
    assert summary["answered"] >= 9


def test_replay_rejected_captures_report_reason_and_exit_nonzero(service, tmp_path):
    process = start_replay(service, write_tone_recordings(tmp_path), "--speed", "max")
    output, _ = process.communicate(timeout=600)
    assert process.returncode == 1
    assert "20 rejected" in output
    assert "rpm" in output


@pytest.mark.parametrize(
    "options",
    [
        {"training_model": "a", "model": "b"},
        {"overrides": {"budget": 5}},
        {"training_model": "a", "repeat_forever": True},
    ],
)
def test_replay_options_conflicting_values_raise(tmp_path, options):
    with pytest.raises(InputError):
        ReplayOptions(tmp_path, **options)
