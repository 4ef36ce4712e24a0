"""One member of the capture stream's consumer group.

An entry is deleted in the transaction that publishes its result. Each entry therefore takes effect exactly
once, the stream length is the backlog, and any entry removed without being handled counts as lost.
"""

import secrets
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import ResponseError

from rotorwatch.streams.redis import keys
from rotorwatch.streams.redis.transaction import Transaction

_MAX_BATCH_BYTES = 4 << 20
_MAX_BATCH_ENTRIES = 512
_MAX_DEAD_LETTER_BYTES = 4096
_CONSUMER_IDLE_TIMEOUT_MS = 600_000

# A Lua script, because the XINFO reply contains two complete captures. An entry trimmed while pending may
# still produce a result, so it counts as lost only when no longer pending: the lost count must be monotonic.
_BACKLOG_SCRIPT = f"""#!lua flags=no-cluster,no-writes
if redis.call('EXISTS', KEYS[1]) == 0 then return {{0, '', 0}} end
local reply, info = redis.call('XINFO', 'STREAM', KEYS[1]), {{}}
for i = 1, #reply, 2 do info[reply[i]] = reply[i + 1] end
local first_id = info['length'] > 0 and info['first-entry'][1]
local range_end = first_id and '(' .. first_id or '+'
local trimmed_pending = redis.pcall('XPENDING', KEYS[1], ARGV[1], '-', range_end, {keys.MAX_BACKLOG})
local handled_count = tonumber(redis.call('GET', KEYS[2]) or 0)
return {{info['length'], first_id or '', info['entries-added'] - info['length'] - handled_count - #trimmed_pending}}
"""


@dataclass(slots=True)
class StreamEntry:
    id: str
    message: bytes
    delivery_count: int = 1

    @property
    def enqueue_time(self) -> float:
        """Unix seconds at which Redis added the entry. Entries within one millisecond get distinct values."""
        milliseconds, _, sequence = self.id.partition("-")
        return int(milliseconds) / 1e3 + int(sequence) / 1e6


@dataclass(frozen=True)
class Backlog:
    capture_count: int
    oldest_enqueue_time: float | None
    lost_count: int


class Consumer:
    def __init__(self, client: Redis) -> None:
        self._client: Any = client
        self._name = secrets.token_hex(6)
        self._read_batch_size = 1

    async def read_entries(self, timeout_seconds: float) -> list[StreamEntry]:
        """Read the available new entries, up to about `_MAX_BATCH_BYTES` as estimated from the previous read."""
        reply = await self._execute_group_command(
            self._client.xreadgroup(
                keys.CONSUMER_GROUP,
                self._name,
                {keys.CAPTURE_STREAM: ">"},
                self._read_batch_size,
                round(timeout_seconds * 1000),
            )
        )
        entries = [_parse_entry(*raw_entry) for _, raw_entries in reply for raw_entry in raw_entries]
        if entries:
            max_message_bytes = max(len(entry.message) for entry in entries)
            self._read_batch_size = min(_MAX_BATCH_ENTRIES, _MAX_BATCH_BYTES // (max_message_bytes + 1) or 1)
        return entries

    async def claim_stale_entry(
        self, min_idle_seconds: float, before_entry: StreamEntry | None = None
    ) -> StreamEntry | None:
        """Claim one entry idle for `min_idle_seconds`. Only one, so that a poison message affects no other entry."""
        min_idle_ms = round(min_idle_seconds * 1000)
        end_id = "+" if before_entry is None else f"({before_entry.id}"
        while stale_entries := await self._execute_group_command(
            self._client.xpending_range(
                keys.CAPTURE_STREAM, keys.CONSUMER_GROUP, "-", end_id, 1, idle=min_idle_ms
            )
        ):
            entry_ids = [stale_entries[0]["message_id"]]
            # Claiming a trimmed entry returns nothing and drops it from the pending list.
            for entry_id, fields in await self._client.xclaim(
                keys.CAPTURE_STREAM, keys.CONSUMER_GROUP, self._name, min_idle_ms, entry_ids
            ):
                return _parse_entry(entry_id, fields, stale_entries[0]["times_delivered"] + 1)
        return None

    def publish_results(
        self, transaction: Transaction, entries: Sequence[StreamEntry], results: Sequence[bytes]
    ) -> None:
        """Stage one result for each of the consecutive `entries`, conditional on this consumer still owning them."""
        entry_ids = self._require_ownership(transaction, entries)
        for entry_id, result in zip(entry_ids, results, strict=True):
            transaction.add_command(
                "XADD", keys.RESULT_STREAM, "*", keys.ID_FIELD, entry_id, keys.RESULT_FIELD, result
            )
        transaction.add_command("XTRIM", keys.RESULT_STREAM, "MAXLEN", keys.MAX_RESULTS)
        transaction.add_command("XACK", keys.CAPTURE_STREAM, keys.CONSUMER_GROUP, *entry_ids)
        transaction.add_command("XDEL", keys.CAPTURE_STREAM, *entry_ids)
        transaction.add_command("INCRBY", keys.HANDLED_COUNTER, len(entry_ids))

    async def renew_claim(self, entries: Sequence[StreamEntry]) -> None:
        """Reset the idle time of `entries`, so that no other consumer claims them."""
        transaction = Transaction(allow_oom=True)
        entry_ids = self._require_ownership(transaction, entries)
        transaction.add_command(
            "XCLAIM", keys.CAPTURE_STREAM, keys.CONSUMER_GROUP, self._name, 0, *entry_ids, "JUSTID"
        )
        await transaction.commit(self._client)

    def add_dead_letter(self, transaction: Transaction, entry: StreamEntry, detail: str) -> None:
        """Stage a dead letter with `detail` and the start of the rejected message, which includes its header."""
        fields = (keys.ID_FIELD, entry.id, "detail", detail, keys.CAPTURE_FIELD)
        message_prefix = entry.message[:_MAX_DEAD_LETTER_BYTES]
        transaction.add_command(
            "XADD", keys.DEAD_LETTER_STREAM, "MAXLEN", keys.MAX_DEAD_LETTERS, "*", *fields, message_prefix
        )

    async def owns_entries(self, entries: Sequence[StreamEntry]) -> bool:
        pending = await self._client.xpending_range(
            keys.CAPTURE_STREAM,
            keys.CONSUMER_GROUP,
            entries[0].id,
            entries[-1].id,
            len(entries),
            self._name,
        )
        return len(pending) == len(entries)

    async def get_backlog(self) -> Backlog:
        length, first_entry_id, lost_count = await self._client.eval(
            _BACKLOG_SCRIPT, 2, keys.CAPTURE_STREAM, keys.HANDLED_COUNTER, keys.CONSUMER_GROUP
        )
        oldest_enqueue_time = _parse_entry(first_entry_id, {}).enqueue_time if length else None
        return Backlog(length, oldest_enqueue_time, max(0, lost_count))

    async def trim_backlog(self, max_bytes: int) -> None:
        """Trim the oldest captures to fit `max_bytes` and `MAX_BACKLOG`, and delete long-idle consumers."""
        pipeline = self._client.pipeline(transaction=False)  # a full Redis rejects MULTI, even for reads
        pipeline.xlen(keys.CAPTURE_STREAM).memory_usage(keys.CAPTURE_STREAM, samples=0)
        length, size_bytes = await pipeline.execute()
        max_length = min(keys.MAX_BACKLOG, max(1, length * max_bytes // (size_bytes or 1)))
        if length > max_length:
            await self._client.xtrim(keys.CAPTURE_STREAM, max_length, approximate=False)
        with suppress(ResponseError):  # the consumer group does not exist yet
            for consumer_info in await self._client.xinfo_consumers(keys.CAPTURE_STREAM, keys.CONSUMER_GROUP):
                if consumer_info["idle"] > _CONSUMER_IDLE_TIMEOUT_MS:
                    await self._delete_consumer(consumer_info["name"])

    async def _delete_consumer(self, name: bytes) -> None:
        """Remove consumer `name` from the group, unless it has pending entries."""
        transaction = Transaction(allow_oom=True)
        transaction.add_precondition(
            0, "XPENDING", keys.CAPTURE_STREAM, keys.CONSUMER_GROUP, "-", "+", 1, name
        )
        transaction.add_command("XGROUP", "DELCONSUMER", keys.CAPTURE_STREAM, keys.CONSUMER_GROUP, name)
        await transaction.commit(self._client)

    def _require_ownership(self, transaction: Transaction, entries: Sequence[StreamEntry]) -> list[str]:
        entry_ids = [entry.id for entry in entries]
        transaction.add_precondition(
            len(entry_ids),
            "XPENDING",
            keys.CAPTURE_STREAM,
            keys.CONSUMER_GROUP,
            entry_ids[0],
            entry_ids[-1],
            len(entry_ids),
            self._name,
        )
        return entry_ids

    async def _execute_group_command(self, command: Awaitable[Any]) -> Any:
        """Return the reply to `command`. If the consumer group is missing, create it and return an empty list."""
        try:
            return await command
        except ResponseError as error:
            if not str(error).startswith(("NOGROUP", "UNBLOCKED")):
                raise
        try:
            await self._client.xgroup_create(keys.CAPTURE_STREAM, keys.CONSUMER_GROUP, "0", mkstream=True)
        except ResponseError as error:
            if not str(error).startswith("BUSYGROUP"):
                raise
        return []


def _parse_entry(entry_id: bytes, fields: dict[bytes, bytes], delivery_count: int = 1) -> StreamEntry:
    return StreamEntry(entry_id.decode(), fields.get(keys.CAPTURE_FIELD.encode(), b""), delivery_count)
