"""Capture processing: load the sensor state, run inference, update the alarm, and commit."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from redis.exceptions import OutOfMemoryError, RedisError

from rotorwatch.models.artifacts.builtin import BUILTIN_NAME
from rotorwatch.models.errors import InputError
from rotorwatch.models.inference.pipeline import InferenceRequest
from rotorwatch.service.alarms.baseline import convert_baseline
from rotorwatch.service.alarms.sensor_transitions import (
    apply_rejection,
)
from rotorwatch.service.alarms.state import AlarmState
from rotorwatch.service.diagnosis.capture_task import CaptureTask
from rotorwatch.service.diagnosis.cost import estimate_cost
from rotorwatch.service.diagnosis.engine import InferenceEngine
from rotorwatch.service.diagnosis.model_cache import ModelCache
from rotorwatch.service.diagnosis.received_capture import ReceivedCapture, get_sensor_ids
from rotorwatch.service.diagnosis.revision_poller import RevisionPoller
from rotorwatch.service.diagnosis.sensor_cache import SensorCache
from rotorwatch.service.diagnosis.sinks import DiagnosisOutcome, OwnershipLostError, ResultSink
from rotorwatch.service.errors import ConflictError, ServiceError
from rotorwatch.service.store.capture_buffer import CaptureBuffer
from rotorwatch.service.store.connection import RedisClient
from rotorwatch.service.store.sensor_states import SensorStateBatch, SensorStateStore
from rotorwatch.service.store.transactions import run_transaction
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from rotorwatch.streams.contract.sensors import SensorConfig
from rotorwatch.streams.conversion import build_signal
from rotorwatch.streams.redis.transaction import Transaction
from rotorwatch.streams.responses.diagnoses import build_response


class CaptureProcessor:
    def __init__(
        self,
        client: RedisClient,
        model_cache: ModelCache,
        sensor_cache: SensorCache,
        poller: RevisionPoller,
        engine: InferenceEngine,
        states: SensorStateStore,
        buffer: CaptureBuffer,
    ) -> None:
        self._model_cache, self._sensor_cache, self._poller = model_cache, sensor_cache, poller
        self._client, self._engine, self._states, self._buffer = client, engine, states, buffer
        self.max_batch_cost = engine.max_batch_cost

    def estimate_capture_cost(self, capture: Capture) -> int:
        metadata = capture.metadata
        references = _get_model_references(metadata, self._sensor_cache.get_config(metadata.sensor))
        return estimate_cost(capture.samples.size, metadata.sample_rate, len(references))

    async def process_batch(
        self, captures: Sequence[ReceivedCapture], sink: ResultSink
    ) -> list[DiagnosisOutcome]:
        """Return one outcome per capture. The states, the history and the sink's results commit atomically.

        With a durable sink, this raises `RedisError` or `OwnershipLostError` if they cannot be committed.
        """
        if not sink.is_durable and len(captures) == 1 and captures[0].capture.metadata.sensor is None:
            # Fast path with no state to load or commit. The general path would add about 8% latency.
            try:
                request = self._build_request(captures[0].capture, None)
            except Exception as error:
                return [error]
            (result,) = await self._engine.submit_requests([request])
            return [result if isinstance(result, Exception) else build_response(result)]
        sensor_ids = get_sensor_ids(captures)
        state_batch = await (self._load_states if sink.is_durable else self._try_load_states)(sensor_ids)
        known_states = state_batch or self._states.get_cached_states(sensor_ids)
        tasks = await self._run_inference(captures, known_states)
        if not sink.is_durable:  # otherwise earlier batches may still change the states
            await self._update_sensors(tasks, known_states)
        if state_batch is not None:
            try:
                await self._commit_tasks(tasks, state_batch, sink)
                return [task.outcome for task in tasks]
            except RedisError:
                if sink.is_durable:
                    raise
        for task in tasks:
            task.clear_alarm_level()
        return [task.outcome for task in tasks]

    async def _load_states(self, sensor_ids: set[str]) -> SensorStateBatch:
        if sensor_ids:  # a gateway may register a sensor on one replica and immediately stream to another
            await self._poller.refresh_if_sensors_changed()
        return await self._states.load_states(sensor_ids)

    async def _try_load_states(self, sensor_ids: set[str]) -> SensorStateBatch | None:
        """Load the sensor states, or return None if Redis is unavailable."""
        if self._poller.is_redis_reachable:
            with suppress(RedisError):
                if not self._sensor_cache.has_sensors(sensor_ids):  # another replica may have registered one
                    await self._poller.refresh_if_sensors_changed()
                return await self._states.load_states(sensor_ids)
        return None

    async def _run_inference(
        self, captures: Sequence[ReceivedCapture], state_batch: SensorStateBatch
    ) -> list[CaptureTask]:
        """Run one batch with the baselines in `state_batch`, without waiting for earlier captures to change them."""
        requests: list[InferenceRequest] = []
        errors: list[Exception | None] = []
        for received in captures:
            sensor_id = received.capture.metadata.sensor
            state = None if sensor_id is None else state_batch.find_state(sensor_id)
            try:
                if sensor_id is not None and state is None:
                    state_batch.check_capacity()
                requests.append(self._build_request(received.capture, state.alarm_state if state else None))
                errors.append(None)
            except Exception as error:
                errors.append(error)
        results = iter(await self._engine.submit_requests(requests) if requests else ())
        return [
            CaptureTask(received, error or next(results))
            for received, error in zip(captures, errors, strict=True)
        ]

    async def _update_sensors(self, tasks: Sequence[CaptureTask], state_batch: SensorStateBatch) -> None:
        """Apply each sensor's results in order. Repeat those that a changed baseline has invalidated."""
        while tasks:
            stale_requests: dict[CaptureTask, InferenceRequest] = {}
            blocked_ids: set[str | None] = set()
            blocked_tasks = []
            for task in tasks:
                if task.sensor_id not in blocked_ids and (request := task.rebind_baseline(state_batch)):
                    stale_requests[task] = request
                    blocked_ids.add(task.sensor_id)
                if task.sensor_id in blocked_ids:
                    blocked_tasks.append(task)
                else:
                    task.update_sensor(state_batch)
            if tasks := blocked_tasks:
                results = await self._engine.repeat_requests(list(stale_requests.values()))
                for task, result in zip(stale_requests, results, strict=True):
                    task.set_result(result)

    def _build_request(self, capture: Capture, alarm_state: AlarmState | None) -> InferenceRequest:
        """Complete `capture` from its sensor's configuration, and bind it to the currently active versions."""
        metadata = capture.metadata
        config = self._sensor_cache.get_config(metadata.sensor)
        models = list(map(self._model_cache.get_model, _get_model_references(metadata, config)))
        get_baseline = partial(convert_baseline, alarm_state) if alarm_state else None
        signal = build_signal(capture, config, get_baseline)
        return InferenceRequest(
            signal, models, metadata.evidence, metadata.sensor, config.machine_group, config.support
        )

    async def _commit_tasks(
        self, tasks: Sequence[CaptureTask], state_batch: SensorStateBatch, sink: ResultSink
    ) -> None:
        if entries := [entry for task in tasks if (entry := task.build_buffer_entry())]:
            with suppress(OutOfMemoryError):  # a full Redis stops buffering, but not alarms
                await self._buffer.add_captures(entries, state_batch.sensor_count)
        await sink.wait_for_earlier_captures()
        is_retry = False

        async def build_transaction() -> tuple[Transaction, SensorStateBatch]:
            nonlocal is_retry
            if is_retry and not await sink.check_ownership():
                raise OwnershipLostError
            batch, is_stale, is_retry = state_batch, is_retry or sink.is_durable, True
            if is_stale:
                batch = await self._states.load_states(state_batch.sensor_ids)
                await self._update_sensors(tasks, batch)
            _record_rejections(tasks, batch, can_create_sensors=sink.is_durable)
            transaction = Transaction(allow_oom=True)
            batch.stage_changes(transaction)
            sink.stage_results(transaction, [task.outcome for task in tasks])
            return transaction, batch

        committed_batch = await run_transaction(self._client, build_transaction)
        for sensor_id, timestamp in committed_batch.history.rewound_timestamps.items():
            await self._buffer.delete_captures(sensor_id, after=timestamp)


def _get_model_references(metadata: CaptureMetadata, config: SensorConfig) -> Sequence[str]:
    return (config.models or (BUILTIN_NAME,)) if metadata.model is None else (metadata.model,)


def _record_rejections(
    tasks: Sequence[CaptureTask], state_batch: SensorStateBatch, *, can_create_sensors: bool
) -> None:
    """Show the reason in the status of each sensor whose last capture was rejected.

    A synchronous caller receives the error directly, so its rejected capture creates no sensor.
    """
    for sensor_id, outcome in {task.sensor_id: task.outcome for task in tasks}.items():
        is_rejected = isinstance(outcome, (InputError, ServiceError))
        if sensor_id and is_rejected and (can_create_sensors or state_batch.find_state(sensor_id)):
            with suppress(ConflictError):
                state = state_batch.get_or_create_state(sensor_id)
                state_batch.add_change(sensor_id, apply_rejection(state, str(outcome)))
