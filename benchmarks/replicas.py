"""Stream throughput of several replicas that share one default Redis, against one replica.

python -m benchmarks.replicas [--device cuda] [COUNT ...]
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.backlog import SensorFleet, measure_backlog_drain, read_last_result
from benchmarks.timing import ComparisonRow, format_comparison_table
from rotorwatch.models.condition.baseline import BASELINE_CAPTURE_COUNT
from tests.support.service import Service

_SENSOR_COUNT, _CAPTURES_PER_SENSOR = 600, 8
_TARGETS, _UNIT = {8: 7.0}, "captures/s"


def run_benchmark(
    replica_counts: Sequence[int] | None = None, device: str = "cpu"
) -> Iterator[ComparisonRow]:
    """By default, measure 2, 4 and 8 replicas, as far as there are two cores for each."""
    if replica_counts is None:
        replica_counts = [count for count in (2, 4, 8) if 2 * count <= len(os.sched_getaffinity(0))]
    if not replica_counts:
        return
    with _serve_fleet(device) as (service, fleet), ExitStack() as stack:
        base_throughput, running_count = _measure_throughput(service, fleet, 1), 1

        def compare_with_one_replica(
            workload: str, throughput: float, target: float | None = None
        ) -> ComparisonRow:
            return ComparisonRow(workload, "one replica", throughput, base_throughput, _UNIT, target, True)

        redis_url = service.client.get_status().redis_url
        for count in sorted(replica_counts):
            replicas = (
                Service(service.directory / str(index), redis_url=redis_url, device=device)
                for index in range(running_count, count)
            )
            with ThreadPoolExecutor(count) as pool:
                list(pool.map(stack.enter_context, replicas))
            running_count, throughput = count, _measure_throughput(service, fleet, 3)
            yield compare_with_one_replica(f"{count} replicas on {device}", throughput, _TARGETS.get(count))
        throughput = _measure_throughput(service, SensorFleet(service, _SENSOR_COUNT, "new"), 1)
        yield compare_with_one_replica(
            f"{running_count} replicas, all sensors learning a baseline", throughput
        )


def compare_with_cpu(device: str) -> Iterator[ComparisonRow]:
    throughputs = {}
    for name in ("cpu", device, "auto"):
        with _serve_fleet(name) as (service, fleet):
            throughputs[name] = _measure_throughput(service, fleet, 1)
    for name in (device, "auto"):
        workload = f"One replica with --device {name}"
        yield ComparisonRow(
            workload, "--device cpu", throughputs[name], throughputs["cpu"], _UNIT, None, True
        )


@contextmanager
def _serve_fleet(device: str) -> Iterator[tuple[Service, SensorFleet]]:
    """Start one replica and its private Redis, with sensors whose baselines are ready."""
    with tempfile.TemporaryDirectory() as directory, Service(Path(directory), device=device) as service:
        fleet = SensorFleet(service, _SENSOR_COUNT)
        measure_backlog_drain(service, fleet.build_captures(BASELINE_CAPTURE_COUNT))
        yield service, fleet


def _measure_throughput(service: Service, fleet: SensorFleet, round_count: int) -> float:
    backlogs = (fleet.build_captures(_CAPTURES_PER_SENSOR) for _ in range(round_count))
    seconds = statistics.median(measure_backlog_drain(service, backlog).seconds for backlog in backlogs)
    assert read_last_result(service)["alarm"] is not None
    return _SENSOR_COUNT * _CAPTURES_PER_SENSOR / seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.replicas", description=__doc__.splitlines()[0]
    )
    parser.add_argument("counts", type=int, nargs="*", help="replica counts")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or auto")
    arguments = parser.parse_args()
    print(format_comparison_table(list(run_benchmark(arguments.counts or None, arguments.device))))


if __name__ == "__main__":
    main()
