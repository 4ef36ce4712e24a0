"""Execution of one job in the trainer process: train, then commit the result in one transaction."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec.structs import replace
from redis.exceptions import RedisError

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.methods.base import ProgressCallback
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.update import UpdateResult, remove_class, update_model
from rotorwatch.service.errors import ConflictError, NotFoundError, UnavailableError, map_error_to_response
from rotorwatch.service.observability.logs import configure_logging
from rotorwatch.service.settings import Settings
from rotorwatch.service.store.connection import check_format_version, create_redis_client
from rotorwatch.service.store.jobs import JobSnapshot, JobStore
from rotorwatch.service.store.models import ModelStore
from rotorwatch.service.store.transactions import run_transaction
from rotorwatch.service.store.versions import PendingVersion, serialize_version
from rotorwatch.service.updates.parameters import (
    ParentVersion,
    UpdateParameters,
    build_untrained_model,
    deserialize_job_input,
    find_parent_version,
)
from rotorwatch.streams.contract.jobs import Job
from rotorwatch.streams.redis.transaction import Transaction
from rotorwatch.streams.responses.training import convert_recalls, convert_regression

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_MAX_TRAINING_ATTEMPTS = 10
_MAX_REDIS_ATTEMPTS = 10
_RETRY_DELAY_SECONDS = 0.25


class _JobOwnershipLostError(Exception):
    """The job has ended, or another trainer has taken it over."""


def run_job(raw_job: bytes, on_progress: ProgressCallback) -> str | None:
    """Run the job. Return the failure reason, or None on success or if the job was taken over."""
    configure_logging()
    try:
        asyncio.run(_JobRunner(Settings(), JobSnapshot.from_bytes(raw_job), on_progress).run())
    except _JobOwnershipLostError:
        pass
    except MemoryError:
        return "The trainer ran out of memory. Split the recordings into several updates."
    except Exception as error:
        return map_error_to_response(error)[1]
    return None


class _JobRunner:
    def __init__(self, settings: Settings, snapshot: JobSnapshot, on_progress: ProgressCallback) -> None:
        assert settings.redis_url is not None
        self._snapshot, self._on_progress, self._device = snapshot, on_progress, settings.device
        self._client = create_redis_client(settings.redis_url.get_secret_value())
        self._jobs = JobStore(self._client, settings.takeover_seconds)
        self._models = ModelStore(self._client, settings)

    async def run(self) -> None:
        job = self._snapshot.job
        async with self._client:
            parameters, recordings = await self._retry_on_redis_error(self._read_input)
            for _ in range(_MAX_TRAINING_ATTEMPTS):
                load_parent = partial(self._load_parent_model, parameters, recordings)
                if parent_and_model := await self._retry_on_redis_error(load_parent):
                    parent_version, model = parent_and_model
                    pending_versions, finished_job = self._train_versions(
                        job, parameters, parent_version, model, recordings, self._on_progress
                    )
                    commit = partial(self._commit_versions, parent_version, pending_versions, finished_job)
                    if await self._retry_on_redis_error(commit):
                        return
                log.info("Model %s changed during job %s. Restarting the job.", job.model, job.job)
        raise ConflictError(
            f"The model was swapped {_MAX_TRAINING_ATTEMPTS} times during the update. Submit it again."
        )

    async def _retry_on_redis_error(self, operation: Callable[[], Awaitable[Result]]) -> Result:
        """Retry `operation`, waiting through Redis outages of any length so that the training result is not lost."""
        for _ in range(_MAX_REDIS_ATTEMPTS):
            try:
                return await operation()
            except RedisError as error:
                reason = str(error).partition("\n")[0]
            while True:
                await asyncio.sleep(_RETRY_DELAY_SECONDS)
                with suppress(RedisError):
                    await self._check_ownership()
                    break
        raise UnavailableError(
            f"Redis is reachable, but the update failed {_MAX_REDIS_ATTEMPTS} times: {reason}"
        )

    async def _check_ownership(self) -> None:
        await check_format_version(self._client)
        if not await self._jobs.is_job_owner(self._snapshot):
            raise _JobOwnershipLostError

    async def _read_input(self) -> tuple[UpdateParameters, list[Recording]]:
        parts = await self._jobs.read_input(self._snapshot.job.job)
        await self._check_ownership()
        return deserialize_job_input(parts)

    async def _load_parent_model(
        self, parameters: UpdateParameters, recordings: Sequence[Recording]
    ) -> tuple[ParentVersion | None, Model] | None:
        """Return the parent version and its model, or None if that version was pruned during the read."""
        record = await self._models.find_record(parameters.model)
        parent_version = await find_parent_version(self._models, parameters, record)
        model = build_untrained_model(parameters, parent_version, recordings)
        if parent_version is not None:
            try:
                model = await self._models.load_model(parent_version.name, parent_version.version.version)
            except NotFoundError:
                return None
        return parent_version, model

    async def _commit_versions(
        self, parent_version: ParentVersion | None, pending_versions: Sequence[PendingVersion], job: Job
    ) -> bool:
        """Commit the versions and finish `job`. Return False if the active version changed during training."""
        parent_digest = (
            parent_version.version.digest if parent_version and parent_version.name == job.model else None
        )

        async def build_transaction() -> tuple[Transaction | None, int | None]:
            await self._check_ownership()
            # A full Redis rejects new updates, but an accepted update may still commit.
            transaction = self._snapshot.create_transaction()
            record = await self._models.find_record(job.model, transaction)
            if (record and record.get_version(None).digest) != parent_digest:
                return None, None
            record = await self._models.stage_versions(transaction, job.model, record, pending_versions)
            version = record.versions[-1].version
            await self._jobs.stage_completion(transaction, replace(job, version=version))
            return transaction, version

        if (version := await run_transaction(self._client, build_transaction)) is None:
            return False
        log.info("Stored version %d of model %s. %s", version, job.model, job.detail or "It is active.")
        return True

    def _train_versions(
        self,
        job: Job,
        parameters: UpdateParameters,
        parent_version: ParentVersion | None,
        model: Model,
        recordings: Sequence[Recording],
        on_progress: ProgressCallback,
    ) -> tuple[list[PendingVersion], Job]:
        job = replace(job, state="done", progress=1.0, promoted=True)
        parent_reference = str(parent_version) if parent_version else None
        if parameters.class_to_remove is not None:
            result = remove_class(model, parameters.class_to_remove, self._device)
            version = serialize_version(
                result.model, "removal", parent_reference, convert_recalls(result.recall)
            )
            return [version], _attach_recall(job, result)
        fork_versions = (
            [serialize_version(model, "fork", parent_reference, parent_version.version.recall)]
            if parent_version and parent_version.name != parameters.model
            else []
        )
        if not recordings:
            return fork_versions or [serialize_version(model, "update", parent_reference)], job
        result = update_model(model, recordings, self._device, on_progress)
        trained_version = serialize_version(
            result.model,
            "update",
            parent_reference,
            convert_recalls(result.recall),
            not_promoted=bool(result.regressions),
        )
        if not result.regressions:
            return [trained_version], _attach_recall(job, result)
        regression_summary = " ".join(map(str, result.regressions))
        detail = (
            "The new version was stored but not activated. "
            f"{regression_summary} Activate it if that is intended."
        )
        job = replace(
            job, promoted=False, detail=detail, regressions=tuple(map(convert_regression, result.regressions))
        )
        # A fork whose trained version is not promoted still needs an active version: the unmodified copy.
        return [*fork_versions, trained_version], _attach_recall(job, result)


def _attach_recall(job: Job, result: UpdateResult) -> Job:
    window_count = len(result.model.validation)
    measured_on = (
        f"the version's validation set: {window_count} windows held out by time and never trained on"
        if window_count
        else "nothing: the recordings were too few or too short to hold any windows out"
    )
    return replace(job, recall=convert_recalls(result.recall), measured_on=measured_on)
