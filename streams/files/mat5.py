"""Parser for MATLAB files up to version 7.

`scipy.io.loadmat` is used only for version 4: on later versions it decompresses without a size limit, and it
crashes the process on a corrupt type code or shape. The tests compare the two parsers.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.matlab import (
    MAX_DEPTH,
    MAX_VARIABLES,
    MatVariables,
    build_complexity_error,
    build_corrupt_file_error,
    parse_variables,
)
from rotorwatch.streams.files.parsed_file import MAX_VALUES, ParsedFile, check_value_count

_HEADER_BYTES = 128
_COMPRESSED_TYPE = 15
_DTYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_DTYPES |= {16: "u1", 17: "u2", 18: "u4"}  # UTF-8, UTF-16 and UTF-32 text
_CELL_CLASS, _STRUCT_CLASS, _CHAR_CLASS, _NUMERIC_CLASSES = 1, 2, 4, range(6, 16)
_COMPLEX_FLAG = 0x800


def parse_bytes(data: bytes, filename: str) -> ParsedFile:
    return parse_variables(_read_variables(data), filename)


def _read_variables(data: bytes) -> MatVariables:
    """Return the real arrays and strings. Variables of other types are skipped."""
    try:
        return _read_version_4(data) if 0 in data[:4] else dict(_Version5Parser(data).iterate_variables())
    except FileError:
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError, struct.error, zlib.error) as error:
        raise build_corrupt_file_error(error) from error


def _read_version_4(data: bytes) -> MatVariables:
    """Read version 4, which data loggers still write. It has neither compression nor nesting."""
    from scipy.io.matlab import MatReadError, loadmat

    try:
        arrays = {
            name: value for name, value in loadmat(BytesIO(data)).items() if isinstance(value, np.ndarray)
        }
    except MatReadError as error:
        raise build_corrupt_file_error(error) from error
    return {name: "".join(value) if value.dtype.kind == "U" else value for name, value in arrays.items()}


class _Version5Parser:
    def __init__(self, data: bytes) -> None:
        self._data = memoryview(data)
        self._byte_order = ">" if data[126:128] == b"MI" else "<"
        self._value_count = self._variable_count = self._decompressed_bytes = 0

    def iterate_variables(self) -> Iterator[tuple[str, NDArray[Any] | str]]:
        if len(self._data) < _HEADER_BYTES:
            raise build_corrupt_file_error("incomplete header")
        for type_code, body in self._iterate_elements(self._data[_HEADER_BYTES:]):
            matrix = self._decompress_element(body) if type_code == _COMPRESSED_TYPE else body
            yield from self._parse_matrix(matrix, "", 0)

    def _decompress_element(self, body: memoryview) -> memoryview:
        size = struct.unpack(f"{self._byte_order}II", zlib.decompressobj().decompress(body[:1024], 8))[1]
        self._decompressed_bytes += size
        if self._decompressed_bytes > 8 * MAX_VALUES:
            check_value_count(math.ceil(self._decompressed_bytes / 8))
        decompressor = zlib.decompressobj()
        decompressed = decompressor.decompress(body, size + 16)
        if not decompressor.eof:
            raise build_corrupt_file_error("a variable's length differs from its declared size")
        return memoryview(decompressed)[8:]

    def _iterate_elements(self, data: memoryview) -> Iterator[tuple[int, memoryview]]:
        offset = 0
        while offset < len(data):
            type_code, size = struct.unpack_from(f"{self._byte_order}II", data, offset)
            if type_code >> 16:  # up to four bytes are packed into the tag
                yield type_code & 0xFFFF, data[offset + 4 : offset + 4 + min(4, type_code >> 16)]
                size = 0
            elif offset + 8 + size > len(data):
                raise build_corrupt_file_error("incomplete variable")
            else:
                yield type_code, data[offset + 8 : offset + 8 + size]
            offset += 8 + size + (0 if type_code == _COMPRESSED_TYPE else -size % 8)

    def _parse_matrix(
        self, body: memoryview, path: str, depth: int
    ) -> Iterator[tuple[str, NDArray[Any] | str]]:
        """Yield the variables in a matrix element: flags, shape and name, then values or nested matrices."""
        self._variable_count += 1
        if depth > MAX_DEPTH or self._variable_count > MAX_VARIABLES:
            raise build_complexity_error()
        elements = self._iterate_elements(body)
        header_elements = list(islice(elements, 3))
        flags = int(self._parse_array(*header_elements[0])[0]) if header_elements else 0
        array_class = flags & 0xFF
        is_supported_class = array_class in (_CELL_CLASS, _STRUCT_CLASS, _CHAR_CLASS, *_NUMERIC_CLASSES)
        if not is_supported_class or flags & _COMPLEX_FLAG:
            return
        shape = [int(dimension) for dimension in self._parse_array(*header_elements[1])[:32]]
        value_count, path = math.prod(map(abs, shape)), path or _decode_name(header_elements[2][1])
        self._value_count += value_count
        check_value_count(self._value_count)
        if array_class in (_CELL_CLASS, _STRUCT_CLASS):
            field_suffixes = (
                self._parse_field_names(*islice(elements, 2)) if array_class == _STRUCT_CLASS else [""]
            )
            for member_index, (_, member) in enumerate(elements):
                item_index, field_index = divmod(member_index, len(field_suffixes))
                item_path = f"{path}[{item_index}]" if value_count > 1 else path
                yield from self._parse_matrix(member, item_path + field_suffixes[field_index], depth + 1)
        elif value_count and path:  # skip the unnamed matrix in which MATLAB stores object data
            values = self._parse_array(*next(elements, (0, body)))
            is_text = array_class == _CHAR_CLASS
            yield path, "".join(map(chr, values[:200])) if is_text else values.reshape(shape, order="F")

    def _parse_field_names(
        self, length_element: tuple[int, memoryview], names_element: tuple[int, memoryview]
    ) -> list[str]:
        name_length = max(1, int(self._parse_array(*length_element)[0]))
        return [
            "." + _decode_name(names_element[1][offset : offset + name_length])
            for offset in range(0, len(names_element[1]), name_length)[:MAX_VARIABLES]
        ]

    def _parse_array(self, type_code: int, body: memoryview) -> NDArray[Any]:
        if type_code not in _DTYPES:
            raise build_corrupt_file_error(f"unknown type code {type_code}")
        return np.frombuffer(body, self._byte_order + _DTYPES[type_code])


def _decode_name(name_bytes: memoryview) -> str:
    return bytes(name_bytes[:64]).partition(b"\0")[0].decode(errors="replace")
