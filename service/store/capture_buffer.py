"""Ring buffers of each sensor's recent and anomalous captures, retained for charts and training."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rotorwatch.service.settings import Settings
from rotorwatch.service.store import keys
from rotorwatch.service.store.connection import RedisClient
from rotorwatch.streams.contract.capture import Capture, decode_capture, encode_capture
from rotorwatch.streams.contract.sensors import BufferedCapture

RingName = Literal["recent", "unfamiliar"]
_RING_NAMES: tuple[RingName, ...] = ("recent", "unfamiliar")
_MIN_SENSOR_COUNT = 16  # so that the first few sensors do not take the whole buffer
_ENTRY_OVERHEAD_BYTES = 400
_MAX_EVICTIONS = 10_000

# Indexes the captures stored earlier in the same transaction, then evicts. The captures are not passed to
# Lua, which would copy each twice. A member is "<ring>|<timestamp>". ARGV: total byte limit, byte limit per
# ring, current time, expiry cutoff, then a timestamp and a ring per capture. A timestamp such as '(5' deletes
# the ring's captures after that time.
_INDEX_SCRIPT = f"""#!lua flags=no-cluster,allow-oom
local buffer_key, arrivals_key, sizes_key, ring_prefix = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local function add_bytes(ring, bytes)
  if redis.call('HINCRBY', sizes_key, '', bytes) <= 0 then redis.call('HDEL', sizes_key, '') end
  local used_bytes = redis.call('HINCRBY', sizes_key, ring, bytes)
  if used_bytes <= 0 then redis.call('HDEL', sizes_key, ring) end
  return used_bytes
end
local function evict_entry(member)
  local ring, bytes = string.match(member, '^(.*)|'), redis.call('HSTRLEN', buffer_key, member)
  redis.call('HDEL', buffer_key, member)
  redis.call('ZREM', arrivals_key, member)
  redis.call('ZREM', ring_prefix .. ring, member)
  return add_bytes(ring, -bytes - {_ENTRY_OVERHEAD_BYTES})
end
for i = 5, #ARGV, 2 do
  local ring = ARGV[i + 1]
  local member = ring .. '|' .. ARGV[i]
  local bytes = redis.call('HSTRLEN', buffer_key, member)
  if string.sub(ARGV[i], 1, 1) == '(' then
    for _, later_member in ipairs(redis.call('ZRANGE', ring_prefix .. ring, ARGV[i], '+inf', 'BYSCORE')) do
      evict_entry(later_member)
    end
  elseif bytes > 0 and redis.call('ZADD', arrivals_key, 'NX', ARGV[3], member) == 1 then
    redis.call('ZADD', ring_prefix .. ring, ARGV[i], member)
    local used_bytes = add_bytes(ring, bytes + {_ENTRY_OVERHEAD_BYTES})
    while used_bytes > tonumber(ARGV[2]) and redis.call('ZCARD', ring_prefix .. ring) > 1 do
      used_bytes = evict_entry(redis.call('ZRANGE', ring_prefix .. ring, 0, 0)[1])
    end
  end
end
for _ = 1, {_MAX_EVICTIONS} do
  local oldest = redis.call('ZRANGE', arrivals_key, 0, 0, 'WITHSCORES')
  if not oldest[1] then break end
  local is_over_limit = tonumber(redis.call('HGET', sizes_key, '')) > tonumber(ARGV[1])
  if not is_over_limit and tonumber(oldest[2]) > tonumber(ARGV[4]) then break end
  evict_entry(oldest[1])
end
"""


@dataclass(slots=True)
class BufferEntry:
    sensor_id: str
    timestamp: float
    ring: RingName
    capture: Capture


class CaptureBuffer:
    """Each sensor gets an equal byte quota. A capture larger than the quota is truncated at its end."""

    def __init__(self, client: RedisClient, settings: Settings) -> None:
        self._client = client
        self._settings = settings

    async def add_captures(self, entries: Sequence[BufferEntry], sensor_count: int) -> None:
        ring_count = len(_RING_NAMES) * max(sensor_count, _MIN_SENSOR_COUNT)
        ring_quota_bytes = self._settings.buffer_bytes // ring_count
        pipeline, arguments = self._client.pipeline(), []
        for entry in entries:
            samples = entry.capture.samples
            max_length = max(len(samples), ring_quota_bytes // (samples.itemsize * len(samples)))
            message = encode_capture(Capture(entry.capture.metadata, samples[:, :max_length]))
            timestamp, ring_id = repr(entry.timestamp), _format_ring_id(entry.sensor_id, entry.ring)
            pipeline.hsetnx(keys.BUFFER, f"{ring_id}|{timestamp}", memoryview(message))  # sent without a copy
            arguments += [timestamp, ring_id]
        await pipeline.eval(*self._build_eval_arguments(ring_quota_bytes, arguments)).execute()

    async def evict_expired(self) -> None:
        await self._client.eval(*self._build_eval_arguments(0, ()))

    async def delete_captures(self, sensor_id: str, after: float = -math.inf) -> None:
        arguments = [
            part for ring in _RING_NAMES for part in (f"({after!r}", _format_ring_id(sensor_id, ring))
        ]
        await self._client.eval(*self._build_eval_arguments(0, arguments))

    async def list_timestamps(self, sensor_id: str) -> list[BufferedCapture]:
        members = await self._read_members(sensor_id, -math.inf, math.inf)
        return [BufferedCapture(timestamp, ring == "unfamiliar") for timestamp, (ring, _) in members]

    async def get_captures(self, sensor_id: str, start: float, end: float) -> list[Capture]:
        """Return the captures from `start` to `end` inclusive, oldest first."""
        members = [member for _, (_, member) in await self._read_members(sensor_id, start, end)]
        messages = await self._client.hmget(keys.BUFFER, members) if members else ()
        return [decode_capture(message) for message in messages if message is not None]

    async def _read_members(
        self, sensor_id: str, start: float, end: float
    ) -> list[tuple[float, tuple[RingName, bytes]]]:
        members_by_timestamp: dict[float, tuple[RingName, bytes]] = {}
        for ring in _RING_NAMES:
            key = keys.BUFFER_RING_PREFIX + _format_ring_id(sensor_id, ring)
            for member, timestamp in await self._client.zrangebyscore(key, start, end, withscores=True):
                members_by_timestamp[timestamp] = (ring, member)
        return sorted(members_by_timestamp.items())

    def _build_eval_arguments(
        self, ring_quota_bytes: int, arguments: Sequence[str]
    ) -> tuple[str | float, ...]:
        now = time.time()
        script_keys = (keys.BUFFER, keys.BUFFER_ARRIVALS, keys.BUFFER_SIZES, keys.BUFFER_RING_PREFIX)
        limits = (self._settings.buffer_bytes, ring_quota_bytes, now, now - self._settings.buffer_seconds)
        return (_INDEX_SCRIPT, len(script_keys), *script_keys, *limits, *arguments)


def _format_ring_id(sensor_id: str, ring: RingName) -> str:
    return f"{ring}:{sensor_id}"
