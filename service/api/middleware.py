"""Authorization, body limits, error mapping and metrics for every request. POST /diagnose bypasses the router."""

from time import perf_counter

import msgspec
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rotorwatch.service.api.authorization import SAFE_METHODS, Authorizer
from rotorwatch.service.api.body_limits import SMALL_BODY_BYTES, BodyByteLimiter, LimitedBodyReader
from rotorwatch.service.api.diagnose_handler import DiagnoseHandler
from rotorwatch.service.errors import map_error_to_response
from rotorwatch.service.observability.metrics import Metrics
from rotorwatch.service.settings import Settings
from rotorwatch.streams.contract.errors import ErrorResponse

_KNOWN_METHODS = frozenset({*SAFE_METHODS, "POST", "PUT", "PATCH", "DELETE"})
_JSON_CONTENT_TYPE_HEADER = (b"content-type", b"application/json")
_RETRY_HEADERS = [(b"retry-after", b"1")]
_EXTRA_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 429: _RETRY_HEADERS, 503: _RETRY_HEADERS}
_CLIENT_CLOSED_STATUS = 499

_encode_json = msgspec.json.Encoder().encode


class RequestMiddleware:
    def __init__(
        self, router: ASGIApp, diagnose_handler: DiagnoseHandler, metrics: Metrics, settings: Settings
    ) -> None:
        self._router, self._diagnose_handler, self._metrics = router, diagnose_handler, metrics
        self._authorizer = Authorizer(settings)
        self._max_body_bytes = settings.max_body_bytes
        self._body_limiter = BodyByteLimiter(2 * self._max_body_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = perf_counter()
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        is_fast_path = path == "/diagnose" and method == "POST"
        allows_large_body = (
            is_fast_path
            or path in ("/update", "/charts")
            or (method == "PUT" and path.startswith("/models/"))
        )
        max_bytes = self._max_body_bytes if allows_large_body else SMALL_BODY_BYTES
        body_reader = LimitedBodyReader(receive, max_bytes, self._body_limiter)
        status = _CLIENT_CLOSED_STATUS
        try:
            self._authorizer.authorize_request(method, path, headers)
            body_reader.check_size(int(headers.get(b"content-length", 0)))
            if is_fast_path:
                response = await self._diagnose_handler.handle_request(
                    scope, headers, body_reader.receive_message
                )
                status = await _send_json_response(send, 200, response)
            else:
                status = await self._dispatch_to_router(scope, body_reader.receive_message, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            status, detail = map_error_to_response(error)
            await _send_json_response(send, status, ErrorResponse(detail))
        finally:
            body_reader.release_reservation()
            route = path if is_fast_path else getattr(scope.get("route"), "path_format", "other")
            self._metrics.record_request(
                route, method if method in _KNOWN_METHODS else "other", status, perf_counter() - start_time
            )

    async def _dispatch_to_router(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = _CLIENT_CLOSED_STATUS

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        await self._router(scope, receive, send_and_record_status)
        return status


async def _send_json_response(send: Send, status: int, content: object) -> int:
    body = _encode_json(content)
    headers = [
        _JSON_CONTENT_TYPE_HEADER,
        (b"content-length", b"%d" % len(body)),
        *_EXTRA_HEADERS.get(status, ()),
    ]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
    return status
