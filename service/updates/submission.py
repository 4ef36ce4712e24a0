"""Validation and queuing of updates. Predictable errors reject the request instead of failing the job."""

import asyncio
import hashlib
import math
import secrets
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec

from rotorwatch.models.condition.quality import SignalState
from rotorwatch.models.errors import InputError, TrainingError
from rotorwatch.models.signals.signal import Recording, Signal
from rotorwatch.models.training.quality_filter import filter_by_signal_quality
from rotorwatch.models.training.update import validate_class_removal, validate_update
from rotorwatch.service.alarms.baseline import convert_baseline
from rotorwatch.service.alarms.state import AlarmState
from rotorwatch.service.errors import ConflictError, TooLargeError
from rotorwatch.service.identifiers import get_model_name, parse_model_name, parse_sensor_id
from rotorwatch.service.store.capture_buffer import CaptureBuffer
from rotorwatch.service.store.history import HistoryStore
from rotorwatch.service.store.jobs import JobStore
from rotorwatch.service.store.models import ModelStore
from rotorwatch.service.store.sensor_registry import SensorRegistry
from rotorwatch.service.store.sensor_states import SensorStateStore
from rotorwatch.service.updates.parameters import (
    UpdateParameters,
    build_untrained_model,
    find_parent_version,
    serialize_job_input,
)
from rotorwatch.streams.contract.capture import Capture
from rotorwatch.streams.contract.jobs import Job
from rotorwatch.streams.contract.sensors import DEFAULT_SENSOR_CONFIG, SensorConfig
from rotorwatch.streams.conversion import build_signal, parse_timestamp

MAX_RECORDINGS = 20_000
MAX_UPDATE_SAMPLES = 100_000_000


@dataclass(frozen=True)
class SensorTimeRange:
    """The buffered captures of `sensor` from `start` to `end` inclusive."""

    sensor: str
    start: float = -math.inf
    end: float = math.inf


@dataclass(frozen=True, eq=False)
class UpdateRequest:
    """`accepted_states` lists the signal states besides "ok" that may be used for training."""

    parameters: UpdateParameters
    labeled_sources: Sequence[tuple[str, Capture | SensorTimeRange]] = ()
    accepted_states: Collection[SignalState] = ()

    def compute_fingerprint(self) -> str:
        hasher = hashlib.sha256(msgspec.json.encode([self.parameters, sorted(self.accepted_states)]))
        for label, source in self.labeled_sources:
            if isinstance(source, SensorTimeRange):
                hasher.update(msgspec.json.encode([label, source]))
            else:
                hasher.update(msgspec.json.encode([label, source.metadata, source.samples.shape]))
                hasher.update(source.samples.tobytes())
        return hasher.hexdigest()


def check_update_size(recording_count: int, sample_count: int) -> None:
    if recording_count > MAX_RECORDINGS or sample_count > MAX_UPDATE_SAMPLES:
        raise TooLargeError(
            f"An update is limited to {MAX_RECORDINGS:,} recordings and {MAX_UPDATE_SAMPLES:,} samples in "
            "total. Split it into several updates."
        )


class UpdateSubmitter:
    def __init__(
        self,
        models: ModelStore,
        jobs: JobStore,
        sensors: SensorRegistry,
        states: SensorStateStore,
        history: HistoryStore,
        buffer: CaptureBuffer,
    ) -> None:
        self._models, self._jobs, self._sensors = models, jobs, sensors
        self._states, self._history, self._buffer = states, history, buffer

    async def submit_update(self, request: UpdateRequest, idempotency_key: str | None) -> str:
        """Queue the update and return its job id.

        The id derives from `idempotency_key`, so a retry gets the same job.
        """
        parse_model_name(request.parameters.model)
        if not idempotency_key:
            job_id = secrets.token_hex(12)
            await self._enqueue_job(job_id, request, "")
            return job_id
        job_id = hashlib.sha256(idempotency_key.encode()).hexdigest()[:24]
        fingerprint = await asyncio.to_thread(request.compute_fingerprint)
        if await self._jobs.find_job(job_id) is None:
            await self._enqueue_job(job_id, request, fingerprint)
        if (await self._jobs.get_job(job_id)).fingerprint != fingerprint:
            raise ConflictError("This Idempotency-Key was used for a different update. Use a new key.")
        return job_id

    async def _enqueue_job(self, job_id: str, request: UpdateRequest, fingerprint: str) -> None:
        parameters = request.parameters
        recordings, skipped_counts = await self._collect_recordings(request)
        queued_models = {snapshot.job.model for snapshot in await self._jobs.list_unfinished_jobs()}
        record = await self._models.find_record(parameters.model)
        is_new_fork = parameters.source and record is None
        if not (recordings or parameters.class_to_remove is not None or is_new_fork):
            raise TrainingError("The update contains no recordings. Provide at least one.")
        # If an earlier job may still create the model or its source, only the trainer can validate this one.
        if record is not None or not queued_models & {parameters.model, get_model_name(parameters.source)}:
            parent_version = await find_parent_version(self._models, parameters, record)
            model = build_untrained_model(parameters, parent_version, recordings)
            await asyncio.to_thread(validate_update, model, recordings)
            if parameters.class_to_remove is not None and parameters.model not in queued_models:
                validate_class_removal(model, parameters.class_to_remove)
        job = Job(
            job=job_id,
            model=parameters.model,
            teaches=tuple(dict.fromkeys(recording.label for recording in recordings)),
            removes=parameters.class_to_remove,
            source=parameters.source,
            skipped=dict(skipped_counts),
            created=time.time(),
            fingerprint=fingerprint,
        )
        await self._jobs.submit_job(job, await asyncio.to_thread(serialize_job_input, parameters, recordings))

    async def _collect_recordings(self, request: UpdateRequest) -> tuple[list[Recording], Counter[str]]:
        recordings: list[Recording] = []
        skipped_counts: Counter[str] = Counter()
        sensor_contexts: dict[str | None, tuple[SensorConfig, AlarmState | None]] = {
            None: (DEFAULT_SENSOR_CONFIG, None)
        }
        sample_count = 0
        for index, (label, source) in enumerate(request.labeled_sources):
            try:
                sensor_id = source.sensor if isinstance(source, SensorTimeRange) else source.metadata.sensor
                if sensor_id is not None and sensor_id not in sensor_contexts:
                    sensor_contexts[sensor_id] = await self._read_sensor_context(parse_sensor_id(sensor_id))
                if isinstance(source, SensorTimeRange):
                    captures = await self._read_buffered_captures(source)
                    history_count = await self._history.count_points(source.sensor, source.start, source.end)
                    skipped_counts["not_buffered"] += max(0, history_count - len(captures))
                else:
                    captures = [source]
                sample_count += sum(capture.samples.size for capture in captures)
                check_update_size(len(recordings) + len(captures), sample_count)
                accepted_recordings, rejected_counts = await asyncio.to_thread(
                    filter_by_signal_quality,
                    label,
                    _build_signals(captures, *sensor_contexts[sensor_id]),
                    request.accepted_states,
                )
            except InputError as error:
                raise TrainingError(f"Recording {index}: {error}") from error
            recordings += accepted_recordings
            skipped_counts += rejected_counts  # Counter addition also drops zero counts
        return recordings, skipped_counts

    async def _read_sensor_context(self, sensor_id: str) -> tuple[SensorConfig, AlarmState | None]:
        state = (await self._states.load_states([sensor_id])).find_state(sensor_id)
        return await self._sensors.get_config(sensor_id), state.alarm_state if state else None

    async def _read_buffered_captures(self, time_range: SensorTimeRange) -> list[Capture]:
        if captures := await self._buffer.get_captures(time_range.sensor, time_range.start, time_range.end):
            return captures
        entries = await self._buffer.list_timestamps(time_range.sensor)
        available_range = (
            f"captures from {entries[0].timestamp} to {entries[-1].timestamp}"
            if entries
            else "none of its captures"
        )
        raise TrainingError(
            f"Sensor {time_range.sensor!r} has no buffered captures in that time range. "
            f"The buffer contains {available_range}."
        )


def _build_signals(
    captures: Sequence[Capture], sensor_config: SensorConfig, alarm_state: AlarmState | None
) -> Iterator[Signal]:
    get_baseline = partial(convert_baseline, alarm_state) if alarm_state else None
    for capture in captures:
        if capture.metadata.timestamp is not None:
            parse_timestamp(capture.metadata.timestamp)
        yield build_signal(capture, sensor_config, get_baseline)
