"""Detection of a directory's data set, and a scan of its files' lengths and metadata before replay."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from rotorwatch.replay.datasets import cwru, hit_sm, mfpt, paderborn, seu, user_files, xjtu
from rotorwatch.replay.datasets.dataset_file import (
    DatasetError,
    DatasetFile,
    WarningCallback,
    load_captures,
)
from rotorwatch.replay.datasets.manifest import MANIFEST_FILENAME
from rotorwatch.replay.datasets.stages import compute_pooled_rms
from rotorwatch.streams.contract.capture import CaptureMetadata
from rotorwatch.streams.files.cwru import FILES
from rotorwatch.streams.files.read_options import ReadOptions

_PUBLIC_DATASETS: dict[str, Callable[[Path], list[DatasetFile]]] = {
    "XJTU-SY": xjtu.list_unlabeled_files,
    "Paderborn": paderborn.list_files,
    "SEU": seu.list_files,
    "MFPT": mfpt.list_files,
    "HIT-SM": hit_sm.list_files,
    "CWRU": cwru.list_files,
}
_MIN_DATASET_FILE_FRACTION = 0.25


@dataclass(frozen=True)
class Segment:
    """The samples of a file from index `start` up to, but excluding, `stop`."""

    dataset_file: DatasetFile
    metadata: CaptureMetadata
    start: int
    stop: int

    @property
    def duration_seconds(self) -> float:
        return (self.stop - self.start) / self.metadata.sample_rate


@dataclass(frozen=True)
class RecordingSource:
    """Each of `segments` is a whole file. They are in chronological order within each group."""

    title: str
    segments: list[Segment]
    has_stage_labels: bool


def open_source(
    path: Path,
    read_options: ReadOptions,
    classes: Collection[str] | None,
    warn: WarningCallback,
    on_progress: Callable[[int, int], None] = lambda read_count, file_count: None,
) -> RecordingSource:
    """Read every file under `path` once, to collect its label, length and metadata.

    `classes` are those of the model to be scored, or None if the model will be trained.
    `on_progress` receives the number of files read and the total.
    """
    if not path.exists():
        raise DatasetError(f"{path} does not exist. Specify a directory, a file or `simulator`.")
    title, dataset_files = _detect_dataset(path, classes) or (
        str(path),
        user_files.list_files(path, read_options),
    )
    if title in _PUBLIC_DATASETS:
        dataset_files = [
            replace(dataset_file, read_options=read_options.merge_defaults(dataset_file.read_options))
            for dataset_file in dataset_files
        ]
    segments: list[Segment] = []
    rms_levels = []
    for dataset_file, capture in load_captures(dataset_files, warn):
        on_progress(len(segments), len(dataset_files))
        segments.append(Segment(dataset_file, capture.metadata, 0, capture.samples.shape[1]))
        rms_levels.append((dataset_file, compute_pooled_rms(capture.samples)))
    if not segments:
        raise DatasetError(f"No readable recordings in {path}.")
    if title == "XJTU-SY":
        segments = [
            replace(segment, dataset_file=dataset_file)
            for segment, dataset_file in zip(segments, xjtu.assign_stage_labels(rms_levels), strict=True)
        ]
    return RecordingSource(title, segments, has_stage_labels=title == "XJTU-SY")


def _detect_dataset(path: Path, classes: Collection[str] | None) -> tuple[str, list[DatasetFile]] | None:
    """Return the title and files of the public data set that makes up at least 25% of `path`, or None."""
    if path.is_file() or (path / MANIFEST_FILENAME).is_file():
        return None
    files_by_dataset = {
        title: dataset_files
        for title, list_dataset_files in _PUBLIC_DATASETS.items()
        if (dataset_files := list_dataset_files(path))
    }
    # A user's numbered files can include 97.mat or 105.mat, so check the content.
    if "CWRU" in files_by_dataset and not cwru.has_cwru_variables(files_by_dataset["CWRU"]):
        del files_by_dataset["CWRU"]
    if len(files_by_dataset) > 1:
        raise DatasetError(
            f"{path} contains several data sets: {', '.join(files_by_dataset)}. Specify the directory of one."
        )
    for title, dataset_files in files_by_dataset.items():
        if _MIN_DATASET_FILE_FRACTION * len(user_files.list_files(path)) > len(dataset_files):
            return None
        # Use the 14 fault-size classes for training or for a model that has them; otherwise use fault types.
        fault_size_classes = {cwru.format_class_name(file) for file in FILES.values() if file.end}
        if title == "CWRU" and (classes is None or not fault_size_classes.isdisjoint(classes)):
            try:
                return title, cwru.list_drive_end_files(path)
            except DatasetError:
                # An incomplete set in subdirectories: the user has sorted CWRU files under custom labels.
                if all(dataset_file.path.parent != path for dataset_file in dataset_files):
                    return None
                raise
        return title, dataset_files
    return None
