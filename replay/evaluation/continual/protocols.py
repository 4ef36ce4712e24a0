"""The split of each public dataset, made before windowing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.signals.signal import Signal
from rotorwatch.replay.datasets import cwru, seu, xjtu
from rotorwatch.replay.datasets.dataset_file import DatasetError, DatasetFile, load_signals
from rotorwatch.replay.datasets.stages import STAGES
from rotorwatch.replay.evaluation.continual.bearing_table import XJTU_SPEC
from rotorwatch.replay.evaluation.continual.scenario import (
    ClassIncrementalScenario,
    SplitName,
    SplitSegment,
    assign_stratified_splits,
    build_scenario,
    split_signal_by_time,
)
from rotorwatch.replay.evaluation.report import track_progress

_CWRU_SPEC = ModelSpec("asbr", 12_000.0, 2048, 1)
_SEU_SPEC = ModelSpec("asbr", 5120.0, 2048, 3)
_SEU_TRAINING_WINDOW_COUNT = 3060
_XJTU_BEARING_COUNT = 15


def build_cwru_time_scenario(data_directory: Path) -> ClassIncrementalScenario:
    """Split each class's 0 and 2 hp recordings by time: train on the first 60%, test on the last 20%."""
    dataset_files = list(
        {
            dataset_file.path: dataset_file
            for load in (0, 2)
            for dataset_file in cwru.list_drive_end_files(data_directory, load)
        }.values()
    )
    return build_scenario(
        "CWRU drive end, split by time",
        list_labels(dataset_files),
        _CWRU_SPEC,
        split_files_by_time(dataset_files),
    )


def build_cwru_cross_load_scenario(data_directory: Path) -> ClassIncrementalScenario:
    """Train at 0 hp and test at 2 hp. The last 20% of each 0 hp recording is for validation."""
    training_files = cwru.list_drive_end_files(data_directory, 0)
    test_files = cwru.list_drive_end_files(data_directory, 2)
    shared_paths = {dataset_file.path for dataset_file in training_files} & {
        dataset_file.path for dataset_file in test_files
    }
    segments = list(
        split_files_by_time(
            [dataset_file for dataset_file in training_files if dataset_file.path in shared_paths]
        )
    )
    for dataset_file, signal in load_signals_with_progress(
        [dataset_file for dataset_file in training_files if dataset_file.path not in shared_paths]
    ):
        validation_start = signal.length * 4 // 5
        segments += [_build_segment("training", dataset_file, signal.slice_samples(0, validation_start))]
        segments += [
            _build_segment("validation", dataset_file, signal.slice_samples(validation_start, signal.length))
        ]
    segments += [
        _build_segment("test", *pair)
        for pair in load_signals_with_progress(
            [dataset_file for dataset_file in test_files if dataset_file.path not in shared_paths]
        )
    ]
    note = (
        "The healthy class has only its 0 hp recording here, so it is split by time." if shared_paths else ""
    )
    return build_scenario(
        "CWRU drive end, trained at 0 hp, tested at 2 hp",
        list_labels(training_files),
        _CWRU_SPEC,
        segments,
        note=note,
    )


def build_seu_scenario(data_directory: Path) -> ClassIncrementalScenario:
    """Follow the paper's protocol: five classes, three channels, each file split by time."""
    dataset_files = seu.list_files(data_directory)
    if len(list_labels(dataset_files)) < 2:
        raise DatasetError(
            f"{data_directory} contains no SEU files, such as Chipped_20_0.csv. Give their directory."
        )
    scenario = build_scenario(
        "SEU, the paper's split", list_labels(dataset_files), _SEU_SPEC, split_files_by_time(dataset_files)
    )
    if (
        scenario.classes == seu.GEAR_CLASSES
        and scenario.count_windows("training") > 0.99 * _SEU_TRAINING_WINDOW_COUNT
    ):
        return scenario
    return replace(
        scenario, note="These are not the paper's ten complete gear files, so its results are not comparable."
    )


def build_xjtu_scenario(data_directory: Path) -> ClassIncrementalScenario:
    """Follow the paper's protocol, on whichever of the 15 runs are in `data_directory`."""
    dataset_files = xjtu.list_files(data_directory)
    if not dataset_files:
        raise DatasetError(
            f"{data_directory} contains no XJTU-SY runs, such as 35Hz12kN/Bearing1_1/1.csv. Give their "
            "directory."
        )
    splits = assign_stratified_splits(
        [(dataset_file.condition, str(dataset_file.label)) for dataset_file in dataset_files], seed=0
    )
    run_count = len({dataset_file.group for dataset_file in dataset_files})
    note = (
        ""
        if run_count == _XJTU_BEARING_COUNT
        else f"Only {run_count} of the 15 runs are present, so the paper's results are not comparable."
    )
    return build_scenario(
        "XJTU-SY, the paper's split",
        STAGES,
        XJTU_SPEC,
        load_whole_file_segments(dataset_files, splits),
        has_stage_labels=True,
        note=note,
    )


def split_files_by_time(dataset_files: Sequence[DatasetFile]) -> Iterator[SplitSegment]:
    for dataset_file, signal in load_signals_with_progress(dataset_files):
        yield from split_signal_by_time(str(dataset_file.label), signal, str(dataset_file.path))


def load_whole_file_segments(
    dataset_files: Sequence[DatasetFile], splits: Sequence[SplitName]
) -> Iterator[SplitSegment]:
    split_by_path = {
        dataset_file.path: split for dataset_file, split in zip(dataset_files, splits, strict=True)
    }
    for dataset_file, signal in load_signals_with_progress(dataset_files):
        yield _build_segment(split_by_path[dataset_file.path], dataset_file, signal)


def _build_segment(split: SplitName, dataset_file: DatasetFile, signal: Signal) -> SplitSegment:
    return SplitSegment(split, str(dataset_file.label), signal, str(dataset_file.path))


def load_signals_with_progress(dataset_files: Sequence[DatasetFile]) -> Iterator[tuple[DatasetFile, Signal]]:
    return load_signals(track_progress(dataset_files, "Reading") if dataset_files else ())


def list_labels(dataset_files: Iterable[DatasetFile]) -> list[str]:
    return list(dict.fromkeys(str(dataset_file.label) for dataset_file in dataset_files))
