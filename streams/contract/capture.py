"""The capture message and its binary form.

| Bytes | Content |
|---|---|
| 4 | `RWC1` |
| 4 | length of the header, little-endian |
| ... | header: a JSON object of `CaptureMetadata` |
| rest | little-endian float32, channel-major |
"""

from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from rotorwatch.streams.contract.errors import MessageError

MEDIA_TYPE = "application/x-rotorwatch-capture"

_MAGIC = b"RWC1"
_MAX_HEADER_BYTES = 8192


class OptionalCaptureMetadata(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, gc=False
):
    """A capture's optional fields. Omitted fields default to the registered sensor's configuration."""

    channels: int | None = None
    sensor: str | None = None
    timestamp: float | str | None = None
    rpm: float | None = None
    bearing: str | dict[str, float] | None = None
    unit: str | None = None
    baseline: tuple[float, ...] | None = None
    model: str | None = None
    evidence: bool = False

    def add_sample_rate(self, sample_rate: float) -> "CaptureMetadata":
        field_values = {name: getattr(self, name) for name in OptionalCaptureMetadata.__struct_fields__}
        return CaptureMetadata(sample_rate=sample_rate, **field_values)


class CaptureMetadata(OptionalCaptureMetadata, frozen=True, kw_only=True):
    """All fields of a capture except its samples."""

    sample_rate: float


@dataclass(frozen=True, slots=True, eq=False)
class Capture:
    """`samples` has shape (channels, length)."""

    metadata: CaptureMetadata
    samples: NDArray[np.float32]


_HEADER_DECODER = msgspec.json.Decoder(CaptureMetadata)


def encode_capture(capture: Capture) -> bytes:
    metadata, samples = capture.metadata, np.atleast_2d(capture.samples)
    if (metadata.channels or 1) != len(samples):
        metadata = msgspec.structs.replace(metadata, channels=len(samples))
    header = msgspec.json.encode(metadata)
    header += b" " * (-len(header) % 4)  # aligns the samples for zero-copy decoding
    return b"".join(
        (_MAGIC, len(header).to_bytes(4, "little"), header, np.ascontiguousarray(samples, "<f4").data)
    )


def decode_capture(message: bytes) -> Capture:
    if message[:4] != _MAGIC:
        raise MessageError("Not a capture message: it does not start with RWC1.")
    header_length = int.from_bytes(message[4:8], "little")
    if header_length > _MAX_HEADER_BYTES or 8 + header_length > len(message):
        raise MessageError(
            f"Header length {header_length} exceeds the message size or the limit of {_MAX_HEADER_BYTES} "
            "bytes."
        )
    try:
        metadata = _HEADER_DECODER.decode(message[8 : 8 + header_length])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise MessageError(f"Invalid capture header: {error}.") from error
    return Capture(metadata, decode_samples(memoryview(message)[8 + header_length :], metadata.channels))


def decode_samples(data: bytes | memoryview, channel_count: int | None) -> NDArray[np.float32]:
    """Decode channel-major little-endian float32 into an array of shape (channels, length)."""
    channel_count = 1 if channel_count is None else channel_count
    if channel_count < 1 or not data or len(data) % (4 * channel_count):
        raise MessageError(
            f"Cannot decode {len(data)} bytes as {channel_count} equal channels of float32 samples. "
            "Check `channels` and the sample type."
        )
    samples = np.frombuffer(data, "<f4").reshape(channel_count, -1)
    return samples if samples.flags.aligned else samples.copy()
