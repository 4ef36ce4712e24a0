"""Metadata of the HIT-SM MATLAB files."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from numpy.typing import NDArray

from rotorwatch.streams.files.parsed_file import Column, FileMetadata

HIT_SM_METADATA = FileMetadata(51_200.0, bearing="6205")
HIT_SM_NAME_PATTERN = r"(?P<bearing>Normal|[IO]R[258])_(?P<rpm>600|900|1200)\.mat"
_HIT_SM_SAMPLE_COUNT = 1 << 18


def detect_hit_sm_metadata(
    variables: Mapping[str, NDArray[Any] | str], columns: list[Column], filename: str
) -> FileMetadata | None:
    """Recognize a HIT-SM file by its published name and exact length: it has one array and no metadata."""
    match = re.fullmatch(HIT_SM_NAME_PATTERN, PurePath(filename).name)
    column_lengths = [len(column.values) for column in columns]
    if not match or len(variables) > 1 or column_lengths != [_HIT_SM_SAMPLE_COUNT]:
        return None
    return replace(HIT_SM_METADATA, rpm=float(match["rpm"]))
