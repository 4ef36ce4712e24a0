"""Timing how fast the service answers a backlog on the capture stream."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from benchmarks.workloads import CONDITIONS, MACHINE_FIELDS, simulate_signal
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata, encode_capture
from rotorwatch.streams.redis import keys
from tests.support.service import Service

_SAMPLE_RATE, _SIGNAL_COUNT = 25_600, 30
_STAGING_STREAM, _PIPELINE_LENGTH = "benchmark:captures", 40


class DrainTime(NamedTuple):
    """The CPU times are of one replica and of Redis, and include the backlog's arrival."""

    seconds: float
    replica_cpu_seconds: float
    redis_cpu_seconds: float


class SensorFleet:
    """Registered sensors that each send one second at 25.6 kHz per round."""

    def __init__(self, service: Service, sensor_count: int, prefix: str = "sensor") -> None:
        self._signals = [simulate_signal(CONDITIONS[i % 3], 1, i, _SAMPLE_RATE) for i in range(_SIGNAL_COUNT)]
        self._sensor_ids = [f"{prefix}-{index}" for index in range(sensor_count)]
        self._timestamp = 1_000_000_000
        for sensor_id in self._sensor_ids:
            config = {**MACHINE_FIELDS, "unit": "g", "machine_group": 2, "support": "rigid"}
            service.client.register_sensor(sensor_id, config)

    def build_captures(self, round_count: int) -> list[Capture]:
        self._timestamp += round_count
        return [
            Capture(
                CaptureMetadata(sample_rate=_SAMPLE_RATE, sensor=sensor_id, timestamp=timestamp),
                self._signals[index % _SIGNAL_COUNT].samples,
            )
            for timestamp in range(self._timestamp - round_count, self._timestamp)
            for index, sensor_id in enumerate(self._sensor_ids)
        ]


def measure_backlog_drain(service: Service, captures: Sequence[Capture]) -> DrainTime:
    client = service.create_redis_client()
    initial_cpu_seconds = list(_read_cpu_seconds(service))
    # Filling another stream and renaming it makes the whole backlog appear at once.
    client.xgroup_create(_STAGING_STREAM, keys.CONSUMER_GROUP, "0", mkstream=True)
    for start in range(0, len(captures), _PIPELINE_LENGTH):
        pipeline = client.pipeline(transaction=False)
        for capture in captures[start : start + _PIPELINE_LENGTH]:
            pipeline.xadd(_STAGING_STREAM, {keys.CAPTURE_FIELD: encode_capture(capture)})
        pipeline.execute()
    client.rename(_STAGING_STREAM, keys.CAPTURE_STREAM)
    start_time, backlog_length = time.perf_counter(), client.xlen(keys.CAPTURE_STREAM)
    while client.xlen(keys.CAPTURE_STREAM):
        time.sleep(0.005)
    elapsed_seconds = (time.perf_counter() - start_time) * len(captures) / backlog_length
    assert not client.xlen(keys.DEAD_LETTER_STREAM), client.xrange(keys.DEAD_LETTER_STREAM, count=1)
    cpu_seconds = (
        end - start for start, end in zip(initial_cpu_seconds, _read_cpu_seconds(service), strict=True)
    )
    return DrainTime(elapsed_seconds, *cpu_seconds)


def read_last_result(service: Service) -> dict:
    """Return the result of the last capture sent, whose batch may have committed before others."""
    fields = max(
        (fields for _, fields in service.create_redis_client().xrevrange(keys.RESULT_STREAM, count=4096)),
        key=lambda fields: [*map(int, fields[keys.ID_FIELD.encode()].split(b"-"))],
    )
    return msgspec.json.decode(fields[keys.RESULT_FIELD.encode()])


def _read_cpu_seconds(service: Service) -> Iterable[float]:
    for line in service.http.get("/metrics").text.splitlines():
        if line.startswith("process_cpu_seconds"):
            yield float(line.split()[1])
    cpu_info = service.create_redis_client().info("cpu")
    yield sum(seconds for name, seconds in cpu_info.items() if "thread" not in name)
