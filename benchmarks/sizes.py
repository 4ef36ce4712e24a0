"""Measure the Redis memory of models and sensors, for one simulated channel at 25.6 kHz and K = 100.

python -m benchmarks.sizes
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.timing import format_markdown_table
from benchmarks.workloads import CONDITIONS, MACHINE_FIELDS, simulate_signal
from rotorwatch.service.settings import Settings
from rotorwatch.service.store import keys
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from rotorwatch.streams.conversion import build_capture
from tests.support.chaos import swaps
from tests.support.service import Service

_SAMPLE_RATE = 25_600


def run_benchmark(service: Service) -> Iterator[tuple[str, float]]:
    client = service.create_redis_client()

    def measure_memory_growth(operation: Callable[..., object], *arguments: object) -> float:
        initial_memory = swaps.measure_memory(service, client).redis
        operation(*arguments)
        return swaps.measure_memory(service, client).redis - initial_memory

    yield "The built-in model", swaps.measure_memory(service, client).redis
    for method in ("asbr-ridge", "asbr"):
        for class_count, label in enumerate(CONDITIONS, 1):
            recordings = [(label, build_capture(simulate_signal(label, 20, sample_rate=_SAMPLE_RATE)))]
            growth = measure_memory_growth(
                service.client.update_model, method, recordings, {"method": method}
            )
            yield f"{method}, class {class_count}", growth
    capture = Capture(
        CaptureMetadata(sample_rate=_SAMPLE_RATE, sensor="s", **MACHINE_FIELDS),
        simulate_signal("healthy", 1, sample_rate=_SAMPLE_RATE).samples,
    )
    growth = measure_memory_growth(service.client.diagnose_capture, capture)
    yield "A new sensor with one buffered second", growth
    for _ in range(Settings().history_points):
        service.client.diagnose_capture(capture)
    yield "A sensor's full history", client.memory_usage(keys.get_history_key("s"), samples=0) / 2**20


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Service(Path(directory)) as running_service:
        rows = [(item, f"{megabytes:.2f}") for item, megabytes in run_benchmark(running_service)]
        print(format_markdown_table([("Item", "MiB"), *rows]))
