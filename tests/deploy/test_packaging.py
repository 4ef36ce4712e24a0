"""The wheel and the lock file."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rotorwatch.replay.simulator import sample_machine, simulate_capture
from tests.conftest import ROOT

PACKAGES = ("models", "replay", "rotorwatch", "service", "streams")


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    """Build the wheel from a copy, because setuptools adds stale files from an existing build directory."""
    directory = tmp_path_factory.mktemp("source")
    for package in PACKAGES:
        shutil.copytree(ROOT / package, directory / package)
    for name in ("LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, directory)
    script = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", script], cwd=directory, check=True, capture_output=True)
    (path,) = (directory / "dist").iterdir()
    return path


def test_wheel_beside_user_modules_runs_diagnosis(wheel_path, tmp_path):
    site_directory = tmp_path / "site"
    shutil.unpack_archive(wheel_path, site_directory, "zip")
    for name in ("models", "replay", "service", "streams"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a user module was imported')")
    machine = sample_machine(1, sample_rate=12_000, rpm=1500, bearing="6205", channel_count=1)
    np.save(tmp_path / "pump.npy", simulate_capture(machine, "outer_race", severity=0.7).samples[0])
    options = ["--sample-rate", "12000", "--rpm", "1500", "--bearing", "6205"]
    output = subprocess.check_output(
        [sys.executable, "-m", "rotorwatch", "diagnose", "pump.npy", *options],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site_directory)},
        text=True,
    )
    assert output.startswith("pump.npy: outer_race")


def test_wheel_contains_exactly_package_files(wheel_path):
    with zipfile.ZipFile(wheel_path) as wheel:
        names = set(wheel.namelist())
        metadata_names = {name for name in names if ".dist-info/" in name}
        entry_points = wheel.read(next(name for name in metadata_names if name.endswith("entry_points.txt")))
    sources = {
        "rotorwatch/" + str(path.relative_to(ROOT)).removeprefix("rotorwatch/")
        for package in PACKAGES
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert names - metadata_names == sources
    assert {"rotorwatch/models/artifacts/fault.safetensors", "rotorwatch/service/console/index.html"} <= names
    assert any(name.endswith("/LICENSE") for name in metadata_names)
    assert b"rotorwatch = rotorwatch.cli:main" in entry_points


def test_lock_file_pins_every_dependency_within_range():
    lines = [
        line for line in (ROOT / "requirements.lock").read_text().splitlines() if not line.startswith("#")
    ]
    pins = dict(re.fullmatch(r"([\w.-]+)==([\w.]+)", line).groups() for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [text for extra in project["optional-dependencies"].values() for text in extra]
    for requirement in map(Requirement, project["dependencies"] + extras):
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin, f"{requirement.name} is not pinned: run scripts/lock"
        assert pin in requirement.specifier
