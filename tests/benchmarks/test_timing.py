import pytest

from benchmarks.timing import (
    ComparisonRow,
    format_comparison_table,
    measure_interleaved,
    measure_seconds_per_call,
)


def test_interleaved_measurement_alternates_order_and_ignores_outlier():
    call_order, values = [], {"a": iter([1, 90, 2]), "b": iter([5, 6, 7])}

    def create_measurement(name):
        return lambda: call_order.append(name) or next(values[name])

    assert measure_interleaved([create_measurement("a"), create_measurement("b")], round_count=3) == [2, 6]
    assert "".join(call_order) == "abbaab"


def test_timing_reports_seconds_per_call():
    durations = []
    functions = [lambda: durations.append(0.001), lambda: durations.append(0.2)]
    assert measure_seconds_per_call(functions, round_count=2, clock=lambda: sum(durations)) == pytest.approx(
        [0.001, 0.2]
    )


def test_table_marks_missed_and_met_targets_for_times_and_rates():
    rows = [
        ComparisonRow("time", "peer", 10, 30, "us", 4),
        ComparisonRow("rate", "peer", 3000, 600, "/s", 4, higher_is_better=True),
    ]
    time_row, rate_row = format_comparison_table(rows).splitlines()[2:]
    assert all(text in time_row for text in ("3.0x", "4x, MISSED"))
    assert all(text in rate_row for text in ("5.0x", "4x, met"))
