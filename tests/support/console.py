"""Simulated sensors and user actions for the console tests."""

import time
from functools import cache
from urllib.parse import quote

from rotorwatch.replay.simulator import sample_machine, simulate_capture
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata

SAMPLE_RATE = 12_800
MACHINE_METADATA = {"rpm": 1480, "bearing": "6205"}
HOSTILE_NAME = """<img src=x onerror=alert(1)> 100%25 "#?&'\\"""


@cache
def simulate_samples(condition, seed=0):
    if condition == "flat":
        return 0 * simulate_samples("healthy")
    machine = sample_machine(5, sample_rate=SAMPLE_RATE, **MACHINE_METADATA)
    return simulate_capture(machine, condition, 0.7, seed=seed).samples


def send_captures(service, sensor, conditions, start=None, interval_seconds=60):
    """Send one capture per condition, by default ending at the current time. Return the timestamps."""
    start = time.time() - interval_seconds * (len(conditions) - 1) if start is None else start
    timestamps = [start + interval_seconds * index for index in range(len(conditions))]
    for seed, (condition, timestamp) in enumerate(zip(conditions, timestamps, strict=True)):
        metadata = CaptureMetadata(
            sample_rate=SAMPLE_RATE, sensor=sensor, timestamp=timestamp, unit="g", **MACHINE_METADATA
        )
        service.client.diagnose_capture(Capture(metadata, simulate_samples(condition, seed)))
    return timestamps


def build_sensor_path(sensor):
    return f"/sensors/{quote(sensor, safe='')}"


def find_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def find_region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def confirm_dialog(page, button_name):
    dialog = page.get_by_role("dialog")
    find_button(dialog, button_name).click()
    dialog.wait_for(state="detached")


def trigger_refresh(page):
    """Make the page poll immediately, as it does when its tab becomes visible."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
