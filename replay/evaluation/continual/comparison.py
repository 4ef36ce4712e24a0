"""Comparison of all methods on one class-incremental scenario, over several seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from rotorwatch.models.artifacts.spec import DEFAULT_BUDGET
from rotorwatch.models.errors import InputError
from rotorwatch.replay.evaluation import plots
from rotorwatch.replay.evaluation.continual.method_configs import (
    BASELINES,
    ER,
    ICARL,
    JOINT,
    RIDGE,
    MethodConfig,
    build_log_feature_config,
    build_published_config,
    build_variant_config,
    list_ablations,
)
from rotorwatch.replay.evaluation.continual.published import PAPER_SEEDS, PublishedResult
from rotorwatch.replay.evaluation.continual.run import ScenarioResult, run_scenario
from rotorwatch.replay.evaluation.continual.scenario import ClassIncrementalScenario
from rotorwatch.replay.evaluation.report import Cell, PercentCell, Report, Table, track_progress
from rotorwatch.replay.metrics import ConfusionMatrix, compute_paired_p_value

_BUDGETS = (50, 100, 200)
_METRIC_TITLES = {
    "average_accuracy": "Avg. acc.",
    "final_accuracy": "Final acc.",
    "macro_f1": "Macro F1",
    "macro_recall": "Macro recall",
    "forgetting": "Forgetting",
    "backward_transfer": "BWT",
}
_T_TEST_METRICS = ("average_accuracy", "final_accuracy", "macro_recall", "forgetting")


@dataclass(frozen=True)
class EvaluationConfig:
    """Seeds are the paper's five, then 1, 2, ... `is_quick` runs only the served methods."""

    seed_count: int = len(PAPER_SEEDS)
    is_quick: bool = False
    device: str = "cpu"

    def __str__(self) -> str:
        return f"{self.seed_count} seeds" if self.seed_count > 1 else "one seed"

    @property
    def seed_list(self) -> list[int]:
        return [*PAPER_SEEDS, *range(1, self.seed_count)][: self.seed_count]


def compare_methods(
    scenario: ClassIncrementalScenario,
    evaluation_config: EvaluationConfig,
    report: Report,
    published_results: Sequence[PublishedResult] = (),
) -> None:
    if len(scenario.classes) > DEFAULT_BUDGET:
        raise InputError(
            f"An evaluation supports at most {DEFAULT_BUDGET} classes, because each needs one exemplar."
        )
    asbr_config = build_published_config(scenario)
    configs, sweep_configs = [asbr_config, RIDGE], []
    if not evaluation_config.is_quick:
        variants = [build_variant_config(name) for name in ("A0", "A1", "A2", "A3")]
        configs = [*BASELINES, *variants, *list_ablations(asbr_config), RIDGE]
        sweep_configs = [ER, ICARL, asbr_config]
    budgets = [budget for budget in _BUDGETS if budget >= len(scenario.classes)]
    jobs = [(config, DEFAULT_BUDGET) for config in configs]
    jobs += [(config, budget) for config in sweep_configs for budget in budgets if budget != DEFAULT_BUDGET]
    results: dict[int, dict[str, list[ScenarioResult]]] = {budget: {} for budget in budgets}
    for config, budget, seed in track_progress(
        [(*job, seed) for job in jobs for seed in evaluation_config.seed_list], scenario.title
    ):
        results[budget].setdefault(config.name, []).append(
            run_scenario(config, scenario, seed, budget, evaluation_config.device)
        )

    runs = results[DEFAULT_BUDGET]
    report.add_detail(
        "runs",
        {f"K={budget}": runs_by_method for budget, runs_by_method in results.items() if runs_by_method},
    )
    report.add_table(
        build_scores_table(
            scenario.title, runs, published_results, _format_scores_note(scenario, evaluation_config)
        )
    )
    report.add_table(_build_cost_table({config.name: runs[config.name] for config in (asbr_config, RIDGE)}))
    if evaluation_config.seed_count > 1:
        pairs = [(asbr_config, config) for config in configs if config not in (asbr_config, RIDGE)]
        report.add_table(_build_paired_test_table(runs, [(RIDGE, asbr_config), *pairs]))
    for config in (asbr_config, RIDGE):
        _plot_method_results(scenario, config, runs[config.name], report)
    points = {
        name: (
            _compute_mean_percent(method_runs, "forgetting"),
            _compute_mean_percent(method_runs, "macro_recall"),
        )
        for name, method_runs in runs.items()
    }
    axis_labels = ("Average forgetting (%)", "Macro recall (%)")
    plots.plot_points(points, axis_labels, scenario.title, report.register_plot("recall-forgetting"))
    if sweep_configs:
        report.add_table(_build_gain_table(runs, asbr_config))
        _report_budget_sweep(scenario, results, sweep_configs, report)


def build_scores_table(
    title: str, runs: dict[str, list[ScenarioResult]], published_results: Sequence[PublishedResult], note: str
) -> Table:
    rows: list[list[Cell]] = [
        [
            f"Published {published_result.name}",
            *(getattr(published_result, metric, None) for metric in _METRIC_TITLES),
            published_result.update_seconds,
        ]
        for published_result in published_results
    ]
    rows += [
        [
            name,
            *(PercentCell(_get_metric_values(method_runs, metric)) for metric in _METRIC_TITLES),
            fmean(_get_metric_values(method_runs, "seconds")),
        ]
        for name, method_runs in runs.items()
    ]
    return Table(title, ["Method", *_METRIC_TITLES.values(), "Updates (s)"], rows, note)


def _format_scores_note(scenario: ClassIncrementalScenario, evaluation_config: EvaluationConfig) -> str:
    return (
        f"Percent, mean ± standard deviation over {evaluation_config}, K = {DEFAULT_BUDGET}. "
        f"{len(scenario.classes)} classes trained incrementally; "
        f"{scenario.count_windows('training'):,} training, {scenario.count_windows('validation'):,} validation "
        f"and {scenario.count_windows('test'):,} test windows. "
        f"Update times exclude feature extraction. {scenario.note}"
    ).strip()


def _build_cost_table(runs: dict[str, list[ScenarioResult]]) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            method_runs[0].exemplars,
            method_runs[0].state_bytes,
            _compute_mean_percent(method_runs, "confidence"),
            _compute_mean_percent(method_runs, "macro_recall"),
        ]
        for name, method_runs in runs.items()
    ]
    columns = ["Method", "Exemplars", "State (bytes)", "Mean confidence", "Macro recall"]
    return Table(
        "Model size and calibration",
        columns,
        rows,
        "For a calibrated model, mean confidence equals macro recall.",
    )


def _build_paired_test_table(
    runs: dict[str, list[ScenarioResult]], pairs: Sequence[tuple[MethodConfig, MethodConfig]]
) -> Table:
    def format_difference(
        first_runs: list[ScenarioResult], second_runs: list[ScenarioResult], metric: str
    ) -> str:
        p_value = compute_paired_p_value(
            _get_metric_values(first_runs, metric), _get_metric_values(second_runs, metric)
        )
        significance = (
            "zero variance" if p_value is None else "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        )
        difference = _compute_mean_percent(first_runs, metric) - _compute_mean_percent(second_runs, metric)
        return f"{difference:+z.2f} ({significance})"

    rows = []
    for first, second in pairs:
        cells = [format_difference(runs[first.name], runs[second.name], metric) for metric in _T_TEST_METRICS]
        rows.append([f"{first.name} minus {second.name}", *cells])
    note = "Two-sided t-tests, paired by seed on one split, without correction for multiple comparisons."
    return Table(
        "Differences in percentage points",
        ["Pair", *(_METRIC_TITLES[metric] for metric in _T_TEST_METRICS)],
        rows,
        note,
    )


def _build_gain_table(runs: dict[str, list[ScenarioResult]], asbr_config: MethodConfig) -> Table:
    configs_by_step = {
        "The paper's features, replay": asbr_config,
        "Log features, replay": build_log_feature_config(asbr_config),
        "Log features, closed-form head": RIDGE,
    }
    recalls = [
        _compute_mean_percent(runs[config.name], "macro_recall") for config in configs_by_step.values()
    ]
    rows: list[Sequence[Cell]] = list(
        zip(configs_by_step, recalls, [None, *np.diff(recalls).tolist()], strict=True)
    )
    joint_recall = _compute_mean_percent(runs[JOINT.name], "macro_recall")
    note = f"Joint training on the paper's features reaches {joint_recall:.2f}."
    return Table("Macro recall gain by component", ["Step", "Macro recall", "Gain"], rows, note)


def _report_budget_sweep(
    scenario: ClassIncrementalScenario,
    results: dict[int, dict[str, list[ScenarioResult]]],
    sweep_configs: Sequence[MethodConfig],
    report: Report,
) -> None:
    budgets = list(results)
    series = {config.name: [results[budget][config.name] for budget in budgets] for config in sweep_configs}
    series[RIDGE.name] = [results[DEFAULT_BUDGET][RIDGE.name]] * len(budgets)
    rows: list[list[Cell]] = [
        [
            name,
            *(PercentCell(_get_metric_values(method_runs, "macro_recall")) for method_runs in runs_by_budget),
        ]
        for name, runs_by_budget in series.items()
    ]
    note = "asbr-ridge does not train on its exemplars, so its result is the same for every K."
    report.add_table(
        Table("Macro recall against K", ["Method", *(f"K = {budget}" for budget in budgets)], rows, note)
    )
    lines = {
        name: (
            budgets,
            [_compute_mean_percent(method_runs, "macro_recall") for method_runs in runs_by_budget],
        )
        for name, runs_by_budget in series.items()
    }
    axis_labels = ("Exemplar budget K", "Macro recall (%)")
    plots.plot_lines(lines, axis_labels, scenario.title, report.register_plot("recall-k"))


def _plot_method_results(
    scenario: ClassIncrementalScenario, config: MethodConfig, runs: list[ScenarioResult], report: Report
) -> None:
    title = f"{config.name}: {scenario.title}"
    accuracy_matrix = np.mean([result.matrix for result in runs], axis=0)
    plots.plot_accuracy_matrix(
        accuracy_matrix, scenario.classes, title, report.register_plot(f"{config.method}-accuracy")
    )
    confusion = ConfusionMatrix.from_matrices([result.confusion for result in runs])
    plots.plot_confusion_matrix(confusion, title, report.register_plot(f"{config.method}-confusion"))


def _get_metric_values(runs: Sequence[ScenarioResult], metric: str) -> list[float]:
    return [getattr(result, metric) for result in runs]


def _compute_mean_percent(runs: Sequence[ScenarioResult], metric: str) -> float:
    return 100 * fmean(_get_metric_values(runs, metric))
