import sys

import numpy as np
import pytest

from rotorwatch.cli import main


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    """Return a function that runs the CLI in a temporary directory and returns (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["rotorwatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.fixture
def save_csv(tmp_path):
    def write_csv(name, samples):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(tmp_path / name, np.transpose(samples), delimiter=",")
        return name

    return write_csv
