"""Each text dialect must give the same samples as the standard CSV, or an error that names the cause."""

from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rotorwatch.streams.files.errors import ChannelError, FileError, MissingSampleRateError
from tests.support.files import (
    assert_samples_equal,
    build_seu_file,
    build_xjtu_file,
    format_rows,
    generate_noise,
    join_lines,
    read_content,
)

XY = generate_noise(channels=2)
X = XY[0]
ROWS = format_rows(*XY)
STANDARD_CSV = join_lines("x,y", *ROWS)
DECIMAL_COMMA_CSV = STANDARD_CSV.replace(",", ";").replace(".", ",")

EQUIVALENT_FILES = {
    "standard": STANDARD_CSV,
    "no header": join_lines(*ROWS),
    "semicolons": STANDARD_CSV.replace(",", ";"),
    "semicolons and decimal commas": DECIMAL_COMMA_CSV,
    "tabs and decimal commas": DECIMAL_COMMA_CSV.replace(";", "\t"),
    "spaces and decimal commas": DECIMAL_COMMA_CSV.replace(";", " "),
    "quoted decimal commas": join_lines(
        *(f'"{row}"'.replace(";", '","') for row in DECIMAL_COMMA_CSV.split())
    ),
    "pipes": STANDARD_CSV.replace(",", " | "),
    "aligned columns": join_lines("# x y", *format_rows(*XY, separator="", number_format="{:14.5f}")),
    "exponents": join_lines(*format_rows(*XY, number_format="{:+.8E}")),
    "byte-order mark": "\ufeff" + join_lines(*ROWS),
    "CRLF": STANDARD_CSV.replace("\n", "\r\n"),
    "CR": STANDARD_CSV.replace("\n", "\r"),
    "doubled CR": STANDARD_CSV.replace("\n", "\r\r\n"),
    "no last newline": STANDARD_CSV.rstrip(),
    "trailing separator": STANDARD_CSV.replace("\n", ",\n"),
    "title and unit rows": join_lines("Pump 7, drive end", "Taken,2024-03-05 10:41", "", "x,y", "g,g", *ROWS),
    "long preamble": join_lines(*(f"Setting {n},{n}" for n in range(150)), "x,y", *ROWS),
    "metadata table": join_lines("Rate,RPM", "25600,1750", "x,y", *ROWS),
    "LabVIEW": join_lines(
        "Samples\t400\t400", "X_Value\tx\ty\tComment", *format_rows([""] * 400, *XY, separator="\t")
    ),
    "sensor ID column": join_lines("sensor,x,y", *format_rows(["7"] * 400, *XY)),
    "empty rows": join_lines("", "x,y", "", *ROWS[:9], "", "  ", *ROWS[9:], "", ",", ""),
    "comments and a footer": join_lines("x,y", *ROWS[:9], "# checked", *ROWS[9:], "End of data"),
    "minus signs": STANDARD_CSV.replace("-", "\u2212"),
    "text column": join_lines("x,note,y", *format_rows(X, ['"ok, running"'] * 400, XY[1])),
    "pandas index and header": join_lines(",0,1", *format_rows([str(n) for n in range(400)], *XY)),
    "other quantities": join_lines("x,Temp (°C),y,label", *format_rows(X, 40 + X, XY[1], ["1"] * 400)),
    "a line per channel": join_lines(*(",".join(f"{value:.5f}" for value in row) for row in XY)),
    "Latin-1 title": b"Pr\xfcfstand\n" + STANDARD_CSV.encode(),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_read_text_any_dialect_returns_same_samples(variant):
    assert_samples_equal(read_content(EQUIVALENT_FILES[variant], sample_rate=1000), XY)


@pytest.mark.parametrize("header", [[], ["accel"]])
@pytest.mark.parametrize("line_ending", ["\n", "\r\r\n"])
def test_read_text_single_decimal_comma_column_is_one_channel(header, line_ending):
    content = join_lines(*header, *format_rows(X), line_ending=line_ending).replace(".", ",")
    assert_samples_equal(read_content(content, sample_rate=1000), X)


def test_read_text_two_integer_columns_require_header_only_if_ambiguous():
    counts = (XY * 500).round() + 2048
    rows = format_rows(*counts, number_format="{:.0f}")
    assert_samples_equal(read_content(join_lines("x,y", *rows), sample_rate=1000), counts)
    signed_rows = format_rows(*counts - 2048, number_format="{:z.0f}")
    assert_samples_equal(read_content(join_lines(*signed_rows), sample_rate=1000), counts - 2048)
    with pytest.raises(FileError, match="decimal comma or two integers"):
        read_content(join_lines(*rows), sample_rate=1000)


def build_csv_with_row(row, rows=ROWS, row_index=200):
    return join_lines("x,y" if "," in rows[0] else "x", *rows[:row_index], row, *rows[row_index + 1 :])


INVALID_FILES = {
    "empty cell": (build_csv_with_row("0.1,"), "'y' has no number at line 202"),
    "NaN": (build_csv_with_row("NaN,0.1"), "'x' has no number at line 202"),
    "infinity in the first row": (build_csv_with_row("inf,0.1", row_index=0), "'x' has no number at line 2"),
    "spreadsheet error": (build_csv_with_row("#N/A", format_rows(X)), "line 202"),
    "text row": (build_csv_with_row("overload,overload"), "line 202"),
    "empty cells": (build_csv_with_row(","), "Line 202 is empty"),
    "empty line in one column": (build_csv_with_row("", format_rows(X)), "Line 202 is empty"),
    "concatenated files": (STANDARD_CSV + STANDARD_CSV, "line 402"),
    "extra cell": (build_csv_with_row("0.1,0.2,0.3"), "Too many cells at line 202 .* other rows have 2"),
    "truncated between cells": (STANDARD_CSV + "0.12345", "line 402 .* truncated"),
    "truncated inside a number": (
        join_lines(*format_rows(X / 1e5, number_format="{:.4e}"))[:-5],
        "truncated inside its last number",
    ),
    "commas for both": (
        STANDARD_CSV.replace(".", ","),
        "commas both between columns and as the decimal mark",
    ),
    "thousands": (join_lines("a;b", *["987;1", "1.025;2", "-312;1"] * 9), "thousands or decimals"),
    "units in cells": (join_lines(*(row + " g" for row in ROWS)), "without units"),
    "a spectrum": (join_lines("Frequency (Hz),Level", *format_rows(np.arange(400) / 2, abs(X))), "spectrum"),
    "UTF-16": (STANDARD_CSV.encode("utf-16"), "not UTF-8"),
    "header only": ("x,y\n", "no numeric rows"),
    "empty": ("", "empty"),
    "workbook": (b"PK\x03\x04" + bytes(40), "xlsx"),
    "overflow": (build_csv_with_row("1e300,0"), "Sample 200 of channel 0"),
    "a row per capture": (join_lines(*format_rows(*generate_noise(200, 200))), "each row is a capture"),
}


@pytest.mark.parametrize("variant", INVALID_FILES)
def test_read_text_gap_or_ambiguity_error_names_file_and_cause(variant):
    content, cause = INVALID_FILES[variant]
    with pytest.raises(FileError, match=f"^pump.csv: .*{cause}"):
        read_content(content, "pump.csv", sample_rate=1000)


def test_read_text_gap_in_unselected_channel_is_ignored():
    assert_samples_equal(read_content(build_csv_with_row(f"{X[200]},"), channel=["x"], sample_rate=1000), X)


@pytest.mark.parametrize("name", ["a.xls", "a.txt", "a", "A.CSV", "a.mat"])
def test_read_text_ignores_file_extension(name):
    assert_samples_equal(read_content(STANDARD_CSV, name, sample_rate=1000), XY)


@pytest.mark.parametrize(
    ("preamble", "expected"),
    [
        (["Sample rate,25600", "RPM,1750", "Unit,m/s^2", "x,y"], (25600, 1750, "m/s2")),
        (["# fs = 25.6 kHz, speed: 1750 rpm", "x (g),y [G]"], (25600, 1750, "g")),
        (["Sampling frequency [Hz]: 5120", "x_g,y_g"], (5120, None, "g")),
        (["Delta_X,3.90625E-5", "x,y", "[mm/s],[mm/s]"], (25600, None, "mm/s")),
        (["SampleRate: 1000", "Max speed: 3000 rpm", "Speed: 1,750 rpm", "h,v"], (1000, None, None)),
    ],
)
def test_read_text_preamble_sets_metadata(preamble, expected):
    capture = read_content(join_lines(*preamble, *ROWS))
    assert (capture.metadata.sample_rate, capture.metadata.rpm, capture.metadata.unit) == expected
    assert_samples_equal(capture, XY)


def test_read_text_explicit_metadata_overrides_file():
    overrides = {"sample_rate": 2000, "rpm": 900, "unit": "m/s2", "bearing": "6203"}
    metadata = read_content(join_lines("fs: 1000", "rpm: 1750", "x (g),y (g)", *ROWS), **overrides).metadata
    assert {name: getattr(metadata, name) for name in overrides} == overrides


def test_read_text_speed_column_sets_rpm_and_is_not_channel():
    capture = read_content(join_lines("x,Speed (rpm)", *format_rows(X, 1750 + XY[1])), sample_rate=1000)
    assert_samples_equal(capture, X)
    assert capture.metadata.rpm == pytest.approx(1750, abs=0.1)


def test_read_text_missing_sample_rate_error_names_option():
    with pytest.raises(MissingSampleRateError, match=r"^upload.csv: .*--sample-rate.*`sample_rate`"):
        read_content(STANDARD_CSV)


def test_read_text_mixed_units_convert_or_raise_if_incompatible():
    capture = read_content(join_lines("x (g),y (mg)", *ROWS), sample_rate=1000)
    np.testing.assert_allclose(capture.samples, XY * [[1], [1e-3]], rtol=1e-6)
    for unit, factors in (("g", [[1], [1e-3]]), ("mg", [[1e3], [1]])):
        capture = read_content(join_lines("x (g),y (mg)", *ROWS), sample_rate=1000, unit=unit)
        np.testing.assert_allclose(capture.samples, XY * factors, rtol=1e-6)
    with pytest.raises(ChannelError, match="different quantities"):
        read_content(join_lines("x (g),y (mm/s)", *ROWS), sample_rate=1000)


def test_read_text_selects_channels_by_name_or_index():
    content = join_lines("time,Accel X (g),Accel Y (g)", *format_rows(np.arange(400) / 1000, *XY))
    assert_samples_equal(read_content(content, channel=["accel y", "0"]), XY[::-1])
    with pytest.raises(ChannelError, match=r"no channel '2'.* 0 \('Accel X \(g\)'\), 1 "):
        read_content(content, channel=["2"])
    with pytest.raises(ChannelError, match="'time' is a time column"):
        read_content(content, channel=["time"])


@pytest.mark.parametrize("separator", ["\t", ","])
def test_read_seu_returns_channels_and_sample_rate(separator):
    samples = generate_noise(channels=8)
    capture = read_content(build_seu_file(samples, separator))
    assert_samples_equal(capture, samples)
    assert capture.metadata.sample_rate == 5120
    assert_samples_equal(read_content(build_seu_file(samples, separator), channel=["Channel2"]), samples[1])


def test_read_xjtu_is_detected_by_header():
    capture = read_content(build_xjtu_file(XY), channel=["vertical"])
    assert_samples_equal(capture, XY[1])
    assert (capture.metadata.sample_rate, capture.metadata.unit) == (25600, "g")


@pytest.mark.parametrize("number_format", ["%r", "%.18e", "%.30f", "%g"])
def test_read_text_parsed_numbers_match_numpy(number_format):
    rng = np.random.default_rng(1)
    values = rng.normal(size=5000) * 10.0 ** rng.integers(-20, 11, 5000)
    content = join_lines(*(number_format % value for value in values.tolist()))
    assert_samples_equal(read_content(content, sample_rate=1000), np.loadtxt(BytesIO(content.encode())))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sampled_from([*'01,;.\t \n\n\r"-e:#x(', "0.5", "NaN", "time", "\n1,2\n3,4", "\u2212"]), max_size=40
    )
)
def test_read_text_arbitrary_input_returns_capture_or_raises_file_error(parts):
    try:
        capture = read_content("".join(parts), sample_rate=1000)
    except FileError:
        return
    assert np.isfinite(capture.samples).all()


def test_read_text_rising_temperature_is_not_time_column():
    times = np.arange(400) / 1000
    capture = read_content(join_lines("time,x,temperature", *format_rows(times, XY[0], 40 + 0.1 * times)))
    assert (capture.metadata.sample_rate, len(capture.samples)) == (1000, 1)
