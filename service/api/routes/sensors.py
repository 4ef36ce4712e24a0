"""Routes for sensors, their alarms and their buffered captures."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from rotorwatch.service.alarms.sensor_transitions import apply_acknowledgment, apply_reset
from rotorwatch.service.api.dependencies import (
    CaptureBufferDependency,
    HistoryStoreDependency,
    ModelCacheDependency,
    RevisionPollerDependency,
    SensorRegistryDependency,
    StateStoreDependency,
)
from rotorwatch.service.api.json_bodies import build_json_response, read_json_body
from rotorwatch.service.api.openapi import declare_schema
from rotorwatch.service.api.views.sensors import build_sensor_detail, build_sensor_list
from rotorwatch.service.errors import NotFoundError
from rotorwatch.streams.contract.charts import Charts
from rotorwatch.streams.contract.sensors import SensorConfig, SensorDetail, SensorList
from rotorwatch.streams.conversion import build_signal, parse_timestamp
from rotorwatch.streams.responses.charts import build_charts

router = APIRouter(tags=["sensors"])

_DEFAULT_HISTORY_POINTS = 500

DetailResponder = Callable[[str, int], Awaitable[Response]]


async def _create_detail_responder(
    registry: SensorRegistryDependency,
    states: StateStoreDependency,
    history: HistoryStoreDependency,
    buffer: CaptureBufferDependency,
    model_cache: ModelCacheDependency,
) -> DetailResponder:
    async def build_detail_response(sensor_id: str, point_count: int) -> Response:
        detail = build_sensor_detail(
            sensor_id,
            await registry.get_config(sensor_id),
            await states.get_state(sensor_id),
            await history.list_points(sensor_id, point_count),
            await history.list_events(sensor_id),
            await buffer.list_timestamps(sensor_id),
            model_cache.get_class_meaning,
        )
        return build_json_response(detail)

    return build_detail_response


DetailResponderDependency = Annotated[DetailResponder, Depends(_create_detail_responder)]


@router.get("/sensors")
@declare_schema(SensorList)
async def list_sensors(registry: SensorRegistryDependency, states: StateStoreDependency) -> Response:
    """List all sensors, most urgent first."""
    return build_json_response(build_sensor_list(await registry.list_configs(), await states.list_states()))


@router.get("/sensors/{id}")
@declare_schema(SensorDetail)
async def get_sensor(
    id: str,
    build_detail_response: DetailResponderDependency,
    history: Annotated[int, Query(ge=0, le=1_000_000)] = _DEFAULT_HISTORY_POINTS,
) -> Response:
    """Return a sensor's configuration, alarm state, events, and its last `history` captures."""
    return await build_detail_response(id, history)


@router.put("/sensors/{id}", name="declare_sensor")
@declare_schema(SensorDetail, SensorConfig)
async def register_sensor(
    id: str,
    request: Request,
    registry: SensorRegistryDependency,
    poller: RevisionPollerDependency,
    build_detail_response: DetailResponderDependency,
) -> Response:
    """Register a sensor, or replace its configuration. `models` takes names, or `name@3` to pin a version."""
    await registry.register_sensor(id, await read_json_body(request, SensorConfig))
    await poller.try_refresh()
    return await build_detail_response(id, _DEFAULT_HISTORY_POINTS)


@router.delete("/sensors/{id}")
@declare_schema({204: None})
async def delete_sensor(
    id: str, registry: SensorRegistryDependency, poller: RevisionPollerDependency
) -> Response:
    """Delete a sensor with its alarm, history and buffered captures."""
    await registry.delete_sensor(id)
    await poller.try_refresh()
    return Response(status_code=204)


@router.post("/sensors/{id}/acknowledge", name="acknowledge")
@declare_schema(SensorDetail)
async def acknowledge_alarm(
    id: str, states: StateStoreDependency, build_detail_response: DetailResponderDependency
) -> Response:
    """Acknowledge the current alarm level. It stays raised, and an escalation needs a new acknowledgment."""
    await states.update_state(id, lambda state: apply_acknowledgment(state, time.time()))
    return await build_detail_response(id, _DEFAULT_HISTORY_POINTS)


@router.post("/sensors/{id}/reset", name="reset")
@declare_schema(SensorDetail)
async def reset_sensor(
    id: str, states: StateStoreDependency, build_detail_response: DetailResponderDependency
) -> Response:
    """Clear the alarm and measure a new baseline, as after a bearing replacement. The history is retained."""
    await states.update_state(id, lambda state: apply_reset(state, time.time()))
    return await build_detail_response(id, _DEFAULT_HISTORY_POINTS)


@router.get("/sensors/{id}/charts", name="buffered_charts")
@declare_schema(Charts)
async def get_buffered_charts(
    id: str, buffer: CaptureBufferDependency, timestamp: str | None = None
) -> Response:
    """Return the waveform and envelope spectrum of the buffered capture nearest to `timestamp`, or of the latest."""
    buffered_timestamps = [entry.timestamp for entry in await buffer.list_timestamps(id)]
    requested_timestamp = (
        max(buffered_timestamps, default=0.0) if timestamp is None else parse_timestamp(timestamp)
    )
    nearest_timestamp = min(
        buffered_timestamps,
        key=lambda candidate: abs(candidate - requested_timestamp),
        default=requested_timestamp,
    )
    for capture in await buffer.get_captures(id, nearest_timestamp, nearest_timestamp):
        charts = await asyncio.to_thread(build_charts, build_signal(capture), nearest_timestamp)
        return build_json_response(charts)
    raise NotFoundError(f"Sensor {id[:80]!r} has no buffered captures. Retry after its next capture.")
