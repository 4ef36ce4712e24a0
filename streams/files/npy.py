"""Parser for NumPy .npy files. It checks the header against the file size and never unpickles."""

import math
from dataclasses import replace
from io import BytesIO
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.parsed_file import ParsedFile, check_value_count, split_array_columns


def parse_bytes(data: bytes, filename: str) -> ParsedFile:
    stream = BytesIO(data)
    try:
        is_version_1 = npy_format.read_magic(stream) == (1, 0)
        read_header = npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
        shape, is_fortran_order, dtype = read_header(stream)
    except (ValueError, SyntaxError, TypeError, TokenError) as error:
        raise FileError("Corrupt or truncated .npy header. Save or copy the file again.") from error
    if dtype.hasobject:
        raise FileError("The file contains pickled objects, which are never loaded. Save a numeric array.")
    value_count = math.prod(shape)
    if not value_count or not dtype.itemsize or min(shape, default=0) < 0:
        raise FileError("The file has no samples. Check the export.")
    check_value_count(value_count * len(dtype.names or "1"))
    if value_count * dtype.itemsize > len(data) - stream.tell():
        raise FileError(
            f"The file is truncated: its header declares {value_count:,} values. Save or copy it again."
        )
    array = np.ndarray(shape, dtype, data, stream.tell(), order="F" if is_fortran_order else "C")
    if not dtype.names:
        return ParsedFile(split_array_columns(array))
    numeric_names = [name for name in dtype.names if array[name].dtype.kind in "iuf"]
    return ParsedFile(
        [
            replace(column, array_name="")
            for name in numeric_names
            for column in split_array_columns(array[name], name)
        ]
    )
