"""Fixtures for all tests. Imports no dependency but pytest, so that the CUDA tests run on a bare checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real recordings. Skips the test if it is missing."""
    directory = Path(os.environ.get("ROTORWATCH_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip(f"needs the real recordings in {directory}")
    return directory


@pytest.fixture(scope="session")
def xjtu_directory(data_directory, tmp_path_factory):
    """The two XJTU-SY runs in their publisher's layout."""
    directory = tmp_path_factory.mktemp("xjtu")
    subprocess.run(
        [sys.executable, data_directory / "xjtu" / "expand.py", directory], check=True, capture_output=True
    )
    return directory
