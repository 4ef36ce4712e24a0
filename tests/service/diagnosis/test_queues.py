import asyncio
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest

from rotorwatch.models.inference.pipeline import InferenceRequest
from rotorwatch.models.signals.signal import parse_signal
from rotorwatch.service.diagnosis.cost import MAX_INLINE_COST
from rotorwatch.service.diagnosis.engine import InferenceEngine
from rotorwatch.service.diagnosis.received_capture import ReceivedCapture
from rotorwatch.service.diagnosis.sensor_batcher import SensorBatcher
from rotorwatch.service.observability.metrics import Metrics
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata


class GatedProcessor:
    """Commits each batch at once, except one with the capture at `gated_timestamp`, which waits for `gate`."""

    max_batch_cost = MAX_INLINE_COST

    def __init__(self, gated_timestamp):
        self.gated_timestamp, self.gate, self.committed_timestamps = gated_timestamp, asyncio.Event(), []

    def estimate_capture_cost(self, capture):
        return capture.samples.size

    async def process_batch(self, captures, sink):
        timestamps = [received.timestamp for received in captures]
        if self.gated_timestamp in timestamps:
            await self.gate.wait()
        self.committed_timestamps += timestamps
        return timestamps


def submit_captures(processor, sensors_and_lengths):
    """Each capture's timestamp is its index."""
    batcher = SensorBatcher(processor)
    captures = (
        ReceivedCapture(
            Capture(CaptureMetadata(sample_rate=25_600, sensor=sensor), np.zeros((1, length), np.float32)),
            index,
        )
        for index, (sensor, length) in enumerate(sensors_and_lengths)
    )
    return [asyncio.create_task(batcher.process_capture(received)) for received in captures]


def test_long_capture_delays_only_its_own_sensor():
    async def run_test():
        processor = GatedProcessor(0)
        tasks = submit_captures(processor, [("a", 2 * MAX_INLINE_COST), ("a", 100), ("b", 100)])
        await asyncio.wait_for(tasks[2], 60)
        processor.gate.set()
        assert await asyncio.gather(*tasks) == [0, 1, 2]
        assert processor.committed_timestamps == [2, 0, 1]

    asyncio.run(run_test())


def test_long_capture_waits_for_earlier_short_capture_of_its_sensor():
    async def run_test():
        processor = GatedProcessor(0)
        tasks = submit_captures(processor, [("a", 100), ("a", 2 * MAX_INLINE_COST)])
        for _ in range(20):
            await asyncio.sleep(0)
        processor.gate.set()
        await asyncio.gather(*tasks)
        assert processor.committed_timestamps == [0, 1]

    asyncio.run(run_test())


@pytest.mark.parametrize(("length", "sample_rate"), [(4_000_000, 25_600), (256_000, 2560)])
def test_long_request_delays_neither_small_nor_bulk_submissions(length, sample_rate):
    def build_request(length, sample_rate):
        return InferenceRequest(parse_signal(np.ones((1, length), np.float32), sample_rate, rpm=1500), [None])

    long_request, short_request, gate = (
        build_request(length, sample_rate),
        build_request(25_600, 25_600),
        Event(),
    )

    def diagnose_batch(requests, use_device):
        assert long_request not in requests or gate.wait(60)
        return requests

    async def run_test():
        router = SimpleNamespace(
            device="cpu", should_use_device=lambda _: False, diagnose_batch=diagnose_batch
        )
        engine = InferenceEngine(router, Metrics("cpu"))
        long_result = engine.submit_requests([long_request])
        for count in (1, 40):
            assert len(await engine.submit_requests([short_request] * count)) == count
        assert not long_result.done()
        gate.set()
        assert await long_result == [long_request]

    asyncio.run(run_test())
