"""Shared workloads of the service benchmarks: a running service, a small KACFormer and simulated captures."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.artifacts.serialization import serialize_model
from rotorwatch.models.signals.signal import Recording, Signal
from rotorwatch.models.training.spec_resolution import SpecOverrides, resolve_spec
from rotorwatch.models.training.update import update_model
from rotorwatch.replay.simulator import sample_machine, simulate_capture
from tests.support.service import Service

SAMPLE_RATE, WINDOW_LENGTH = 12_000, 1024
CONDITIONS = ("healthy", "inner_race", "outer_race")
MACHINE_FIELDS = {"rpm": 1500, "bearing": "6205"}


def simulate_signal(
    condition: str,
    duration_seconds: float,
    seed: int = 0,
    sample_rate: float = SAMPLE_RATE,
    channel_count: int = 1,
) -> Signal:
    machine = sample_machine(1, sample_rate=sample_rate, channel_count=channel_count, **MACHINE_FIELDS)
    return simulate_capture(machine, condition, severity=0.6, duration_seconds=duration_seconds, seed=seed)


def simulate_windows(window_count: int) -> list[Signal]:
    long_signal = simulate_signal("outer_race", (window_count + 1) * WINDOW_LENGTH / SAMPLE_RATE, seed=1)
    return [
        long_signal.slice_samples(index * WINDOW_LENGTH, (index + 1) * WINDOW_LENGTH)
        for index in range(window_count)
    ]


@cache
def train_kacformer() -> Model:
    recordings = [Recording(condition, simulate_signal(condition, 4)) for condition in CONDITIONS]
    spec = resolve_spec(SpecOverrides(method="kacformer", options={"epochs": 3}), recordings)
    return update_model(Model(spec), recordings).model


@contextmanager
def serve_kacformer() -> Iterator[Service]:
    """Start a service with default settings and a private Redis, and upload the KACFormer as model `raw`."""
    with tempfile.TemporaryDirectory() as directory, Service(Path(directory)) as service:
        service.client.upload_model("raw", serialize_model(train_kacformer()))
        yield service
