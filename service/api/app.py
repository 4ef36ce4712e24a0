"""The ASGI application."""

from functools import cache
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.types import ASGIApp

from rotorwatch.models.errors import InputError
from rotorwatch.service.api.diagnose_handler import DiagnoseHandler
from rotorwatch.service.api.json_bodies import build_json_response
from rotorwatch.service.api.middleware import RequestMiddleware
from rotorwatch.service.api.openapi import build_openapi_document, has_query_schema
from rotorwatch.service.api.routes import captures, console, health, models, sensors, updates
from rotorwatch.service.runtime import Runtime
from rotorwatch.streams.contract.errors import ErrorResponse


def build_app(runtime: Runtime) -> ASGIApp:
    app = FastAPI(
        title="rotorwatch",
        version=version("rotorwatch"),
        description="Vibration-based fault diagnosis for rotating machines, with continual learning.",
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={
            RequestValidationError: _handle_validation_error,
            HTTPException: _handle_http_exception,
        },
    )
    strict_query_routers = [captures.router, updates.router, models.router, sensors.router]
    for router in strict_query_routers:
        app.include_router(router, dependencies=[Depends(_reject_unknown_query_fields)])
    for router in (health.router, console.router):
        app.include_router(router)
    vars(app)["openapi"] = cache(lambda: build_openapi_document(app, [*strict_query_routers, health.router]))
    app.state.runtime = runtime
    # Remove Starlette's outermost layer, which responds in plain text, so that errors reach
    # `RequestMiddleware`.
    outer_middleware = app.build_middleware_stack()
    assert isinstance(outer_middleware, ServerErrorMiddleware)
    app.middleware_stack = outer_middleware.app
    settings = runtime.settings
    diagnose_handler = DiagnoseHandler(
        runtime.processor, runtime.model_cache, runtime.poller, settings.max_waiting
    )
    return RequestMiddleware(app, diagnose_handler, runtime.metrics, settings)


async def _reject_unknown_query_fields(request: Request) -> None:
    route = request.scope["route"]
    known_fields = [parameter.alias for parameter in route.dependant.query_params]
    unknown_fields = request.query_params.keys() - known_fields
    if unknown_fields and not has_query_schema(route.endpoint):
        raise InputError(
            f"Unknown query field {min(unknown_fields)[:40]!r}. This route accepts: "
            f"{', '.join(known_fields) or 'none'}."
        )


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    messages = (f"{field_error['loc'][-1]}: {field_error['msg']}" for field_error in error.errors())
    return build_json_response(ErrorResponse("; ".join(messages) + "."), 422)


async def _handle_http_exception(request: Request, error: HTTPException) -> Response:
    detail = f"{error.detail}. See /docs for the routes."
    response = build_json_response(ErrorResponse(detail), error.status_code)
    response.headers.update(error.headers or {})
    return response
