"""This replica's copy of the sensor configurations."""

from collections.abc import Mapping, Set

from rotorwatch.streams.contract.sensors import DEFAULT_SENSOR_CONFIG, SensorConfig


class SensorCache:
    """`registered_configs` mirrors Redis.

    If Redis is flushed, its sensors remain as orphans until they are registered again or the replica stops.
    """

    def __init__(self) -> None:
        self.registered_configs: Mapping[str, SensorConfig] = {}
        self._orphaned_configs: dict[str, SensorConfig] = {}
        self._configs: dict[str, SensorConfig] = {}

    def get_config(self, sensor_id: str | None) -> SensorConfig:
        """Return the default configuration if `sensor_id` is None or not registered."""
        if sensor_id is None:
            return DEFAULT_SENSOR_CONFIG
        return self._configs.get(sensor_id, DEFAULT_SENSOR_CONFIG)

    def has_sensors(self, sensor_ids: Set[str]) -> bool:
        return sensor_ids <= self._configs.keys()

    def swap_configs(self, configs: Mapping[str, SensorConfig], *, was_flushed: bool) -> None:
        orphan_candidates = self._configs if was_flushed else self._orphaned_configs
        self._orphaned_configs = {
            sensor_id: config for sensor_id, config in orphan_candidates.items() if sensor_id not in configs
        }
        self.registered_configs, self._configs = configs, {**self._orphaned_configs, **configs}
