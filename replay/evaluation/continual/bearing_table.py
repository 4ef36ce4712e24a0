"""The 15-bearing table: XJTU-SY as one row of summary features per minute."""

import csv
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import Float32Array, Float64Array, Int64Array
from rotorwatch.models.condition.baseline import BASELINE_MEDIAN_CAPTURE_COUNT, compute_baseline
from rotorwatch.models.features.log_spectrum import LOG_FEATURES_PER_CHANNEL, SHAPE_FEATURES_PER_CHANNEL
from rotorwatch.models.features.sets import FeatureSet
from rotorwatch.models.methods.base import Examples
from rotorwatch.replay.datasets.dataset_file import DatasetError, get_natural_sort_key
from rotorwatch.replay.datasets.separators import detect_separator
from rotorwatch.replay.datasets.stages import STAGES, compute_stage_labels
from rotorwatch.replay.evaluation.continual.scenario import (
    ClassIncrementalScenario,
    SplitName,
    assign_stratified_splits,
    select_examples,
)

BEARING_TABLE_NOTE = (
    "The 15-bearing table has fewer features than the paper used (ten horizontal ones and the vertical RMS, "
    "against 23), and one row where the paper has eight windows."
)
XJTU_SPEC = ModelSpec("asbr", 25_600.0, 4096, 2, "g")

_LOG_SHAPE_FEATURES_PER_CHANNEL = LOG_FEATURES_PER_CHANNEL + SHAPE_FEATURES_PER_CHANNEL
_POSITIVE_COLUMNS = ("minute", "h_rms", "h_std", "v_rms", "h_peak", "h_peak2peak")
_FACTOR_COLUMNS = ("h_crest_factor", "h_shape_factor", "h_impulse_factor")
# Exclusive lower bounds. `h_kurtosis` is excess kurtosis.
_LOWER_BOUNDS = dict.fromkeys((*_POSITIVE_COLUMNS, *_FACTOR_COLUMNS), 0.0) | {"h_kurtosis": -3.0}
_NUMERIC_COLUMNS = (*_LOWER_BOUNDS, "h_mean", "h_skewness")
_REQUIRED_COLUMNS = ("condition", "bearing", *_NUMERIC_COLUMNS)


@dataclass(frozen=True, eq=False)
class BearingTable:
    """Rows are sorted by bearing, then by time. `stage_indices` indexes `STAGES`."""

    conditions: list[str]
    bearings: np.typing.NDArray[np.str_]
    stage_indices: Int64Array
    columns: dict[str, Float64Array]

    def build_features(
        self,
        feature_set: FeatureSet,
        *,
        relative: bool = False,
        baseline_capture_count: int = BASELINE_MEDIAN_CAPTURE_COUNT,
    ) -> Float32Array:
        """Return the rows in the layout of `log-shape` or the paper's 23 features, with 0 for missing ones.

        If `relative`, levels are divided by the baseline of each bearing's first `baseline_capture_count`
        rows.
        """
        columns = self.columns
        horizontal_baseline, vertical_baseline = (
            self._compute_baselines(baseline_capture_count).T if relative else (1.0, 1.0)
        )
        if feature_set == "log-shape":
            columns_by_index = {
                0: columns["h_std"] / horizontal_baseline,
                1: columns["h_kurtosis"] + 3,
                2: columns["h_crest_factor"],
            }
            columns_by_index[LOG_FEATURES_PER_CHANNEL] = columns["v_rms"] / vertical_baseline
            columns_by_index[2 * LOG_FEATURES_PER_CHANNEL + 1] = columns["h_shape_factor"]
            log_columns = {index: np.log(column) for index, column in columns_by_index.items()}
            return self._build_feature_matrix(
                2 * _LOG_SHAPE_FEATURES_PER_CHANNEL,
                log_columns | {2 * LOG_FEATURES_PER_CHANNEL: np.arcsinh(columns["h_skewness"])},
            )
        rms = columns["h_rms"] / horizontal_baseline
        columns_by_index = {
            0: columns["h_mean"] / horizontal_baseline,
            1: columns["h_std"] / horizontal_baseline,
            2: rms,
            3: columns["h_skewness"],
        }
        columns_by_index |= {
            4: columns["h_kurtosis"] + 3,
            7: columns["v_rms"] / vertical_baseline,
            15: rms / columns["h_shape_factor"],
        }
        columns_by_index |= {
            16: columns["h_peak"] / horizontal_baseline,
            17: columns["h_peak2peak"] / horizontal_baseline,
            18: rms**2,
        }
        return self._build_feature_matrix(
            23,
            columns_by_index | {19 + index: columns[factor] for index, factor in enumerate(_FACTOR_COLUMNS)},
        )

    def _compute_baselines(self, baseline_capture_count: int) -> Float64Array:
        """Return (rows, 2): the baseline that the service would have at each row, using no later rows."""
        rms_levels = np.column_stack([self.columns["h_std"], self.columns["v_rms"]])
        baselines = np.empty_like(rms_levels)
        for bearing in dict.fromkeys(self.bearings):
            row_indices = np.flatnonzero(self.bearings == bearing)
            for seen_count in range(1, min(len(row_indices), baseline_capture_count) + 1):
                baselines[row_indices[seen_count - 1 :]] = compute_baseline(
                    rms_levels[row_indices[:seen_count]].tolist(), baseline_capture_count
                )
        return baselines

    def _build_feature_matrix(
        self, feature_count: int, columns_by_index: dict[int, Float64Array]
    ) -> Float32Array:
        features = np.zeros((len(self.stage_indices), feature_count), dtype=np.float32)
        features[:, list(columns_by_index)] = np.column_stack(list(columns_by_index.values()))
        return features


def build_table_scenario(table: BearingTable, split_seed: int = 0) -> ClassIncrementalScenario:
    strata = [
        (condition, STAGES[stage])
        for condition, stage in zip(table.conditions, table.stage_indices, strict=True)
    ]
    row_splits = assign_stratified_splits(strata, split_seed)
    feature_sets: tuple[FeatureSet, ...] = ("log-shape", "23")
    splits: tuple[SplitName, ...] = ("training", "validation", "test")
    examples = {
        (feature_set, split): select_examples(
            Examples(table.build_features(feature_set), table.stage_indices), np.array(row_splits) == split
        )
        for feature_set in feature_sets
        for split in splits
    }
    if len(np.unique(examples["log-shape", "test"].labels)) < len(STAGES):
        raise DatasetError("The table has too few rows to test every stage. Use complete runs to failure.")
    return ClassIncrementalScenario(
        "XJTU-SY 15-bearing table, the paper's split", STAGES, True, XJTU_SPEC, examples, BEARING_TABLE_NOTE
    )


def read_bearing_table(path: Path) -> BearingTable:
    runs: dict[str, dict[float, tuple[str, list[float]]]] = defaultdict(dict)
    for line_number, cells in _read_csv_rows(path):
        try:
            values = [_parse_numeric_cell(name, cells.get(name, "")) for name in _NUMERIC_COLUMNS]
            if not (cells["condition"] and cells["bearing"]) or values[0] in runs[cells["bearing"]]:
                raise ValueError(
                    "Every row needs a condition and a bearing, and each minute may appear only once."
                )
        except ValueError as error:
            raise DatasetError(f"{path}, line {line_number}: {error}") from error
        runs[cells["bearing"]][values[0]] = cells["condition"], values
    if not runs:
        raise DatasetError(f"{path} has no rows below its header.")
    rows = [
        (bearing, *runs[bearing][minute])
        for bearing in sorted(runs, key=get_natural_sort_key)
        for minute in sorted(runs[bearing])
    ]
    bearings = np.array([bearing for bearing, _, _ in rows])
    columns = dict(zip(_NUMERIC_COLUMNS, np.array([values for _, _, values in rows]).T, strict=True))
    combined_rms = np.hypot(columns["h_rms"], columns["v_rms"]) / math.sqrt(2)
    labels = [
        label
        for bearing in dict.fromkeys(bearings)
        for label in compute_stage_labels(combined_rms[bearings == bearing])
    ]
    stage_indices = np.array([STAGES.index(label) for label in labels])
    return BearingTable([condition for _, condition, _ in rows], bearings, stage_indices, columns)


def _read_csv_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Return the line number and the cells, by column name, of each non-blank row."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            separator = detect_separator(next(filter(str.strip, file), ""))
            file.seek(0)
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
            rows = [
                (reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()
            ]
    except (UnicodeDecodeError, csv.Error) as error:
        raise DatasetError(f"{path} is not a table in UTF-8 text. Save it as CSV UTF-8.") from error
    column_names = [header.lower() for header in rows[0][1]] if rows else []
    if any(column_names.count(name) != 1 for name in _REQUIRED_COLUMNS):
        raise DatasetError(
            f"{path} is not the 15-bearing table. Its first row must name these columns once each: "
            f"{', '.join(_REQUIRED_COLUMNS)}."
        )
    for line_number, row in rows[1:]:
        if len(row) < len(column_names) or any(row[len(column_names) :]):
            raise DatasetError(
                f"{path}, line {line_number}: it has {len(row)} cells for {len(column_names)} columns."
            )
    return [(line_number, dict(zip(column_names, row, strict=False))) for line_number, row in rows[1:]]


def _parse_numeric_cell(column_name: str, cell: str) -> float:
    lower_bound = _LOWER_BOUNDS.get(column_name, -math.inf)
    try:
        if lower_bound < float(cell) < math.inf:
            return float(cell)
    except ValueError:
        pass
    bound_text = f" above {lower_bound:g}" if column_name in _LOWER_BOUNDS else ""
    raise ValueError(
        f"{column_name} is {cell[:40]!r}. Give a finite number{bound_text}, with a decimal point."
    )
