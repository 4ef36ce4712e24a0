"""Typed JSON request and response bodies for route handlers."""

import msgspec
from fastapi import Request, Response

from rotorwatch.service.api.body_limits import read_body
from rotorwatch.service.api.openapi import JSON_MEDIA_TYPE
from rotorwatch.service.api.parsing.bodies import StructT, parse_json_body


async def read_json_body(request: Request, struct_type: type[StructT]) -> StructT:
    return parse_json_body(await read_body(request.receive), struct_type)


def build_json_response(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type=JSON_MEDIA_TYPE)
