"""Synchronization of the model and sensor caches with Redis, by polling revision keys."""

import asyncio
import logging
from contextlib import suppress
from typing import NamedTuple

from redis.exceptions import RedisError

from rotorwatch.models.artifacts.builtin import BUILTIN_NAME
from rotorwatch.service.diagnosis.model_cache import ModelCache
from rotorwatch.service.diagnosis.sensor_cache import SensorCache
from rotorwatch.service.errors import NotFoundError
from rotorwatch.service.store import keys
from rotorwatch.service.store.connection import RedisClient, check_format_version
from rotorwatch.service.store.models import ModelStore
from rotorwatch.service.store.sensor_configs import read_sensor_configs

log = logging.getLogger(__name__)


class _Revisions(NamedTuple):
    """`epoch` changes when Redis is flushed or replaced."""

    epoch: bytes | None = None
    models: bytes | None = None
    sensors: bytes | None = None


class RevisionPoller:
    """`is_redis_reachable` is whether the last poll succeeded."""

    def __init__(
        self, client: RedisClient, store: ModelStore, model_cache: ModelCache, sensor_cache: SensorCache
    ) -> None:
        self._client, self._store = client, store
        self._model_cache, self._sensor_cache = model_cache, sensor_cache
        self._lock = asyncio.Lock()
        self._revisions = _Revisions()
        self.is_redis_reachable = False

    async def try_refresh(self) -> None:
        """Refresh the caches, ignoring Redis errors. Use it to observe a recent write from any replica."""
        with suppress(RedisError):
            await self.refresh_caches()

    async def refresh_if_sensors_changed(self) -> None:
        if await self._client.get(keys.SENSORS_REVISION) != self._revisions.sensors:
            await self.refresh_caches()

    async def refresh_caches(self) -> None:
        revisions = await self._read_revisions()
        if revisions.models is not None and revisions == self._revisions:
            return
        async with self._lock:
            if not await check_format_version(self._client):
                raise RedisError("Redis was flushed.")
            await self._store.seed_builtin_model()
            while (revisions := await self._read_revisions()) != self._revisions:
                try:
                    await self._apply_revisions(revisions)
                except NotFoundError:
                    if await self._read_revisions() == revisions:
                        raise
                else:
                    return

    async def _read_revisions(self) -> _Revisions:
        try:
            revisions = await self._client.mget(keys.EPOCH, keys.MODELS_REVISION, keys.SENSORS_REVISION)
        except RedisError:
            self.is_redis_reachable = False
            raise
        self.is_redis_reachable = True
        return _Revisions(*revisions)

    async def _apply_revisions(self, revisions: _Revisions) -> None:
        records, configs = self._model_cache.records, self._sensor_cache.registered_configs
        if revisions.models != self._revisions.models:
            records = await self._store.list_records()
            self._model_cache.clear_load_failures()
        if revisions.sensors != self._revisions.sensors:
            _, configs = await read_sensor_configs(self._client)
        sensor_references = (reference for config in configs.values() for reference in config.models)
        snapshot = await self._model_cache.load_snapshot(records, sensor_references)
        if BUILTIN_NAME not in records or (await self._read_revisions()).epoch != revisions.epoch:
            raise RedisError("Redis was flushed.")
        was_flushed = self._model_cache.is_ready and revisions.epoch != self._revisions.epoch
        if was_flushed:
            log.error("Redis was flushed or replaced. Loaded models are served until this replica restarts.")
        # No await between the swaps, so no request sees a sensor whose models are not loaded.
        self._model_cache.swap_snapshot(snapshot, was_flushed=was_flushed)
        self._sensor_cache.swap_configs(configs, was_flushed=was_flushed)
        self._revisions = revisions
