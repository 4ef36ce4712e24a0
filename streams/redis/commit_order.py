"""Per-sensor commit order across consumers.

A consumer declares the sensors of each batch that it reads. A batch may commit once every earlier pending entry
belongs to a declared batch with none of its sensors. An undeclared entry could be of any sensor, so it is awaited.
"""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from redis.asyncio import Redis

from rotorwatch.streams.redis import keys
from rotorwatch.streams.redis.consumer import StreamEntry
from rotorwatch.streams.redis.transaction import Transaction

_DECLARATION_TTL_SECONDS = 600
_COMMIT_WAIT_TIMEOUT_MS = 100

# Returns the idle milliseconds of the first entry to wait for, if any. ARGV: the group, the batch's first entry id,
# and its sensors. A declaration is keyed by its batch's first entry id, and holds the last id and the sensors.
_FIND_BLOCKER_SCRIPT = """#!lua flags=no-cluster,no-writes
local is_own_sensor, start = {}, '-'
for _, sensor in ipairs(cjson.decode(ARGV[3])) do is_own_sensor[sensor] = true end
while true do
  local pending = redis.call('XPENDING', KEYS[1], ARGV[1], start, '(' .. ARGV[2], 1)[1]
  if not pending then return nil end
  local declaration = redis.call('GET', KEYS[2] .. pending[1])
  if not declaration then return pending[3] end
  local last_id, sensors = unpack(cjson.decode(declaration))
  for _, sensor in ipairs(sensors) do
    if is_own_sensor[sensor] then return pending[3] end
  end
  start = '(' .. last_id
end
"""


class CommitOrder:
    """Every `entries` is one batch of consecutive stream entries."""

    def __init__(self, client: Redis) -> None:
        self._client: Any = client

    async def declare_batch(self, entries: Sequence[StreamEntry], sensor_ids: Collection[str]) -> None:
        transaction, value = Transaction(allow_oom=True), msgspec.json.encode([entries[-1].id, sensor_ids])
        transaction.add_command(
            "SET", keys.BATCH_PREFIX + entries[0].id, value, "EX", _DECLARATION_TTL_SECONDS
        )
        await transaction.commit(self._client)

    def delete_declaration(self, transaction: Transaction, entries: Sequence[StreamEntry]) -> None:
        transaction.add_command("DEL", keys.BATCH_PREFIX + entries[0].id)

    async def wait_for_earlier_entries(
        self, entries: Sequence[StreamEntry], sensor_ids: Collection[str], max_idle_seconds: float
    ) -> bool:
        """Wait until the batch may commit. Return False if an entry that it waits for is idle for too long."""
        script_keys = (keys.CAPTURE_STREAM, keys.BATCH_PREFIX)
        arguments = (keys.CONSUMER_GROUP, entries[0].id, msgspec.json.encode(sensor_ids))
        while True:
            pipeline = self._client.pipeline(transaction=False).xrevrange(keys.RESULT_STREAM, count=1)
            pipeline.eval(_FIND_BLOCKER_SCRIPT, len(script_keys), *script_keys, *arguments)
            last_results, idle_ms = await pipeline.execute()
            if idle_ms is None or idle_ms >= 1000 * max_idle_seconds:
                return idle_ms is None
            # Every commit publishes a result, which ends this read at once.
            last_id = last_results[0][0] if last_results else 0
            await self._client.xread({keys.RESULT_STREAM: last_id}, 1, _COMMIT_WAIT_TIMEOUT_MS)
