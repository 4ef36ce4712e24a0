"""Builders for small vibration files in the formats of public data sets and of users' exports."""

from io import BytesIO

import numpy as np
from scipy.io import savemat

from rotorwatch.streams.files.reader import read_capture


def generate_noise(length=400, channels=1, seed=0):
    """Return (channels, length) noise, rounded to five decimals so that text stores it exactly."""
    return np.random.default_rng(seed).normal(scale=0.4, size=(channels, length)).round(5)


def format_rows(*columns, separator=",", number_format="{:.5f}"):
    def format_cell(value):
        return value if isinstance(value, str) else number_format.format(value)

    return [separator.join(map(format_cell, row)) for row in zip(*columns, strict=True)]


def join_lines(*rows, line_ending="\n"):
    return "".join(row + line_ending for row in rows)


def read_content(content, name="upload.csv", **overrides):
    return read_capture(BytesIO(content.encode() if isinstance(content, str) else content), name, **overrides)


def build_mat_file(variables, **options):
    stream = BytesIO()
    savemat(stream, variables, **options)
    return stream.getvalue()


def assert_samples_equal(capture, expected):
    assert capture.samples.dtype == np.float32
    np.testing.assert_array_equal(capture.samples, np.atleast_2d(expected).astype(np.float32))


def build_cwru_variables(file_number, length=400, rpm=1796, extra_variables=None):
    """The drive-end and fan-end signals are the rows of `generate_noise(length, 2, file_number)`."""
    drive_end, fan_end = generate_noise(length, 2, file_number)
    variables = {
        f"X{file_number:03}_DE_time": drive_end[:, None],
        f"X{file_number:03}_FE_time": fan_end[:, None],
    }
    return (extra_variables or {}) | variables | ({f"X{file_number:03}RPM": rpm} if rpm else {})


def build_paderborn_file(name, vibration):
    channels = np.zeros((1, 3), dtype=[("Name", "O"), ("Type", "O"), ("Data", "O")])
    series = {
        "force": generate_noise(100, seed=8),
        "phase_current_1": generate_noise(len(vibration), seed=9),
        "vibration_1": vibration,
    }
    for index, (channel_name, channel_samples) in enumerate(series.items()):
        channels[0, index] = (channel_name, 4, channel_samples)
    return build_mat_file({name: {"Info": "rig", "X": np.arange(len(vibration)) / 64e3, "Y": channels}})


def build_seu_file(samples, separator="\t"):
    """Build an SEU file with a wrong title and a wrong row count, like the published files."""
    header = [
        *("Title:|ball_20_0", "Parameters:", ""),
        *("DAQ|Settings:", "Frequency|Limit|2000", "Spectral|Lines|1600"),
        *("Number|of|Blocks|1024", "Total|Data|Rows|4194304", "Channels:"),
        "Legend|" + "|".join(f"Channel{n}" for n in range(1, 9)),
        *("", "On/Off" + "|ON" * 8, "", "Volts/Unit" + "|1" * 8, "", "Data"),
    ]
    padded_header = [row + "|" * (8 - row.count("|")) for row in header]
    data_rows = [row + "|" for row in format_rows(*samples, separator="|")]
    return join_lines(*padded_header, *data_rows).replace("|", separator)


def build_xjtu_file(samples):
    return join_lines(
        "Horizontal_vibration_signals,Vertical_vibration_signals", *format_rows(*samples), line_ending="\r\n"
    )
