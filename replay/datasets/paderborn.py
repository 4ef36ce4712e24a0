"""The Paderborn University bearing data: `<condition>_<bearing>_<1..20>.mat`, at any depth."""

from pathlib import Path

from rotorwatch.replay.datasets.dataset_file import (
    DatasetError,
    DatasetFile,
    find_matching_files,
)
from rotorwatch.streams.files.paderborn import PADERBORN_METADATA, PADERBORN_NAME_PATTERN
from rotorwatch.streams.files.read_options import ReadOptions

# KACFormer's Task 1 (its Table 1).
TASK_1_CONDITION = "N09_M07_F10"
TASK_1_SOURCE = ("K001", "K002", "K003", "KA04", "KA15", "KA16", "KI04", "KI14", "KI16")
TASK_1_TARGET = ("K006", "KA22", "KI21")

_LABELS = {"K0": "healthy", "KA": "outer_race", "KI": "inner_race", "KB": "inner_and_outer_race"}
_FILES_PER_CONDITION = 20


def list_files(directory: Path) -> list[DatasetFile]:
    """List the files without reading them.

    Load them with `load_signals`, which skips corrupt files such as the published N15_M01_F10_KA08_2.mat.
    """
    matches = find_matching_files(directory, rf"{PADERBORN_NAME_PATTERN.pattern}\.mat")
    conditions = sorted({match["condition"].upper() for _, match in matches})
    dataset_files = []
    for path, match in matches:
        bearing, condition = match["bearing"].upper(), match["condition"].upper()
        rpm = int(match["speed"]) * 100.0
        dataset_files.append(
            DatasetFile(
                path,
                _LABELS[bearing[:2]],
                group=bearing,
                sequence_index=conditions.index(condition) * _FILES_PER_CONDITION + int(match["number"]) - 1,
                condition=condition,
                read_options=ReadOptions.from_rig_metadata(PADERBORN_METADATA, rpm, "vibration_1"),
            )
        )
    return dataset_files


def list_task_1_files(directory: Path) -> tuple[list[DatasetFile], list[DatasetFile]]:
    """Return the files of the source bearings and those of the target bearings."""
    task_files = [file for file in list_files(directory) if file.condition == TASK_1_CONDITION]
    if missing_bearings := sorted({*TASK_1_SOURCE, *TASK_1_TARGET} - {file.group for file in task_files}):
        raise DatasetError(
            f"{directory} has no {TASK_1_CONDITION} files for Paderborn's {', '.join(missing_bearings)}. "
            "Extract their archives there."
        )
    source_files = [file for file in task_files if file.group in TASK_1_SOURCE]
    target_files = [file for file in task_files if file.group in TASK_1_TARGET]
    return source_files, target_files
