"""FastAPI dependencies, one for each component, so that a route's signature lists what it uses."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request

from rotorwatch.service.diagnosis.model_cache import ModelCache
from rotorwatch.service.diagnosis.revision_poller import RevisionPoller
from rotorwatch.service.diagnosis.sensor_cache import SensorCache
from rotorwatch.service.observability.metrics import Metrics
from rotorwatch.service.runtime import Runtime
from rotorwatch.service.store.capture_buffer import CaptureBuffer
from rotorwatch.service.store.history import HistoryStore
from rotorwatch.service.store.jobs import JobStore
from rotorwatch.service.store.models import ModelStore
from rotorwatch.service.store.sensor_registry import SensorRegistry
from rotorwatch.service.store.sensor_states import SensorStateStore
from rotorwatch.service.supervision.health import ReplicaHealth
from rotorwatch.service.updates.submission import UpdateSubmitter
from rotorwatch.streams.redis.consumer import Consumer


def _depend_on(select_component: Callable[[Runtime], object]) -> object:
    async def get_component(request: Request) -> object:  # async, or FastAPI would run it in a thread
        return select_component(request.app.state.runtime)

    return Depends(get_component)


ModelStoreDependency = Annotated[ModelStore, _depend_on(lambda runtime: runtime.models)]
JobStoreDependency = Annotated[JobStore, _depend_on(lambda runtime: runtime.jobs)]
StateStoreDependency = Annotated[SensorStateStore, _depend_on(lambda runtime: runtime.states)]
HistoryStoreDependency = Annotated[HistoryStore, _depend_on(lambda runtime: runtime.history)]
CaptureBufferDependency = Annotated[CaptureBuffer, _depend_on(lambda runtime: runtime.buffer)]
SensorRegistryDependency = Annotated[SensorRegistry, _depend_on(lambda runtime: runtime.sensor_registry)]
ModelCacheDependency = Annotated[ModelCache, _depend_on(lambda runtime: runtime.model_cache)]
SensorCacheDependency = Annotated[SensorCache, _depend_on(lambda runtime: runtime.sensor_cache)]
RevisionPollerDependency = Annotated[RevisionPoller, _depend_on(lambda runtime: runtime.poller)]
UpdateSubmitterDependency = Annotated[UpdateSubmitter, _depend_on(lambda runtime: runtime.update_submitter)]
ReplicaHealthDependency = Annotated[ReplicaHealth, _depend_on(lambda runtime: runtime.health)]
MetricsDependency = Annotated[Metrics, _depend_on(lambda runtime: runtime.metrics)]
ConsumerDependency = Annotated[Consumer, _depend_on(lambda runtime: runtime.consumer)]
DeviceDependency = Annotated[str, _depend_on(lambda runtime: runtime.device)]
RedisUrlDependency = Annotated[str, _depend_on(lambda runtime: runtime.redis_url)]
