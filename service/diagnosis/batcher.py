"""Adaptive batching: each batch takes the pending items, without waiting for more."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Runs one batch at a time, in arrival order. `process_batch` returns one result per item."""

    def __init__(self, process_batch: Callable[[list[Item]], Awaitable[list[Result]]], max_size: int) -> None:
        self._process_batch = process_batch
        self._max_size = max_size
        self._pending: deque[tuple[list[Item], int, asyncio.Future[list[Result]]]] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._last_future: asyncio.Future[list[Result]] | None = None

    def submit_items(self, items: list[Item], size: int) -> asyncio.Future[list[Result]]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[list[Result]] = loop.create_future()
        self._pending.append((items, size, future))
        self._last_future = future
        if self._worker is None:
            self._worker = loop.create_task(self._drain_queue())
        return future

    async def wait_for_pending_items(self) -> None:
        if self._last_future:
            await asyncio.wait([self._last_future])

    async def _drain_queue(self) -> None:
        try:
            while self._pending:
                # Yield to the event loop once, so that responses are sent and received requests join the
                # batch.
                await asyncio.sleep(0)
                await self._run_batch()
        finally:
            self._worker = self._last_future = None

    async def _run_batch(self) -> None:
        batch = [self._pending.popleft()]
        remaining_size = self._max_size - batch[0][1]
        while self._pending and (remaining_size := remaining_size - self._pending[0][1]) >= 0:
            batch.append(self._pending.popleft())
        try:
            results = await self._process_batch([item for items, _, _ in batch for item in items])
        except Exception as error:
            for _, _, future in batch:
                if not future.done():
                    future.set_exception(error)
            return
        start = 0
        for items, _, future in batch:
            if not future.done():
                future.set_result(results[start : start + len(items)])
            start += len(items)
