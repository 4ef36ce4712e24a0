"""The optimistic retry loop, on a real Redis."""

import asyncio

import pytest

from rotorwatch.service.errors import map_error_to_response
from rotorwatch.service.store import transactions
from rotorwatch.streams.redis.transaction import Transaction
from tests.support.async_runner import run_async_test


@run_async_test
async def test_run_transaction_concurrent_increments_all_commit(client):
    async def build_increment():
        transaction, raw_count = Transaction(), await client.get("count")
        transaction.add_precondition(raw_count, "GET", "count")
        transaction.add_command("SET", "count", int(raw_count or 0) + 1)
        return transaction, int(raw_count or 0)

    results = await asyncio.gather(
        *(transactions.run_transaction(client, build_increment) for _ in range(40))
    )
    assert sorted(results) == list(range(40))


@run_async_test
async def test_run_transaction_persistent_conflict_ends_in_503(client, monkeypatch):
    monkeypatch.setattr(transactions, "MAX_ATTEMPTS", 6)
    attempts = []

    async def build_conflict():
        attempts.append(transaction := Transaction())
        transaction.add_precondition(1, "EXISTS", "missing")
        return transaction, None

    with pytest.raises(transactions.UnavailableError) as error_info:
        await transactions.run_transaction(client, build_conflict)
    assert (map_error_to_response(error_info.value)[0], len(attempts)) == (503, 6)
