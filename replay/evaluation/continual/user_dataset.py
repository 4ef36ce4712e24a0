"""Splitting a user's labeled recordings by bearing or by time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.replay.datasets.dataset_file import DatasetError, DatasetFile
from rotorwatch.replay.evaluation.continual.protocols import (
    list_labels,
    load_signals_with_progress,
    load_whole_file_segments,
    split_files_by_time,
)
from rotorwatch.replay.evaluation.continual.scenario import (
    ClassIncrementalScenario,
    SplitName,
    SplitSegment,
    assign_sequential_splits,
    build_scenario,
)

_SPLIT_PRIORITY: tuple[SplitName, ...] = ("test", "training", "validation")


def build_directory_scenario(
    dataset_files: Sequence[DatasetFile],
    *,
    split_by_bearing: bool,
    has_stage_labels: bool,
    window_length: int,
    label_order: Sequence[str] = (),
) -> ClassIncrementalScenario:
    """Build a scenario at the lowest sample rate of the files.

    Classes in `label_order` are trained first, and the rest in the order of the files.
    """
    if unlabeled_paths := [dataset_file.path for dataset_file in dataset_files if dataset_file.label is None]:
        raise DatasetError(f"{unlabeled_paths[0]} has no label. Put the files in one subdirectory per label.")
    # The first pass finds the sample rate and drops unreadable files. The second encodes, so that no signal
    # stays in memory.
    signal_formats = {
        dataset_file.path: (signal.sample_rate, signal.channel_count, signal.unit)
        for dataset_file, signal in load_signals_with_progress(dataset_files)
    }
    dataset_files = [dataset_file for dataset_file in dataset_files if dataset_file.path in signal_formats]
    labels = list_labels(dataset_files)
    if len(labels) < 2:
        raise DatasetError(
            "An evaluation needs readable recordings of at least two labels, one subdirectory each."
        )
    if unknown_labels := [label for label in label_order if label not in labels]:
        raise DatasetError(f"There is no label {unknown_labels[0]!r}. The labels are: {', '.join(labels)}.")
    sample_rates, channel_counts, units = zip(*signal_formats.values(), strict=True)
    spec = ModelSpec(
        "asbr", min(sample_rates), window_length, channel_counts[0], next(filter(None, units), None)
    )
    segments = (
        load_whole_file_segments(dataset_files, _assign_splits_by_bearing(dataset_files))
        if split_by_bearing
        else _split_each_machine_by_time(dataset_files)
    )
    note = (
        ""
        if split_by_bearing
        else "Training and test data share bearings in this split: expect lower scores on a new bearing."
    )
    title = f"User recordings, split by {'bearing' if split_by_bearing else 'time'}"
    return build_scenario(
        title,
        list(dict.fromkeys([*label_order, *labels])),
        spec,
        segments,
        has_stage_labels=has_stage_labels,
        note=note,
    )


def _assign_splits_by_bearing(dataset_files: Sequence[DatasetFile]) -> list[SplitName]:
    """Assign each bearing to one split, about 60/20/20 per label, starting with the labels that have fewest."""
    bearings_by_label: dict[str, list[str]] = defaultdict(list)
    for label, group in dict.fromkeys(
        (str(dataset_file.label), dataset_file.group) for dataset_file in dataset_files
    ):
        bearings_by_label[label].append(group)
    split_by_group: dict[str, SplitName] = {}
    for label, label_bearings in sorted(bearings_by_label.items(), key=lambda item: len(item[1])):
        if len(label_bearings) < 2:
            raise DatasetError(
                f"{label!r} was recorded on one bearing, so it cannot be split by bearing. Arrange the files "
                "as LABEL/BEARING/FILE with at least two bearings per label, or use --split time."
            )
        assigned_counts = Counter(
            split_by_group[group] for group in label_bearings if group in split_by_group
        )
        target_counts = Counter(assign_sequential_splits(len(label_bearings)))
        for group in reversed([group for group in label_bearings if group not in split_by_group]):
            empty_splits = [
                split for split in _SPLIT_PRIORITY if not assigned_counts[split] and target_counts[split]
            ]
            split_by_group[group] = (
                empty_splits[0] if empty_splits else (target_counts - assigned_counts).most_common(1)[0][0]
            )
            assigned_counts[split_by_group[group]] += 1
    return [split_by_group[dataset_file.group] for dataset_file in dataset_files]


def _split_each_machine_by_time(dataset_files: Sequence[DatasetFile]) -> Iterator[SplitSegment]:
    """Split a machine's files of one label sequentially if there are five or more, else each file by time."""
    series: dict[tuple[str, str | None], list[DatasetFile]] = defaultdict(list)
    for dataset_file in dataset_files:
        series[dataset_file.group, dataset_file.label].append(dataset_file)
    long_series = [files for files in series.values() if len(files) >= 5]
    yield from load_whole_file_segments(
        list(chain(*long_series)),
        [split for files in long_series for split in assign_sequential_splits(len(files))],
    )
    yield from split_files_by_time(
        [dataset_file for files in series.values() if len(files) < 5 for dataset_file in files]
    )
