"""Head-of-line blocking: how long one sensor's long capture delays another sensor's one-second capture.

python -m benchmarks.blocking
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from redis import Redis

from benchmarks.timing import ComparisonRow, format_comparison_table
from benchmarks.workloads import MACHINE_FIELDS, simulate_signal
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from rotorwatch.streams.redis.producer import Producer, ResultReader
from tests.support.service import Service

_SAMPLE_RATE, _LONG_SAMPLE_COUNT = 25_600, 4_000_000
_Sender = Callable[[Capture], object]


def run_benchmark(round_count: int = 7) -> Iterator[ComparisonRow]:
    samples = simulate_signal("outer_race", 1, sample_rate=_SAMPLE_RATE).samples
    short_capture, long_capture = (
        Capture(
            CaptureMetadata(sample_rate=_SAMPLE_RATE, sensor=str(length), unit="g", **MACHINE_FIELDS),
            np.resize(samples, (1, length)),
        )
        for length in (_SAMPLE_RATE, _LONG_SAMPLE_COUNT)
    )
    with tempfile.TemporaryDirectory() as directory, Service(Path(directory)) as service:
        send_over_http = service.client.diagnose_capture
        first_time, *times = (_measure_milliseconds(send_over_http, short_capture) for _ in range(21))
        yield ComparisonRow(
            "First request after readiness", "later requests", first_time, median(times), "ms"
        )
        send_over_stream = partial(_send_over_stream, service.create_redis_client())
        for interface, send in (("HTTP", send_over_http), ("stream", send_over_stream)):
            rounds = [_measure_interference(send, short_capture, long_capture) for _ in range(round_count)]
            workload = f"Slowest one-second capture during one of 4M samples, {interface}"
            yield ComparisonRow(
                workload, "the long capture", *map(median, zip(*rounds, strict=True)), "ms", 4
            )


def _measure_interference(
    send: _Sender, short_capture: Capture, long_capture: Capture
) -> tuple[float, float]:
    with ThreadPoolExecutor(1) as pool:
        long_request, times = pool.submit(_measure_milliseconds, send, long_capture), []
        while not times or not long_request.done():
            times.append(_measure_milliseconds(send, short_capture))
    return max(times), long_request.result()


def _measure_milliseconds(send: _Sender, capture: Capture) -> float:
    start_time = time.perf_counter()
    send(capture)
    return 1e3 * (time.perf_counter() - start_time)


def _send_over_stream(client: Redis, capture: Capture) -> None:
    reader = ResultReader(client)
    (entry_id,) = Producer(client).send_captures([capture])
    while entry_id not in dict(reader.read_results(1)):
        pass


if __name__ == "__main__":
    print(format_comparison_table(list(run_benchmark())))
