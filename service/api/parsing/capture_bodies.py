"""A capture in any of its four request forms: JSON, raw float32, a multipart file, or a capture message."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.types import Receive, Scope

from rotorwatch.models.errors import InputError
from rotorwatch.service.api.body_limits import read_body
from rotorwatch.service.api.openapi import BINARY_MEDIA_TYPE
from rotorwatch.service.api.parsing.bodies import parse_field_pairs, parse_json_body, parse_media_type
from rotorwatch.service.api.parsing.samples import JsonSamples, parse_samples
from rotorwatch.service.api.parsing.uploads import (
    MULTIPART_MEDIA_TYPE,
    UploadFields,
    open_multipart_form,
    read_upload,
)
from rotorwatch.streams.contract.capture import (
    MEDIA_TYPE,
    Capture,
    CaptureMetadata,
    decode_capture,
    decode_samples,
)

MAX_INLINE_BODY_BYTES = 1 << 20


class JsonCapture(CaptureMetadata, frozen=True, kw_only=True):
    """A capture. `timestamp` is Unix seconds or ISO 8601. `bearing` is a catalog name, a geometry or fault orders."""

    samples: JsonSamples


async def read_capture_request(scope: Scope, headers: Mapping[bytes, bytes], receive: Receive) -> Capture:
    media_type = parse_media_type(headers.get(b"content-type", b""))
    if media_type == BINARY_MEDIA_TYPE:
        metadata = _parse_query_metadata(scope["query_string"])
        return Capture(metadata, decode_samples(await read_body(receive), metadata.channels))
    if media_type == MULTIPART_MEDIA_TYPE:
        request = Request(scope, receive)
        async with open_multipart_form(request, 1) as (pairs, files):
            upload_fields = parse_field_pairs([*request.query_params.multi_items(), *pairs], UploadFields)
            return await read_upload(files[0], upload_fields)
    if scope["query_string"]:
        raise InputError(
            f"Query fields require a body of {BINARY_MEDIA_TYPE} or a form. Move them into the JSON body."
        )
    body = await read_body(receive)
    if media_type == MEDIA_TYPE:
        return decode_capture(body)
    if len(body) <= MAX_INLINE_BODY_BYTES:
        return _parse_json_capture(body)
    return await asyncio.to_thread(_parse_json_capture, body)


@lru_cache(maxsize=256)
def _parse_query_metadata(query: bytes) -> CaptureMetadata:
    return parse_field_pairs(parse_qsl(query.decode("latin-1"), keep_blank_values=True), CaptureMetadata)


def _parse_json_capture(body: bytes) -> Capture:
    json_capture = parse_json_body(body, JsonCapture)
    return Capture(json_capture, parse_samples(json_capture.samples))
