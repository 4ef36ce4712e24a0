"""Harbin Institute of Technology's HIT-SM rig: `<Normal, IR or OR><size>_<rpm>.mat`. The unit is unknown."""

from pathlib import Path

from rotorwatch.replay.datasets.dataset_file import DatasetFile, find_matching_files
from rotorwatch.streams.files.hit_sm import HIT_SM_METADATA, HIT_SM_NAME_PATTERN
from rotorwatch.streams.files.read_options import ReadOptions

_LABELS = {"N": "healthy", "I": "inner_race", "O": "outer_race"}
_RPM_VALUES = ("600", "900", "1200")


def list_files(directory: Path) -> list[DatasetFile]:
    """List the files, healthy first. A group is one bearing, such as IR2, at three running speeds."""
    dataset_files = [
        DatasetFile(
            path,
            _LABELS[match["bearing"][0].upper()],
            group=match["bearing"],
            sequence_index=_RPM_VALUES.index(match["rpm"]),
            condition=f"{match['rpm']}rpm",
            read_options=ReadOptions.from_rig_metadata(HIT_SM_METADATA, float(match["rpm"])),
        )
        for path, match in find_matching_files(directory, HIT_SM_NAME_PATTERN)
    ]
    return sorted(dataset_files, key=lambda dataset_file: dataset_file.label != "healthy")
