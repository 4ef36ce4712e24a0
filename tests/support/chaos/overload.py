"""Open-loop load test: send /diagnose ten times its capacity, without waiting for responses."""

import asyncio
import re
import time
from collections import Counter
from dataclasses import dataclass

import uvloop

from rotorwatch.streams.contract.capture import MEDIA_TYPE, Capture, CaptureMetadata, encode_capture
from tests.support.chaos import processes
from tests.support.requests import MACHINE_METADATA, simulate_bearing_samples

_OVERLOAD_FACTOR = 12  # the generator lags slightly, and must still reach a factor of 10
_MODEL_COUNT = 8  # per capture, so that the generator is faster than the service on shared cores
_MEMORY_TOLERANCE_MEGABYTES = 25


@dataclass(frozen=True)
class OverloadReport:
    """`peak_megabytes` is the service's peak RSS in each third of the run."""

    capacity_per_second: float
    offered_per_second: float
    completed_per_second: float
    status_counts: Counter
    peak_megabytes: list[float]


class _LoadGenerator:
    def __init__(self, port, connection_count):
        metadata = CaptureMetadata(sensor="overloaded", **MACHINE_METADATA)
        body = encode_capture(Capture(metadata, simulate_bearing_samples()))
        headers = f"POST /diagnose HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: {MEDIA_TYPE}\r\n"
        self._request = f"{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body
        self._port, self._connection_semaphore = port, asyncio.Semaphore(connection_count)
        self.idle_connections, self.status_counts = [], Counter()

    async def send_request(self):
        async with self._connection_semaphore:
            if self.idle_connections:
                reader, writer = self.idle_connections.pop()
            else:
                reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
            writer.write(self._request)
            headers = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
            self.idle_connections.append((reader, writer))
        status = int(headers.split()[1])
        assert status == 200 or (status in (429, 503) and b"retry-after:" in headers), headers
        self.status_counts[status] += 1


def run_scenario(service, duration_seconds, connection_count):
    model_names = [f"copy-{index}" for index in range(_MODEL_COUNT)]
    for name in model_names:
        service.client.upload_model(name, service.client.download_model("fault"))
    service.client.register_sensor("overloaded", {"models": model_names})
    report = uvloop.run(
        asyncio.wait_for(_generate_overload(service, duration_seconds, connection_count), 300)
    )
    assert report.status_counts[200]
    assert report.status_counts[429] + report.status_counts[503]
    assert report.peak_megabytes[-1] < report.peak_megabytes[0] + _MEMORY_TOLERANCE_MEGABYTES, report
    assert service.is_endpoint_ok("/readyz")
    return report


async def _generate_overload(service, duration_seconds, connection_count):
    generator = _LoadGenerator(service.settings["port"], connection_count)
    await generator.send_request()
    start_time = time.monotonic()
    while time.monotonic() - start_time < duration_seconds / 5:
        await asyncio.gather(*(generator.send_request() for _ in range(8)))
    capacity = (generator.status_counts.pop(200) - 1) / (time.monotonic() - start_time)
    start_time, sent_count, peak_megabytes = time.monotonic(), 0, [0.0, 0.0, 0.0]
    async with asyncio.TaskGroup() as task_group:
        task_group.create_task(_sample_memory(service, peak_megabytes, duration_seconds))
        while (elapsed := time.monotonic() - start_time) < duration_seconds:
            while sent_count < elapsed * _OVERLOAD_FACTOR * capacity:
                task_group.create_task(generator.send_request())
                sent_count += 1
            await asyncio.sleep(0.005)
    elapsed = time.monotonic() - start_time
    for _, writer in generator.idle_connections:
        writer.close()
    return OverloadReport(
        capacity,
        sent_count / elapsed,
        generator.status_counts[200] / elapsed,
        generator.status_counts,
        peak_megabytes,
    )


async def _sample_memory(service, peak_megabytes, duration_seconds):
    for sample_index in range(9):
        await asyncio.sleep(duration_seconds / 10)
        megabytes = await asyncio.to_thread(processes.get_resident_megabytes, service)
        peak_megabytes[sample_index // 3] = max(peak_megabytes[sample_index // 3], megabytes)
