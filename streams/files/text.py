"""Parser for delimited text in the dialects that data loggers, scripts and spreadsheets write."""

import re
from codecs import BOM_UTF8
from itertools import islice

import numpy as np

from rotorwatch.models.compute.array_types import Float64Array, Int64Array
from rotorwatch.streams.files.cells import (
    ABSENT,
    EMPTY,
    MISSING,
    NUMBER,
    TEXT,
    TIME_OF_DAY,
    UInt8Array,
    scan_cells,
)
from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.header import parse_header
from rotorwatch.streams.files.layout import LINE_PATTERN, TextLayout, decode_line, detect_layout, split_line
from rotorwatch.streams.files.parsed_file import (
    MAX_COLUMNS,
    Column,
    ParsedFile,
    check_value_count,
    split_array_columns,
)


def parse_text(data: bytes) -> ParsedFile:
    layout = detect_layout(data, len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0)
    header = parse_header(layout)
    line_count = data.count(b"\n", layout.data_offset) + 1
    if b"\r" in data:
        line_count += data.count(b"\r", layout.data_offset) - data.count(b"\r\n", layout.data_offset)
    if len(layout.column_types) > MAX_COLUMNS:
        return ParsedFile(_read_row_channels(data, layout, line_count), header.metadata)
    check_value_count(line_count * len(layout.column_types))
    cells = scan_cells(
        memoryview(data)[layout.data_offset :], layout.separator, len(layout.column_types), line_count
    )
    row_indices, empty_row_index = _find_sample_rows(cells.cell_types)

    def describe_row(row_index: int) -> str:
        return f"line {_describe_line(data, layout, int(row_indices[row_index]))}"

    if (has_extra_cells := cells.cell_types[-1, row_indices] >= NUMBER).any():
        raise FileError(
            f"Too many cells at {describe_row(int(has_extra_cells.argmax()))}: the other rows have "
            f"{len(layout.column_types)}. Check the separators on that line."
        )
    _check_truncation(data, layout)
    row_selection = slice(len(row_indices)) if row_indices[-1] == len(row_indices) - 1 else row_indices
    columns = []
    for column_index in np.flatnonzero(layout.column_types >= NUMBER):
        values, column_type = cells.values[column_index, row_selection], layout.column_types[column_index]
        values[cells.cell_types[column_index, row_selection] != column_type] = np.nan
        if (row_index := _find_thousands_separator_row(values)) is not None:
            raise FileError(
                f"Ambiguous number at {describe_row(row_index)}: its mark separates thousands or decimals. "
                "Save the numbers without thousands separators."
            )
        name, unit = header.names[column_index], header.units[column_index]
        columns.append(Column(name, values, unit, is_time_of_day=column_type == TIME_OF_DAY))
    empty_row_location = None
    if empty_row_index is not None:
        empty_row_location = f"Line {len(layout.preamble) + empty_row_index + 1}"
    return ParsedFile(
        columns, header.metadata, describe_row=describe_row, empty_row_location=empty_row_location
    )


def _find_sample_rows(cell_types: UInt8Array) -> tuple[Int64Array, int | None]:
    """Return the indices of the data rows, and of the first empty row that may be a missing sample."""
    max_cell_types = cell_types.max(axis=0)
    # Text after the last numeric row is a footer.
    end = len(max_cell_types) - int(((max_cell_types >= NUMBER) | (max_cell_types == MISSING))[::-1].argmax())
    max_cell_types = max_cell_types[:end]
    row_indices = np.flatnonzero(max_cell_types > EMPTY)
    if len(row_indices) == end:
        return row_indices, None
    is_possible_gap = max_cell_types == EMPTY
    # With one column an empty line is an empty cell, unless the whole file is double-spaced.
    if len(cell_types) == 2 and np.ptp(np.diff(row_indices, prepend=-2)):
        is_possible_gap |= max_cell_types == ABSENT
    return row_indices, int(is_possible_gap.argmax()) if is_possible_gap.any() else None


def _find_thousands_separator_row(values: Float64Array) -> int | None:
    """Return the index of the first value such as 1.025 in a column of integers such as 987, or None."""
    magnitudes = np.abs(values[:4096])
    is_three_digit_integer = (magnitudes >= 100) & (magnitudes < 1000) & (magnitudes == np.rint(magnitudes))
    if not np.mean(is_three_digit_integer) > 0.005:
        return None
    row_indices = np.flatnonzero(np.abs(values - np.rint(values)) > 0)
    fractional_values = np.abs(values[row_indices])
    if (
        not len(row_indices)
        or fractional_values.min() < 1
        or fractional_values.max() >= 100
        or (fractional_values.round(3) != fractional_values).any()
    ):
        return None
    return int(row_indices[0]) if (fractional_values.round(2) != fractional_values).any() else None


def _read_row_channels(data: bytes, layout: TextLayout, line_count: int) -> list[Column]:
    """Parse a transposed file, which has one line per channel."""
    if line_count > MAX_COLUMNS:
        raise FileError(
            f"The file has more than {MAX_COLUMNS} rows and columns: too many channels for one capture. "
            "If each row is a capture, save each in its own file."
        )
    separator_bytes = layout.separator.encode()
    column_count = max(line.count(separator_bytes) for line in data[layout.data_offset :].splitlines()) + 1
    check_value_count(column_count * line_count)
    cells = scan_cells(memoryview(data)[layout.data_offset :], layout.separator, column_count, line_count)
    cell_types = cells.cell_types[:-1]
    name_column_count = int(layout.column_types[0] == TEXT)
    is_channel_row = (cell_types == NUMBER).any(axis=0)
    end_index = np.flatnonzero((cell_types[:, is_channel_row] > EMPTY).any(axis=1))[-1] + 1
    values = np.where(cell_types == NUMBER, cells.values, np.nan)
    columns = split_array_columns(values[name_column_count:end_index, is_channel_row])
    if name_column_count and len(columns) == len(layout.first_rows):
        return [Column(row[0], column.values) for row, column in zip(layout.first_rows, columns, strict=True)]
    return columns


def _check_truncation(data: bytes, layout: TextLayout) -> None:
    """Reject a file truncated inside its last number, which would turn 1.25e-05 into 1.25."""
    if data.endswith((b"\n", b"\r")):
        return
    rows = [
        split_line(decode_line(line), layout.separator)
        for line in data[layout.data_offset :][-4096:].splitlines()[1:]
    ]
    fraction_matches = [re.fullmatch(r"\W?\d*([.,][\deE+-]*)?", row[-1]) for row in rows if row]
    fraction_lengths = [len(fraction_match[1] or "") for fraction_match in fraction_matches if fraction_match]
    if (
        len(fraction_lengths) > 16
        and fraction_matches[-1]
        and len(set(fraction_lengths[:-1])) == 1
        and fraction_lengths[-1] < fraction_lengths[0] > 3
    ):
        raise FileError(
            f"The file is truncated inside its last number, {rows[-1][-1]!r}. Copy or export it again."
        )


def _describe_line(data: bytes, layout: TextLayout, line_index: int) -> str:
    """Return the line number and an excerpt. `line_index` counts from the first data row."""
    line_match = next(islice(LINE_PATTERN.finditer(data, layout.data_offset), line_index, None))
    excerpt = decode_line(line_match[1])[:60]
    truncation_suffix = ", where the file is truncated" if line_match.end(1) == len(data) else ""
    return f"{len(layout.preamble) + line_index + 1} ({excerpt!r}{truncation_suffix})"
