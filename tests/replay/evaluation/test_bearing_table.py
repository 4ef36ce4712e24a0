import json

import numpy as np
import pytest
from scipy import stats

from rotorwatch.models.features.sets import extract_features
from rotorwatch.replay.datasets.dataset_file import DatasetError
from rotorwatch.replay.evaluation.continual.bearing_table import build_table_scenario, read_bearing_table
from rotorwatch.replay.evaluation.continual.comparison import EvaluationConfig
from rotorwatch.replay.evaluation.continual.leave_one_out import (
    CrossValidator,
    Hyperparameters,
    evaluate_leave_one_bearing_out,
    select_hyperparameters,
)
from rotorwatch.replay.evaluation.continual.method_configs import RIDGE
from rotorwatch.replay.evaluation.continual.run import run_scenario
from rotorwatch.replay.evaluation.report import Report
from rotorwatch.replay.metrics import ConfusionMatrix

HEADER = (
    "condition,bearing,minute,h_rms,h_peak,h_peak2peak,h_kurtosis,h_skewness,h_crest_factor,h_shape_factor,"
    "h_impulse_factor,h_std,h_mean,v_rms"
)


def format_table_row(bearing, minute, capture):
    h, v = capture
    rms, peak, mean_absolute = np.sqrt(np.mean(h**2)), np.abs(h).max(), np.abs(h).mean()
    feature_values = [
        rms,
        peak,
        np.ptp(h),
        stats.kurtosis(h),
        stats.skew(h),
        peak / rms,
        rms / mean_absolute,
        peak / mean_absolute,
    ]
    return ",".join(map(str, ["35Hz", bearing, minute, *feature_values, h.std(), h.mean(), v.std()]))


CAPTURE = stats.zscore(np.random.default_rng(0).gamma(4, size=(2, 256)), axis=1)
RMS_RATIOS = np.r_[np.ones(30), np.linspace(1, 10, 40)]
LINES = [HEADER] + [
    format_table_row(f"B{b}", m + 1, CAPTURE * g * 3**b) for b in range(4) for m, g in enumerate(RMS_RATIOS)
]


@pytest.fixture
def load_table(tmp_path):
    def write_and_read_table(lines, line_ending="\n", encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(line_ending.join(lines).encode(encoding))
        return read_bearing_table(tmp_path / "table.csv")

    return write_and_read_table


@pytest.mark.parametrize(
    ("name", "column_indices"), [("log-shape", [0, 1, 2, 35, 70, 71]), ("23", [1, 2, 3, 4, 7])]
)
def test_table_features_match_signal_features_at_same_indices(load_table, name, column_indices):
    expected = extract_features(name, 3 * CAPTURE[None].astype(np.float32))[0]
    np.testing.assert_allclose(
        load_table(LINES).build_features(name)[70, column_indices], expected[column_indices], atol=1e-4
    )


def test_read_table_ignores_row_order_blank_rows_and_spreadsheet_format(load_table):
    lines = [line.replace(",", ";") for line in (HEADER.upper(), ",,,", *LINES[:0:-1], "")]
    spreadsheet_table = load_table(lines, "\r\n", "utf-8-sig")
    np.testing.assert_array_equal(
        spreadsheet_table.build_features("23"), load_table(LINES).build_features("23")
    )
    np.testing.assert_array_equal(spreadsheet_table.stage_indices, load_table(LINES).stage_indices)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a,b", "1,2"], "must name these columns"),
        ([HEADER], "no rows"),
        ([*LINES[:3], LINES[2]], "line 4: .* only once"),
        ([HEADER, LINES[1][:30]], "line 2: it has . cells"),
        ([HEADER, LINES[1].rpartition(",")[0] + ",nan"], "line 2: v_rms is 'nan'"),
    ],
)
def test_read_table_invalid_content_error_names_cause(load_table, lines, message):
    with pytest.raises(DatasetError, match=message):
        load_table(lines)


def test_relative_features_do_not_depend_on_later_rows(load_table):
    lines = [HEADER] + [format_table_row("B", minute, CAPTURE * minute) for minute in range(1, 41)]
    all_features = load_table(lines).build_features("log-shape", relative=True)
    for row_count in (1, 7, 30):
        prefix_features = load_table(lines[: row_count + 1]).build_features("log-shape", relative=True)
        np.testing.assert_array_equal(prefix_features, all_features[:row_count])


@pytest.mark.parametrize(("options", "median"), [({}, 5.5), ({"baseline_capture_count": 20}, 10.5)])
def test_relative_features_baseline_is_median_of_first_rows(load_table, options, median):
    table = load_table(
        [HEADER] + [format_table_row("B", minute, CAPTURE * minute) for minute in range(1, 41)]
    )
    log_levels = table.build_features("log-shape", relative=True, **options)[-1, [0, 35]]
    np.testing.assert_allclose(np.exp(log_levels), 40 / median, rtol=1e-5)


def test_leave_one_out_relative_features_generalize_across_amplitudes(load_table, tmp_path):
    evaluate_leave_one_bearing_out(
        load_table(LINES), EvaluationConfig(seed_count=1, is_quick=True), Report(tmp_path, "out")
    )
    assert json.loads((tmp_path / "out.json").read_text())["tables"][0]["rows"][0][1]["values"][0] > 0.85
    absolute_folds = CrossValidator(load_table(LINES), Hyperparameters("asbr-ridge", relative=False), "cpu")
    assert absolute_folds.score_outer_fold("B3", seed=0).macro_recall < 0.5


def test_hyperparameter_selection_excludes_held_out_bearing():
    class FakeFolds:
        def __init__(self, correct_bearings):
            self.correct_bearings = correct_bearings

        def score_inner_fold(self, pair, seed):
            sizes = {"large": 100, "b": 1, "c": 1}
            return [
                ConfusionMatrix.from_labels("x" * sizes[b], "xy"[b not in self.correct_bearings] * sizes[b])
                for b in pair
            ]

    selection = select_hyperparameters(
        {"best on large": FakeFolds({"large"}), "best on others": FakeFolds({"b", "c"})},
        ["large", "b", "c"],
        0,
    )
    assert selection == {"large": "best on others", "b": "best on large", "c": "best on large"}


def test_asbr_ridge_15_bearings_exceeds_paper_results(data_directory):
    scenario = build_table_scenario(read_bearing_table(data_directory / "xjtu" / "features-15-bearings.csv"))
    result = run_scenario(RIDGE, scenario, 42, 100)
    assert result.macro_recall > 0.86
    assert result.forgetting < 0.11
