"""Files sent as multipart forms."""

import asyncio
import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import msgspec
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from rotorwatch.models.errors import InputError
from rotorwatch.streams.contract.capture import (
    MEDIA_TYPE,
    Capture,
    CaptureMetadata,
    OptionalCaptureMetadata,
    decode_capture,
)
from rotorwatch.streams.files.reader import read_capture

MULTIPART_MEDIA_TYPE = "multipart/form-data"
FileField = Annotated[str, msgspec.Meta(extra_json_schema={"format": "binary"})]


class UploadFields(OptionalCaptureMetadata, frozen=True, kw_only=True):
    """These fields override the file's metadata. `channel` selects channels by name or zero-based index."""

    file: tuple[FileField, ...] = ()
    sample_rate: float | None = None
    channel: tuple[str, ...] = ()


@asynccontextmanager
async def open_multipart_form(
    request: Request, max_files: int
) -> AsyncIterator[tuple[list[tuple[str, str]], list[UploadFile]]]:
    """Yield the non-empty text fields and the uploaded files, which are spooled to disk."""
    parser = MultiPartParser(
        request.headers, request.stream(), max_files=max_files, max_fields=max_files + 100, max_part_size=4096
    )
    try:
        form = await parser.parse()
    except (FormParserError, LookupError, MultiPartException) as error:
        raise InputError(f"The multipart form cannot be read: {error}") from None
    try:
        items = form.multi_items()
        if not (files := [value for _, value in items if isinstance(value, UploadFile)]):
            raise InputError(
                "The form contains no file. Send one as `file`, for example with curl -F file=@capture.csv."
            )
        yield [(name, value) for name, value in items if isinstance(value, str) and value], files
    finally:
        await form.close()


def warm_up_text_reader() -> None:
    """Compile the text parser, which would otherwise hold the GIL for seconds during the first upload."""
    read_capture(io.BytesIO(b"0.5\n-0.5\n" * 32), "warm-up.csv", sample_rate=1000)


async def read_upload(upload: UploadFile, upload_fields: UploadFields) -> Capture:
    if upload.content_type == MEDIA_TYPE:
        if upload_fields.channel:
            raise InputError(
                "`channel` applies only to files. Put only the required channels in a capture message."
            )
        capture = decode_capture(await upload.read())
    else:
        capture = await asyncio.to_thread(
            read_capture,
            upload.file,
            upload.filename,
            channel=upload_fields.channel,
            sample_rate=upload_fields.sample_rate,
            rpm=upload_fields.rpm,
            bearing=upload_fields.bearing,
            unit=upload_fields.unit,
        )
    request_fields = {name: getattr(upload_fields, name) for name in CaptureMetadata.__struct_fields__}
    overrides = {
        name: value for name, value in request_fields.items() if value is not None and value is not False
    }
    return Capture(msgspec.structs.replace(capture.metadata, **overrides), capture.samples)
