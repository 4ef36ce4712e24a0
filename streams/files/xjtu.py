"""Metadata of the XJTU-SY CSV files, which are recognized by their two column names."""

import re
from dataclasses import replace
from pathlib import Path

from rotorwatch.streams.files.parsed_file import FileMetadata, ParsedFile

XJTU_METADATA = FileMetadata(sample_rate=25_600.0, bearing="UER204", unit="g")

_COLUMN_NAMES = ["horizontal_vibration_signals", "vertical_vibration_signals"]
_CONDITION_DIRECTORY_PATTERN = re.compile(r"(\d+(?:\.\d+)?)Hz\d+kN")


def add_xjtu_metadata(parsed_file: ParsedFile, path: Path | None) -> ParsedFile:
    """Add the test rig's metadata to an XJTU-SY file that has none. Return any other file unchanged.

    The running speed comes from the name of the directory two levels above `path`, such as `35Hz12kN`.
    """
    column_names = [column.name.casefold() for column in parsed_file.columns]
    if column_names != _COLUMN_NAMES or parsed_file.metadata != FileMetadata():
        return parsed_file
    directory_name = path.absolute().parent.parent.name if path else ""
    directory_match = _CONDITION_DIRECTORY_PATTERN.fullmatch(directory_name)
    columns = [replace(column, aliases=(column.name.split("_")[0],)) for column in parsed_file.columns]
    metadata = replace(XJTU_METADATA, rpm=float(directory_match[1]) * 60 if directory_match else None)
    return replace(parsed_file, columns=columns, metadata=metadata)
