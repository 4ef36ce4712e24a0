"""The format-independent representation of a parsed file, and the size limits for reading one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from rotorwatch.models import limits
from rotorwatch.streams.files.errors import FileError

MAX_FILE_BYTES = 1 << 30
# Twice the capture limit, to allow for a time column and unselected channels.
MAX_VALUES = 2 * limits.MAX_SAMPLES
MAX_COLUMNS = 4 * limits.MAX_CHANNELS


@dataclass(frozen=True)
class FileMetadata:
    """Metadata specified in a file. `sample_rate` is in Hz."""

    sample_rate: float | None = None
    rpm: float | None = None
    bearing: str | dict[str, float] | None = None
    unit: str | None = None


@dataclass(frozen=True, eq=False)
class Column:
    """One series of numbers: a vibration channel, a time column or another quantity.

    `unit` is spelled as in the file. `array_name` is the variable that contains the column. `is_time_of_day`
    marks seconds parsed from cells such as 10:41:07.25.
    """

    name: str
    values: NDArray[Any]
    unit: str | None = None
    array_name: str = ""
    aliases: tuple[str, ...] = ()
    bearing: str | None = None
    is_time_of_day: bool = False


def _describe_sample_index(row_index: int) -> str:
    return f"sample {row_index}"


@dataclass(frozen=True, eq=False)
class ParsedFile:
    """`default_channels` are selected when the caller requests none.

    `describe_row` formats a row index for error messages. `empty_row_location` identifies the first skipped
    row that may be a missing sample.
    """

    columns: Sequence[Column]
    metadata: FileMetadata = FileMetadata()
    default_channels: tuple[str, ...] = ()
    describe_row: Callable[[int], str] = _describe_sample_index
    empty_row_location: str | None = None


def check_value_count(value_count: int) -> None:
    if value_count > MAX_VALUES:
        raise FileError(
            f"The file has {value_count:,} values, over the limit of {MAX_VALUES:,}. Split the file."
        )


def split_array_columns(array: NDArray[Any], name: str = "") -> list[Column]:
    """Split a vector or matrix into columns. The longer axis is time."""
    squeezed = array.squeeze()
    if array.dtype.kind not in "iuf" or squeezed.ndim not in (1, 2) or not squeezed.size:
        raise FileError(
            f"{name or 'The array'} has dtype {array.dtype} and shape {array.shape}. Save real numbers, "
            "as a vector or as a matrix with one column per channel."
        )
    if squeezed.ndim == 1:
        return [Column(name, squeezed, array_name=name)]
    if min(squeezed.shape) > MAX_COLUMNS:
        raise FileError(
            f"{name or 'The array'} has shape {squeezed.shape}: too many channels for one capture. "
            "If each row is a capture, save each in its own file."
        )
    series = squeezed.T if squeezed.shape[0] > squeezed.shape[1] else squeezed
    return [Column(name and f"{name}[{i}]", values, array_name=name) for i, values in enumerate(series)]
