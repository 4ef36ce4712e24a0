"""Optimistic concurrency: rebuild and retry a transaction until its preconditions hold."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from rotorwatch.service.errors import UnavailableError
from rotorwatch.service.store.connection import RedisClient
from rotorwatch.streams.redis.transaction import Transaction

Result = TypeVar("Result")

MAX_ATTEMPTS = 250
# A few conflicts are normal, such as two replicas' batches with a sensor in common, and get no delay.
_IMMEDIATE_RETRY_COUNT = 3
_INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.001, 0.25


async def run_transaction(
    client: RedisClient, build_transaction: Callable[[], Awaitable[tuple[Transaction | None, Result]]]
) -> Result:
    """Commit the transaction that `build_transaction` returns, and return the result paired with it.

    `build_transaction` is called for each attempt, and must read the current state each time. It returns None
    as the transaction if there is nothing to commit. Raises `UnavailableError` after `MAX_ATTEMPTS` conflicts.
    """
    backoff_seconds = _INITIAL_BACKOFF_SECONDS
    for attempt in range(MAX_ATTEMPTS):
        if attempt > _IMMEDIATE_RETRY_COUNT:
            await asyncio.sleep(random.uniform(0, backoff_seconds))
            backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)
        transaction, result = await build_transaction()
        if transaction is None or await transaction.commit(client):
            return result
    raise UnavailableError(f"The write conflicted with concurrent writes {MAX_ATTEMPTS} times. Try again.")
