"""Routes for probes, Prometheus and operators."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import cast
from urllib.parse import urlsplit

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from redis.exceptions import RedisError

from rotorwatch.service.api.dependencies import (
    ConsumerDependency,
    DeviceDependency,
    JobStoreDependency,
    MetricsDependency,
    ModelCacheDependency,
    RedisUrlDependency,
    ReplicaHealthDependency,
    StateStoreDependency,
)
from rotorwatch.service.api.json_bodies import build_json_response
from rotorwatch.service.api.openapi import declare_schema
from rotorwatch.service.observability.redis_collector import RedisSnapshot, RedisStateCollector
from rotorwatch.service.store.jobs import JobStore
from rotorwatch.service.store.sensor_states import SensorStateStore
from rotorwatch.streams.contract.status import HealthResponse, StatusResponse
from rotorwatch.streams.redis.consumer import Consumer

router = APIRouter(tags=["operations"])

_RECENT_JOB_COUNT = 20


@router.get("/healthz", name="healthz")
@declare_schema(HealthResponse)
async def get_liveness(health: ReplicaHealthDependency) -> Response:
    """Return 200 while this replica's consumer and trainer are alive, regardless of the state of Redis."""
    return _build_health_response(health.get_liveness())


@router.get("/readyz", name="readyz")
@declare_schema(HealthResponse)
async def get_readiness(health: ReplicaHealthDependency) -> Response:
    """Return 200 if the replica is live, its models are loaded and Redis accepts writes."""
    return _build_health_response(await health.check_readiness())


@router.get("/status", name="status")
@declare_schema(StatusResponse)
async def get_status(
    consumer: ConsumerDependency, device: DeviceDependency, redis_url: RedisUrlDependency
) -> Response:
    url, backlog = urlsplit(redis_url), await consumer.get_backlog()
    database_query = "".join(f"?{part}" for part in url.query.split("&") if part.startswith("db="))
    redacted_url = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}{database_query}"
    return build_json_response(
        StatusResponse(version("rotorwatch"), device, redacted_url, backlog.capture_count, backlog.lost_count)
    )


@router.get("/metrics", response_class=Response, name="metrics")
async def get_metrics(
    health: ReplicaHealthDependency,
    metrics: MetricsDependency,
    model_cache: ModelCacheDependency,
    consumer: ConsumerDependency,
    jobs: JobStoreDependency,
    states: StateStoreDependency,
) -> Response:
    """Return the metrics in the Prometheus text format."""
    components = await health.check_readiness()
    snapshot = await _read_redis_snapshot(consumer, jobs, states) if components["redis"] else None
    collector = RedisStateCollector(components, model_cache.records, snapshot)
    replica_metrics = generate_latest(metrics.registry)
    redis_metrics = await asyncio.to_thread(generate_latest, cast(CollectorRegistry, collector))
    return Response(replica_metrics + redis_metrics, media_type=CONTENT_TYPE_LATEST)


async def _read_redis_snapshot(
    consumer: Consumer, jobs: JobStore, states: SensorStateStore
) -> RedisSnapshot | None:
    with suppress(RedisError):
        backlog = await consumer.get_backlog()
        return RedisSnapshot(
            backlog,
            await jobs.get_outcome_counts(),
            await jobs.list_recent_jobs(_RECENT_JOB_COUNT),
            await states.list_states(),
        )
    return None


def _build_health_response(components: Mapping[str, bool]) -> Response:
    if unhealthy_components := [name for name, is_up in components.items() if not is_up]:
        detail = f"Unhealthy components: {', '.join(unhealthy_components)}. See the service log for details."
        response = build_json_response(HealthResponse(components, detail), 503)
        response.headers["Retry-After"] = "1"
        return response
    return build_json_response(HealthResponse(components))
