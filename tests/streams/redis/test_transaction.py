import asyncio

import pytest
from redis.exceptions import OutOfMemoryError

from rotorwatch.streams.redis.transaction import Transaction
from tests.support.async_runner import run_async_test


@run_async_test
async def test_transaction_preserves_arbitrary_bytes_and_text(client):
    transaction, values = Transaction(), [bytes(range(256)), b"", 'é "\\ \x00 💥', "7", 2**60, 0.1]
    transaction.add_command("RPUSH", "list", *values)
    assert await transaction.commit(client)
    expected = [value if isinstance(value, bytes) else str(value).encode() for value in values]
    assert await client.lrange("list", 0, -1) == expected


@pytest.mark.parametrize(
    ("expected_reply", "command", "should_commit"),
    [
        (b"\xff", ("HGET", "hash", "field"), True),
        (b"\xfe", ("HGET", "hash", "field"), False),
        (None, ("HGET", "hash", "field"), False),
        (None, ("HGET", "hash", "other"), True),
        (0, ("EXISTS", "hash"), False),
        (2, ("HGETALL", "hash"), True),
    ],
)
@run_async_test
async def test_transaction_commits_only_if_all_preconditions_hold(
    client, expected_reply, command, should_commit
):
    await client.hset("hash", "field", b"\xff")
    transaction = Transaction()
    transaction.add_command("SET", "first", 1)
    transaction.add_precondition(1, "EXISTS", "hash")
    transaction.add_precondition(expected_reply, *command)
    transaction.add_command("SET", "second", 1)
    assert await transaction.commit(client) is should_commit
    assert await client.exists("first", "second") == 2 * should_commit


@run_async_test
async def test_concurrent_transactions_lose_no_updates(client):
    async def increment_counter():
        while True:
            transaction, current_count = Transaction(), await client.get("count")
            transaction.add_precondition(current_count, "GET", "count")
            transaction.add_command("SET", "count", int(current_count or 0) + 1)
            if await transaction.commit(client):
                return

    await asyncio.gather(*(increment_counter() for _ in range(20)))
    assert await client.get("count") == b"20"


@run_async_test
async def test_transaction_out_of_memory_is_atomic(client):
    await client.set("old", 1)
    transactions = [Transaction(), Transaction(allow_oom=True)]
    for transaction in transactions:
        transaction.add_command("DEL", "old")
        transaction.add_command("SET", "new", 1)
    await client.config_set("maxmemory", 1)
    try:
        with pytest.raises(OutOfMemoryError):
            await transactions[0].commit(client)
        assert await client.keys() == [b"old"]
        assert await transactions[1].commit(client)
        assert await client.keys() == [b"new"]
    finally:
        await client.config_set("maxmemory", 0)
