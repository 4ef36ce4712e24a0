"""Sensor registration and deletion, which span the configuration, the state and the referenced models."""

from rotorwatch.models.errors import InputError
from rotorwatch.models.signals.signal import validate_signal_metadata
from rotorwatch.service.errors import NotFoundError
from rotorwatch.service.identifiers import parse_model_reference, parse_sensor_id
from rotorwatch.service.store.capture_buffer import CaptureBuffer
from rotorwatch.service.store.connection import RedisClient
from rotorwatch.service.store.history import stage_history_deletion
from rotorwatch.service.store.models import ModelStore
from rotorwatch.service.store.sensor_configs import (
    is_config_unchanged,
    read_sensor_config,
    read_sensor_configs,
    stage_sensor_config,
)
from rotorwatch.service.store.sensor_states import SensorStateStore, stage_state_deletion
from rotorwatch.service.store.transactions import run_transaction
from rotorwatch.streams.contract.sensors import SensorConfig
from rotorwatch.streams.redis.transaction import Transaction


class SensorRegistry:
    def __init__(
        self, client: RedisClient, models: ModelStore, states: SensorStateStore, buffer: CaptureBuffer
    ) -> None:
        self._client, self._models, self._states, self._buffer = client, models, states, buffer

    async def list_configs(self) -> dict[str, SensorConfig]:
        _, sensor_configs = await read_sensor_configs(self._client)
        return sensor_configs

    async def get_config(self, sensor_id: str) -> SensorConfig:
        """Return the default configuration if `sensor_id` is not registered."""
        return await read_sensor_config(self._client, sensor_id)

    async def register_sensor(self, sensor_id: str, sensor_config: SensorConfig) -> None:
        """Create or replace the sensor's configuration. Its alarm, baseline and history are retained."""
        parse_sensor_id(sensor_id)
        _validate_sensor_config(sensor_config)

        async def build_transaction() -> tuple[Transaction, None]:
            transaction = Transaction()
            for reference in map(parse_model_reference, sensor_config.models):
                try:
                    record = await self._models.get_record(reference.name, transaction)
                    record.get_version(reference.version)
                except NotFoundError as error:
                    raise InputError(str(error)) from error
            state_batch = await self._states.load_states([sensor_id])
            state_batch.get_or_create_state(sensor_id)
            state_batch.stage_changes(transaction)
            # Gateways may re-register often, and each revision change makes every replica reload all sensors.
            if not await is_config_unchanged(self._client, sensor_id, sensor_config, transaction):
                stage_sensor_config(transaction, sensor_id, sensor_config)
            return transaction, None

        await run_transaction(self._client, build_transaction)

    async def delete_sensor(self, sensor_id: str) -> None:
        await self._states.get_state(sensor_id)
        transaction = Transaction(allow_oom=True)
        stage_sensor_config(transaction, sensor_id, None)
        stage_state_deletion(transaction, sensor_id)
        stage_history_deletion(transaction, sensor_id)
        await transaction.commit(self._client)
        await self._buffer.delete_captures(sensor_id)


def _validate_sensor_config(config: SensorConfig) -> None:
    validate_signal_metadata(config.rpm, config.bearing, config.unit)
    if len({parse_model_reference(model).name for model in config.models}) < len(config.models):
        raise InputError("`models` lists the same model twice. List each model once.")
    if (config.machine_group is None) != (config.support is None):
        raise InputError(
            "An ISO 20816-3 zone requires both machine_group (1 or 2) and support (rigid or flexible)."
        )
