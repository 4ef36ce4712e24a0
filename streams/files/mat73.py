"""Parser for MATLAB 7.3 files, which are HDF5."""

import math
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import Any

import h5py

from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.matlab import (
    MAX_DEPTH,
    MAX_VARIABLES,
    MatVariables,
    build_complexity_error,
    build_corrupt_file_error,
    parse_variables,
)
from rotorwatch.streams.files.parsed_file import ParsedFile, check_value_count


def parse_bytes(data: bytes, filename: str) -> ParsedFile:
    return parse_variables(_read_variables(data), filename)


def _read_variables(data: bytes) -> MatVariables:
    """Return the arrays and strings. The total size is checked before any array is read."""
    try:
        with h5py.File(BytesIO(data)) as file:
            nodes = list(islice(_walk_nodes("", file, 0), MAX_VARIABLES + 1))
            if len(nodes) > MAX_VARIABLES:
                raise build_complexity_error()
            arrays = {path: node for path, node in nodes if _is_numeric_dataset(node)}
            check_value_count(sum(max(node.size, math.prod(node.chunks or ())) for node in arrays.values()))
            return {path: _read_dataset(node) for path, node in arrays.items()}
    except FileError:
        raise
    except Exception as error:  # h5py raises many exception types on a corrupt file
        raise build_corrupt_file_error(error) from error


def _walk_nodes(path: str, node: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > MAX_DEPTH:
        raise build_complexity_error()
    yield path, node
    if isinstance(node, h5py.Group):
        for name in node:
            # Follow only hard links: other link types can point to another file on the host.
            if name[0] != "#" and isinstance(node.get(name, getlink=True), h5py.HardLink):
                yield from _walk_nodes(f"{path}.{name}".lstrip("."), node[name], depth + 1)
    elif _is_internal_dataset(node) and h5py.check_ref_dtype(node.dtype) is h5py.Reference:
        if max(node.size, math.prod(node.chunks or ())) > MAX_VARIABLES:
            raise build_complexity_error()
        parent_path, separator, field = path.rpartition(".")
        for index, reference in enumerate(node[...].flat):
            # A struct array is stored field by field; only a cell array has a MATLAB_class attribute.
            item_path = (
                f"{path}[{index}]"
                if "MATLAB_class" in node.attrs or not separator
                else f"{parent_path}[{index}].{field}"
            )
            yield from _walk_nodes(path if node.size == 1 else item_path, node.file[reference], depth + 1)


def _is_internal_dataset(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and bool(node.size) and not node.external and not node.is_virtual


def _is_numeric_dataset(node: Any) -> bool:
    return _is_internal_dataset(node) and node.dtype.kind in "iuf" and not node.attrs.get("MATLAB_empty")


def _read_dataset(node: Any) -> Any:
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return "".join(map(chr, node[...].flat[:200]))
    return node[...].T
