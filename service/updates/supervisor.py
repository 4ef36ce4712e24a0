"""The trainer's supervisor in the service process. It claims jobs, dispatches them and renews their leases.

Leases are renewed here because the trainer runs at low priority, and one long call can stall all its threads.
"""

import asyncio
import json
import logging
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from redis.exceptions import RedisError

from rotorwatch.service.settings import Settings
from rotorwatch.service.store.jobs import JobSnapshot, JobStore
from rotorwatch.service.supervision.process import RESTART_DELAY_SECONDS

log = logging.getLogger(__name__)

TRAINER_COMMAND = (sys.executable, "-P", "-m", "rotorwatch.service.updates.trainer")

_POLL_INTERVAL_SECONDS = 0.25
_HEARTBEAT_TIMEOUT_SECONDS = 120.0


class _TrainerProcess:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._socket, child_socket = socket.socketpair()
        with child_socket:
            # A separate process group keeps Ctrl-C from reaching the trainer before the service has drained.
            self._process = subprocess.Popen(
                command, stdin=child_socket.fileno(), env=environment, process_group=0
            )
        self._socket.setblocking(False)
        self.progress = 0.0
        self.last_message_time: float | None = None

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    async def run_job(self, snapshot: JobSnapshot) -> str | None:
        """Return the job's failure reason, or None. Raise `OSError` if the process exits or its heartbeat times out."""
        partial_line, self.progress = b"", 0.0
        await asyncio.get_running_loop().sock_sendall(self._socket, snapshot.raw + b"\n")
        while chunk := await self._receive_chunk():
            self.last_message_time = time.monotonic()
            *lines, partial_line = (partial_line + chunk).split(b"\n")
            for message in map(json.loads, lines):
                if message is None or isinstance(message, str):
                    return message
                self.progress = message
        raise ConnectionResetError

    async def kill_process(self) -> None:
        self._process.kill()
        self._socket.close()
        while self.exit_code is None:
            await asyncio.sleep(0.01)

    async def _receive_chunk(self) -> bytes:
        async with asyncio.timeout(_HEARTBEAT_TIMEOUT_SECONDS):
            return await asyncio.get_running_loop().sock_recv(self._socket, 1 << 16)


class TrainerSupervisor:
    def __init__(
        self,
        jobs: JobStore,
        settings: Settings,
        environment: Mapping[str, str],
        command: Sequence[str] = TRAINER_COMMAND,
    ) -> None:
        self._jobs, self._settings = jobs, settings
        self._spawn_trainer = partial(_TrainerProcess, command, environment)
        self._trainer = self._spawn_trainer()
        self._current_job: JobSnapshot | None = None

    @property
    def is_alive(self) -> bool:
        return self._trainer.exit_code is None

    async def process_next_job(self) -> None:
        """Run one job, or wait up to a second for one."""
        trainer = self._trainer
        if trainer.exit_code is not None:
            log.error("The trainer exited with status %s and will be restarted", trainer.exit_code)
            await asyncio.sleep(RESTART_DELAY_SECONDS)
            await self._restart_trainer()
        elif (
            trainer.last_message_time
            and time.monotonic() - trainer.last_message_time > self._settings.trainer_idle_seconds
        ):
            await self._restart_trainer()  # only exiting frees the memory of torch and of large jobs
        elif snapshot := await self._jobs.claim_job():
            self._current_job = snapshot
            await self._supervise_job(snapshot)
            self._current_job = None
        else:
            await self._jobs.wait_for_notification(4 * _POLL_INTERVAL_SECONDS)

    async def close(self) -> None:
        """Kill the trainer and requeue its current job, if any. Call this after the last `process_next_job`."""
        await self._trainer.kill_process()
        if self._current_job is not None:
            with suppress(RedisError):
                await self._jobs.requeue_job(self._current_job, interrupted=False)

    async def _supervise_job(self, snapshot: JobSnapshot) -> None:
        job_task = asyncio.create_task(self._trainer.run_job(snapshot))
        try:
            while not (await asyncio.wait([job_task], timeout=self._renewal_interval_seconds))[0]:
                if await self._has_lost_lease(snapshot):
                    break
        finally:
            job_task.cancel()
            await asyncio.wait([job_task])
        if job_task.cancelled():
            await self._restart_trainer()
            return
        try:
            failure_reason = job_task.result()
        except OSError:
            log.error("The trainer exited or timed out during job %s", snapshot.job.job)
            await self._trainer.kill_process()
            await self._jobs.requeue_job(snapshot, interrupted=True)
        else:
            if failure_reason is not None:
                log.warning("Job %s for %s failed: %s", snapshot.job.job, snapshot.job.model, failure_reason)
                await self._jobs.fail_job(snapshot, failure_reason)

    @property
    def _renewal_interval_seconds(self) -> float:
        return min(_POLL_INTERVAL_SECONDS, self._settings.takeover_seconds / 4)

    async def _has_lost_lease(self, snapshot: JobSnapshot) -> bool:
        """Renew the lease. Return True if the job was canceled or taken over, rather than completed by this trainer."""
        with suppress(RedisError):
            if not await self._jobs.renew_lease(snapshot, self._trainer.progress):
                job = await self._jobs.find_job(snapshot.job.job)
                return job is None or (job.state, job.started) != ("done", snapshot.job.started)
        return False

    async def _restart_trainer(self) -> None:
        previous_trainer, self._trainer = self._trainer, self._spawn_trainer()
        await previous_trainer.kill_process()
