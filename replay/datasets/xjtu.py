"""XJTU-SY's runs to failure: `<speed>Hz<load>kN/Bearing<condition>_<n>/<minute>.csv`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rotorwatch.replay.datasets.dataset_file import (
    DatasetFile,
    WarningCallback,
    find_matching_files,
    load_signals,
    print_to_stderr,
)
from rotorwatch.replay.datasets.stages import compute_pooled_rms, compute_stage_labels
from rotorwatch.streams.files.read_options import ReadOptions
from rotorwatch.streams.files.xjtu import XJTU_METADATA

_CONDITIONS = {"1": ("35Hz12kN", 2100.0), "2": ("37.5Hz11kN", 2250.0), "3": ("40Hz10kN", 2400.0)}


def list_unlabeled_files(directory: Path) -> list[DatasetFile]:
    """List each run's files in numeric order without reading them. `sequence_index` is the minute minus 1."""
    dataset_files = []
    for path, minute_match in find_matching_files(directory, r"([1-9]\d*)\.csv"):
        if run_match := re.fullmatch(r"Bearing([123])_\d", path.absolute().parent.name):
            condition, rpm = _CONDITIONS[run_match[1]]
            sequence_index = int(minute_match[1]) - 1
            read_options = ReadOptions.from_rig_metadata(XJTU_METADATA, rpm)
            dataset_files.append(
                DatasetFile(
                    path, None, run_match[0], sequence_index, 60.0 * sequence_index, condition, read_options
                )
            )
    return dataset_files


def list_files(directory: Path, warn: WarningCallback = print_to_stderr) -> list[DatasetFile]:
    """List the readable files, labeled by wear stage. Each file is read once to compute its RMS."""
    return assign_stage_labels(
        (dataset_file, compute_pooled_rms(signal.samples))
        for dataset_file, signal in load_signals(list_unlabeled_files(directory), warn)
    )


def assign_stage_labels(rms_by_file: Iterable[tuple[DatasetFile, float]]) -> list[DatasetFile]:
    """Label each file with its wear stage. Within a run, `rms_by_file` must be in acquisition order."""
    runs: dict[str, list[tuple[DatasetFile, float]]] = defaultdict(list)
    for dataset_file, rms in rms_by_file:
        runs[dataset_file.group].append((dataset_file, rms))
    return [
        replace(dataset_file, label=label)
        for run in runs.values()
        for (dataset_file, _), label in zip(run, compute_stage_labels([rms for _, rms in run]), strict=True)
    ]
