"""POST /diagnose."""

import time
from collections.abc import Mapping

from starlette.types import Receive, Scope

from rotorwatch.service.api.parsing.capture_bodies import read_capture_request
from rotorwatch.service.diagnosis.model_cache import ModelCache
from rotorwatch.service.diagnosis.processor import CaptureProcessor
from rotorwatch.service.diagnosis.received_capture import validate_capture
from rotorwatch.service.diagnosis.revision_poller import RevisionPoller
from rotorwatch.service.diagnosis.sensor_batcher import SensorBatcher
from rotorwatch.service.diagnosis.sinks import ResponseSink
from rotorwatch.service.errors import BusyError
from rotorwatch.streams.contract.diagnoses import DiagnosisResponse


class DiagnoseHandler:
    """A capture without a sensor has no state to commit, so only the inference engine batches it."""

    def __init__(
        self,
        processor: CaptureProcessor,
        model_cache: ModelCache,
        poller: RevisionPoller,
        max_pending_count: int,
    ) -> None:
        self._processor, self._model_cache, self._poller = processor, model_cache, poller
        self._sink = ResponseSink()
        self._sensor_batcher = SensorBatcher(processor)
        self._max_pending_count = max_pending_count
        self._pending_count = 0

    async def handle_request(
        self, scope: Scope, headers: Mapping[bytes, bytes], receive: Receive
    ) -> DiagnosisResponse:
        self._check_capacity()
        capture = await read_capture_request(scope, headers, receive)
        self._check_capacity()
        received = validate_capture(capture, time.time())
        self._pending_count += 1
        try:
            if not self._model_cache.has_model(capture.metadata.model):
                await self._poller.try_refresh()
            if capture.metadata.sensor is None:
                (outcome,) = await self._processor.process_batch([received], self._sink)
            else:
                outcome = await self._sensor_batcher.process_capture(received)
        finally:
            self._pending_count -= 1
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _check_capacity(self) -> None:
        if self._pending_count >= self._max_pending_count:
            raise BusyError(f"{self._pending_count} captures are already pending. Retry, or add a replica.")
