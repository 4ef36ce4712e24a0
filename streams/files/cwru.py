"""Metadata of the Case Western Reserve University Bearing Data Center's 12 kHz fault and healthy files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from numpy.typing import NDArray

from rotorwatch.streams.files.parsed_file import FileMetadata, ParsedFile, split_array_columns

BEARINGS = {"DE": "6205", "FE": "6203"}

_NOMINAL_RPM = (1797.0, 1772.0, 1750.0, 1730.0)
# Faulty end, fault type, diameter in mils, clock position, and the file numbers at 0, 1, 2 and 3 hp.
_FILE_SERIES = (
    (None, "healthy", None, None, (97, 98, 99, 100)),
    ("DE", "inner_race", 7, None, (105, 106, 107, 108)),
    ("DE", "ball", 7, None, (118, 119, 120, 121)),
    ("DE", "outer_race", 7, 6, (130, 131, 132, 133)),
    ("DE", "outer_race", 7, 3, (144, 145, 146, 147)),
    ("DE", "outer_race", 7, 12, (156, 158, 159, 160)),
    ("DE", "inner_race", 14, None, (169, 170, 171, 172)),
    ("DE", "ball", 14, None, (185, 186, 187, 188)),
    ("DE", "outer_race", 14, 6, (197, 198, 199, 200)),
    ("DE", "inner_race", 21, None, (209, 210, 211, 212)),
    ("DE", "ball", 21, None, (222, 223, 224, 225)),
    ("DE", "outer_race", 21, 6, (234, 235, 236, 237)),
    ("DE", "outer_race", 21, 3, (246, 247, 248, 249)),
    ("DE", "outer_race", 21, 12, (258, 259, 260, 261)),
    ("DE", "inner_race", 28, None, (3001, 3002, 3003, 3004)),
    ("DE", "ball", 28, None, (3005, 3006, 3007, 3008)),
    ("FE", "inner_race", 21, None, (270, 271, 272, 273)),
    ("FE", "inner_race", 14, None, (274, 275, 276, 277)),
    ("FE", "inner_race", 7, None, (278, 279, 280, 281)),
    ("FE", "ball", 7, None, (282, 283, 284, 285)),
    ("FE", "ball", 14, None, (286, 287, 288, 289)),
    ("FE", "ball", 21, None, (290, 291, 292, 293)),
    ("FE", "outer_race", 7, 6, (294, 295, 296, 297)),
    ("FE", "outer_race", 7, 3, (298, 299, 300, 301)),
    ("FE", "outer_race", 7, 12, (302, 305, 306, 307)),
    ("FE", "outer_race", 14, 3, (310, 309, 311, 312)),
    ("FE", "outer_race", 14, 6, (313, None, None, None)),
    ("FE", "outer_race", 21, 6, (315, None, None, None)),
    ("FE", "outer_race", 21, 3, (None, 316, 317, 318)),
)
# In files 3001 to 3008, the number in the variable names differs from the file number.
_VARIABLE_TO_FILE_NUMBER = dict(zip((56, 57, 58, 59, 48, 49, 50, 51), range(3001, 3009), strict=True))
_SIGNAL_NAME_PATTERN = re.compile(r"X(\d{3,4})_(DE|FE|BA)_time")


@dataclass(frozen=True)
class CwruFile:
    """`end` is the faulty bearing: DE (drive end), FE (fan end), or None if healthy. `load` is in hp."""

    number: int
    end: str | None
    fault: str
    diameter_mils: int | None
    clock_position: int | None
    load: int

    @property
    def sample_rate(self) -> float:
        return 12_000.0 if self.end else 48_000.0

    @property
    def rpm(self) -> float:
        return _NOMINAL_RPM[self.load]


FILES = {
    number: CwruFile(number, end, fault, diameter_mils, clock_position, load)
    for end, fault, diameter_mils, clock_position, numbers in _FILE_SERIES
    for load, number in enumerate(numbers)
    if number
}


def parse_cwru_variables(
    arrays: Mapping[str, NDArray[Any]],
    numeric_fields: Mapping[str, float],
    file_metadata: FileMetadata,
    filename: str,
) -> ParsedFile | None:
    """Parse a CWRU file, or return None if the variable names are not CWRU's.

    `filename` is used only to choose between two recordings in one file.
    """
    signal_matches = [match for path in arrays if (match := _SIGNAL_NAME_PATTERN.fullmatch(path))]
    if not signal_matches:
        return None
    recording_numbers = _select_recording_numbers({int(match[1]) for match in signal_matches}, filename)
    recording_number = next(iter(recording_numbers)) if len(recording_numbers) == 1 else 0
    cwru_file = FILES.get(_VARIABLE_TO_FILE_NUMBER.get(recording_number, recording_number))
    end = (cwru_file and cwru_file.end) or "DE"
    signal_matches.sort(key=lambda match: (int(match[1]) not in recording_numbers, "DEFEBA".index(match[2])))
    columns = [
        replace(
            column,
            aliases=(match[2], f"{match[2]}_time") if int(match[1]) in recording_numbers else (),
            bearing=BEARINGS.get(match[2], BEARINGS[end]),
        )
        for match in signal_matches
        for column in split_array_columns(arrays[match[0]], match[0])
    ]
    published_rate = cwru_file.sample_rate if cwru_file else _get_common_sample_rate(recording_numbers)
    nominal_rpm = cwru_file.rpm if cwru_file else None
    rpm = numeric_fields.get(f"X{recording_number:03}RPM") or file_metadata.rpm or nominal_rpm
    metadata = FileMetadata(sample_rate=file_metadata.sample_rate or published_rate, rpm=rpm, unit="g")
    has_end_channel = recording_number and any(end in column.aliases for column in columns)
    return ParsedFile(columns, metadata, (end,) if has_end_channel else ())


def _select_recording_numbers(variable_numbers: set[int], filename: str) -> set[int]:
    filename_numbers = {int(digits) for digits in re.findall(r"\d{2,4}", PurePath(filename).stem)}
    if common_numbers := variable_numbers & filename_numbers:
        return common_numbers
    # The published 99.mat also contains the variables of 98.mat.
    return {99} if variable_numbers == {98, 99} else variable_numbers


def _get_common_sample_rate(file_numbers: set[int]) -> float | None:
    sample_rates = {FILES[number].sample_rate if number in FILES else None for number in file_numbers}
    return sample_rates.pop() if len(sample_rates) == 1 else None
