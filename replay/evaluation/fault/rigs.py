"""One-second captures from the public datasets, labeled with the built-in model's classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rotorwatch.models.signals.signal import Signal
from rotorwatch.replay.datasets import cwru, hit_sm, mfpt, paderborn, xjtu
from rotorwatch.replay.datasets.dataset_file import DatasetError, DatasetFile, load_signals
from rotorwatch.replay.datasets.stages import STAGES

HEALTHY = "healthy"
CWRU_RACE_RIG = "CWRU, inner, outer and healthy"
CWRU_TASK_2_RIG = "CWRU, the paper's Task 2"
CWRU_BALL_RIG = "CWRU, ball"

_HEALTHY_MINUTES = 20
# The runs that failed on a single race, according to the publisher.
_XJTU_FAULTS = {
    **{f"Bearing{run}": "outer_race" for run in ("1_1", "1_2", "1_3", "2_2", "2_4", "2_5", "3_1", "3_5")},
    **{f"Bearing{run}": "inner_race" for run in ("2_1", "3_3", "3_4")},
}
_HEALTHY_AND_RACE_LABELS = (HEALTHY, "inner_race", "outer_race")


@dataclass(frozen=True, eq=False)
class EvaluationCase:
    """`source_name` is the file name, plus the sensor position if the file has two."""

    source_name: str
    label: str
    signal: Signal


@dataclass(frozen=True, eq=False)
class Rig:
    name: str
    cases: Sequence[EvaluationCase]


def load_rigs(data_directories: Sequence[Path]) -> list[Rig]:
    """Load every known dataset under `data_directories`. Task 2's cases also belong to the CWRU race rig."""
    cases_by_rig = {
        "MFPT": _load_one_second_cases(
            dataset_file
            for data_directory in data_directories
            for dataset_file in mfpt.list_files(data_directory)
        ),
        "HIT-SM": _load_one_second_cases(
            dataset_file
            for data_directory in data_directories
            for dataset_file in hit_sm.list_files(data_directory)
        ),
        "XJTU-SY": _load_one_second_cases(
            dataset_file
            for data_directory in data_directories
            for dataset_file in _list_xjtu_files(data_directory)
        ),
        "Paderborn": _load_one_second_cases(
            dataset_file
            for data_directory in data_directories
            for dataset_file in paderborn.list_files(data_directory)
            if dataset_file.label in _HEALTHY_AND_RACE_LABELS
        ),
        **_load_cwru_cases(
            [
                dataset_file
                for data_directory in data_directories
                for dataset_file in cwru.list_files(data_directory)
            ]
        ),
    }
    if not any(cases_by_rig.values()):
        raise DatasetError(
            f"No CWRU, MFPT, HIT-SM, XJTU-SY or Paderborn files are in {', '.join(map(str, data_directories))}. "
            "`rotorwatch download cwru DIRECTORY` downloads CWRU."
        )
    return [Rig(name, cases) for name, cases in cases_by_rig.items() if cases]


def list_distinct_cases(rigs: Sequence[Rig]) -> list[EvaluationCase]:
    return list(dict.fromkeys(case for rig in rigs for case in rig.cases))


def _load_cwru_cases(dataset_files: list[DatasetFile]) -> dict[str, list[EvaluationCase]]:
    """Load each fault from the sensor at the faulty end, and the healthy recordings from both sensors."""
    healthy_fan_end_files = [
        replace(dataset_file, read_options=replace(dataset_file.read_options, channel=("FE",)))
        for dataset_file in dataset_files
        if dataset_file.label == HEALTHY
    ]
    cases = _load_one_second_cases([*healthy_fan_end_files, *dataset_files])
    task_2_cases = [
        case
        for case in cases
        if case.source_name in {f"{file_number}.mat FE" for file_number in cwru.TASK_2_TARGET}
    ]
    return {
        CWRU_TASK_2_RIG: task_2_cases
        if len({case.source_name for case in task_2_cases}) == len(cwru.TASK_2_TARGET)
        else [],
        CWRU_RACE_RIG: [case for case in cases if case.label in _HEALTHY_AND_RACE_LABELS],
        CWRU_BALL_RIG: [case for case in cases if case.label == "ball"],
    }


def _list_xjtu_files(data_directory: Path) -> list[DatasetFile]:
    """Label the first minutes healthy, and stages from slight onward as the fault. Skip the uncertain rest."""
    return [
        replace(
            dataset_file,
            label=HEALTHY if dataset_file.label == STAGES[0] else _XJTU_FAULTS[dataset_file.group],
        )
        for dataset_file in xjtu.list_files(data_directory)
        if dataset_file.group in _XJTU_FAULTS
        and (dataset_file.sequence_index < _HEALTHY_MINUTES or dataset_file.label != STAGES[0])
    ]


def _load_one_second_cases(dataset_files: Iterable[DatasetFile]) -> list[EvaluationCase]:
    cases = []
    for dataset_file, signal in load_signals(dataset_files):
        name = (
            dataset_file.path.name
            if dataset_file.start_seconds is None
            else f"{dataset_file.group}/{dataset_file.path.name}"
        )
        source_name = " ".join([name, *dataset_file.read_options.channel])
        samples_per_second = round(signal.sample_rate)
        start_indices = range(0, signal.length - samples_per_second + 1, samples_per_second)
        cases += [
            EvaluationCase(
                source_name, str(dataset_file.label), signal.slice_samples(start, start + samples_per_second)
            )
            for start in start_indices
        ]
    return cases
