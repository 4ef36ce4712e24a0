"""The update job queue in Redis. Any replica's trainer can claim a job, one job at a time per model.

A replica owns a job through a lease that it must keep renewing. Every write for the job requires its record
to be unchanged since the claim, which fences off a trainer that has lost the job.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import msgspec
from msgspec.structs import replace

from rotorwatch.service.errors import BusyError, ConflictError, NotFoundError
from rotorwatch.service.identifiers import get_model_name
from rotorwatch.service.store import job_inputs, keys
from rotorwatch.service.store.connection import RedisClient
from rotorwatch.service.store.transactions import run_transaction
from rotorwatch.streams.contract.jobs import Job
from rotorwatch.streams.redis.transaction import Transaction

MAX_WAITING_JOBS = 100
MAX_WAITING_BYTES = 1 << 30
MAX_FINISHED_JOBS = 1_000
JOB_OUTCOME_NAMES = ("promoted", "held_back", "failed")
_MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class JobSnapshot:
    """A job and its stored bytes, which serve as the precondition of writes."""

    job: Job
    raw: bytes

    @classmethod
    def from_bytes(cls, raw: bytes) -> Self:
        return cls(msgspec.json.decode(raw, type=Job), raw)

    def create_transaction(self) -> Transaction:
        transaction = Transaction(allow_oom=True)
        transaction.add_precondition(self.raw, "HGET", keys.JOBS, self.job.job)
        return transaction


class JobStore:
    def __init__(self, client: RedisClient, lease_seconds: float) -> None:
        self._client = client
        self._lease_arguments = ("PX", round(lease_seconds * 1000))

    async def submit_job(self, job: Job, input_parts: Sequence[bytes]) -> None:
        """Queue `job` with its input, unless a job with the same id exists."""
        job = replace(job, input_bytes=sum(map(len, input_parts)))
        await self._check_capacity(job)
        async with job_inputs.upload_job_input(self._client, input_parts) as upload:
            await run_transaction(self._client, partial(self._build_submission, job, upload))

    async def find_job(self, job_id: str) -> Job | None:
        jobs = await self._attach_progress(await _read_snapshots(self._client, [job_id]))
        return jobs[0] if jobs else None

    async def get_job(self, job_id: str) -> Job:
        if (job := await self.find_job(job_id)) is None:
            raise _build_unknown_job_error(job_id)
        return job

    async def list_recent_jobs(self, finished_count: int) -> list[Job]:
        """Return the unfinished jobs, then the last `finished_count` finished jobs, newest first."""
        unfinished_ids = await self._client.lrange(keys.JOB_QUEUE, 0, -1)
        finished_ids = await self._client.lrange(keys.FINISHED_JOBS, 0, finished_count - 1)
        job_ids = list(dict.fromkeys([*unfinished_ids[::-1], *finished_ids]))
        return await self._attach_progress(await _read_snapshots(self._client, job_ids))

    async def list_unfinished_jobs(self) -> list[JobSnapshot]:
        """Return the queued and running jobs, oldest first."""
        snapshots = await _read_snapshots(self._client, await self._client.lrange(keys.JOB_QUEUE, 0, -1))
        return [snapshot for snapshot in snapshots if not snapshot.job.is_finished]

    async def get_outcome_counts(self) -> dict[str, int]:
        counts = await self._client.hmget(keys.JOB_OUTCOMES, JOB_OUTCOME_NAMES)
        return {outcome: int(count or 0) for outcome, count in zip(JOB_OUTCOME_NAMES, counts, strict=True)}

    async def claim_job(self) -> JobSnapshot | None:
        """Claim the oldest unleased job that has no earlier job for its model or its fork source."""
        earlier_models: set[str] = set()
        for snapshot in await self.list_unfinished_jobs():
            job, transaction = snapshot.job, snapshot.create_transaction()
            is_blocked = job.model in earlier_models or get_model_name(job.source) in earlier_models
            earlier_models.add(job.model)
            if is_blocked:
                continue
            transaction.add_precondition(0, "EXISTS", keys.get_job_lease_key(job.job))
            if job.attempts >= _MAX_ATTEMPTS:
                reason = (
                    f"Training was interrupted {job.attempts} times. "
                    "Check the log and the available memory, then retry."
                )
                await self._stage_failure(transaction, job, reason)
                await transaction.commit(self._client)
                continue
            job = replace(job, state="running", started=time.time(), attempts=job.attempts + 1)
            claimed_snapshot = JobSnapshot(job, msgspec.json.encode(job))
            transaction.add_command("HSET", keys.JOBS, job.job, claimed_snapshot.raw)
            transaction.add_command("SET", keys.get_job_lease_key(job.job), 0, *self._lease_arguments)
            if await transaction.commit(self._client):
                return claimed_snapshot
        return None

    async def wait_for_notification(self, timeout_seconds: float) -> None:
        await self._client.blpop([keys.JOB_NOTIFICATIONS], timeout_seconds)

    async def read_input(self, job_id: str) -> list[bytes]:
        return await job_inputs.read_job_input(self._client, job_id)

    async def is_job_owner(self, snapshot: JobSnapshot) -> bool:
        """Return whether the job is unchanged since `snapshot`. Raises the errors that a write for it would raise."""
        return await snapshot.create_transaction().commit(self._client)

    async def renew_lease(self, snapshot: JobSnapshot, progress: float) -> bool:
        """Extend the lease and store `progress`. Return False if the job was canceled or taken over."""
        transaction = snapshot.create_transaction()
        transaction.add_command(
            "SET", keys.get_job_lease_key(snapshot.job.job), progress, *self._lease_arguments
        )
        return await transaction.commit(self._client)

    async def fail_job(self, snapshot: JobSnapshot, detail: str) -> bool:
        """Mark the job as failed. Return False if it was canceled or taken over first."""

        async def build_transaction() -> tuple[Transaction | None, bool]:
            if not await self.is_job_owner(snapshot):
                return None, False
            return await self._build_failure(snapshot, detail), True

        return await run_transaction(self._client, build_transaction)

    async def requeue_job(self, snapshot: JobSnapshot, *, interrupted: bool) -> None:
        """Return an owned job to the queue. The attempt counts only if `interrupted`, not on a clean shutdown."""
        job = replace(
            snapshot.job, state="queued", started=None, attempts=snapshot.job.attempts - (not interrupted)
        )
        transaction = snapshot.create_transaction()
        transaction.add_command("HSET", keys.JOBS, job.job, msgspec.json.encode(job))
        transaction.add_command("DEL", keys.get_job_lease_key(job.job))
        _notify_workers(transaction)
        await transaction.commit(self._client)

    async def cancel_job(self, job_id: str) -> Job:
        async def build_transaction() -> tuple[Transaction, None]:
            if not (snapshots := await _read_snapshots(self._client, [job_id])):
                raise _build_unknown_job_error(job_id)
            if snapshots[0].job.is_finished:
                raise ConflictError("The job has already finished. Activate an earlier version to undo it.")
            return await self._build_failure(snapshots[0], "The job was canceled."), None

        await run_transaction(self._client, build_transaction)
        return await self.get_job(job_id)

    async def stage_completion(self, transaction: Transaction, job: Job) -> None:
        outcome = "failed" if job.state == "failed" else "promoted" if job.promoted else "held_back"
        for evicted_id in await self._client.lrange(keys.FINISHED_JOBS, MAX_FINISHED_JOBS - 1, -1):
            # Without this precondition, a job just resubmitted under the same id would be deleted.
            transaction.add_precondition(1, "LPOS", keys.FINISHED_JOBS, evicted_id, "COUNT", 1)
            transaction.add_command("HDEL", keys.JOBS, evicted_id)
            transaction.add_command("LREM", keys.FINISHED_JOBS, -1, evicted_id)
        transaction.add_command(
            "HSET", keys.JOBS, job.job, msgspec.json.encode(replace(job, finished=time.time()))
        )
        transaction.add_command("LREM", keys.JOB_QUEUE, 1, job.job)
        transaction.add_command("LPUSH", keys.FINISHED_JOBS, job.job)
        transaction.add_command("DEL", keys.get_job_input_key(job.job), keys.get_job_lease_key(job.job))
        transaction.add_command("HINCRBY", keys.JOB_OUTCOMES, outcome, 1)

    async def _check_capacity(self, job: Job) -> int:
        """Return the queue length. Raise `BusyError` if `job` would exceed the queue's count or byte limit."""
        queued_ids = await self._client.lrange(keys.JOB_QUEUE, 0, -1)
        waiting_bytes = sum(
            snapshot.job.input_bytes for snapshot in await _read_snapshots(self._client, queued_ids)
        )
        if len(queued_ids) >= MAX_WAITING_JOBS or waiting_bytes + job.input_bytes > MAX_WAITING_BYTES:
            raise BusyError(
                f"The update queue is full ({len(queued_ids)} jobs). Retry when some have finished."
            )
        return len(queued_ids)

    async def _build_submission(
        self, job: Job, upload: job_inputs.JobInputUpload
    ) -> tuple[Transaction | None, None]:
        if await self._client.hexists(keys.JOBS, job.job):
            return None, None
        transaction = Transaction(allow_oom=True)  # the upload has already allocated the memory
        transaction.add_precondition(0, "HEXISTS", keys.JOBS, job.job)
        transaction.add_precondition(await self._check_capacity(job), "LLEN", keys.JOB_QUEUE)
        await upload.stage_attach_to_job(transaction, job.job)
        transaction.add_command("HSET", keys.JOBS, job.job, msgspec.json.encode(job))
        transaction.add_command("RPUSH", keys.JOB_QUEUE, job.job)
        _notify_workers(transaction)
        return transaction, None

    async def _build_failure(self, snapshot: JobSnapshot, detail: str) -> Transaction:
        transaction = snapshot.create_transaction()
        await self._stage_failure(transaction, snapshot.job, detail)
        return transaction

    async def _stage_failure(self, transaction: Transaction, job: Job, detail: str) -> None:
        await self.stage_completion(transaction, replace(job, state="failed", promoted=False, detail=detail))

    async def _attach_progress(self, snapshots: Sequence[JobSnapshot]) -> list[Job]:
        jobs = [snapshot.job for snapshot in snapshots]
        for index, job in enumerate(jobs):
            if job.state == "running":
                progress = await self._client.get(keys.get_job_lease_key(job.job))
                jobs[index] = replace(job, progress=float(progress or 0))
        return jobs


async def find_dependent_jobs(client: RedisClient, model_name: str, transaction: Transaction) -> list[str]:
    """Return the unfinished jobs that train or fork the model. `transaction` fails if another job is queued first."""
    queued_ids = await client.lrange(keys.JOB_QUEUE, 0, -1)
    transaction.add_precondition(queued_ids[-1] if queued_ids else None, "LINDEX", keys.JOB_QUEUE, -1)
    jobs = [snapshot.job for snapshot in await _read_snapshots(client, queued_ids)]
    return [
        job.job
        for job in jobs
        if not job.is_finished and model_name in (job.model, get_model_name(job.source))
    ]


def _build_unknown_job_error(job_id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no job {job_id[:80]!r}. Only the last {MAX_FINISHED_JOBS} finished jobs are retained."
    )


async def _read_snapshots(client: RedisClient, job_ids: Sequence[str | bytes]) -> list[JobSnapshot]:
    raw_jobs = await client.hmget(keys.JOBS, job_ids) if job_ids else ()
    return [JobSnapshot.from_bytes(raw) for raw in raw_jobs if raw is not None]


def _notify_workers(transaction: Transaction) -> None:
    transaction.add_command("LPUSH", keys.JOB_NOTIFICATIONS, 1)
    transaction.add_command("LTRIM", keys.JOB_NOTIFICATIONS, 0, 0)
