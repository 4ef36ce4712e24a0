import asyncio

import pytest

from rotorwatch.streams.redis import consumer as consumer_module
from rotorwatch.streams.redis import keys
from rotorwatch.streams.redis.commit_order import CommitOrder
from rotorwatch.streams.redis.consumer import Backlog, Consumer
from rotorwatch.streams.redis.transaction import Transaction
from tests.support.async_runner import run_async_test


async def add_captures(client, count, size_bytes=10):
    pipeline = client.pipeline()
    for _ in range(count):
        pipeline.xadd(keys.CAPTURE_STREAM, {keys.CAPTURE_FIELD: bytes(size_bytes)})
    return [entry_id.decode() for entry_id in await pipeline.execute()]


async def read_entries(consumer, count):
    entries = []
    while len(entries) < count:
        entries += await consumer.read_entries(0.01)
    return entries


async def commit_results(client, consumer, entries):
    transaction = Transaction()
    consumer.publish_results(transaction, entries, [b"{}"] * len(entries))
    return await transaction.commit(client)


async def list_result_ids(client):
    return [fields[b"id"].decode() for _, fields in await client.xrange(keys.RESULT_STREAM)]


@run_async_test
async def test_captures_sent_before_consumer_are_processed_once_and_deleted(client):
    consumer = Consumer(client)
    assert await consumer.get_backlog() == Backlog(0, None, 0)
    entry_ids = await add_captures(client, 5)
    entries = await read_entries(consumer, 5)
    assert await consumer.get_backlog() == Backlog(5, entries[0].enqueue_time, 0)
    assert await commit_results(client, consumer, entries)
    assert not await commit_results(client, consumer, entries)
    assert await list_result_ids(client) == entry_ids
    assert await consumer.get_backlog() == Backlog(0, None, 0)


@run_async_test
async def test_claimed_capture_cannot_be_committed_by_previous_owner(client):
    slow_consumer, other_consumer = Consumer(client), Consumer(client)
    entry_ids = await add_captures(client, 2)
    entries = await read_entries(slow_consumer, 2)
    assert await other_consumer.claim_stale_entry(600) is None
    assert await other_consumer.claim_stale_entry(0, before_entry=entries[0]) is None
    claimed = await other_consumer.claim_stale_entry(0)
    assert (claimed.id, claimed.delivery_count) == (entry_ids[0], 2)
    await slow_consumer.renew_claim(entries)
    assert not await slow_consumer.owns_entries(entries)
    assert not await commit_results(client, slow_consumer, entries)
    assert await commit_results(client, other_consumer, [claimed])
    assert await list_result_ids(client) == entry_ids[:1]


@run_async_test
async def test_renew_claim_prevents_takeover_without_counting_delivery(client):
    consumer, other_consumer = Consumer(client), Consumer(client)
    entry_ids = await add_captures(client, 1)
    entries = await read_entries(consumer, 1)
    (pending,) = await client.xpending_range(keys.CAPTURE_STREAM, keys.CONSUMER_GROUP, "-", "+", 1)
    await client.xclaim(
        keys.CAPTURE_STREAM,
        keys.CONSUMER_GROUP,
        pending["consumer"],
        0,
        entry_ids,
        idle=700_000,
        justid=True,
    )
    await consumer.renew_claim(entries)
    assert await other_consumer.claim_stale_entry(600) is None
    assert (await other_consumer.claim_stale_entry(0)).delivery_count == 2


@run_async_test
async def test_batch_waits_only_for_earlier_entries_that_may_share_its_sensor(client):
    consumer, order = Consumer(client), CommitOrder(client)
    await add_captures(client, 5)
    entries = await read_entries(consumer, 5)
    first, second, last = entries[:2], entries[2:4], entries[4:]
    assert await order.wait_for_earlier_entries(first, {"a"}, 0)
    await order.declare_batch(first, {"a"})
    assert not await order.wait_for_earlier_entries(last, {"c"}, 0), "the second batch is undeclared"
    await order.declare_batch(second, {"b"})
    assert [await order.wait_for_earlier_entries(last, {sensor}, 0) for sensor in "abc"] == [
        False,
        False,
        True,
    ]

    waiting_task = asyncio.create_task(order.wait_for_earlier_entries(last, {"b"}, 600))
    assert await commit_results(client, consumer, first)
    assert not await order.wait_for_earlier_entries(last, {"b"}, 0)
    assert not waiting_task.done()
    assert await commit_results(client, consumer, second)
    assert await waiting_task


@run_async_test
async def test_trimmed_captures_count_as_lost_only_when_unrecoverable(client):
    live_consumer, dead_consumer = Consumer(client), Consumer(client)
    await add_captures(client, 6)
    pending_entries = await read_entries(live_consumer, 1)
    await read_entries(dead_consumer, 1)
    await client.xtrim(keys.CAPTURE_STREAM, 1, approximate=False)
    assert (await live_consumer.get_backlog()).lost_count == 3
    assert await commit_results(client, live_consumer, pending_entries)
    assert (await live_consumer.get_backlog()).lost_count == 3
    assert await live_consumer.claim_stale_entry(0) is None
    assert (await live_consumer.get_backlog()).lost_count == 4


@run_async_test
async def test_backlog_is_bounded_by_bytes_and_count(client):
    consumer, entry_ids = Consumer(client), await add_captures(client, 100, 10_000)
    await client.config_set("maxmemory", 1)  # trimming must also work when Redis is full
    try:
        await consumer.trim_backlog(200_000)
    finally:
        await client.config_set("maxmemory", 0)
    assert 100_000 < await client.memory_usage(keys.CAPTURE_STREAM, samples=0) <= 210_000
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "MAX_BACKLOG", 3)
        await consumer.trim_backlog(200_000)
    assert [entry.id for entry in await read_entries(consumer, 3)] == entry_ids[-3:]
    assert (await consumer.get_backlog()).lost_count == 97


@run_async_test
async def test_results_and_dead_letters_are_bounded(client):
    consumer, entry_ids = Consumer(client), await add_captures(client, 8, 10_000)
    entries, transaction = await read_entries(consumer, 8), Transaction()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "MAX_RESULTS", 5)
        patch.setattr(keys, "MAX_DEAD_LETTERS", 2)
        for entry in entries:
            consumer.add_dead_letter(transaction, entry, "poison")
        consumer.publish_results(transaction, entries, [b"{}"] * 8)
    assert await transaction.commit(client)
    assert await list_result_ids(client) == entry_ids[-5:]
    dead_letters = await client.xrange(keys.DEAD_LETTER_STREAM)
    assert [len(fields[b"capture"]) for _, fields in dead_letters] == [4096] * 2


@run_async_test
async def test_idle_consumers_are_removed_unless_entries_are_pending(client):
    finished_consumer, pending_consumer = Consumer(client), Consumer(client)
    await add_captures(client, 2)
    assert await commit_results(client, finished_consumer, await read_entries(finished_consumer, 1))
    entries = await read_entries(pending_consumer, 1)
    await asyncio.sleep(0.01)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(consumer_module, "_CONSUMER_IDLE_TIMEOUT_MS", 1)
        await finished_consumer.trim_backlog(1 << 20)
    assert len(await client.xinfo_consumers(keys.CAPTURE_STREAM, keys.CONSUMER_GROUP)) == 1
    assert await pending_consumer.owns_entries(entries)
