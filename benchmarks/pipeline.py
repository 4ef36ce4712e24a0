"""The whole pipeline on one-second 25.6 kHz captures: against release 0.1.0 on a CPU, and a GPU against one core.

python -m benchmarks.pipeline [--device cuda] [--release CHECKOUT]
"""

import argparse
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import (
    ComparisonRow,
    format_comparison_table,
    measure_interleaved,
    measure_seconds_per_call,
)
from rotorwatch.models.artifacts.builtin import read_builtin_model
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.inference.pipeline import InferenceRequest, LoadedModel, diagnose_batch
from rotorwatch.models.inference.routing import DeviceRouter
from rotorwatch.replay.simulator import sample_machine, simulate_capture

_CONDITIONS = ("healthy", "inner_race", "outer_race")
_MIXED_MACHINES = [
    (rpm, bearing) for rpm in (990, 1480, 1780, 2960) for bearing in ("6203", "6205", "ZA2115")
]
_FLEET_MACHINES = [(rpm, ("6203", "6205", "ZA2115")[rpm % 3]) for rpm in range(900, 3600, 32)]
_UNIT = "us per capture"
# Reads pickled batches and replies with their probabilities and CPU time. The names are those of release 0.1.0.
_RELEASE_SCRIPT = """
import pickle, sys, time
from models import bearings, builtin, diagnosis, model_file, signal
from service.judging import Question, Served, judge
model = Served("fault", 1, diagnosis.Predictor(model_file.load(builtin.builtin_file())))
requests = [
    Question(signal.Signal(samples, rate, rpm, bearings.FaultOrders(*orders), unit), [model])
    for samples, rate, rpm, orders, unit in pickle.load(sys.stdin.buffer)
]
while size := pickle.load(sys.stdin.buffer):
    start = time.process_time()
    results = [result for i in range(0, len(requests), size) for result in judge(requests[i : i + size])]
    seconds = time.process_time() - start
    pickle.dump((seconds, [result.answer.diagnoses["fault"].confidence for result in results]), sys.stdout.buffer)
    sys.stdout.flush()
"""


def build_requests(
    router: DeviceRouter,
    count: int,
    machines: Sequence[tuple[int, str]] = ((1500, "6205"),),
    channel_count: int = 1,
) -> list[InferenceRequest]:
    """Each request gets the quality checks, the velocity and the built-in model."""
    model, requests = LoadedModel("fault", 1, router.load_predictor(load_model(read_builtin_model()))), []
    simulated = [
        sample_machine(1, sample_rate=25_600, rpm=rpm, bearing=bearing, channel_count=channel_count)
        for rpm, bearing in machines
    ]
    for seed in range(count):
        signal = simulate_capture(
            simulated[seed // 3 % len(simulated)], _CONDITIONS[seed % 3], 0.6, seed=seed
        )
        requests.append(InferenceRequest(signal, [model], machine_group=2, support="rigid"))
    return requests


def compare_with_release(checkout: Path, round_count: int = 15) -> Iterator[ComparisonRow]:
    for name, machines, targets in (
        ("", ((1500, "6205"),), (0.9, 1.5)),
        (", 12 machine types", _MIXED_MACHINES, (None, None)),
    ):
        requests = build_requests(DeviceRouter("cpu"), 64, machines)
        command, pipe = [sys.executable, "-c", _RELEASE_SCRIPT], subprocess.PIPE
        with subprocess.Popen(command, cwd=checkout, stdin=pipe, stdout=pipe) as process:

            def run_release(
                batch_size: int, process: subprocess.Popen = process
            ) -> tuple[float, list[float]]:
                pickle.dump(batch_size, process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)

            signals = [request.signal for request in requests]
            pickle.dump(
                [(s.samples, s.sample_rate, s.rpm, astuple(s.bearing), s.unit) for s in signals],
                process.stdin,
            )
            np.testing.assert_allclose(
                _list_confidences(diagnose_batch(requests)), run_release(1)[1], atol=0.05
            )
            for batch_size, target in zip((1, 32), targets, strict=True):
                measurements = [
                    partial(_measure_cpu_time, requests, batch_size),
                    lambda n=batch_size: run_release(n)[0],
                ]
                times = (
                    1e6 * seconds / len(requests)
                    for seconds in measure_interleaved(measurements, round_count)
                )
                yield ComparisonRow(
                    f"Pipeline, batch {batch_size}{name}", "release 0.1.0", *times, _UNIT, target
                )
            pickle.dump(0, process.stdin)


def compare_with_cpu(device: str, round_count: int = 7) -> Iterator[ComparisonRow]:
    router = DeviceRouter(device)
    uniform_requests = build_requests(router, 256)
    for name, requests, target in (
        ("batch 256", uniform_requests, 30),
        *((f"batch {size}", uniform_requests[:size], None) for size in (1, 4, 32)),
        ("batch 256, 12 machine types", build_requests(router, 256, _MIXED_MACHINES), None),
        ("batch 256, 85 machine types", build_requests(router, 256, _FLEET_MACHINES), None),
        ("batch 64, 3 channels", build_requests(router, 64, channel_count=3), None),
    ):
        functions = [partial(router.diagnose_batch, requests, use_device) for use_device in (True, False)]
        np.testing.assert_allclose(*(_list_confidences(function()) for function in functions), atol=0.02)
        seconds = measure_seconds_per_call(functions, round_count, time.perf_counter)
        times = (1e6 * value / len(requests) for value in seconds)
        yield ComparisonRow(f"Pipeline on {device}, {name}", "one CPU core", *times, _UNIT, target)


def _measure_cpu_time(requests: Sequence[InferenceRequest], batch_size: int) -> float:
    start_time = time.process_time()
    for start in range(0, len(requests), batch_size):
        diagnose_batch(requests[start : start + batch_size])
    return time.process_time() - start_time


def _list_confidences(results: Sequence) -> list[float]:
    return [result.diagnoses["fault"].confidence for result in results]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.pipeline", description=__doc__.splitlines()[0]
    )
    parser.add_argument("--device", default="cpu", help="cuda or cuda:N, to compare with the CPU")
    parser.add_argument("--release", type=Path, help="a checkout of release 0.1.0, to compare with")
    arguments = parser.parse_args()
    rows = list(compare_with_release(arguments.release)) if arguments.release else []
    print(
        format_comparison_table(
            [*rows, *(compare_with_cpu(arguments.device) if arguments.device != "cpu" else ())]
        )
    )


if __name__ == "__main__":
    main()
