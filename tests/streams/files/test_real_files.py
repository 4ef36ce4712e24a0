"""Compare the readers with NumPy and SciPy on files from public data sets."""

import numpy as np
import pytest
from scipy.io import loadmat

from rotorwatch.streams.files.reader import read_capture
from tests.support.files import assert_samples_equal


@pytest.mark.parametrize(
    ("name", "variable", "sample_rate"),
    [
        ("cwru/97.mat", "X097_DE_time", 48000),
        ("cwru/278.mat", "X278_FE_time", 12000),
        ("cwru/3001.mat", "X056_DE_time", 12000),
    ],
)
def test_read_cwru_real_file_matches_scipy_loadmat(data_directory, name, variable, sample_rate):
    capture = read_capture(data_directory / name)
    assert_samples_equal(capture, loadmat(data_directory / name)[variable].T)
    assert capture.metadata.sample_rate == sample_rate


@pytest.mark.parametrize(
    ("name", "options", "sample_rate"),
    [
        ("seu/Miss_30_2.csv", {"skiprows": 16}, 5120),
        ("femto/acc_00001.csv", {"delimiter": ",", "usecols": (4, 5)}, 25600),
        ("xjtu/original-Bearing1_1-1.csv", {"delimiter": ",", "skiprows": 1}, 25600),
    ],
)
def test_read_text_real_file_matches_numpy_loadtxt(data_directory, name, options, sample_rate):
    capture = read_capture(data_directory / name)
    assert_samples_equal(capture, np.loadtxt(data_directory / name, **options).T)
    assert capture.metadata.sample_rate == sample_rate
