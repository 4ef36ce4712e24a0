"""A background task that retries after errors and reports its liveness."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from redis.exceptions import OutOfMemoryError, ReadOnlyError, RedisError, ResponseError

from rotorwatch.models.errors import InputError

log = logging.getLogger(__name__)

_RETRY_DELAY_SECONDS = 0.25
_ERROR_BACKOFF_SECONDS = 2.0


class PeriodicTask:
    """Calls `step` repeatedly. `is_alive` is false after a failed step, or while a step exceeds `step_timeout`.

    A Redis outage does not count as a failure.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], Awaitable[object]],
        interval_seconds: float,
        step_timeout: float = math.inf,
    ) -> None:
        self.name, self._step = name, step
        self._interval_seconds, self._step_timeout = interval_seconds, step_timeout
        self._stop_event = asyncio.Event()
        self._has_failed = False
        self._last_error: str | None = None
        self._step_start_time = time.monotonic()
        self._task = asyncio.create_task(self._run_loop(), name=name)

    @property
    def is_alive(self) -> bool:
        return not (
            self._has_failed
            or self._task.done()
            or time.monotonic() - self._step_start_time > self._step_timeout
        )

    async def stop(self, timeout: float = 0.0) -> None:
        """Stop the task, allowing the current step `timeout` seconds to finish."""
        self._stop_event.set()
        await asyncio.wait([self._task], timeout=timeout)
        while self._task.cancel():  # repeated, because Python 3.11's wait_for can swallow a cancellation
            await asyncio.wait([self._task], timeout=_RETRY_DELAY_SECONDS)

    async def _run_loop(self) -> None:
        while not self._stop_event.is_set():
            self._step_start_time, delay_seconds = time.monotonic(), self._interval_seconds
            try:
                await self._step()
            except (RedisError, InputError) as error:
                delay_seconds = max(delay_seconds, _RETRY_DELAY_SECONDS)
                self._record_error(error)
            except Exception:
                log.exception("Task %s failed and will be retried", self.name)
                self._has_failed, delay_seconds = True, _ERROR_BACKOFF_SECONDS
            else:
                if self._last_error is not None:
                    log.info("Task %s reconnected to Redis", self.name)
                self._has_failed, self._last_error = False, None
            if delay_seconds:
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay_seconds):
                        await self._stop_event.wait()

    def _record_error(self, error: Exception) -> None:
        message = str(error).partition("\n")[0]
        is_rejected = _is_command_rejected(error)
        # One rejection may be a race, for example with a flush. The same rejection twice is a persistent
        # failure.
        self._has_failed = is_rejected and message == self._last_error
        if self._last_error is None or (is_rejected and message != self._last_error):
            log.warning("Task %s is waiting for Redis: %s", self.name, message)
        self._last_error = message


def _is_command_rejected(error: Exception) -> bool:
    """Return whether a healthy Redis rejected the command: wrong key type, missing ACL permission or newer format."""
    if isinstance(error, OutOfMemoryError | ReadOnlyError) or str(error).startswith(("MISCONF", "BUSY")):
        return False
    return isinstance(error, ResponseError | InputError)
