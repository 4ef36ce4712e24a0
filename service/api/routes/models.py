"""Routes for models and their versions."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from rotorwatch.models.artifacts.serialization import serialize_model
from rotorwatch.models.inference.loading import load_model
from rotorwatch.service.api.body_limits import read_body
from rotorwatch.service.api.dependencies import ModelStoreDependency, RevisionPollerDependency
from rotorwatch.service.api.json_bodies import build_json_response, read_json_body
from rotorwatch.service.api.openapi import BINARY_MEDIA_TYPE, declare_schema
from rotorwatch.service.api.views.models import build_exemplar_views, build_model_view
from rotorwatch.service.diagnosis.revision_poller import RevisionPoller
from rotorwatch.service.identifiers import parse_model_name
from rotorwatch.service.store.versions import ModelRecord, serialize_version
from rotorwatch.streams.contract.models import ActivationRequest, ExemplarList, ModelList, ModelView

router = APIRouter(tags=["models"])

VersionQuery = Annotated[int | None, Query(description="Defaults to the active version.")]


@router.get("/models")
@declare_schema(ModelList)
async def list_models(models: ModelStoreDependency) -> Response:
    records = await models.list_records()
    return build_json_response(ModelList([build_model_view(record) for record in records.values()]))


@router.get("/models/{name}")
@declare_schema(ModelView)
async def get_model(name: str, models: ModelStoreDependency) -> Response:
    return build_json_response(build_model_view(await models.get_record(name)))


@router.put("/models/{name}")
@declare_schema(ModelView, {BINARY_MEDIA_TYPE: bytes})
async def upload_model(
    name: str, request: Request, models: ModelStoreDependency, poller: RevisionPollerDependency
) -> Response:
    """Validate a model file, add it as a new version, and activate that version."""
    parse_model_name(name)
    file_bytes = await read_body(request.receive)
    pending_version = await asyncio.to_thread(lambda: serialize_version(load_model(file_bytes), "upload"))
    return await _refresh_and_build_response(poller, await models.add_version(name, pending_version))


@router.delete("/models/{name}")
@declare_schema({204: None})
async def delete_model(name: str, models: ModelStoreDependency, poller: RevisionPollerDependency) -> Response:
    """Delete a model with all its versions. Fails if a sensor or an unfinished job uses it."""
    await models.delete_model(name)
    await poller.try_refresh()
    return Response(status_code=204)


@router.get("/models/{name}/file")
@declare_schema(bytes)
async def download_model(name: str, models: ModelStoreDependency, version: VersionQuery = None) -> Response:
    """Download a version as one safetensors file, including the state needed for further training."""
    model = await models.load_model(name, (await models.get_record(name)).get_version(version).version)
    return Response(await asyncio.to_thread(serialize_model, model), media_type=BINARY_MEDIA_TYPE)


@router.get("/models/{name}/exemplars")
@declare_schema(ExemplarList)
async def list_exemplars(name: str, models: ModelStoreDependency, version: VersionQuery = None) -> Response:
    """List a version's exemplars, each with a downsampled min/max waveform."""
    model = await models.load_model(name, (await models.get_record(name)).get_version(version).version)
    return build_json_response(ExemplarList(await asyncio.to_thread(build_exemplar_views, model)))


@router.post("/models/{name}/activate", name="activate")
@declare_schema(ModelView, ActivationRequest)
async def activate_version(
    name: str, request: Request, models: ModelStoreDependency, poller: RevisionPollerDependency
) -> Response:
    """Activate a version, or roll back to an earlier one."""
    version = (await read_json_body(request, ActivationRequest)).version
    return await _refresh_and_build_response(poller, await models.activate_version(name, version))


async def _refresh_and_build_response(poller: RevisionPoller, record: ModelRecord) -> Response:
    await poller.try_refresh()
    return build_json_response(build_model_view(record))
