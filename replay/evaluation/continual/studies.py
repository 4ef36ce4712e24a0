"""Entry points of the continual learning studies, each from a data path to a report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rotorwatch.models.artifacts.spec import DEFAULT_BUDGET
from rotorwatch.replay.datasets import cwru, seu, xjtu
from rotorwatch.replay.datasets.dataset_file import DatasetError, find_matching_files
from rotorwatch.replay.evaluation.continual import protocols, published, update_time
from rotorwatch.replay.evaluation.continual.bearing_table import build_table_scenario, read_bearing_table
from rotorwatch.replay.evaluation.continual.comparison import (
    EvaluationConfig,
    build_scores_table,
    compare_methods,
)
from rotorwatch.replay.evaluation.continual.leave_one_out import evaluate_leave_one_bearing_out
from rotorwatch.replay.evaluation.continual.method_configs import RIDGE, build_published_config
from rotorwatch.replay.evaluation.continual.published import PublishedResult
from rotorwatch.replay.evaluation.continual.run import run_scenario
from rotorwatch.replay.evaluation.continual.scenario import ClassIncrementalScenario
from rotorwatch.replay.evaluation.report import Report

PAPER_WINDOW_COUNT = 44_000


@dataclass(frozen=True)
class StudyRunner:
    """Each `run_*` method writes a report in `output_directory`, named after its command."""

    config: EvaluationConfig
    output_directory: Path

    def run_xjtu_table(self, path: Path) -> None:
        bearing_table = read_bearing_table(path)
        scenario = build_table_scenario(bearing_table)
        with self._open_report("xjtu-table") as report:
            compare_methods(scenario, self.config, report, published.XJTU_RESULTS)
            scenarios_by_seed = {
                seed: build_table_scenario(bearing_table, seed) for seed in self.config.seed_list
            }
            runs = {
                method_config.name: [
                    run_scenario(method_config, seed_scenario, seed, DEFAULT_BUDGET, self.config.device)
                    for seed, seed_scenario in scenarios_by_seed.items()
                ]
                for method_config in (build_published_config(scenario), RIDGE)
            }
            note = "The deviation includes split variance. Some test rows were used to tune the defaults."
            report.add_table(build_scores_table("Scores with a new split for each seed", runs, (), note))

    def run_left_out(self, path: Path) -> None:
        bearing_table = read_bearing_table(path)
        with self._open_report("left-out") as report:
            evaluate_leave_one_bearing_out(bearing_table, self.config, report)

    def run_cwru(self, data_directory: Path) -> None:
        self.run_comparison("cwru-time", protocols.build_cwru_time_scenario(data_directory))
        self.run_comparison("cwru-load", protocols.build_cwru_cross_load_scenario(data_directory))

    def run_xjtu(self, data_directory: Path) -> None:
        self.run_comparison("xjtu", protocols.build_xjtu_scenario(data_directory), published.XJTU_RESULTS)

    def run_seu(self, data_directory: Path) -> None:
        self.run_comparison("seu", protocols.build_seu_scenario(data_directory), published.SEU_RESULTS)

    def run_update_time(self, window_count: int = PAPER_WINDOW_COUNT) -> None:
        with self._open_report("update-time") as report:
            update_time.evaluate_update_time(window_count, self.config.device, report)

    def run_comparison(
        self,
        report_name: str,
        scenario: ClassIncrementalScenario,
        published_results: Sequence[PublishedResult] = (),
    ) -> None:
        with self._open_report(report_name) as report:
            compare_methods(scenario, self.config, report, published_results)

    def list_studies(self, data_directories: Sequence[Path]) -> dict[str, Callable[[], None]]:
        """Return a callable per study, which uses the first directory with its data or raises `DatasetError`."""

        def run_on_first_path(
            run_study: Callable[[Path], None], candidate_paths: Iterator[Path], data_description: str
        ) -> None:
            if (path := next(candidate_paths, None)) is None:
                raise DatasetError(f"Found no {data_description}.")
            run_study(path)

        def find_table_files() -> Iterator[Path]:
            return (
                path
                for data_directory in data_directories
                for path, _ in find_matching_files(data_directory, r"features-15-bearings\.csv")
            )

        return {
            "xjtu-table": partial(
                run_on_first_path, self.run_xjtu_table, find_table_files(), "features-15-bearings.csv"
            ),
            "left-out": partial(
                run_on_first_path, self.run_left_out, find_table_files(), "features-15-bearings.csv"
            ),
            "cwru": partial(
                run_on_first_path,
                self.run_cwru,
                filter(cwru.list_files, data_directories),
                "CWRU files, such as 105.mat",
            ),
            "xjtu": partial(
                run_on_first_path,
                self.run_xjtu,
                filter(xjtu.list_unlabeled_files, data_directories),
                "XJTU-SY runs, such as Bearing1_1/1.csv",
            ),
            "seu": partial(
                run_on_first_path,
                self.run_seu,
                filter(seu.list_files, data_directories),
                "SEU files, such as Chipped_20_0.csv",
            ),
            "update-time": self.run_update_time,
        }

    @contextmanager
    def _open_report(self, name: str) -> Iterator[Report]:
        report = Report(self.output_directory, name)
        yield report
        report.print_summary()
