"""Tests of the .npy and .wav parsers."""

import wave
from io import BytesIO

import numpy as np
import pytest
from scipy.io import wavfile

from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.parsed_file import MAX_FILE_BYTES
from rotorwatch.streams.files.reader import read_capture
from tests.support.files import assert_samples_equal, generate_noise, read_content

XY = generate_noise(channels=2) / 2


def build_npy_bytes(array):
    stream = BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def build_pcm_wav_bytes(sample_width):
    counts = np.round(XY.T * 2 ** (8 * sample_width - 1)).astype(int) + (128 if sample_width == 1 else 0)
    stream = BytesIO()
    with wave.open(stream, "wb") as file:
        file.setparams((2, sample_width, 48000, 0, "NONE", ""))
        is_signed = sample_width > 1
        frames = [
            count.to_bytes(sample_width, "little", signed=is_signed) for count in counts.ravel().tolist()
        ]
        file.writeframes(b"".join(frames))
    return stream.getvalue()


@pytest.mark.parametrize("array", [XY, XY.T, np.ascontiguousarray(XY.T), XY.astype(">f4"), XY[None]])
def test_read_npy_any_memory_layout_returns_same_samples(array):
    assert_samples_equal(read_content(build_npy_bytes(array), sample_rate=1000), XY)


def test_read_npy_time_column_sets_sample_rate():
    time = np.arange(400) / 25600
    for array in (np.column_stack([time, *XY]), np.rec.fromarrays([time, *XY], names="t,x,y")):
        capture = read_content(build_npy_bytes(array))
        assert_samples_equal(capture, XY)
        assert capture.metadata.sample_rate == 25600


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (build_npy_bytes(np.array([{}, 1], dtype=object)), "pickled"),
        (build_npy_bytes(XY)[:-8], "truncated"),
        (build_npy_bytes(XY)[:40], "truncated"),
        (build_npy_bytes(XY).replace(b"(2, 400), }      ", b"(2, 400000000), }"), "over the limit"),
        (build_npy_bytes(XY + 1j), "real numbers"),
        (build_npy_bytes(np.ones((3, 4, 5))), "real numbers"),
        (build_npy_bytes(np.zeros(0)), "no samples"),
        (build_npy_bytes(generate_noise(400, 40)), "40 channels"),
        (build_pcm_wav_bytes(2)[:-100], "truncated"),
        (build_pcm_wav_bytes(2)[:20] + b"\x55\0" + build_pcm_wav_bytes(2)[22:], "Unsupported or corrupt WAV"),
    ],
    ids=range(10),
)
def test_read_binary_invalid_file_error_names_cause(content, cause):
    with pytest.raises(FileError, match=f"^a.bin: .*{cause}"):
        read_content(content, "a.bin", sample_rate=1000)


@pytest.mark.parametrize("sample_width", [1, 2, 3, 4])
def test_read_wav_integer_samples_are_scaled_to_full_scale(sample_width):
    capture = read_content(build_pcm_wav_bytes(sample_width))
    np.testing.assert_allclose(capture.samples, XY, atol=2.0 ** (-8 * sample_width) + 1e-7)
    assert capture.metadata.sample_rate == 48000


def test_read_wav_float_samples_are_not_scaled():
    stream = BytesIO()
    wavfile.write(stream, 25600, 40 * XY[0])
    assert_samples_equal(read_content(stream.getvalue()), 40 * XY[0])


def test_read_capture_missing_or_oversized_file_error_names_file(tmp_path):
    with pytest.raises(FileError, match=r"a\.wav: Cannot open the file"):
        read_capture(tmp_path / "a.wav")
    with (tmp_path / "a.wav").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(FileError, match=r"a\.wav: File size is over the limit"):
        read_capture(tmp_path / "a.wav")
