"""Channels and metadata of the Paderborn University MATLAB files."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from rotorwatch.streams.files.parsed_file import Column, FileMetadata, ParsedFile, split_array_columns

PADERBORN_NAME_PATTERN = re.compile(
    r"(?P<condition>N(?P<speed>\d\d)_M\d\d_F\d\d)_(?P<bearing>K[0AIB]\d\d)_(?P<number>\d+)"
)
PADERBORN_METADATA = FileMetadata(64_000.0, bearing="6203")


def parse_paderborn_variables(variables: Mapping[str, NDArray[Any] | str]) -> ParsedFile | None:
    """Parse a Paderborn file: a struct named like the file, with each channel's Name and Data in Y."""
    columns: list[Column] = []
    speed_code = 0
    for path, channel_name in variables.items():
        match = re.fullmatch(rf"({PADERBORN_NAME_PATTERN.pattern}\.Y(?:\[\d+\])?)\.Name", path)
        samples = variables.get(f"{match[1]}.Data") if match else None
        # Keep only vibration: the other channels have different sample rates.
        if (
            match
            and isinstance(channel_name, str)
            and channel_name.startswith("vibration")
            and not isinstance(samples, str | None)
        ):
            columns, speed_code = columns + split_array_columns(samples, channel_name), int(match["speed"])
    return ParsedFile(columns, replace(PADERBORN_METADATA, rpm=speed_code * 100.0)) if columns else None
