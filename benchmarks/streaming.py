"""Measure throughput from the capture stream to the result stream, with one replica and its private Redis.

python -m benchmarks.streaming
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.backlog import SensorFleet, measure_backlog_drain, read_last_result
from benchmarks.timing import (
    ComparisonRow,
    format_comparison_table,
    measure_interleaved,
    measure_seconds_per_call,
)
from benchmarks.workloads import (
    SAMPLE_RATE,
    serve_kacformer,
    simulate_windows,
    train_kacformer,
)
from rotorwatch.models.condition.baseline import BASELINE_CAPTURE_COUNT
from rotorwatch.models.frontends.base import encode_signals
from rotorwatch.models.inference.model_batch import predict_signals
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.methods.registry import create_learner
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from tests.support.service import Service

_BATCH_SIZE, _BATCH_COUNT = 256, 64
_SENSOR_COUNT, _SIGNAL_SECONDS = 400, 5


def run_benchmark(round_count: int = 3) -> Iterator[ComparisonRow]:
    with serve_kacformer() as service:
        yield from _measure_window_throughput(service, round_count)
        yield from _measure_sensors_per_core(service, round_count)


def _measure_window_throughput(service: Service, round_count: int) -> Iterator[ComparisonRow]:
    model, windows = train_kacformer(), simulate_windows(_BATCH_SIZE)
    predictor, learner = Predictor(model), create_learner(model.spec)
    inputs, _ = encode_signals(predictor.frontend, windows)
    classifier = learner.build_classifier(model.state, len(model.classes))
    metadata = CaptureMetadata(sample_rate=SAMPLE_RATE, model="raw")
    captures = [Capture(metadata, window.samples) for window in windows] * _BATCH_COUNT

    def measure_direct_throughput(workload: Callable[[], object]) -> float:
        return _BATCH_SIZE / measure_seconds_per_call([workload], 5)[0]

    stream_throughput, predictor_throughput, classifier_throughput = measure_interleaved(
        [
            lambda: len(captures) / measure_backlog_drain(service, captures).seconds,
            partial(measure_direct_throughput, lambda: predict_signals(predictor, windows)),
            partial(measure_direct_throughput, lambda: classifier(inputs)),
        ],
        round_count,
    )
    last_probabilities = read_last_result(service)["diagnoses"]["raw"]["probabilities"]
    np.testing.assert_allclose(list(last_probabilities.values()), classifier(inputs)[-1], atol=1e-4)
    for peer_name, peer_throughput in (
        ("direct batched predictor, with novelty detection", predictor_throughput),
        ("direct batched classifier only", classifier_throughput),
    ):
        yield ComparisonRow(
            "Stream to result, one window per capture",
            peer_name,
            stream_throughput,
            peer_throughput,
            "captures/s",
            target_ratio=0.5,
            higher_is_better=True,
        )


def _measure_sensors_per_core(service: Service, round_count: int) -> Iterator[ComparisonRow]:
    """Measure the CPU time of signal checks, the `fault` model, velocity, alarms, history and the buffer."""
    fleet = SensorFleet(service, _SENSOR_COUNT)

    def measure_captures_per_cpu_second() -> tuple[float, float]:
        captures = fleet.build_captures(_SIGNAL_SECONDS)
        _, replica_cpu_seconds, redis_cpu_seconds = measure_backlog_drain(service, captures)
        return len(captures) / replica_cpu_seconds, len(captures) / (replica_cpu_seconds + redis_cpu_seconds)

    for _ in range(BASELINE_CAPTURE_COUNT // _SIGNAL_SECONDS):
        measure_captures_per_cpu_second()
    throughputs = np.median([measure_captures_per_cpu_second() for _ in range(round_count)], axis=0)
    assert read_last_result(service)["alarm"] is not None
    workload = "One-second 25.6 kHz captures through `fault`, with alarms"
    for included_processes, throughput in zip(
        ("the replica", "the replica and Redis"), throughputs, strict=True
    ):
        yield ComparisonRow(
            f"{workload}: {included_processes}",
            "the target",
            throughput,
            _SENSOR_COUNT,
            "sensors per core",
            target_ratio=1,
            higher_is_better=True,
        )


if __name__ == "__main__":
    print(format_comparison_table(list(run_benchmark())))
