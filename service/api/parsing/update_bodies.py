"""Parsing of JSON and multipart /update bodies into an `UpdateRequest`."""

import asyncio
import math
from typing import TYPE_CHECKING, Annotated

import msgspec
from starlette.requests import Request

from rotorwatch.models.condition.quality import SignalState
from rotorwatch.models.errors import InputError
from rotorwatch.models.methods.registry import get_option_types
from rotorwatch.service.api.body_limits import read_body
from rotorwatch.service.api.parsing.bodies import parse_field_pairs, parse_json_body, parse_media_type
from rotorwatch.service.api.parsing.samples import JsonSamples, parse_samples
from rotorwatch.service.api.parsing.uploads import (
    MULTIPART_MEDIA_TYPE,
    UploadFields,
    open_multipart_form,
    read_upload,
)
from rotorwatch.service.updates.parameters import RequestedSpec, UpdateParameters
from rotorwatch.service.updates.submission import (
    MAX_RECORDINGS,
    SensorTimeRange,
    UpdateRequest,
    check_update_size,
)
from rotorwatch.streams.contract.capture import Capture, OptionalCaptureMetadata
from rotorwatch.streams.conversion import parse_timestamp

_OPTION_TYPES = get_option_types()

if TYPE_CHECKING:  # a type checker cannot use a generated class as a base

    class _MethodOptionFields(msgspec.Struct, frozen=True): ...

else:
    _MethodOptionFields = msgspec.defstruct(
        "_MethodOptionFields",
        [(name, option_type | None, None) for name, option_type in _OPTION_TYPES.items()],
        frozen=True,
        kw_only=True,
    )


class UpdateFields(_MethodOptionFields, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str
    source: Annotated[str | None, msgspec.Meta(description="Create the model as a fork of this one.")] = (
        msgspec.field(default=None, name="from")
    )
    accept: Annotated[
        tuple[SignalState, ...], msgspec.Meta(description="Signal states besides `ok` to train on.")
    ] = ()
    method: str | None = None
    budget: int | None = None
    sample_rate: float | None = None
    window: int | None = None
    relative: bool | None = None
    seed: int | None = None

    def to_parameters(self) -> UpdateParameters:
        options = {name: value for name in _OPTION_TYPES if (value := getattr(self, name)) is not None}
        requested_spec = RequestedSpec(
            self.method, self.budget, self.sample_rate, self.window, self.relative, self.seed, options
        )
        return UpdateParameters(self.model, self.source, requested_spec)


class JsonRecording(OptionalCaptureMetadata, frozen=True, kw_only=True):
    """A labeled capture or, without `samples`, the buffered captures of `sensor` from `start` to `end`."""

    label: str
    samples: JsonSamples = msgspec.field(default_factory=msgspec.Raw)
    sample_rate: float | None = None
    start: float | str | None = None
    end: float | str | None = None

    def to_source(self) -> Capture | SensorTimeRange:
        has_time_range = self.start is not None or self.end is not None
        if len(self.samples) and self.sample_rate is not None and not has_time_range:
            return Capture(self.add_sample_rate(self.sample_rate), parse_samples(self.samples))
        time_range_only = JsonRecording(label=self.label, sensor=self.sensor, start=self.start, end=self.end)
        if self.sensor is None or not has_time_range or self != time_range_only:
            raise InputError(
                "Provide either `samples` and `sample_rate`, or only `label`, `sensor`, and `start` or `end`."
            )
        start = -math.inf if self.start is None else parse_timestamp(self.start)
        end = math.inf if self.end is None else parse_timestamp(self.end)
        return SensorTimeRange(self.sensor, start, end)


class JsonUpdate(UpdateFields, frozen=True, kw_only=True):
    """An update in JSON form. List `recordings` in acquisition order.

    `method`, the model settings and the method options are fixed when the model is created.
    """

    recordings: list[JsonRecording] = msgspec.field(default_factory=list)


class FileFields(UploadFields, frozen=True, kw_only=True):
    label: tuple[str, ...]


class FormUpdate(FileFields, frozen=True, kw_only=True, forbid_unknown_fields=False):
    """An update in multipart form: files, with one `label` for all or one per file.

    Accepts every field of the JSON form except `recordings`. Here `sample_rate` is the sample rate of the
    files, and `model_sample_rate` that of a new model.
    """

    model_sample_rate: float | None = None


async def read_update_request(request: Request) -> UpdateRequest:
    if parse_media_type(request.headers.get("content-type", "").encode("latin-1")) == MULTIPART_MEDIA_TYPE:
        return await _read_form_update(request)
    return await asyncio.to_thread(_parse_json_update, await read_body(request.receive))


def _parse_json_update(body: bytes) -> UpdateRequest:
    # Estimate the size from the raw text, to reject an oversized update before parsing allocates memory.
    check_update_size(body.count(b"{") // 3, body.count(b","))
    update = parse_json_body(body, JsonUpdate)
    labeled_sources = []
    for index, recording in enumerate(update.recordings):
        try:
            labeled_sources.append((recording.label, recording.to_source()))
        except InputError as error:
            raise InputError(f"Recording {index}: {error}") from error
    return UpdateRequest(update.to_parameters(), labeled_sources, update.accept)


async def _read_form_update(request: Request) -> UpdateRequest:
    async with open_multipart_form(request, MAX_RECORDINGS) as (pairs, files):
        file_field_names = {*FileFields.__struct_fields__} - {"model"}
        file_fields = parse_field_pairs((pair for pair in pairs if pair[0] in file_field_names), FileFields)
        update_pairs = (
            (name.replace("model_sample", "sample"), value)
            for name, value in pairs
            if name not in file_field_names
        )
        update = parse_field_pairs(update_pairs, UpdateFields)
        labels = file_fields.label * len(files) if len(file_fields.label) == 1 else file_fields.label
        if len(labels) != len(files):
            raise InputError(
                f"Received {len(labels)} labels for {len(files)} files. "
                "Pass one label for all files, or one per file."
            )
        labeled_sources, sample_count = [], 0
        for label, file in zip(labels, files, strict=True):
            capture = await read_upload(file, file_fields)
            check_update_size(len(files), sample_count := sample_count + capture.samples.size)
            labeled_sources.append((label, capture))
    return UpdateRequest(update.to_parameters(), labeled_sources, update.accept)
