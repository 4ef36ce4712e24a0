"""Parsing of JSON samples into float32, with memory use proportional to the text size."""

import re
import struct
from typing import Annotated

import msgspec
import numpy as np

from rotorwatch.models import limits
from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.errors import SignalError

_NUMBERS_SCHEMA = {"type": "array", "items": {"type": "number"}, "minItems": 1}
JsonSamples = Annotated[
    msgspec.Raw,
    msgspec.Meta(
        description="A list of numbers, or one such list per channel.",
        extra_json_schema={"anyOf": [_NUMBERS_SCHEMA, {"type": "array", "items": _NUMBERS_SCHEMA}]},
    ),
]

# A Python float takes 32 bytes, so a long list is parsed in chunks.
_CHUNK_BYTES = 1 << 18
_NESTED_LIST_PATTERN = re.compile(rb"\[\s*\[")
_NUMBER_LIST_DECODER = msgspec.json.Decoder(list[float])
_CHANNEL_LIST_DECODER = msgspec.json.Decoder(list[msgspec.Raw])


def parse_samples(raw: msgspec.Raw) -> Float32Array:
    """Return an array of shape (channels, length). `raw` must be well-formed JSON, but may have any structure."""
    text = bytes(raw)
    if len(text) > 2 * limits.MAX_SAMPLES and text.count(b",") >= limits.MAX_SAMPLES:
        raise SignalError(f"The capture exceeds the limit of {limits.MAX_SAMPLES:,} samples. Split it.")
    try:
        if not _NESTED_LIST_PATTERN.match(text):
            return _parse_channel(text)[None]
        if text.count(b"[") > limits.MAX_CHANNELS + 1 or text.count(b",", text.rfind(b"]", 0, -1)):
            raise SignalError(
                "samples must contain one list per channel, not one per time step, and at most "
                f"{limits.MAX_CHANNELS} channels."
            )
        channels = [_parse_channel(bytes(channel)) for channel in _CHANNEL_LIST_DECODER.decode(text)]
    except OverflowError:
        raise SignalError("A sample is too large. Every sample must be a finite float32.") from None
    except msgspec.DecodeError as error:
        reason = str(error).partition(" - at")[0]
        raise SignalError(
            f"samples must be a list of finite numbers, or one such list per channel: {reason}."
        ) from None
    if len(lengths := {len(channel) for channel in channels}) > 1:
        raise SignalError(
            f"The channels differ in length, from {min(lengths)} to {max(lengths)} samples. "
            "Use equal lengths."
        )
    return np.stack(channels)


def _parse_channel(text: bytes) -> Float32Array:
    if len(text) <= _CHUNK_BYTES:
        return _parse_float_list(text)
    chunks, start = [], 0
    while (comma_index := text.find(b",", start + _CHUNK_BYTES)) > 0:
        chunks.append(_parse_float_list((b"[" if start else b"") + text[start:comma_index] + b"]"))
        start = comma_index + 1
    return np.concatenate([*chunks, _parse_float_list((b"[" if start else b"") + text[start:])])


def _parse_float_list(text: bytes) -> Float32Array:
    numbers = _NUMBER_LIST_DECODER.decode(text)
    return np.frombuffer(struct.pack(f"<{len(numbers)}f", *numbers), "<f4")
