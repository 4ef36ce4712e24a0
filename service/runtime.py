"""Construction of one replica's components, and the lifecycle of its background tasks."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from pydantic import SecretStr
from redis.exceptions import AuthenticationError, RedisError

from rotorwatch.models.errors import InputError
from rotorwatch.models.inference.routing import DeviceRouter
from rotorwatch.service.diagnosis.engine import InferenceEngine
from rotorwatch.service.diagnosis.model_cache import ModelCache
from rotorwatch.service.diagnosis.processor import CaptureProcessor
from rotorwatch.service.diagnosis.revision_poller import RevisionPoller
from rotorwatch.service.diagnosis.sensor_cache import SensorCache
from rotorwatch.service.ingestion.redis_stream import StreamWorker
from rotorwatch.service.observability.metrics import Metrics
from rotorwatch.service.settings import Settings
from rotorwatch.service.store.capture_buffer import CaptureBuffer
from rotorwatch.service.store.connection import RedisCircuitBreaker
from rotorwatch.service.store.history import HistoryStore
from rotorwatch.service.store.jobs import JobStore
from rotorwatch.service.store.models import ModelStore
from rotorwatch.service.store.sensor_registry import SensorRegistry
from rotorwatch.service.store.sensor_states import SensorStateStore
from rotorwatch.service.supervision.health import ReplicaHealth
from rotorwatch.service.supervision.periodic_task import PeriodicTask
from rotorwatch.service.supervision.process import SupervisedProcess
from rotorwatch.service.updates.submission import UpdateSubmitter
from rotorwatch.service.updates.supervisor import TrainerSupervisor
from rotorwatch.streams.redis.commit_order import CommitOrder
from rotorwatch.streams.redis.consumer import Consumer

_REFRESH_INTERVAL_SECONDS = 0.2
_CONSUMER_STEP_TIMEOUT_SECONDS = 300.0
_CLEANUP_INTERVAL_SECONDS = 1.0
_INITIAL_LOAD_TIMEOUT_SECONDS = 10.0
_DRAIN_TIMEOUT_SECONDS = 10.0


class Runtime:
    def __init__(
        self,
        settings: Settings,
        redis_url: str,
        router: DeviceRouter,
        private_redis: SupervisedProcess | None,
    ) -> None:
        self.settings, self.redis_url, self.device = settings, redis_url, router.device
        self._circuit_breaker = RedisCircuitBreaker(redis_url)
        client = self._circuit_breaker.client
        self.metrics = Metrics(router.device)
        self.models = ModelStore(client, settings, self._circuit_breaker.unguarded_client)
        self.jobs = JobStore(client, settings.takeover_seconds)
        self.states = SensorStateStore(client, settings)
        self.history = HistoryStore(client)
        self.buffer = CaptureBuffer(client, settings)
        self.sensor_registry = SensorRegistry(client, self.models, self.states, self.buffer)
        self.consumer = Consumer(client)
        self.model_cache = ModelCache(self.models, self.metrics, router)
        self.sensor_cache = SensorCache()
        self.poller = RevisionPoller(client, self.models, self.model_cache, self.sensor_cache)
        self.health = ReplicaHealth(client, lambda: self.model_cache.is_ready)
        if settings.device.startswith("cuda"):  # with `auto`, the CPU is an acceptable device
            self.health.set_liveness_check("device", lambda: router.is_healthy)
        self.update_submitter = UpdateSubmitter(
            self.models, self.jobs, self.sensor_registry, self.states, self.history, self.buffer
        )
        engine = InferenceEngine(router, self.metrics)
        self.processor = CaptureProcessor(
            client, self.model_cache, self.sensor_cache, self.poller, engine, self.states, self.buffer
        )
        self._stream_worker = StreamWorker(
            self.consumer,
            CommitOrder(client),
            self.model_cache,
            self.poller,
            self.processor,
            self.metrics,
            settings.takeover_seconds,
        )
        self._private_redis = private_redis

    @asynccontextmanager
    async def run_background_tasks(self) -> AsyncIterator[None]:
        # Tasks stop in reverse order, so the consumer finishes its batch before its dependencies stop.
        async with AsyncExitStack() as stack:

            def start_task(task: PeriodicTask, stop_timeout: float = 0.0) -> PeriodicTask:
                self.health.set_liveness_check(task.name, lambda: task.is_alive)
                stack.push_async_callback(task.stop, stop_timeout)
                return task

            stack.push_async_callback(self._circuit_breaker.close)
            await self._load_initial_models()
            # The task names are public: they appear in /healthz and in the metrics.
            start_task(PeriodicTask("supervisor", self._supervise_redis, _REFRESH_INTERVAL_SECONDS))
            start_task(PeriodicTask("catalog", self.poller.refresh_caches, _REFRESH_INTERVAL_SECONDS))
            start_task(PeriodicTask("housekeeper", self._run_cleanup, _CLEANUP_INTERVAL_SECONDS))
            start_task(PeriodicTask("keeper", self._renew_claims, self.settings.takeover_seconds / 4))
            stack.push_async_callback(self._stream_worker.stop, _DRAIN_TIMEOUT_SECONDS)
            self._consumer_task = start_task(
                PeriodicTask("consumer", self._consume_stream, 0, _CONSUMER_STEP_TIMEOUT_SECONDS),
                _DRAIN_TIMEOUT_SECONDS,
            )
            trainer_settings = self.settings.model_copy(update={"redis_url": SecretStr(self.redis_url)})
            trainer_environment = {**os.environ, **trainer_settings.to_environment()}
            trainer = TrainerSupervisor(self.jobs, self.settings, trainer_environment)
            stack.push_async_callback(trainer.close)
            trainer_task = start_task(PeriodicTask("trainer", trainer.process_next_job, 0))
            self.health.set_liveness_check("trainer", lambda: trainer_task.is_alive and trainer.is_alive)
            yield

    async def _load_initial_models(self) -> None:
        """Load the models before the first request. If Redis is unreachable, time out and start as not ready."""
        deadline = time.monotonic() + _INITIAL_LOAD_TIMEOUT_SECONDS
        while not (self.model_cache.is_ready or self.health.is_draining) and time.monotonic() < deadline:
            try:
                await self._circuit_breaker.check_health()
                await self.poller.refresh_caches()
            except AuthenticationError:
                raise InputError("Redis rejected the user name or password in the Redis URL.") from None
            except RedisError:
                if self._private_redis and not self._private_redis.is_alive:
                    log_file = self.settings.data_dir / "redis.log"
                    raise InputError(f"Redis could not start. See {log_file} for details.") from None
                await asyncio.sleep(0.02)

    async def _supervise_redis(self) -> None:
        if self._private_redis:
            self._private_redis.restart_if_exited()
        await self._circuit_breaker.check_health()

    async def _renew_claims(self) -> None:
        # A stalled consumer must let its claims expire, or it would block every other replica.
        if self._consumer_task.is_alive:
            await self._stream_worker.renew_claims()

    async def _consume_stream(self) -> None:
        # Leave captures in the stream until the models are loaded, or all of them would be rejected.
        if self.model_cache.is_ready:
            await self._stream_worker.process_next_batches()
        else:
            await asyncio.sleep(_REFRESH_INTERVAL_SECONDS)

    async def _run_cleanup(self) -> None:
        await self.consumer.trim_backlog(self.settings.backlog_bytes)
        await self.buffer.evict_expired()
