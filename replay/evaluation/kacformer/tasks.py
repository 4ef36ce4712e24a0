"""The paper's two tasks (section 3.1) as windows of source bearings and of target bearings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.frontends.base import encode_signals, split_windows
from rotorwatch.models.methods.base import Examples
from rotorwatch.models.methods.kacformer.learner import Kacformer
from rotorwatch.models.signals.signal import Recording, Signal
from rotorwatch.replay.datasets import cwru, paderborn
from rotorwatch.replay.datasets.dataset_file import DatasetError, DatasetFile, load_signals

CLASSES = ("healthy", "inner_race", "outer_race")

# These values reproduce the window counts of Table 3.
_TRAINING_FRACTION = 2 / 3
_FILES_PER_BEARING = 2


@dataclass(frozen=True, eq=False)
class Task:
    number: int
    title: str
    spec: ModelSpec
    training_examples: Examples
    validation_examples: Examples
    target_examples: Examples


def list_available_tasks(data_directory: Path) -> list[int]:
    """Return the numbers of the tasks whose dataset is in `data_directory`."""
    task_numbers = [
        task_number
        for task_number, dataset in ((1, paderborn), (2, cwru))
        if dataset.list_files(data_directory)
    ]
    if not task_numbers:
        raise DatasetError(
            f"{data_directory} contains neither Paderborn nor CWRU files. Run `rotorwatch download cwru "
            f"{data_directory}`."
        )
    return task_numbers


def load_task(task_number: int, data_directory: Path) -> Task:
    source_files, target_files = (
        paderborn.list_task_1_files(data_directory)
        if task_number == 1
        else cwru.list_task_2_files(data_directory)
    )
    title = "Task 1, Paderborn" if task_number == 1 else "Task 2, CWRU"
    return build_task(task_number, title, _load_recordings(source_files), _load_recordings(target_files))


def build_task(
    task_number: int,
    title: str,
    source_recordings: Sequence[Recording],
    target_recordings: Sequence[Recording],
) -> Task:
    """Split each source recording by time before windowing, so that no sample is in both splits.

    All recordings are resampled to the lowest rate. Otherwise the higher sample rate of CWRU's healthy
    recording would leak its label.
    """
    sample_rate = min(recording.signal.sample_rate for recording in source_recordings)
    learner = Kacformer(
        ModelSpec("kacformer", sample_rate, Kacformer.default_window_length, channels=1), "cpu"
    )

    def build_examples(
        recordings: Sequence[Recording], start_fraction: float, stop_fraction: float
    ) -> Examples:
        def encode_signal(signal: Signal) -> Float32Array:
            preprocessed = learner.frontend.preprocess_signal(signal)
            segment = preprocessed.slice_samples(
                int(start_fraction * preprocessed.length), int(stop_fraction * preprocessed.length)
            )
            frontend = learner.frontend
            windows = split_windows(frontend, frontend.preprocess_signal(segment), learner.training_overlap)
            return encode_signals(frontend, windows)[0]

        inputs = [encode_signal(recording.signal) for recording in recordings]
        labels = [CLASSES.index(recording.label) for recording in recordings]
        return Examples(np.concatenate(inputs), np.repeat(labels, [len(segment) for segment in inputs]))

    training_examples = build_examples(source_recordings, 0, _TRAINING_FRACTION)
    validation_examples = build_examples(source_recordings, _TRAINING_FRACTION, 1)
    return Task(
        task_number,
        title,
        learner.spec,
        training_examples,
        validation_examples,
        build_examples(target_recordings, 0, 1),
    )


def _load_recordings(dataset_files: Sequence[DatasetFile]) -> list[Recording]:
    """Load the first `_FILES_PER_BEARING` readable files of each bearing."""
    loaded_counts: Counter[str] = Counter()
    sorted_files = sorted(dataset_files, key=lambda dataset_file: dataset_file.sequence_index)
    recordings = []
    for dataset_file, signal in load_signals(
        dataset_file
        for dataset_file in sorted_files
        if loaded_counts[dataset_file.group] < _FILES_PER_BEARING
    ):
        loaded_counts[dataset_file.group] += 1
        recordings.append(Recording(str(dataset_file.label), signal))
    if unreadable_bearings := sorted(
        {dataset_file.group for dataset_file in dataset_files} - loaded_counts.keys()
    ):
        raise DatasetError(f"No file of {', '.join(unreadable_bearings)} could be read. Download them again.")
    return recordings
