"""The Case Western Reserve University bearing data: `<number>.mat`, at any depth."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rotorwatch.replay.datasets.dataset_file import (
    DatasetError,
    DatasetFile,
    find_matching_files,
)
from rotorwatch.streams.files.cwru import FILES, CwruFile
from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.read_options import ReadOptions

# KACFormer's Task 2: one file per class, trained at the drive end and tested at the fan end.
TASK_2_SOURCE = (97, 105, 130)
TASK_2_TARGET = (97, 278, 294)

_END_NAMES = {"DE": "drive", "FE": "fan"}
_MAX_COMMON_FAULT_MILS = 21


def format_class_name(cwru_file: CwruFile) -> str:
    """Join the fault type, diameter in mils and clock position, as in `outer_race_007@6`."""
    if cwru_file.diameter_mils is None:
        return cwru_file.fault
    position_suffix = f"@{cwru_file.clock_position}" if cwru_file.clock_position else ""
    return f"{cwru_file.fault}_{cwru_file.diameter_mils:03}{position_suffix}"


def list_files(directory: Path) -> list[DatasetFile]:
    """List the known files in `directory`, labeled by fault type and read from the sensor at the faulty end.

    A group is one bearing with a seeded fault, such as `fan-inner_race_007`. Further metadata is in
    `FILES[int(dataset_file.path.stem)]`.
    """
    return [
        _build_dataset_file(path, FILES[file_number])
        for file_number, path in _find_paths_by_number(directory).items()
    ]


def list_drive_end_files(directory: Path, load: int = 0) -> list[DatasetFile]:
    """List the healthy file and the 13 drive-end faults up to 21 mils at `load` hp.

    Labels come from `format_class_name`. If the healthy file for that load is missing, the 0 hp file replaces
    it and keeps `condition="0hp"`. That file is then shared between loads, so split it by time.
    """
    paths_by_number = _find_paths_by_number(directory)
    fault_files = [
        cwru_file
        for cwru_file in FILES.values()
        if cwru_file.end == "DE"
        and cwru_file.load == load
        and (cwru_file.diameter_mils or 0) <= _MAX_COMMON_FAULT_MILS
    ]
    if not fault_files:
        raise DatasetError(f"CWRU has no recordings at load={load} hp. Use 0, 1, 2 or 3.")
    healthy_file_number = 97 + load if 97 + load in paths_by_number else 97
    dataset_files = _require_files(
        directory, [healthy_file_number, *(cwru_file.number for cwru_file in fault_files)]
    )
    return [
        replace(dataset_file, label=format_class_name(FILES[int(dataset_file.path.stem)]))
        for dataset_file in dataset_files
    ]


def list_task_2_files(directory: Path) -> tuple[list[DatasetFile], list[DatasetFile]]:
    """Return the source and target files. The healthy file is in both, read from a different sensor."""
    target_files = [
        replace(dataset_file, read_options=replace(dataset_file.read_options, channel=("FE",)))
        for dataset_file in _require_files(directory, TASK_2_TARGET)
    ]
    return _require_files(directory, TASK_2_SOURCE), target_files


def has_cwru_variables(dataset_files: list[DatasetFile]) -> bool:
    """Return whether the first readable file contains CWRU's variables, and is not just named like one."""
    for dataset_file in dataset_files:
        with suppress(FileError):
            return bool(dataset_file.load_capture().metadata.bearing)
    return False


def _find_paths_by_number(directory: Path) -> dict[int, Path]:
    paths_by_number = {
        int(match[1]): path for path, match in find_matching_files(directory, r"(\d{2,4})\.mat")
    }
    return {
        file_number: paths_by_number[file_number]
        for file_number in sorted(paths_by_number.keys() & FILES.keys())
    }


def _require_files(directory: Path, file_numbers: Iterable[int]) -> list[DatasetFile]:
    paths_by_number, file_numbers = _find_paths_by_number(directory), list(file_numbers)
    if missing_names := [
        f"{file_number}.mat" for file_number in file_numbers if file_number not in paths_by_number
    ]:
        raise DatasetError(
            f"CWRU files missing from {directory}: {', '.join(missing_names)}. "
            f"Run `rotorwatch download cwru {directory}`."
        )
    return [
        _build_dataset_file(paths_by_number[file_number], FILES[file_number]) for file_number in file_numbers
    ]


def _build_dataset_file(path: Path, cwru_file: CwruFile) -> DatasetFile:
    group = (
        f"{_END_NAMES[cwru_file.end]}-{format_class_name(cwru_file)}" if cwru_file.end else cwru_file.fault
    )
    read_options = ReadOptions(channel=(cwru_file.end or "DE",), sample_rate=cwru_file.sample_rate)
    return DatasetFile(
        path,
        cwru_file.fault,
        group,
        sequence_index=cwru_file.load,
        condition=f"{cwru_file.load}hp",
        read_options=read_options,
    )
