"""Each sensor's current state in Redis."""

from collections.abc import Callable, Iterable, Mapping

import msgspec

from rotorwatch.service.alarms.sensor_transitions import SensorChange
from rotorwatch.service.alarms.state import SensorState
from rotorwatch.service.errors import ConflictError, NotFoundError
from rotorwatch.service.settings import Settings
from rotorwatch.service.store import keys
from rotorwatch.service.store.connection import RedisClient
from rotorwatch.service.store.history import HistoryBatch
from rotorwatch.service.store.transactions import run_transaction
from rotorwatch.streams.redis.transaction import Transaction

_STATE_DECODER = msgspec.json.Decoder(SensorState)
_encode_json = msgspec.json.Encoder().encode


class SensorStateBatch:
    """The loaded states of several sensors, and pending changes that commit only if the stored states are unchanged."""

    def __init__(self, raw_states: Mapping[str, bytes | None], sensor_count: int, settings: Settings) -> None:
        self.sensor_count = self._initial_sensor_count = sensor_count
        self._raw_states, self._settings = raw_states, settings
        self._states = {
            sensor_id: _STATE_DECODER.decode(raw) for sensor_id, raw in raw_states.items() if raw is not None
        }
        self._changed_ids: set[str] = set()
        self.history = HistoryBatch(settings.history_points)

    @property
    def sensor_ids(self) -> Iterable[str]:
        return self._raw_states.keys()

    def find_state(self, sensor_id: str) -> SensorState | None:
        return self._states.get(sensor_id)

    def get_state(self, sensor_id: str) -> SensorState:
        if sensor_id not in self._states:
            raise NotFoundError(f"There is no sensor {sensor_id!r}. GET /sensors lists them.")
        return self._states[sensor_id]

    def check_capacity(self) -> None:
        if self.sensor_count >= self._settings.max_sensors:
            raise ConflictError(
                f"The sensor limit is reached ({self.sensor_count} sensors). "
                "Delete one, or increase ROTORWATCH_MAX_SENSORS."
            )

    def get_or_create_state(self, sensor_id: str) -> SensorState:
        """Return the sensor's state. Create it on the first capture or registration, subject to `max_sensors`."""
        if sensor_id not in self._states:
            self.check_capacity()
            self.sensor_count += 1
            self._states[sensor_id] = SensorState()
            self._changed_ids.add(sensor_id)
        return self._states[sensor_id]

    def add_change(self, sensor_id: str, change: SensorChange) -> None:
        self._states[sensor_id] = change.state
        self._changed_ids.add(sensor_id)
        self.history.add_change(sensor_id, change)

    def stage_changes(self, transaction: Transaction) -> None:
        if self.sensor_count > self._initial_sensor_count:  # other replicas create sensors too
            transaction.add_precondition(self._initial_sensor_count, "HLEN", keys.STATES)
        for sensor_id in self._changed_ids:
            transaction.add_precondition(self._raw_states[sensor_id], "HGET", keys.STATES, sensor_id)
            transaction.add_command("HSET", keys.STATES, sensor_id, _encode_json(self._states[sensor_id]))
        self.history.stage_changes(transaction)


class SensorStateStore:
    def __init__(self, client: RedisClient, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._cached_raw_states: dict[str, bytes] = {}

    async def load_states(self, sensor_ids: Iterable[str]) -> SensorStateBatch:
        if not (sensor_ids := list(sensor_ids)):
            return SensorStateBatch({}, 0, self._settings)
        pipeline = self._client.pipeline(transaction=False).hmget(keys.STATES, sensor_ids).hlen(keys.STATES)
        raw_values, sensor_count = await pipeline.execute()
        raw_states = dict(zip(sensor_ids, raw_values, strict=True))
        if len(self._cached_raw_states) > 2 * self._settings.max_sensors:
            self._cached_raw_states.clear()
        self._cached_raw_states.update(
            (sensor_id, raw) for sensor_id, raw in raw_states.items() if raw is not None
        )
        return SensorStateBatch(raw_states, sensor_count, self._settings)

    def get_cached_states(self, sensor_ids: Iterable[str]) -> SensorStateBatch:
        """Return the last loaded states, which supply the baselines while Redis is unavailable."""
        raw_states = {sensor_id: self._cached_raw_states.get(sensor_id) for sensor_id in sensor_ids}
        return SensorStateBatch(raw_states, 0, self._settings)

    async def update_state(self, sensor_id: str, transition: Callable[[SensorState], SensorChange]) -> None:
        """Apply `transition` to an existing sensor atomically."""

        async def build_transaction() -> tuple[Transaction, None]:
            state_batch, transaction = await self.load_states([sensor_id]), Transaction()
            state = state_batch.get_state(sensor_id)
            if (change := transition(state)).state is not state:
                state_batch.add_change(sensor_id, change)
            state_batch.stage_changes(transaction)
            return transaction, None

        await run_transaction(self._client, build_transaction)

    async def get_state(self, sensor_id: str) -> SensorState:
        return (await self.load_states([sensor_id])).get_state(sensor_id)

    async def list_states(self) -> dict[str, SensorState]:
        return {
            sensor_id.decode(): _STATE_DECODER.decode(raw)
            for sensor_id, raw in (await self._client.hgetall(keys.STATES)).items()
        }


def stage_state_deletion(transaction: Transaction, sensor_id: str) -> None:
    transaction.add_command("HDEL", keys.STATES, sensor_id)
