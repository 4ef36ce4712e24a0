"""Extraction of the signal and its metadata from a MATLAB file's variables."""

from typing import Any

from numpy.typing import NDArray

from rotorwatch.streams.files import cwru, hit_sm, mfpt, naming, paderborn
from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.parsed_file import ParsedFile, split_array_columns

MatVariables = dict[str, NDArray[Any] | str]
"""Arrays and strings by path, such as `bearing.gs` or `run.Y[2].Name`."""

MAX_DEPTH = 16
MAX_VARIABLES = 20_000


_MIN_ARRAY_SIZE = 64


def build_corrupt_file_error(cause: object) -> FileError:
    return FileError(f"Corrupt or truncated MATLAB file ({cause}). Download or save it again.")


def build_complexity_error() -> FileError:
    return FileError(
        f"The file has more than {MAX_VARIABLES:,} variables or more than {MAX_DEPTH} levels of nesting. "
        "Save only the signal."
    )


def parse_variables(variables: MatVariables, filename: str) -> ParsedFile:
    arrays = {path: value for path, value in variables.items() if not isinstance(value, str)}
    numeric_fields = {
        path: float(array.item())
        for path, array in arrays.items()
        if array.size == 1 and array.dtype.kind in "iuf"
    }
    text_fields = {
        _get_last_path_component(path): value for path, value in variables.items() if isinstance(value, str)
    }
    metadata = naming.parse_metadata(
        {_get_last_path_component(path): value for path, value in numeric_fields.items()}, text_fields
    )
    if parsed_file := cwru.parse_cwru_variables(arrays, numeric_fields, metadata, filename):
        return parsed_file
    if parsed_file := paderborn.parse_paderborn_variables(variables):
        return parsed_file
    columns = [
        column
        for path, array in arrays.items()
        if array.size >= _MIN_ARRAY_SIZE
        for column in split_array_columns(array, path)
    ]
    if not columns:
        raise FileError(
            f"The file has no array of at least {_MIN_ARRAY_SIZE} numbers. MATLAB tables and objects are not "
            "supported: save the samples as a numeric array."
        )
    hit_sm_metadata = hit_sm.detect_hit_sm_metadata(variables, columns, filename)
    return ParsedFile(columns, hit_sm_metadata or mfpt.add_mfpt_metadata(columns, numeric_fields, metadata))


def _get_last_path_component(path: str) -> str:
    return path.rpartition(".")[2]
