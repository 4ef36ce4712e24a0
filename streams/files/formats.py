"""The registry of file formats. A format is detected from the content, because extensions are unreliable.

To add a binary format, write a module that defines `parse_bytes(data, filename) -> ParsedFile` and add it to
`BINARY_FORMATS`. A file that matches no entry is parsed as delimited text.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import import_module
from os import SEEK_END
from pathlib import Path
from typing import BinaryIO

from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.parsed_file import MAX_FILE_BYTES, ParsedFile
from rotorwatch.streams.files.xjtu import add_xjtu_metadata

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_UNSUPPORTED_SIGNATURES = {
    b"PK\x03\x04": "ZIP archive, such as .xlsx or .npz. Extract it, or save the samples as CSV or .npy",
    b"\xd0\xcf\x11\xe0": "Excel workbook. Save the sheet as CSV",
    b"\x1f\x8b": "gzip. Decompress it",
    b"TDSm": "TDMS. Export the samples as CSV",
    b"PAR1": "Parquet. Save the samples as CSV or .npy",
    b"version https://git-lfs": "Git LFS pointer instead of the recording. Run `git lfs pull`",
    b"<!DOCTYPE": "HTML page instead of the recording. Download it again",
}


@dataclass(frozen=True)
class BinaryFormat:
    """`matches(data, filename)` detects the format. `extension` names it in error messages.

    The module `module_name` is imported on first use, because SciPy and h5py are slow to load.
    """

    extension: str
    module_name: str
    matches: Callable[[bytes, str], bool]

    def load_parser(self) -> Callable[[bytes, str], ParsedFile]:
        parser: Callable[[bytes, str], ParsedFile] = import_module(self.module_name).parse_bytes
        return parser


def _match_prefix(*signatures: bytes) -> Callable[[bytes, str], bool]:
    return lambda data, filename: data.startswith(signatures)


def _is_hdf5(data: bytes, filename: str) -> bool:
    return _HDF5_SIGNATURE in (data[:8], data[512:520])  # MATLAB prepends a 512-byte header


def _is_mat_version_4_or_5(data: bytes, filename: str) -> bool:
    if data.startswith(tuple(_UNSUPPORTED_SIGNATURES)):
        return False
    has_version_5_marker = data[124:128] in (b"\0\1IM", b"\1\0MI")
    # A truncated file may have only the header text. This parser then reports the truncation.
    has_header_text = data.startswith((b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"))
    is_version_4 = filename.lower().endswith(".mat") and 0 in data[:4]  # version 4 has no signature
    return has_version_5_marker or has_header_text or is_version_4


# The first match is used.
BINARY_FORMATS = [
    BinaryFormat(".npy", "rotorwatch.streams.files.npy", _match_prefix(b"\x93NUMPY")),
    BinaryFormat(".wav", "rotorwatch.streams.files.wav", _match_prefix(b"RIFF", b"RIFX", b"RF64")),
    BinaryFormat(".mat", "rotorwatch.streams.files.mat73", _is_hdf5),
    BinaryFormat(".mat", "rotorwatch.streams.files.mat5", _is_mat_version_4_or_5),
]


def parse_file(source: Path | BinaryIO, filename: str) -> ParsedFile:
    data = _read_bytes(source)
    for binary_format in BINARY_FORMATS:
        if binary_format.matches(data, filename):
            return binary_format.load_parser()(data, filename)
    _reject_unsupported_format(data)
    from rotorwatch.streams.files.text import parse_text  # numba is slow to load

    return add_xjtu_metadata(parse_text(data), source if isinstance(source, Path) else None)


def _reject_unsupported_format(data: bytes) -> None:
    for signature, description in _UNSUPPORTED_SIGNATURES.items():
        if data.startswith(signature):
            raise FileError(f"Unsupported format: {description}.")
    if b"\0" in data[:4096]:
        extensions = ", ".join(sorted({binary_format.extension for binary_format in BINARY_FORMATS}))
        raise FileError(
            f"Unsupported format: not UTF-8 text (it may be UTF-16), and not one of {extensions}. "
            "Save it as CSV UTF-8."
        )


def _read_bytes(source: Path | BinaryIO) -> bytes:
    try:
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as stream:
            size = MAX_FILE_BYTES
            if stream.seekable():
                start = stream.tell()
                size = stream.seek(0, SEEK_END) - start
                stream.seek(start)
            data = stream.read(size + 1) if size <= MAX_FILE_BYTES else b""
    except OSError as error:
        raise FileError(f"Cannot open the file: {error.strerror or error}.") from error
    if max(size, len(data)) > MAX_FILE_BYTES:
        raise FileError(f"File size is over the limit of {MAX_FILE_BYTES >> 20:,} MiB. Split the file.")
    if not data:
        raise FileError("The file is empty. Export or download it again.")
    return data
