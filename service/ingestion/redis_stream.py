"""The worker that consumes the Redis capture stream.

Inference runs concurrently within and across replicas, but each sensor's captures commit in stream order. The
alarm state ignores captures older than its latest timestamp, so an out-of-order commit would discard the
earlier batch's evidence.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from rotorwatch.service.diagnosis.cost import MAX_INLINE_COST
from rotorwatch.service.diagnosis.model_cache import ModelCache
from rotorwatch.service.diagnosis.processor import CaptureProcessor
from rotorwatch.service.diagnosis.revision_poller import RevisionPoller
from rotorwatch.service.diagnosis.sinks import OwnershipLostError
from rotorwatch.service.ingestion.stream_batch import StreamBatch
from rotorwatch.service.observability.metrics import Metrics
from rotorwatch.streams.redis.commit_order import CommitOrder
from rotorwatch.streams.redis.consumer import Consumer, StreamEntry

_STEP_DURATION_SECONDS = 0.5
# Inference on one batch overlaps with committing the previous batch and reading the next.
_MAX_IN_FLIGHT_BATCHES = 3
# A step waits for any batch this old, so that a stalled batch fails the liveness check and loses its claim.
_MAX_BACKGROUND_SECONDS = 30.0
_MIN_LONG_MESSAGE_BYTES = 4 * MAX_INLINE_COST


class StreamWorker:
    def __init__(
        self,
        consumer: Consumer,
        commit_order: CommitOrder,
        model_cache: ModelCache,
        poller: RevisionPoller,
        processor: CaptureProcessor,
        metrics: Metrics,
        takeover_seconds: float,
    ) -> None:
        self._consumer, self._model_cache, self._poller = consumer, model_cache, poller
        self._processor, self._metrics = processor, metrics
        self._commit_order, self._takeover_seconds = commit_order, takeover_seconds
        self._claimed_batches: set[StreamBatch] = set()
        self._start_times: dict[asyncio.Task[None], float] = {}

    async def process_next_batches(self) -> None:
        """Process one stale entry if there is any, otherwise start new batches for `_STEP_DURATION_SECONDS`."""
        await self._wait_for_batches(_MAX_BACKGROUND_SECONDS)
        if stale_entry := await self._consumer.claim_stale_entry(self._takeover_seconds):
            await self._process_batch(self._create_batch([stale_entry]))
            return
        deadline = time.monotonic() + _STEP_DURATION_SECONDS
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            self._collect_finished_batches()
            if len(self._start_times) >= _MAX_IN_FLIGHT_BATCHES:
                await asyncio.wait(
                    self._start_times, timeout=remaining_seconds, return_when="FIRST_COMPLETED"
                )
                continue
            entries = await self._consumer.read_entries(_STEP_DURATION_SECONDS)
            # Long captures form their own batches, so that the others do not wait for them.
            for _, group in groupby(entries, lambda entry: len(entry.message) > _MIN_LONG_MESSAGE_BYTES):
                task = asyncio.create_task(self._process_batch(self._create_batch(list(group))))
                self._start_times[task] = time.monotonic()

    async def _wait_for_batches(self, min_age_seconds: float) -> None:
        now = time.monotonic()
        if tasks := [task for task, start in self._start_times.items() if now - start >= min_age_seconds]:
            await asyncio.wait(tasks)

    async def stop(self, timeout_seconds: float) -> None:
        """Allow the batches in flight `timeout_seconds` to commit. Another replica claims those that do not."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._wait_for_batches(0), timeout_seconds)
        for task in self._start_times:
            task.cancel()
        await asyncio.gather(*self._start_times, return_exceptions=True)

    async def renew_claims(self) -> None:
        """Reset the idle time of the claimed entries.

        Call this several times per `takeover_seconds`, or replicas would reclaim a slow batch from each other
        indefinitely.
        """
        for batch in self._claimed_batches.copy():
            await self._consumer.renew_claim(batch.entries)

    def _collect_finished_batches(self) -> None:
        """Remove the finished batches, and raise the error of one that failed."""
        finished_tasks = [task for task in self._start_times if task.done()]
        for task in finished_tasks:
            del self._start_times[task]
        for error in [task.exception() for task in finished_tasks]:
            if error:
                raise error

    def _create_batch(self, entries: Sequence[StreamEntry]) -> StreamBatch:
        return StreamBatch(self._consumer, self._commit_order, entries, self._wait_for_earlier_entries)

    async def _process_batch(self, batch: StreamBatch) -> None:
        self._claimed_batches.add(batch)
        try:
            await self._commit_order.declare_batch(batch.entries, batch.sensor_ids)
            # A gateway may create a model on one replica and immediately stream to another.
            references = (received.capture.metadata.model for received in batch.captures)
            if not all(map(self._model_cache.has_model, references)):
                await self._poller.refresh_caches()
            with suppress(OwnershipLostError):
                await self._processor.process_batch(batch.captures, batch)
                lag_seconds = time.time() - batch.entries[0].enqueue_time
                self._metrics.record_stream_batch(len(batch.entries), batch.rejected_count, lag_seconds)
        finally:
            self._claimed_batches.remove(batch)

    async def _wait_for_earlier_entries(self, batch: StreamBatch) -> None:
        """Wait until `batch` may commit. Claim and process earlier entries that are idle for `takeover_seconds`."""
        entries, max_idle_seconds = batch.entries, self._takeover_seconds
        while not await self._commit_order.wait_for_earlier_entries(
            entries, batch.sensor_ids, max_idle_seconds
        ):
            if stale_entry := await self._consumer.claim_stale_entry(max_idle_seconds, entries[0]):
                await self._process_batch(self._create_batch([stale_entry]))
