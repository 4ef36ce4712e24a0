"""Routes that take one capture."""

import asyncio

from fastapi import APIRouter, Request, Response

from rotorwatch.service.api.dependencies import SensorCacheDependency
from rotorwatch.service.api.json_bodies import build_json_response
from rotorwatch.service.api.openapi import BINARY_MEDIA_TYPE, JSON_MEDIA_TYPE, declare_schema
from rotorwatch.service.api.parsing.capture_bodies import JsonCapture, read_capture_request
from rotorwatch.service.api.parsing.uploads import MULTIPART_MEDIA_TYPE, UploadFields
from rotorwatch.streams.contract.capture import MEDIA_TYPE, CaptureMetadata
from rotorwatch.streams.contract.charts import Charts
from rotorwatch.streams.contract.diagnoses import DiagnosisResponse
from rotorwatch.streams.conversion import build_signal
from rotorwatch.streams.responses.charts import build_charts

router = APIRouter(tags=["captures"])

_CAPTURE_REQUEST_BODIES = {
    JSON_MEDIA_TYPE: JsonCapture,
    BINARY_MEDIA_TYPE: bytes,
    MULTIPART_MEDIA_TYPE: UploadFields,
    MEDIA_TYPE: bytes,
}


@router.post("/diagnose", name="diagnose")
@declare_schema(DiagnosisResponse, _CAPTURE_REQUEST_BODIES, query=CaptureMetadata)
async def diagnose_capture() -> Response:
    """Diagnose a capture. A binary body is channel-major little-endian float32, with its metadata in the query."""
    raise AssertionError("RequestMiddleware handles this route. It is declared here only for OpenAPI.")


@router.post("/charts", name="charts")
@declare_schema(Charts, _CAPTURE_REQUEST_BODIES, query=CaptureMetadata)
async def create_capture_charts(request: Request, sensor_cache: SensorCacheDependency) -> Response:
    """Return a capture's waveform and envelope spectrum, with fault markers. Accepts the same input as /diagnose."""
    capture = await read_capture_request(request.scope, dict(request.scope["headers"]), request.receive)
    sensor_config = sensor_cache.get_config(capture.metadata.sensor)
    return build_json_response(await asyncio.to_thread(build_charts, build_signal(capture, sensor_config)))
