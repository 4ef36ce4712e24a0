import gzip
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from rotorwatch.streams.files import formats
from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.parsed_file import FileMetadata, ParsedFile, split_array_columns
from tests.support.files import assert_samples_equal, generate_noise, read_content


@pytest.mark.parametrize("binary_format", formats.BINARY_FORMATS, ids=lambda value: value.module_name)
def test_registered_format_has_parser(binary_format):
    assert callable(binary_format.load_parser())


def test_new_format_needs_only_module_and_registration(monkeypatch):
    def parse_bytes(data, filename):
        return ParsedFile(split_array_columns(np.frombuffer(data, offset=4)), FileMetadata(2000.0))

    samples = generate_noise()
    content = b"TDSm" + samples.tobytes()
    with pytest.raises(FileError, match="Unsupported format: TDMS"):
        read_content(content)

    monkeypatch.setitem(sys.modules, "example_tdms", SimpleNamespace(parse_bytes=parse_bytes))
    tdms_format = formats.BinaryFormat(".tdms", "example_tdms", lambda data, _: data.startswith(b"TDSm"))
    monkeypatch.setattr(formats, "BINARY_FORMATS", [*formats.BINARY_FORMATS, tdms_format])
    capture = read_content(content)
    assert_samples_equal(capture, samples)
    assert capture.metadata.sample_rate == 2000
    with pytest.raises(FileError, match=r"not one of \.mat, \.npy, \.tdms, \.wav"):
        read_content(bytes(100))


def test_gzip_file_named_mat_is_not_parsed_as_version_4():
    with pytest.raises(FileError, match="Unsupported format: gzip"):
        read_content(gzip.compress(b"samples"), "a.mat")
