"""Parser for the cells of delimited text.

Compiled with numba, because `numpy.loadtxt` is slower, holds the GIL during an upload, and parses neither
decimal commas nor times of day. `benchmarks/text_files.py` compares it with NumPy, PyArrow and Polars.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rotorwatch.models.compute.array_types import Float64Array

UInt8Array = NDArray[np.uint8]

# Cell types. ABSENT: the line ends before this cell. MISSING: a marker such as NaN or #N/A.
ABSENT, EMPTY, MISSING, TEXT, NUMBER, TIME_OF_DAY = range(6)

_TAB, _LF, _CR, _SPACE, _QUOTE, _HASH, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _COLON = b'\t\n\r "#+,-.0:'
_LOWERCASE_BIT, _A, _E, _N, _Z = b" aenz"
_POWERS_OF_TEN = np.array([float(10**power) for power in range(281)])
_MAX_MANTISSA = 10**17
_DEKKER_SPLIT_FACTOR = 2.0**27 + 1


@dataclass(frozen=True, eq=False)
class CellTable:
    """`values` is (column_count, line_count) and `cell_types` is (column_count + 1, line_count).

    The last row of `cell_types` holds the type of any non-empty cell beyond `column_count`.
    """

    values: Float64Array
    cell_types: UInt8Array


def scan_cells(text: memoryview, separator: str, column_count: int, max_line_count: int) -> CellTable:
    """Parse up to `max_line_count` lines. A space as `separator` matches any run of spaces and tabs."""
    values = np.empty((column_count, max_line_count))
    cell_types = np.zeros((column_count + 1, max_line_count), np.uint8)
    line_count = _scan_cells_kernel(np.frombuffer(text, np.uint8), ord(separator), values, cell_types)
    return CellTable(values[:, :line_count], cell_types[:, :line_count])


@njit(cache=True, nogil=True)
def _scan_cells_kernel(data: UInt8Array, separator: int, values: Float64Array, cell_types: UInt8Array) -> int:
    column_count, max_line_count = values.shape
    offset, line_index, size = 0, 0, len(data)
    while offset < size and line_index < max_line_count:
        column_index = 0
        is_comment = data[offset] == _HASH and offset + 1 < size and data[offset + 1] == _SPACE
        while offset < size and data[offset] != _LF and data[offset] != _CR:
            if is_comment or data[offset] == _SPACE or (data[offset] == _TAB and separator != _TAB):
                offset += 1
                continue
            value, stop = _parse_number(data, offset, size, separator != _COMMA)
            cell_type = NUMBER
            if stop == offset or (
                stop < size and data[stop] != separator and data[stop] != _LF and data[stop] != _CR
            ):
                cell_type, value, stop = _parse_irregular_cell(data, offset, separator)
            if column_index < column_count:
                values[column_index, line_index], cell_types[column_index, line_index] = value, cell_type
            elif cell_type != EMPTY:
                cell_types[column_count, line_index] = cell_type
            column_index += 1
            offset = stop + 1 if stop < size and data[stop] == separator else stop
        offset += 2 if offset + 1 < size and data[offset] == _CR and data[offset + 1] == _LF else 1
        line_index += 1
    return line_index


@njit(cache=True, nogil=True, inline="always")
def _parse_number(data: UInt8Array, start: int, stop: int, decimal_comma: bool) -> tuple[float, int]:
    """Return the number at `start` and its end offset. The offset equals `start` if there is no number."""
    offset, sign = start, 1.0
    if data[offset] == _MINUS or data[offset] == _PLUS:
        offset, sign = offset + 1, -1.0 if data[offset] == _MINUS else 1.0
    elif data[offset] == 0xE2 and offset + 2 < stop and data[offset + 1] == 0x88 and data[offset + 2] == 0x92:
        offset, sign = offset + 3, -1.0  # U+2212 MINUS SIGN in UTF-8
    mantissa, exponent, digit_count, in_fraction = 0, 0, 0, 0
    while offset < stop:
        byte = data[np.uint64(offset)]
        if _ZERO <= byte < _COLON:
            digit_count += 1
            if mantissa < _MAX_MANTISSA:
                mantissa, exponent = mantissa * 10 + (byte - _ZERO), exponent - in_fraction
            else:
                exponent += 1 - in_fraction
        elif not in_fraction and (byte == _POINT or (decimal_comma and byte == _COMMA)):
            in_fraction = 1
        else:
            break
        offset += 1
    if not digit_count:
        return 0.0, start
    if offset + 1 < stop and data[offset] | _LOWERCASE_BIT == _E:
        exponent_start = offset + 2 if data[offset + 1] == _MINUS or data[offset + 1] == _PLUS else offset + 1
        exponent_end, exponent_value = exponent_start, 0
        while exponent_end < stop and _ZERO <= data[exponent_end] < _COLON:
            exponent_value = min(exponent_value * 10 + (data[exponent_end] - _ZERO), 9999)
            exponent_end += 1
        if exponent_end > exponent_start:
            exponent += -exponent_value if data[offset + 1] == _MINUS else exponent_value
            offset = exponent_end
    scale = _POWERS_OF_TEN[min(abs(exponent), len(_POWERS_OF_TEN) - 1)]
    return sign * (_divide_correctly_rounded(mantissa, scale) if exponent < 0 else mantissa * scale), offset


@njit(cache=True, nogil=True, inline="always")
def _divide_correctly_rounded(mantissa: int, scale: float) -> float:
    """Return `mantissa / scale` rounded once, as `float(text)` does.

    A mantissa of more than 53 bits needs the remainder of the division, computed with Dekker's product.
    """
    quotient = mantissa / scale
    if mantissa < 1 << 53:
        return quotient
    quotient_high = _DEKKER_SPLIT_FACTOR * quotient - (_DEKKER_SPLIT_FACTOR * quotient - quotient)
    scale_high = _DEKKER_SPLIT_FACTOR * scale - (_DEKKER_SPLIT_FACTOR * scale - scale)
    quotient_low, scale_low, product = quotient - quotient_high, scale - scale_high, quotient * scale
    product_error = quotient_high * scale_high - product + quotient_high * scale_low
    product_error = product_error + quotient_low * scale_high + quotient_low * scale_low
    return quotient + (mantissa - int(product) - product_error) / scale if product >= 1 << 53 else quotient


@njit(cache=True, nogil=True)
def _parse_irregular_cell(data: UInt8Array, start: int, separator: int) -> tuple[int, float, int]:
    """Return the type, value and end offset of a cell that is quoted, padded or not a number."""
    end, is_quoted = start, False
    while end < len(data) and data[end] != _LF and data[end] != _CR:
        if data[end] == _QUOTE:
            is_quoted = not is_quoted
        elif not is_quoted and (data[end] == separator or (separator == _SPACE and data[end] == _TAB)):
            break
        end += 1
    stop = end
    while start < stop and _is_padding(data[start]):
        start += 1
    while start < stop and _is_padding(data[stop - 1]):
        stop -= 1
    if start == stop:
        return EMPTY, np.nan, end
    value, number_end = _parse_number(data, start, stop, True)
    if number_end == stop:
        return NUMBER, value, end
    value = _parse_time_of_day(data, start, stop)
    if value >= 0:
        return TIME_OF_DAY, value, end
    first_letter = data[start] | _LOWERCASE_BIT
    is_not_available = stop - start <= 4 and first_letter == _N and _is_na_suffix(data[start + 1 : stop])
    is_excel_error = (
        data[start] == _HASH and stop - start > 1 and data[start + 1] < _A and data[stop - 1] < _A
    )
    return MISSING if is_not_available or is_excel_error else TEXT, np.nan, end


@njit(cache=True, nogil=True)
def _is_padding(byte: int) -> bool:
    """Match whitespace, quotes, both UTF-8 bytes of a no-break space, and the DOS end-of-file marker."""
    return byte in (_SPACE, _TAB, _QUOTE, 0xC2, 0xA0, 0x1A)


@njit(cache=True, nogil=True)
def _is_na_suffix(suffix: UInt8Array) -> bool:
    """Return whether the bytes after an initial N complete NA, NaN or N/A."""
    for byte in suffix:
        if byte | _LOWERCASE_BIT not in (_A, _N, ord("/")):
            return False
    return len(suffix) > 0


@njit(cache=True, nogil=True)
def _parse_time_of_day(data: UInt8Array, start: int, stop: int) -> float:
    """Return the seconds in a cell's h:mm:ss.fff or mm:ss.fff, or -1 if it has neither.

    The sample rate depends only on time differences, so any date is skipped and its format is irrelevant.
    """
    offset = start
    while offset < stop and data[offset] != _COLON:
        offset += 1
    if offset == start or offset + 1 >= stop or not _ZERO <= data[offset - 1] < _COLON:
        return -1.0
    total_seconds = float(data[offset - 1] - _ZERO)
    if offset - 2 >= start and _ZERO <= data[offset - 2] < _COLON:
        total_seconds += 10 * (data[offset - 2] - _ZERO)
    for _ in range(2):
        if offset + 1 < stop and data[offset] == _COLON:
            component, number_end = _parse_number(data, offset + 1, stop, True)
            if number_end == offset + 1:
                return -1.0
            total_seconds, offset = total_seconds * 60 + component, number_end
    for byte in data[offset:stop]:  # only a time zone, AM or PM may follow
        is_letter = _A <= byte | _LOWERCASE_BIT <= _Z
        if not (is_letter or _ZERO <= byte <= _COLON or byte in (_SPACE, _PLUS, _MINUS)):
            return -1.0
    return total_seconds
