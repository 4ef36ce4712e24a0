"""A time column must set the sample rate, reveal gaps, and never be read as a vibration channel."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from rotorwatch.streams.files.errors import FileError, MissingSampleRateError
from tests.support.files import assert_samples_equal, format_rows, generate_noise, join_lines, read_content

X = generate_noise(3000)[0]
ROW_INDICES = np.arange(len(X))


def build_time_column_csv(times, header="time", number_format="{:.7f}", skipped_rows=()):
    cells = [time if isinstance(time, str) else number_format.format(time) for time in times]
    rows = np.delete(format_rows(cells, X), list(skipped_rows))
    return join_lines(*([f"{header},x"] if header else []), *rows)


def format_timestamps(date_format, sample_rate=1000, start=datetime(2024, 12, 31, 23, 59, 59)):
    return [
        (start + timedelta(seconds=row / sample_rate)).strftime(date_format) for row in ROW_INDICES.tolist()
    ]


TIME_COLUMN_CASES = {
    "seconds": (build_time_column_csv(ROW_INDICES / 25600), 25600),
    "no header": (build_time_column_csv(ROW_INDICES / 12000, None), 12000),
    "header in another language": (build_time_column_csv(ROW_INDICES / 12000, "Tiempo"), 12000),
    "negative pre-trigger times": (
        build_time_column_csv(ROW_INDICES / 48828 - 0.01, number_format="{:.9f}"),
        48828,
    ),
    "six digits": (build_time_column_csv(ROW_INDICES / 5120 + 9.8, number_format="{:.6g}"), 5120),
    "coarser than the samples": (build_time_column_csv(ROW_INDICES / 25600, number_format="{:.3f}"), 25600),
    "milliseconds": (build_time_column_csv(ROW_INDICES / 25.6, "Time [ms]"), 25600),
    "microseconds": (build_time_column_csv(ROW_INDICES * 250, "t_us", "{:d}"), 4000),
    "Unix seconds": (build_time_column_csv(1.7e9 + ROW_INDICES / 2000, "timestamp", "{:.4f}"), 2000),
    "Unix milliseconds": (build_time_column_csv(1.7e12 + ROW_INDICES, "timestamp", "{:.0f}"), 1000),
    "jitter": (
        build_time_column_csv((ROW_INDICES + np.random.default_rng(0).uniform(0, 0.9, len(X))) / 3200),
        3200,
    ),
    "ISO dates over midnight": (build_time_column_csv(format_timestamps("%Y-%m-%dT%H:%M:%S.%f+01:00")), 1000),
    "day first": (build_time_column_csv(format_timestamps("%d.%m.%Y %H:%M:%S.%f")), 1000),
    "12-hour format": (build_time_column_csv(format_timestamps("%m/%d/%y %I:%M:%S.%f %p")), 1000),
    "month names": (build_time_column_csv(format_timestamps("%d %b %Y %H:%M:%S.%f")), 1000),
    "minutes and seconds": (build_time_column_csv(format_timestamps("%M:%S.%f")), 1000),
    "whole seconds": (build_time_column_csv(format_timestamps("%H:%M:%S", 400)), 400),
}


@pytest.mark.parametrize("case_name", TIME_COLUMN_CASES)
def test_time_column_any_format_sets_sample_rate(case_name):
    content, sample_rate = TIME_COLUMN_CASES[case_name]
    capture = read_content(content)
    assert capture.metadata.sample_rate == sample_rate
    assert_samples_equal(capture, X)


@pytest.mark.parametrize("sample_rate", np.geomspace(120, 100_000, 23).round())
@pytest.mark.parametrize("number_format", ["{:.3f}", "{:.4f}", "{:.6f}", "{:.5g}"])
def test_time_column_rounding_is_not_reported_as_gap(sample_rate, number_format):
    capture = read_content(build_time_column_csv(ROW_INDICES / sample_rate, number_format=number_format))
    assert capture.metadata.sample_rate == pytest.approx(sample_rate, rel=1e-3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (build_time_column_csv(ROW_INDICES / 25600, skipped_rows=[700]), "skips about 1 sample at line 702"),
        (
            build_time_column_csv(ROW_INDICES / 1000, number_format="{:.3f}", skipped_rows=[2998]),
            "skips about 1 sample at line 3000",
        ),
        (
            build_time_column_csv(ROW_INDICES / 25600, None, skipped_rows=range(5, 905)),
            "skips about 900 samples at line 6",
        ),
        (
            build_time_column_csv(ROW_INDICES / 25600, skipped_rows=range(20, 3000, 20)),
            "skips about 1 sample",
        ),
        (
            build_time_column_csv(ROW_INDICES / 25600, number_format="{:.3f}", skipped_rows=range(700, 800)),
            "skips about",
        ),
        (
            build_time_column_csv(format_timestamps("%H:%M:%S.%f"), skipped_rows=range(700, 710)),
            "skips about 10 samples",
        ),
        (build_time_column_csv(ROW_INDICES, "sample", "{:d}", skipped_rows=[700]), "skips about 1 sample"),
        (build_time_column_csv(ROW_INDICES % 1500 / 25600), "goes back by about 1,500 samples at line 1502"),
        (build_time_column_csv((ROW_INDICES - (ROW_INDICES > 700)) / 25600), "goes back by about 1 sample"),
        (build_time_column_csv(-ROW_INDICES / 25600), "oldest first"),
    ],
    ids=range(10),
)
def test_time_column_gap_raises_even_with_explicit_sample_rate(content, cause):
    with pytest.raises(FileError, match=cause):
        read_content(content, sample_rate=25600)


def test_time_column_without_gap_allows_empty_rows():
    content = build_time_column_csv(ROW_INDICES / 1000).replace("\n0.7000000", "\n,\n0.7000000")
    assert_samples_equal(read_content(content), X)


def test_time_column_conflicting_explicit_sample_rate_raises():
    with pytest.raises(FileError, match="gives 25600 Hz, but the requested sample rate is 12000 Hz"):
        read_content(build_time_column_csv(ROW_INDICES / 25600), sample_rate=12000)
    capture = read_content(build_time_column_csv(ROW_INDICES / 25600), sample_rate=25599)
    assert capture.metadata.sample_rate == 25599


@pytest.mark.parametrize(
    "content",
    [
        build_time_column_csv(ROW_INDICES / 25.6),
        build_time_column_csv(ROW_INDICES, "n", "{:d}"),
        build_time_column_csv(ROW_INDICES % 256, "seq", "{:d}"),
        build_time_column_csv(ROW_INDICES // 1000, None, "{:.1f}"),
    ],
    ids=["no unit", "counter", "wrapping counter", "coarse timestamps"],
)
def test_time_column_without_sample_rate_is_excluded_from_channels(content):
    with pytest.raises(MissingSampleRateError):
        read_content(content)
    assert_samples_equal(read_content(content, sample_rate=25600), X)


def test_time_column_without_vibration_channel_raises():
    with pytest.raises(FileError, match="no vibration"):
        read_content(join_lines(*format_rows(ROW_INDICES / 1000)), sample_rate=1000)


@pytest.mark.parametrize(
    "samples",
    [np.zeros(20_000), np.sin(np.arange(200_000) / 4000), np.exp(-(np.arange(20_000) % 400) / 50)],
    ids=["flat", "slow wave", "decays"],
)
def test_smooth_or_flat_channel_is_not_detected_as_time_column(samples):
    capture = read_content(join_lines(*format_rows(samples)), sample_rate=100_000)
    assert capture.samples.shape == (1, len(samples))


@pytest.mark.parametrize("separator", [",", ";"])
def test_read_femto_split_time_columns_set_sample_rate(separator):
    samples = generate_noise(2560, 2)
    microseconds = 9 * 3600e6 + 59 * 60e6 + 59.95e6 + np.arange(2560) * 39.0625
    time_columns = [
        [f"{part:.5g}" for part in parts]
        for parts in (microseconds // 3600e6, microseconds // 60e6 % 60, microseconds // 1e6 % 60)
    ]
    microsecond_column = [f"{part:.5g}" for part in microseconds % 1e6 // 1]
    capture = read_content(
        join_lines(*format_rows(*time_columns, microsecond_column, *samples, separator=separator))
    )
    assert_samples_equal(capture, samples)
    assert capture.metadata.sample_rate == 25600
