"""Detection of a text file's separator and first data row from its leading lines."""

import csv
import re
from dataclasses import dataclass
from itertools import islice
from unicodedata import normalize

import numpy as np

from rotorwatch.models.compute.array_types import Float64Array
from rotorwatch.streams.files.cells import EMPTY, MISSING, NUMBER, TEXT, CellTable, UInt8Array, scan_cells
from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.parsed_file import MAX_COLUMNS

LINE_PATTERN = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n|\Z)")

_SEPARATORS = "\t;|, "
_HEAD_LINE_COUNTS = (64, 2048)
_MAX_LINE_BYTES = 1 << 13
_SAMPLED_LINE_COUNT = 24
_FORMATTED_NUMBER_PATTERN = re.compile(
    r"[('][-\d.,]+\)?|[-+]?[\d.,]+(-|\s?[^\W\d]\S{0,6})|-?\d{1,3}([\s.,']\d{3})+([.,]\d+)?"
)


@dataclass(frozen=True, eq=False)
class TextLayout:
    """The samples start at byte `data_offset`, after the `preamble` lines.

    `first_rows` holds the cells of the leading data rows, and `column_types` each column's usual cell type.
    """

    separator: str
    data_offset: int
    preamble: list[str]
    first_rows: list[list[str]]
    column_types: UInt8Array


def decode_line(line: bytes) -> str:
    return line[:_MAX_LINE_BYTES].decode("utf-8", errors="replace")


def split_line(line: str, separator: str) -> list[str]:
    """Split a line into stripped cells and drop trailing empty ones."""
    line = line.replace("\t", " ").strip() if separator == " " else line
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def detect_layout(data: bytes, start_offset: int) -> TextLayout:
    for line_count in _HEAD_LINE_COUNTS:
        line_matches = list(islice(LINE_PATTERN.finditer(data, start_offset), line_count))
        lines = [
            data[line.start() : min(line.end(1), line.start() + _MAX_LINE_BYTES)] for line in line_matches
        ]
        head = b"\n".join(lines) + b"\n"
        candidate_separators = [
            candidate for candidate in _SEPARATORS if candidate == "\t" or candidate.encode() in head
        ]
        tables = {
            candidate: scan_cells(memoryview(head), candidate, MAX_COLUMNS + 1, len(lines))
            for candidate in candidate_separators
        }
        separator = max(tables, key=lambda candidate: _score_separator(tables[candidate].cell_types))
        first_row_index, column_types = _find_first_data_row(tables[separator])
        # Rows that start with text may belong to a long metadata preamble, so scan more lines.
        if len(line_matches) < line_count or (
            first_row_index < line_count - 2 * _SAMPLED_LINE_COUNT and column_types[0] != TEXT
        ):
            break
    decoded_lines = [decode_line(line) for line in lines[: first_row_index + _HEAD_LINE_COUNTS[0]]]
    if (
        separator == ","
        and len(column_types) == 2
        and _is_decimal_comma_column(decoded_lines[:first_row_index], decoded_lines[first_row_index:])
    ):
        separator = ";"
        first_row_index, column_types = _find_first_data_row(
            scan_cells(memoryview(head), separator, MAX_COLUMNS + 1, len(lines))
        )
    if first_row_index >= len(decoded_lines):
        raise FileError("The file has no numeric rows. Save the samples as CSV, one column per channel.")
    while first_row_index and _is_malformed_data_row(
        split_line(normalize("NFKC", decoded_lines[first_row_index - 1]), separator), len(column_types)
    ):
        first_row_index -= 1
    rows = [split_line(line, separator) for line in decoded_lines[first_row_index:]]
    if _is_numbered_header(rows):
        first_row_index, rows = first_row_index + 1, rows[1:]
    header_cell_count = len(split_line(decoded_lines[first_row_index - 1], ",")) if first_row_index else None
    if separator == "," and header_cell_count != len(column_types):
        _check_ambiguous_commas(rows)
    _check_text_columns(rows, first_row_index, column_types)
    return TextLayout(
        separator,
        line_matches[first_row_index].start(),
        decoded_lines[:first_row_index],
        [row for row in rows if row],
        column_types,
    )


def _score_separator(cell_types: UInt8Array) -> float:
    """Score a candidate separator by the cells that it produces. A wrong one yields non-numeric cells."""
    last_lines = cell_types[:, np.flatnonzero((cell_types > EMPTY).any(axis=0))[-_SAMPLED_LINE_COUNT:]]
    rows = last_lines[:, (last_lines == NUMBER).any(axis=0)]
    if not rows.size:
        return -np.inf
    return float(np.count_nonzero(rows >= NUMBER) - np.count_nonzero(rows == TEXT) / 2)


def _find_first_data_row(cells: CellTable) -> tuple[int, UInt8Array]:
    """Return the index of the first data row, or the line count if there is none, and the column types.

    The types come from the last lines, which are the least likely to be headers. A data row matches them.
    """
    cell_types = cells.cell_types
    last_row_indices = np.flatnonzero((cell_types == NUMBER).any(axis=0))[-_SAMPLED_LINE_COUNT:]
    if not last_row_indices.size:
        return cell_types.shape[1], np.zeros(0, np.uint8)
    typical_types = np.sort(cell_types[:, last_row_indices], axis=1)[:, len(last_row_indices) * 2 // 3]
    if NUMBER not in typical_types[:-1]:
        return cell_types.shape[1], typical_types[:0]
    numeric_cell_types = cell_types[typical_types >= NUMBER]
    # A first row with a missing sample still counts as data, so that the gap is reported later.
    is_matching_row = (
        (numeric_cell_types == typical_types[typical_types >= NUMBER, None]) | (numeric_cell_types <= MISSING)
    ).all(axis=0)
    is_matching_row &= ((numeric_cell_types == NUMBER) | (numeric_cell_types == MISSING)).any(axis=0)
    is_matching_row &= (cell_types[0] == typical_types[0]) | (cell_types[0] <= MISSING)
    column_count = np.flatnonzero(typical_types > EMPTY)[-1] + 1
    is_matching_row &= (cell_types[column_count:] <= (TEXT if column_count > 1 else EMPTY)).all(axis=0)
    numeric_columns = np.flatnonzero(typical_types[:-1] == NUMBER)
    values = np.where(cell_types[numeric_columns] == NUMBER, np.abs(cells.values[numeric_columns]), 0.0)
    for line_index in np.flatnonzero(is_matching_row)[:2]:
        is_matching_row[line_index] = line_index >= last_row_indices[0] or not _is_metadata_row(
            values[:, line_index], values[:, last_row_indices]
        )
    first_row_index = int(is_matching_row.argmax()) if is_matching_row.any() else cell_types.shape[1]
    return first_row_index, typical_types[:column_count]


def _is_metadata_row(row: Float64Array, samples: Float64Array) -> bool:
    """Detect a row of integers, such as `25600,1750`, above non-integer samples over 100 times smaller."""
    is_integer_row = (row == np.rint(row)).all() and (samples != np.rint(samples)).any()
    return bool(is_integer_row and row.max() / 100 > max(1.0, samples.max()))


def _is_decimal_comma_column(preamble: list[str], lines: list[str]) -> bool:
    """Return whether lines such as `3,25` hold one number each instead of two. Raise if ambiguous."""
    lines = [line.strip() for line in lines if "," in line and line.strip(", ")]
    pairs = [
        match for line in lines if (match := re.fullmatch(r"([-+\u2212]?\d+),(\d+(?:[eE][-+]?\d+)?)", line))
    ]
    if len(pairs) < max(1, len(lines) - 2):
        return False
    if any(pair[1] == "-0" or re.match(r"0\d|.*[eE]", pair[2]) for pair in pairs):
        return True
    if header_lines := [line for line in preamble if line.strip(", ")]:
        return len(split_line(header_lines[-1], ",")) == 1
    steps = np.diff([float(pair[1].replace("\u2212", "-")) for pair in pairs])
    if (steps > 0).all():
        return False
    raise FileError(
        f"Line {len(preamble) + 1}, {lines[0][:40]!r}, is ambiguous: one number with a decimal comma or two "
        "integers. Add a header row that names the columns."
    )


def _is_malformed_data_row(cells: list[str], column_count: int) -> bool:
    """Return whether the line above the samples is a data row with an invalid cell, not a header."""
    if not cells or len(cells) != column_count:
        return False
    if column_count == 1:
        return bool(re.fullmatch(r"\W*(\d*[.,]\d+|inf(inity)?)\W*", cells[0], re.IGNORECASE))
    is_numeric = [
        bool(re.fullmatch(r"\W*(\d[-+\d.,:TZe ]*|inf(inity)?)\W*", cell, re.IGNORECASE)) for cell in cells
    ]
    is_numeric[0] |= bool(re.search(r"\d[.,]\d{3}", cells[0]))
    return (
        is_numeric[0]
        and 2 * sum(is_numeric) >= column_count
        and any(re.search(r"\d[.,]\d", cell) for cell in cells)
    )


def _is_numbered_header(rows: list[list[str]]) -> bool:
    """Detect the header 0, 1, 2, ... that pandas writes for unnamed columns."""
    if len(rows[0]) < 2 or len(rows) < 2 or not rows[1]:
        return False
    has_index_column = not rows[0][0]
    header_cells = rows[0][1:] if has_index_column else rows[0]
    if header_cells != [str(column_index) for column_index in range(len(header_cells))]:
        return False
    has_integer_samples = any(cell.lstrip("-").isdigit() for cell in rows[1])
    return has_index_column or (len(header_cells) > 2 and not has_integer_samples)


def _check_ambiguous_commas(rows: list[list[str]]) -> None:
    """Reject rows such as `-0,25,3,05`, where the comma is both separator and decimal mark."""
    all_cells = [cell for row in rows for cell in row]
    if any("." in cell or "," in cell for cell in all_cells):
        return
    # A rounded integer can also be -0, but not in over 10% of the cells.
    has_many_negative_zeros = 10 * all_cells.count("-0") > len(all_cells)
    if has_many_negative_zeros or (len(rows[0]) % 2 == 0 and any(map(_has_fractional_part, rows))):
        raise FileError(
            "The file uses commas both between columns and as the decimal mark. Save it with semicolons "
            "between columns, or with decimal points."
        )


def _check_text_columns(rows: list[list[str]], first_row_index: int, column_types: UInt8Array) -> None:
    """Reject formatted numbers such as `0.12 g`, which would otherwise be dropped as a text column."""
    for column_index in np.flatnonzero(column_types == TEXT):
        cells = {
            line_number: row[column_index]
            for line_number, row in enumerate(rows, first_row_index + 1)
            if column_index < len(row)
        }
        formatted_numbers = {
            cell: line_number
            for line_number, cell in reversed(cells.items())
            if _FORMATTED_NUMBER_PATTERN.fullmatch(cell)
        }
        if len(formatted_numbers) > 2:
            cell = min(formatted_numbers, key=formatted_numbers.__getitem__)
            raise FileError(
                f"Line {formatted_numbers[cell]} has the formatted number {cell[:40]!r}. Save plain numbers, "
                "without units, brackets or thousands separators."
            )


def _has_fractional_part(row: list[str]) -> bool:
    """Detect a leading zero in every second cell, which marks the digits after a decimal comma."""
    return any(re.fullmatch(r"0\d\d+", cell) for cell in row[1::2])
