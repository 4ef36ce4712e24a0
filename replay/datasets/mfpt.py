"""The MFPT Society bearing test rig: the published .mat files, and text copies of the healthy recordings."""

from collections import Counter
from pathlib import Path

from rotorwatch.replay.datasets.dataset_file import DatasetFile, find_matching_files
from rotorwatch.streams.files.read_options import ReadOptions

_FILENAME_PATTERN = (
    r"(baseline|InnerRaceFault|OuterRaceFault|MFPT_normal)(_vload|_data_\d+lbs)?_\d+\.(mat|txt)"
)
_LABELS = {"i": "inner_race", "o": "outer_race"}
# The text copies have no metadata. This sample rate is inferred from their length.
_TEXT_SAMPLE_RATE = 48_828.0
_RIG_READ_OPTIONS = ReadOptions(rpm=1500.0, bearing={"bpfi": 4.755, "bpfo": 3.245}, unit="g")


def list_files(directory: Path) -> list[DatasetFile]:
    """List the files, healthy first. Each class is assumed to be one bearing."""
    dataset_files, label_counts = [], Counter[str]()
    for path, match in find_matching_files(directory, _FILENAME_PATTERN):
        label = _LABELS.get(match[1][0].lower(), "healthy")
        sample_rate = _TEXT_SAMPLE_RATE if match[3].lower() == "txt" else None
        read_options = ReadOptions(sample_rate=sample_rate).merge_defaults(_RIG_READ_OPTIONS)
        dataset_files.append(
            DatasetFile(
                path, label, group=label, sequence_index=label_counts[label], read_options=read_options
            )
        )
        label_counts[label] += 1
    return sorted(dataset_files, key=lambda dataset_file: dataset_file.group)
