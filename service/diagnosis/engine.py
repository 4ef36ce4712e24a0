"""The inference engine shared by HTTP and the capture stream."""

import asyncio

from rotorwatch.models.inference.pipeline import InferenceRequest, InferenceResult
from rotorwatch.models.inference.routing import DeviceRouter
from rotorwatch.service.diagnosis.batcher import Batcher
from rotorwatch.service.diagnosis.cost import MAX_INLINE_COST, estimate_request_cost
from rotorwatch.service.observability.metrics import Metrics

_MAX_DEVICE_BATCH_COST = 1 << 23


class InferenceEngine:
    """Small submissions, bulk submissions and long captures have separate queues, so none waits for another.

    Only a small batch on the CPU runs on the event loop. Every other batch runs in a thread.
    """

    def __init__(self, router: DeviceRouter, metrics: Metrics) -> None:
        self._router, self._metrics = router, metrics
        self.max_batch_cost = MAX_INLINE_COST if router.device == "cpu" else _MAX_DEVICE_BATCH_COST
        self._small_batcher = Batcher(self._run_and_count_batch, self.max_batch_cost)
        self._bulk_batcher = Batcher(self._run_and_count_batch, self.max_batch_cost)
        self._long_batcher = Batcher(self._run_and_count_batch, MAX_INLINE_COST)

    def submit_requests(
        self, requests: list[InferenceRequest]
    ) -> asyncio.Future[list[InferenceResult | Exception]]:
        costs = list(map(estimate_request_cost, requests))
        if (total_cost := sum(costs)) <= MAX_INLINE_COST:
            return self._small_batcher.submit_items(requests, total_cost)
        batcher = self._long_batcher if max(costs) > MAX_INLINE_COST else self._bulk_batcher
        return batcher.submit_items(requests, total_cost)

    async def repeat_requests(self, requests: list[InferenceRequest]) -> list[InferenceResult | Exception]:
        """Run requests for captures that the metrics have already counted."""
        return await self._run_batch(requests)

    async def _run_and_count_batch(
        self, requests: list[InferenceRequest]
    ) -> list[InferenceResult | Exception]:
        outcomes = await self._run_batch(requests)
        self._metrics.record_batch([outcome for outcome in outcomes if isinstance(outcome, InferenceResult)])
        return outcomes

    async def _run_batch(self, requests: list[InferenceRequest]) -> list[InferenceResult | Exception]:
        router, is_small = self._router, sum(map(estimate_request_cost, requests)) <= MAX_INLINE_COST
        # A small batch takes less time on the CPU than it may wait for a long capture or a model's graphs.
        use_device = router.should_use_device(requests) and not (is_small and router.is_device_busy)
        if is_small and not use_device:
            return router.diagnose_batch(requests, use_device)
        return await asyncio.to_thread(router.diagnose_batch, requests, use_device)
