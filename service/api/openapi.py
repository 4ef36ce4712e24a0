"""Schemas of msgspec request and response bodies for FastAPI's OpenAPI document."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from fastapi import APIRouter, FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute

from rotorwatch.streams.contract.errors import ErrorResponse

JSON_MEDIA_TYPE = "application/json"
BINARY_MEDIA_TYPE = "application/octet-stream"

Handler = TypeVar("Handler", bound=Callable[..., Any])
_SCHEMA_ATTRIBUTE = "route_schema"
_BINARY_SCHEMA = {"type": "string", "format": "binary"}


@dataclass(frozen=True)
class _RouteSchema:
    responses: Mapping[int, type | None]
    request_bodies: Mapping[str, type]
    query: type | None


def declare_schema(
    responses: Mapping[int, type | None] | type,
    request_bodies: Mapping[str, type] | type | None = None,
    query: type | None = None,
) -> Callable[[Handler], Handler]:
    """Declare a handler's responses by status, its request bodies by media type, and the query it parses itself."""
    responses_by_status = responses if isinstance(responses, Mapping) else {200: responses}
    if isinstance(request_bodies, Mapping):
        bodies_by_media_type = request_bodies
    else:
        bodies_by_media_type = {JSON_MEDIA_TYPE: request_bodies} if request_bodies else {}

    def attach_schema(handler: Handler) -> Handler:
        vars(handler)[_SCHEMA_ATTRIBUTE] = _RouteSchema(responses_by_status, bodies_by_media_type, query)
        return handler

    return attach_schema


def has_query_schema(handler: object) -> bool:
    return getattr(getattr(handler, _SCHEMA_ATTRIBUTE, None), "query", None) is not None


def build_openapi_document(app: FastAPI, routers: Sequence[APIRouter]) -> dict[str, Any]:
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    routes = [route for router in routers for route in router.routes if isinstance(route, APIRoute)]
    declared_routes = [
        (route, vars(route.endpoint)[_SCHEMA_ATTRIBUTE])
        for route in routes
        if _SCHEMA_ATTRIBUTE in vars(route.endpoint)
    ]
    referenced_types = (
        body_type
        for _, declared in declared_routes
        for body_type in (
            ErrorResponse,
            declared.query,
            *declared.responses.values(),
            *declared.request_bodies.values(),
        )
    )
    struct_types = [
        body_type for body_type in dict.fromkeys(referenced_types) if body_type not in (None, bytes)
    ]
    references, components = msgspec.json.schema_components(
        struct_types, ref_template="#/components/schemas/{name}"
    )
    schemas = {bytes: _BINARY_SCHEMA, **dict(zip(struct_types, references, strict=True))}

    def build_response_entry(body_type: type | None, description: str) -> dict[str, Any]:
        if body_type is None:
            return {"description": description}
        media_type = BINARY_MEDIA_TYPE if body_type is bytes else JSON_MEDIA_TYPE
        return {"description": description, "content": {media_type: {"schema": schemas[body_type]}}}

    for route, route_schema in declared_routes:
        method = min(route.methods or ())
        operation = document["paths"][route.path_format][method.lower()]
        operation["responses"] = {
            str(status): build_response_entry(body_type, "Success")
            for status, body_type in route_schema.responses.items()
        }
        operation["responses"] |= {
            status: build_response_entry(ErrorResponse, "Error") for status in ("4XX", "5XX")
        }
        if route_schema.request_bodies:
            content = {
                media_type: {"schema": schemas[body_type]}
                for media_type, body_type in route_schema.request_bodies.items()
            }
            operation["requestBody"] = {"required": True, "content": content}
        if route_schema.query:
            fields = components[route_schema.query.__name__]["properties"].items()
            operation["parameters"] = [
                {"name": name, "in": "query", "schema": schema} for name, schema in fields
            ]
    document["components"] = {
        "schemas": components,
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    document["security"] = [{}, {"token": []}]
    return document
