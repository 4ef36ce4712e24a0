"""Leave-one-bearing-out cross-validation of wear stage classification on XJTU-SY."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from statistics import fmean

import numpy as np

from rotorwatch.models.artifacts.spec import OptionValue
from rotorwatch.models.compute.array_types import Int64Array
from rotorwatch.models.condition.baseline import BASELINE_MEDIAN_CAPTURE_COUNT
from rotorwatch.models.features.log_spectrum import LOG_FEATURES_PER_CHANNEL
from rotorwatch.models.features.sets import FeatureSet
from rotorwatch.models.methods.base import Examples, TrainingData
from rotorwatch.models.methods.registry import create_learner
from rotorwatch.replay.datasets.dataset_file import DatasetError
from rotorwatch.replay.datasets.stages import STAGES
from rotorwatch.replay.evaluation import plots
from rotorwatch.replay.evaluation.continual.bearing_table import BEARING_TABLE_NOTE, XJTU_SPEC, BearingTable
from rotorwatch.replay.evaluation.continual.comparison import EvaluationConfig
from rotorwatch.replay.evaluation.continual.run import train_incrementally
from rotorwatch.replay.evaluation.continual.scenario import select_examples
from rotorwatch.replay.evaluation.report import Cell, PercentCell, Report, Table, track_progress
from rotorwatch.replay.metrics import ConfusionMatrix

_CHANNEL_NAMES = ("horizontal", "vertical")
# Classes are weighted equally, so subsampling each to this many rows barely affects the inner folds.
_MAX_INNER_ROWS_PER_CLASS = 400


@dataclass(frozen=True)
class Hyperparameters:
    """One candidate configuration.

    `channel_index` indexes `_CHANNEL_NAMES`, and None uses both channels. `log_level_scale` multiplies the
    log levels, which narrows the kernel along them; the service uses 1.
    """

    method: str
    relative: bool
    kernel: str | None = None
    channel_index: int | None = None
    baseline_capture_count: int = BASELINE_MEDIAN_CAPTURE_COUNT
    log_level_scale: int = 1

    def __str__(self) -> str:
        parts = [
            self.method,
            f"own baseline of {self.baseline_capture_count} captures" if self.relative else "absolute levels",
            f"kernel {self.kernel}" if self.kernel else "",
            f"log level x {self.log_level_scale}" if self.log_level_scale != 1 else "",
            "" if self.channel_index is None else _CHANNEL_NAMES[self.channel_index],
        ]
        return ", ".join(filter(None, parts))


_DEFAULT_HYPERPARAMETERS = [
    Hyperparameters(method, relative) for method in ("asbr", "asbr-ridge") for relative in (False, True)
]
_HORIZONTAL_HYPERPARAMETERS = Hyperparameters("asbr-ridge", True, channel_index=0)
_HYPERPARAMETER_GRID = [
    Hyperparameters("asbr-ridge", True, kernel, channel, baseline_capture_count, log_level_scale)
    for kernel, log_level_scale in (("level", 1), ("level", 2), ("fine", 1))
    for channel in (None, 0, 1)
    for baseline_capture_count in (20, 10, 5)
]


class CrossValidator:
    """Scores folds of the bearing table, with the features that `hyperparameters` selects."""

    def __init__(self, table: BearingTable, hyperparameters: Hyperparameters, device: str) -> None:
        self._bearings, self._device = table.bearings, device
        feature_set: FeatureSet = "23" if hyperparameters.method == "asbr" else "log-shape"
        inputs = table.build_features(
            feature_set,
            relative=hyperparameters.relative,
            baseline_capture_count=hyperparameters.baseline_capture_count,
        )
        inputs[:, : len(_CHANNEL_NAMES) * LOG_FEATURES_PER_CHANNEL : LOG_FEATURES_PER_CHANNEL] *= (
            hyperparameters.log_level_scale
        )
        if (channel_index := hyperparameters.channel_index) is not None:
            log_features, shape_features = np.split(
                inputs, [len(_CHANNEL_NAMES) * LOG_FEATURES_PER_CHANNEL], axis=1
            )
            channel_log_features = np.hsplit(log_features, len(_CHANNEL_NAMES))[channel_index]
            channel_shape_features = np.hsplit(shape_features, len(_CHANNEL_NAMES))[channel_index]
            inputs = np.hstack([channel_log_features, channel_shape_features])
        self._examples = Examples(inputs, table.stage_indices)
        # 14 bearings are too few to set any aside for A3's validation, so `asbr` runs as stage-aware A2.
        options: dict[str, OptionValue] = (
            {"stages": True, "variant": "A2"} if hyperparameters.method == "asbr" else {}
        )
        options |= {"kernel": hyperparameters.kernel} if hyperparameters.kernel else {}
        self._spec = replace(
            XJTU_SPEC, method=hyperparameters.method, relative=hyperparameters.relative, options=options
        )

    def score_outer_fold(self, bearing: str, seed: int) -> ConfusionMatrix:
        """Train the stages incrementally on all other bearings, and test on `bearing`."""
        learner = create_learner(replace(self._spec, seed=seed), self._device)
        training_examples = select_examples(self._examples, self._bearings != bearing)
        *_, final_step = train_incrementally(
            learner,
            len(STAGES),
            training_examples,
            select_examples(training_examples, np.empty(0, dtype=np.int64)),
        )
        classify = learner.build_classifier(final_step.state, len(STAGES))
        probabilities = classify(self._select_bearing_examples(bearing).inputs)
        return self._build_confusion_matrix(probabilities.argmax(1), bearing)

    def score_inner_fold(self, bearing_pair: tuple[str, str], seed: int) -> list[ConfusionMatrix]:
        """Train without both bearings of `bearing_pair`, and return a confusion matrix for each."""
        learner = create_learner(replace(self._spec, seed=seed), self._device)
        remaining_examples = select_examples(self._examples, ~np.isin(self._bearings, bearing_pair))
        indices_by_stage = [
            np.flatnonzero(remaining_examples.labels == stage) for stage in range(len(STAGES))
        ]
        subsampled = [rows[:: 1 + len(rows) // _MAX_INNER_ROWS_PER_CLASS] for rows in indices_by_stage]
        training_examples = select_examples(remaining_examples, np.concatenate(subsampled))
        empty_examples = select_examples(training_examples, np.empty(0, dtype=np.int64))
        state = learner.fit_increment(
            {}, TrainingData(len(STAGES), training_examples, empty_examples, empty_examples)
        ).state
        classify = learner.build_classifier(state, len(STAGES))
        return [
            self._build_confusion_matrix(
                classify(self._select_bearing_examples(bearing).inputs).argmax(1), bearing
            )
            for bearing in bearing_pair
        ]

    def _select_bearing_examples(self, bearing: str) -> Examples:
        return select_examples(self._examples, self._bearings == bearing)

    def _build_confusion_matrix(self, predicted_indices: Int64Array, bearing: str) -> ConfusionMatrix:
        stage_names = np.array(STAGES)
        return ConfusionMatrix.from_labels(
            stage_names[self._select_bearing_examples(bearing).labels], stage_names[predicted_indices], STAGES
        )


def evaluate_leave_one_bearing_out(
    table: BearingTable, evaluation_config: EvaluationConfig, report: Report
) -> None:
    bearings = list(dict.fromkeys(table.bearings.tolist()))
    if any(len(set(table.bearings[table.stage_indices == stage])) < 3 for stage in range(len(STAGES))):
        raise DatasetError("Leave-one-bearing-out requires at least three bearings with every stage.")
    fixed_hyperparameters = (
        [_DEFAULT_HYPERPARAMETERS[-1]]
        if evaluation_config.is_quick
        else [*_DEFAULT_HYPERPARAMETERS, _HORIZONTAL_HYPERPARAMETERS]
    )
    validators = {
        hyperparameters: CrossValidator(table, hyperparameters, evaluation_config.device)
        for hyperparameters in (*fixed_hyperparameters, *_HYPERPARAMETER_GRID)
    }
    selections_by_method = {
        str(hyperparameters): dict.fromkeys(bearings, hyperparameters)
        for hyperparameters in fixed_hyperparameters
    }
    note = f"Percent over {evaluation_config}. {BEARING_TABLE_NOTE}"
    if not evaluation_config.is_quick:
        nested_selection = select_hyperparameters(
            {hyperparameters: validators[hyperparameters] for hyperparameters in _HYPERPARAMETER_GRID},
            bearings,
            evaluation_config.seed_list[0],
        )
        selections_by_method["asbr-ridge, own baseline, nested selection"] = nested_selection
        selection_counts_text = "; ".join(
            f"{hyperparameters} ({count} times)"
            for hyperparameters, count in Counter(nested_selection.values()).items()
        )
        note += (
            " The nested row selects its hyperparameters on the other bearings only. Selected: "
            f"{selection_counts_text}."
        )
    results: dict[str, list[list[ConfusionMatrix]]] = {name: [] for name in selections_by_method}
    for name, seed in track_progress(
        [(name, seed) for name in selections_by_method for seed in evaluation_config.seed_list], "Outer folds"
    ):
        results[name].append(
            [
                validators[hyperparameters].score_outer_fold(bearing, seed)
                for bearing, hyperparameters in selections_by_method[name].items()
            ]
        )

    report.add_detail(
        "confusions",
        {
            name: [dict(zip(bearings, fold_confusions, strict=True)) for fold_confusions in runs]
            for name, runs in results.items()
        },
    )
    columns = ["Method", "Macro recall", "Mean over bearings", "Accuracy", *STAGES]
    title = "XJTU-SY stages, leave-one-bearing-out"
    report.add_table(
        Table(title, columns, [[name, *_compute_score_cells(runs)] for name, runs in results.items()], note)
    )
    name, runs = list(results.items())[-1]
    report.add_table(_build_bearing_recall_table(name, bearings, runs))
    total_confusion = ConfusionMatrix.from_matrices(
        [confusion for fold_confusions in runs for confusion in fold_confusions]
    )
    plots.plot_confusion_matrix(total_confusion, f"{name}: {title}", report.register_plot("confusion"))


def select_hyperparameters(
    candidates: Mapping[Hyperparameters, CrossValidator], bearings: Sequence[str], seed: int
) -> dict[str, Hyperparameters]:
    """Select for each bearing the candidate with the best leave-one-out macro recall on the other bearings."""
    inner_confusions: dict[tuple[str, Hyperparameters], list[ConfusionMatrix]] = {
        (bearing, hyperparameters): [] for bearing in bearings for hyperparameters in candidates
    }
    for first_bearing, second_bearing in track_progress(list(combinations(bearings, 2)), "Inner folds"):
        for hyperparameters, validator in candidates.items():
            first_confusion, second_confusion = validator.score_inner_fold(
                (first_bearing, second_bearing), seed
            )
            inner_confusions[first_bearing, hyperparameters].append(second_confusion)
            inner_confusions[second_bearing, hyperparameters].append(first_confusion)

    def compute_inner_recall(bearing: str, hyperparameters: Hyperparameters) -> float:
        return ConfusionMatrix.from_matrices(inner_confusions[bearing, hyperparameters]).macro_recall

    return {bearing: max(candidates, key=partial(compute_inner_recall, bearing)) for bearing in bearings}


def _compute_score_cells(runs: Iterable[list[ConfusionMatrix]]) -> list[Cell]:
    scores_by_seed: list[list[float]] = []
    for fold_confusions in runs:
        total_confusion = ConfusionMatrix.from_matrices(fold_confusions)
        mean_macro_recall = fmean(confusion.macro_recall for confusion in fold_confusions)
        scores_by_seed.append(
            [
                total_confusion.macro_recall,
                mean_macro_recall,
                total_confusion.accuracy,
                *total_confusion.recalls.values(),
            ]
        )
    return [PercentCell(column) for column in np.transpose(scores_by_seed).tolist()]


def _build_bearing_recall_table(
    name: str, bearings: Sequence[str], runs: Sequence[list[ConfusionMatrix]]
) -> Table:
    rows: list[list[Cell]] = []
    for bearing, seed_confusions in zip(bearings, zip(*runs, strict=True), strict=True):
        recalls = ConfusionMatrix.from_matrices(seed_confusions).recalls
        row_counts = seed_confusions[0].counts.sum(axis=1)
        cells = [
            f"{100 * recalls[stage]:.0f} ({row_count})" if row_count else None
            for stage, row_count in zip(STAGES, row_counts, strict=True)
        ]
        rows.append([bearing, *cells])
    return Table(
        f"Recall by bearing: {name}",
        ["Bearing", *STAGES],
        rows,
        "Percent, with the row count in parentheses.",
    )
