"""An example capture file and a curl command that sends it to the demo's service."""

import shlex
from pathlib import Path

import numpy as np

from rotorwatch.replay.demo.machines import SAMPLE_RATE, create_fleet


def create_curl_example(url: str, output_directory: Path) -> str:
    """Write a simulated inner race fault capture to `output_directory`, and return the curl command."""
    asset, capture_path = create_fleet().motor, output_directory / "capture.csv"
    asset.inject_fault("inner_race", 0.7)
    np.savetxt(capture_path, asset.record_capture(0).samples.T, fmt="%.6g")
    form_arguments = f"-F sample_rate={SAMPLE_RATE:g} -F rpm={asset.machine.rpm:g} -F bearing={asset.bearing}"
    return f"curl {url}/diagnose -F {shlex.quote(f'file=@{capture_path}')} {form_arguments}"
