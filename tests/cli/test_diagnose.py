import json
import subprocess
import sys

import numpy as np
from matplotlib.image import imread

from tests.support.requests import MACHINE_METADATA, simulate_bearing_samples

SIGNAL_OPTIONS = (
    *("--sample-rate", MACHINE_METADATA["sample_rate"]),
    *("--rpm", MACHINE_METADATA["rpm"]),
    *("--bearing", MACHINE_METADATA["bearing"]),
)


def test_diagnose_text_output_includes_label_and_evidence(run_cli, save_csv):
    file = save_csv("pump.csv", simulate_bearing_samples("outer_race"))
    exit_code, stdout, _ = run_cli("diagnose", file, *SIGNAL_OPTIONS)
    assert exit_code == 0
    assert stdout.startswith("pump.csv: outer_race (")
    assert "harmonics of" in stdout


def test_diagnose_json_prints_line_per_file_and_continues_after_error(run_cli, save_csv):
    files = [
        save_csv("a.csv", simulate_bearing_samples("inner_race")),
        "missing.csv",
        save_csv("c.csv", np.ones((1, 12_800))),
    ]
    exit_code, stdout, stderr = run_cli("diagnose", *files, *SIGNAL_OPTIONS, "--json")
    inner_race_result, missing_file_result, flat_result = map(json.loads, stdout.splitlines())
    assert exit_code == 1
    assert (inner_race_result["file"], inner_race_result["signal"]) == ("a.csv", "ok")
    assert inner_race_result["diagnoses"]["fault"]["label"] == "inner_race"
    assert "missing.csv" in missing_file_result["detail"]
    assert "missing.csv" in stderr
    assert (flat_result["signal"], flat_result["diagnoses"]["fault"]["label"]) == ("flat", None)


def test_diagnose_missing_metadata_error_names_options(run_cli, save_csv):
    file = save_csv("pump.csv", simulate_bearing_samples())
    assert "--sample-rate" in run_cli("diagnose", file)[2]
    stderr = run_cli("diagnose", file, *SIGNAL_OPTIONS[:2])[2]
    assert "--rpm" in stderr
    assert "--bearing" in stderr


def test_diagnose_accepts_channel_index_and_bearing_orders(run_cli, save_csv):
    file = save_csv(
        "two.csv", np.vstack([simulate_bearing_samples(), simulate_bearing_samples("outer_race")])
    )
    options = (*SIGNAL_OPTIONS[:4], "--bearing", "bpfi=5.415,bpfo=3.585")
    labels = [run_cli("diagnose", file, *options, "--channel", index)[1].split()[1] for index in (0, 1)]
    assert labels == ["healthy", "outer_race"]


def test_diagnose_plot_duplicate_file_names_writes_separate_images(run_cli, save_csv, tmp_path):
    files = [
        save_csv("a/$x^$.csv", simulate_bearing_samples()),
        save_csv("b/$x^$.csv", simulate_bearing_samples("ball")),
    ]
    assert run_cli("diagnose", *files, *SIGNAL_OPTIONS, "--plot", "plots")[0] == 0
    first_image, second_image = (imread(path) for path in (tmp_path / "plots").iterdir())
    assert not np.array_equal(first_image, second_image)


def test_diagnose_cwru_file_requires_no_options(run_cli, data_directory):
    files = [data_directory / "cwru" / f"{file_number}.mat" for file_number in (97, 105, 130, 278)]
    stdout = run_cli("diagnose", *files, "--json")[1]
    labels = [json.loads(line)["diagnoses"]["fault"]["label"] for line in stdout.splitlines()]
    assert labels == ["healthy", "inner_race", "outer_race", "inner_race"]


def test_help_does_not_import_heavy_dependencies():
    command = [sys.executable, "-X", "importtime", "-m", "rotorwatch", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & {"numpy", "httpx", "numba", "pydantic", "redis", "rich", "torch"}
