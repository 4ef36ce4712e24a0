import struct
import tracemalloc
import zlib
from io import BytesIO

import h5py
import numpy as np
import pytest
from scipy import sparse

from rotorwatch.streams.files.errors import ChannelError, FileError, MissingSampleRateError
from tests.support.files import (
    assert_samples_equal,
    build_cwru_variables,
    build_mat_file,
    build_paderborn_file,
    generate_noise,
    read_content,
)

XY = generate_noise(channels=2)
X = XY[0]


def get_metadata_tuple(capture):
    metadata = capture.metadata
    return metadata.sample_rate, metadata.rpm, metadata.bearing, metadata.unit


def build_hdf5_mat_bytes(populate_file):
    stream = BytesIO()
    with h5py.File(stream, "w", userblock_size=512) as file:
        populate_file(file)
    return b"MATLAB 7.3 MAT-file".ljust(512) + stream.getvalue()[512:]


@pytest.mark.parametrize("rate_name", ["fs", "Fs", "sr", "sample_rate", "SampleFrequency"])
@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}])
def test_read_mat_single_array_with_scalars_returns_samples_and_metadata(rate_name, options):
    capture = read_content(
        build_mat_file({"gain": 7000, "signal": X, rate_name: 25600, "RPM": 1500}, **options), "a.mat"
    )
    assert_samples_equal(capture, X)
    assert get_metadata_tuple(capture) == (25600, 1500, None, None)


def test_read_mat_multiple_arrays_error_lists_channels():
    content = build_mat_file({"left": X, "right": XY[1], "t": np.arange(400) / 2000})
    with pytest.raises(ChannelError, match=r"several signals: 0 \('left'\), 1 \('right'\)\."):
        read_content(content)
    capture = read_content(content, channel=["right"])
    assert_samples_equal(capture, XY[1])
    assert capture.metadata.sample_rate == 2000


@pytest.mark.parametrize("matrix", [XY, XY.T])
def test_read_mat_matrix_in_either_orientation_returns_channels(matrix):
    other_variables = {"notes": np.array(["a", 2], dtype=object), "mask": sparse.eye(99).tocsc(), "none": []}
    capture = read_content(
        build_mat_file({"run": {"data": matrix, "fs": 1000, "unit": "m/s^2", **other_variables}})
    )
    assert_samples_equal(capture, XY)
    assert capture.metadata.unit == "m/s2"


def test_read_mat_nan_sample_raises():
    with pytest.raises(FileError, match="no number at sample 7"):
        read_content(build_mat_file({"x": np.where(np.arange(400) == 7, np.nan, X), "fs": 1000}))


def test_read_cwru_renamed_file_selects_faulty_end():
    content = build_mat_file(build_cwru_variables(278, extra_variables={"i": generate_noise(1000)}))
    capture = read_content(content, "105.mat")
    assert_samples_equal(capture, generate_noise(400, 2, 278)[1])
    assert get_metadata_tuple(capture) == (12000, 1796, "6203", "g")
    assert read_content(content, channel=["DE"]).metadata.bearing == "6205"


def test_read_cwru_3001_with_different_number_and_no_rpm_is_recognized():
    capture = read_content(build_mat_file({"X056_DE_time": X}), "renamed.mat")
    assert_samples_equal(capture, X)
    assert get_metadata_tuple(capture) == (12000, 1797, "6205", "g")


@pytest.mark.parametrize("name", ["99.mat", "normal.mat"])
def test_read_cwru_99_ignores_variables_of_98(name):
    capture = read_content(
        build_mat_file(build_cwru_variables(98, rpm=None) | build_cwru_variables(99, rpm=None)), name
    )
    assert_samples_equal(capture, generate_noise(400, 2, 99)[0])
    assert get_metadata_tuple(capture) == (48000, 1750, "6205", "g")


def test_read_cwru_unknown_number_requires_sample_rate():
    with pytest.raises(MissingSampleRateError):
        read_content(build_mat_file(build_cwru_variables(109)), "105.mat")
    capture = read_content(build_mat_file(build_cwru_variables(109)), sample_rate=48000)
    assert get_metadata_tuple(capture) == (48000, 1796, "6205", "g")


def test_read_mfpt_returns_rate_speed_and_fault_orders():
    content = build_mat_file(
        {"bearing": {"rate": 25, "load": "0", "gs": X, "sr": 48828}, "BPFO": 81.125, "BPFI": 118.875}
    )
    assert get_metadata_tuple(read_content(content)) == (48828, 1500, {"bpfi": 4.755, "bpfo": 3.245}, "g")


def test_read_hit_sm_detection_requires_matching_name_and_length():
    content = build_mat_file({"VarName7": generate_noise(1 << 18).T})
    assert get_metadata_tuple(read_content(content, "Normal_900.mat")) == (51200, 900, "6205", None)
    for unrecognized_file in ((content, "Pump_900.mat"), (build_mat_file({"x": X}), "Normal_900.mat")):
        with pytest.raises(MissingSampleRateError):
            read_content(*unrecognized_file)


def test_read_paderborn_returns_vibration_channel_and_metadata():
    capture = read_content(build_paderborn_file("N09_M07_F10_KA04_1", X), "renamed.mat")
    assert_samples_equal(capture, X)
    assert get_metadata_tuple(capture) == (64000, 900, "6203", None)


def test_read_mat73_group_returns_samples_and_metadata():
    def populate_file(file):
        file.create_dataset("run/data", data=XY, compression="gzip")
        file["run/Fs"] = [[5120.0]]
        file["run/unit"] = np.array([[ord("g")]], dtype=np.uint16)
        file["run/unit"].attrs["MATLAB_class"] = np.bytes_("char")

    capture = read_content(build_hdf5_mat_bytes(populate_file))
    assert_samples_equal(capture, XY)
    assert get_metadata_tuple(capture) == (5120, None, None, "g")


def test_read_mat73_cell_returns_samples():
    def populate_file(file):
        file["#refs#/a"] = X[None]
        file.create_dataset("cell", data=[[file["#refs#/a"].ref]], dtype=h5py.ref_dtype)

    assert_samples_equal(read_content(build_hdf5_mat_bytes(populate_file), sample_rate=1000), X)


def test_read_mat73_does_not_follow_external_references(tmp_path):
    X.tofile(tmp_path / "private")
    with h5py.File(tmp_path / "private.h5", "w") as external_file:
        external_file["x"] = X

    def populate_file(file):
        file.create_dataset("raw", X.shape, X.dtype, external=[(str(tmp_path / "private"), 0, X.nbytes)])
        file["linked"] = h5py.ExternalLink(str(tmp_path / "private.h5"), "x")

    with pytest.raises(FileError, match="no array"):
        read_content(build_hdf5_mat_bytes(populate_file), sample_rate=1000)


@pytest.mark.parametrize(
    "content",
    [
        build_mat_file(build_cwru_variables(105)),
        build_mat_file(build_cwru_variables(105), do_compression=True),
        build_hdf5_mat_bytes(lambda file: file.create_dataset("x", data=X)),
    ],
    ids=["plain", "compressed", "7.3"],
)
@pytest.mark.parametrize("retained_fraction", [0.02, 0.6, 0.999])
def test_read_mat_truncated_file_error_names_cause(content, retained_fraction):
    with pytest.raises(FileError, match=r"^105\.mat: .*truncated"):
        read_content(content[: int(retained_fraction * len(content))], "105.mat")


def build_oversized_compressed_mat():
    compressed = zlib.compress(struct.pack("<II", 14, 4_000_000_000) + bytes(50_000))
    return build_mat_file({})[:128] + struct.pack("<II", 15, len(compressed)) + compressed


def build_oversized_cell_mat():
    content = build_mat_file({"s": {"c": np.array([[1.0], [2.0], [3.0]], dtype=object)}})
    return content.replace(struct.pack("<ii", 3, 1), struct.pack("<ii", 2**30, 1))


@pytest.mark.parametrize(
    "content",
    [
        build_oversized_compressed_mat(),
        build_oversized_cell_mat(),
        build_hdf5_mat_bytes(lambda file: file.create_dataset("x", (10**10,), "f8", compression="gzip")),
    ],
    ids=["compressed", "cell", "7.3"],
)
def test_read_mat_oversized_declared_length_raises_before_allocation(content):
    read_content(build_hdf5_mat_bytes(lambda file: file.create_dataset("x", data=X)), sample_rate=1000)
    tracemalloc.start()
    try:
        with pytest.raises(FileError, match="over the limit"):
            read_content(content)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_read_mat_any_corrupt_tag_raises_only_file_error():
    content = build_mat_file(
        {"s": {"x": X[:64], "name": "pump", "c": np.array([1.0, "a"], dtype=object)}, "fs": 1000}
    )
    error_count = 0
    for offset in range(128, len(content), 4):
        for byte in (0, 14, 200):
            try:
                read_content(content[:offset] + bytes([byte]) + content[offset + 1 :])
            except FileError:
                error_count += 1
    assert error_count > 100
