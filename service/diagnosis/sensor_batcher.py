"""Batching of the sensors' HTTP captures, so that they share Redis round trips."""

from collections import Counter
from functools import partial

from rotorwatch.service.diagnosis.batcher import Batcher
from rotorwatch.service.diagnosis.cost import MAX_INLINE_COST
from rotorwatch.service.diagnosis.processor import CaptureProcessor
from rotorwatch.service.diagnosis.received_capture import ReceivedCapture
from rotorwatch.service.diagnosis.sinks import DiagnosisOutcome, ResponseSink


class SensorBatcher:
    """Each sensor's captures commit in arrival order. A long capture delays no other sensor's short one."""

    def __init__(self, processor: CaptureProcessor) -> None:
        self._process_batch = partial(processor.process_batch, sink=ResponseSink())
        self._estimate_cost = processor.estimate_capture_cost
        self._short_batcher = Batcher(self._process_batch, processor.max_batch_cost)
        self._long_batcher = Batcher(self._process_long_batch, MAX_INLINE_COST)
        self._long_queue_counts: Counter[str | None] = Counter()

    async def process_capture(self, received: ReceivedCapture) -> DiagnosisOutcome:
        sensor_id, cost = received.capture.metadata.sensor, self._estimate_cost(received.capture)
        batcher = self._short_batcher
        if cost > MAX_INLINE_COST or sensor_id in self._long_queue_counts:
            self._long_queue_counts[sensor_id] += 1
            batcher = self._long_batcher
        return (await batcher.submit_items([received], cost))[0]

    async def _process_long_batch(self, captures: list[ReceivedCapture]) -> list[DiagnosisOutcome]:
        try:
            await (
                self._short_batcher.wait_for_pending_items()
            )  # which may include these sensors' earlier captures
            return await self._process_batch(captures)
        finally:
            self._long_queue_counts -= Counter(received.capture.metadata.sensor for received in captures)
