"""Registered sensor configurations in Redis."""

import msgspec

from rotorwatch.service.identifiers import parse_model_reference
from rotorwatch.service.store import keys
from rotorwatch.service.store.connection import RedisClient, update_revision
from rotorwatch.streams.contract.sensors import DEFAULT_SENSOR_CONFIG, SensorConfig
from rotorwatch.streams.redis.transaction import Transaction

_CONFIG_DECODER = msgspec.json.Decoder(SensorConfig)


async def read_sensor_configs(client: RedisClient) -> tuple[bytes | None, dict[str, SensorConfig]]:
    """Return the revision and the configurations, which are at least as recent as that revision."""
    # Avoid MULTI for reads: a full Redis rejects it even then.
    pipeline = client.pipeline(transaction=False).get(keys.SENSORS_REVISION).hgetall(keys.SENSORS)
    revision, raw_configs = await pipeline.execute()
    return revision, {
        sensor_id.decode(): _CONFIG_DECODER.decode(raw_config)
        for sensor_id, raw_config in raw_configs.items()
    }


async def read_sensor_config(client: RedisClient, sensor_id: str) -> SensorConfig:
    raw = await client.hget(keys.SENSORS, sensor_id)
    return DEFAULT_SENSOR_CONFIG if raw is None else _CONFIG_DECODER.decode(raw)


async def is_config_unchanged(
    client: RedisClient, sensor_id: str, sensor_config: SensorConfig, transaction: Transaction
) -> bool:
    """Return whether the stored configuration equals `sensor_config`. `transaction` fails if it changes."""
    raw = await client.hget(keys.SENSORS, sensor_id)
    transaction.add_precondition(raw, "HGET", keys.SENSORS, sensor_id)
    return bool(raw == msgspec.json.encode(sensor_config))


async def find_dependent_sensors(
    client: RedisClient, model_name: str, transaction: Transaction
) -> dict[str, int | None]:
    """Map each sensor that uses the model to its pinned version or None. `transaction` fails if any sensor changes."""
    revision, sensor_configs = await read_sensor_configs(client)
    transaction.add_precondition(revision, "GET", keys.SENSORS_REVISION)
    references = (
        (sensor_id, parse_model_reference(text))
        for sensor_id, sensor_config in sensor_configs.items()
        for text in sensor_config.models
    )
    return {
        sensor_id: reference.version for sensor_id, reference in references if reference.name == model_name
    }


def stage_sensor_config(transaction: Transaction, sensor_id: str, sensor_config: SensorConfig | None) -> None:
    if sensor_config is None:
        transaction.add_command("HDEL", keys.SENSORS, sensor_id)
    else:
        transaction.add_command("HSET", keys.SENSORS, sensor_id, msgspec.json.encode(sensor_config))
    update_revision(transaction, keys.SENSORS_REVISION)
