"""Each sensor's history points and events in Redis."""

from collections import defaultdict

import msgspec

from rotorwatch.service.alarms.sensor_transitions import SensorChange
from rotorwatch.service.store import keys
from rotorwatch.service.store.connection import RedisClient
from rotorwatch.streams.contract.sensors import HistoryPoint, SensorEvent
from rotorwatch.streams.redis.transaction import Transaction

_MAX_EVENTS = 200

_encode_json = msgspec.json.Encoder().encode


class HistoryBatch:
    """Pending writes to the history. `rewound_timestamps` maps a sensor id to the time its clock was set back to."""

    def __init__(self, max_point_count: int) -> None:
        self.rewound_timestamps: dict[str, float] = {}
        self._max_point_count = max_point_count
        self._points: dict[str, dict[float, HistoryPoint]] = defaultdict(dict)
        self._late_points: list[tuple[str, float]] = []
        self._events: list[tuple[str, SensorEvent]] = []

    def add_change(self, sensor_id: str, change: SensorChange) -> None:
        for event in change.events:
            self._events.append((sensor_id, event))
        if (point := change.point) is None:
            return
        if change.is_late:
            self._late_points.append((sensor_id, point.timestamp))
        if change.is_rewound:
            self.rewound_timestamps[sensor_id] = point.timestamp
            self._points[sensor_id] = {
                timestamp: pending_point
                for timestamp, pending_point in self._points[sensor_id].items()
                if timestamp < point.timestamp
            }
        self._points[sensor_id][point.timestamp] = point

    def stage_changes(self, transaction: Transaction) -> None:
        for sensor_id, timestamp in self._late_points:
            transaction.add_command("ZREMRANGEBYSCORE", keys.get_history_key(sensor_id), timestamp, timestamp)
        for sensor_id, timestamp in self.rewound_timestamps.items():
            transaction.add_command("ZREMRANGEBYSCORE", keys.get_history_key(sensor_id), timestamp, "+inf")
        for sensor_id, points in self._points.items():
            key = keys.get_history_key(sensor_id)
            members = (
                part for point in points.values() for part in (str(point.timestamp), _encode_json(point))
            )
            transaction.add_command("ZADD", key, *members)
            transaction.add_command("ZREMRANGEBYRANK", key, 0, -self._max_point_count - 1)
        for sensor_id, event in self._events:
            transaction.add_command("RPUSH", keys.get_events_key(sensor_id), _encode_json(event))
            transaction.add_command("LTRIM", keys.get_events_key(sensor_id), -_MAX_EVENTS, -1)


class HistoryStore:
    """Reads the history. Writes go through `HistoryBatch`, in the transaction of the sensor's state."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    async def list_points(self, sensor_id: str, point_count: int) -> list[HistoryPoint]:
        """Return the newest `point_count` points, oldest first."""
        if not point_count:
            return []
        raw_points = await self._client.zrange(keys.get_history_key(sensor_id), -point_count, -1)
        return [msgspec.json.decode(raw, type=HistoryPoint) for raw in raw_points]

    async def count_points(self, sensor_id: str, start: float, end: float) -> int:
        """Count the points from `start` to `end` inclusive."""
        return int(await self._client.zcount(keys.get_history_key(sensor_id), start, end))

    async def list_events(self, sensor_id: str) -> list[SensorEvent]:
        raw_events = await self._client.lrange(keys.get_events_key(sensor_id), 0, -1)
        return [msgspec.json.decode(raw, type=SensorEvent) for raw in raw_events]


def stage_history_deletion(transaction: Transaction, sensor_id: str) -> None:
    transaction.add_command("DEL", keys.get_history_key(sensor_id), keys.get_events_key(sensor_id))
