"""Parser for PCM and floating-point WAV files. Integer samples are scaled so that full scale is 1."""

import warnings
from io import BytesIO
from typing import Literal

import numpy as np
from scipy.io import wavfile

from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.parsed_file import Column, FileMetadata, ParsedFile, check_value_count

# The chunk size that a streaming recorder writes when it cannot seek back to store the actual size.
_UNKNOWN_LENGTH = 0xFFFFFFFF


def parse_bytes(data: bytes, filename: str) -> ParsedFile:
    _check_length(data)
    try:
        with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
            sample_rate, samples = wavfile.read(BytesIO(data))
    except Exception as error:  # SciPy raises many exception types on a corrupt header
        raise FileError(
            f"Unsupported or corrupt WAV file ({error}). Save it as PCM or floating point."
        ) from error
    if not samples.size:
        raise FileError("The file has no samples. Check the recording.")
    if samples.dtype.kind != "f":
        full_scale = 2.0 ** (8 * samples.itemsize - 1)
        offset = full_scale if samples.dtype.kind == "u" else 0.0
        samples = (samples.astype(np.float32) - offset) / full_scale
    channels = samples.reshape(len(samples), -1).T
    return ParsedFile(
        [Column("", values) for values in channels], FileMetadata(sample_rate=float(sample_rate))
    )


def _check_length(data: bytes) -> None:
    """Reject a truncated or oversized file. SciPy would return the samples before the truncation."""
    byte_order: Literal["big", "little"] = "big" if data.startswith(b"RIFX") else "little"
    offset, sample_bytes = 12, 1
    for _ in range(1000):
        chunk_id = data[offset : offset + 4]
        chunk_size = int.from_bytes(data[offset + 4 : offset + 8], byte_order)
        offset += 8
        if chunk_id == b"data" and chunk_size == _UNKNOWN_LENGTH:
            chunk_size = len(data) - offset
        if offset + chunk_size > len(data):
            break
        if chunk_id == b"fmt ":
            sample_bytes = max(1, int.from_bytes(data[offset + 14 : offset + 16], byte_order) // 8)
        if chunk_id == b"data":
            return check_value_count(chunk_size // sample_bytes)
        offset += chunk_size + chunk_size % 2
    raise FileError("The file is truncated: it is shorter than its header declares. Copy it again.")
