"""The total update time of the paper's XJTU-SY run, from raw windows to finished model versions."""

import time
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.signals.signal import Recording, Signal
from rotorwatch.models.training.update import update_model
from rotorwatch.replay.datasets.stages import STAGES
from rotorwatch.replay.evaluation.continual.bearing_table import XJTU_SPEC
from rotorwatch.replay.evaluation.continual.published import XJTU_A3_RESULT
from rotorwatch.replay.evaluation.report import Cell, Report, Table, track_progress

# Each stage's fraction of the minutes in the 15 runs, and a uniform alternative. Training cost depends only
# on this distribution.
STAGE_DISTRIBUTIONS = {
    "XJTU-SY distribution": (0.849, 0.076, 0.044, 0.031),
    "uniform distribution": (0.25, 0.25, 0.25, 0.25),
}

_CAPTURE_SAMPLE_COUNT = 32_768
_DISTINCT_CAPTURE_COUNT = 200
_SPECS = {
    "asbr-ridge": replace(XJTU_SPEC, method="asbr-ridge"),
    "asbr A3": replace(XJTU_SPEC, options={"variant": "A3"}),
    "asbr A3, paper preset": replace(XJTU_SPEC, options={"variant": "A3", "preset": "paper"}),
}


def evaluate_update_time(window_count: int, device: str, report: Report) -> None:
    recordings_by_stage = _generate_recordings()
    # Warm up, so that imports and compilation are excluded from the timings.
    for spec in _SPECS.values():
        _measure_update_times(
            spec, {stage: recordings[:3] for stage, recordings in recordings_by_stage.items()}, device
        )
    rows: list[list[Cell]] = [
        ["Published A3, on a laptop GPU", *[None] * len(STAGES), XJTU_A3_RESULT.update_seconds, None, None]
    ]
    for distribution_name, fractions in STAGE_DISTRIBUTIONS.items():
        # A capture gives eight windows, of which `update_model` holds out one.
        capture_counts = [
            max(1, round(window_count * fraction * XJTU_SPEC.window / _CAPTURE_SAMPLE_COUNT))
            for fraction in fractions
        ]
        training_recordings = {
            stage: [recordings[index % len(recordings)] for index in range(capture_count)]
            for (stage, recordings), capture_count in zip(
                recordings_by_stage.items(), capture_counts, strict=True
            )
        }
        timings = {
            name: _measure_update_times(_SPECS[name], training_recordings, device)
            for name in track_progress(list(_SPECS), distribution_name)
        }
        paper_preset_seconds = sum(timings["asbr A3, paper preset"][0])
        rows += [
            [
                f"{name}, {distribution_name}",
                *wall_seconds,
                sum(wall_seconds),
                cpu_seconds,
                paper_preset_seconds / sum(wall_seconds),
            ]
            for name, (wall_seconds, cpu_seconds) in timings.items()
        ]
    note = (
        f"Wall seconds on {device} in the service's update code: features, training, exemplar selection, "
        "novelty statistics and validation. The windows are noise whose amplitude increases with each "
        "stage. `asbr` does no training while it has only one class."
    )
    columns = ["Method", *STAGES, "Total", "CPU seconds", "Speedup over paper preset"]
    report.add_table(
        Table(f"All updates on {window_count:,} windows of 2 x {XJTU_SPEC.window}", columns, rows, note)
    )


def _generate_recordings() -> dict[str, list[Recording]]:
    rng = np.random.default_rng(0)

    def generate_noise_signal(level: float) -> Signal:
        gain = np.float32(level * rng.uniform(0.8, 1.25))
        return Signal(gain * rng.standard_normal((2, _CAPTURE_SAMPLE_COUNT), dtype=np.float32), 25_600.0)

    return {
        stage: [
            Recording(stage, generate_noise_signal(0.5 * 2**stage_index))
            for _ in range(_DISTINCT_CAPTURE_COUNT)
        ]
        for stage_index, stage in enumerate(STAGES)
    }


def _measure_update_times(
    spec: ModelSpec, training_recordings: Mapping[str, list[Recording]], device: str
) -> tuple[list[float], float]:
    """Return each update's wall time and the total CPU time, in seconds."""
    model, timestamps, cpu_start_time = Model(spec), [time.perf_counter()], time.process_time()
    for recordings in training_recordings.values():
        model = update_model(model, recordings, device).model
        timestamps.append(time.perf_counter())
    return [end - start for start, end in pairwise(timestamps)], time.process_time() - cpu_start_time
