"""The description of one data set file, and helpers to find and load such files."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rotorwatch.models.errors import InputError
from rotorwatch.models.signals.signal import Signal
from rotorwatch.streams.contract.capture import Capture
from rotorwatch.streams.conversion import build_signal
from rotorwatch.streams.files.errors import ChannelError, FileError, MissingSampleRateError
from rotorwatch.streams.files.read_options import ReadOptions

WarningCallback = Callable[[str], None]


class DatasetError(InputError):
    """A directory lacks the required files or layout."""


@dataclass(frozen=True)
class DatasetFile:
    """`group` names the physical bearing or machine. A train/test split must not divide a group.

    `sequence_index` is the file's zero-based chronological position in its group. `start_seconds` is the time
    since the group's first file, if the files are snapshots of one run. `condition` names the load and speed.
    `label` is None if unknown.
    """

    path: Path
    label: str | None
    group: str
    sequence_index: int = 0
    start_seconds: float | None = None
    condition: str = ""
    read_options: ReadOptions = field(default_factory=ReadOptions)

    def load_capture(self) -> Capture:
        return self.read_options.read_capture(self.path)

    def load_signal(self) -> Signal:
        return build_signal(self.load_capture())


def print_to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


def load_signals(
    dataset_files: Iterable[DatasetFile], warn: WarningCallback = print_to_stderr
) -> Iterator[tuple[DatasetFile, Signal]]:
    """Like `load_captures`, but convert each capture to a `Signal`."""
    return (
        (dataset_file, build_signal(capture)) for dataset_file, capture in load_captures(dataset_files, warn)
    )


def load_captures(
    dataset_files: Iterable[DatasetFile], warn: WarningCallback = print_to_stderr
) -> Iterator[tuple[DatasetFile, Capture]]:
    """Yield each file with its capture. Warn about and skip corrupt files; raise if one needs an option."""
    for dataset_file in dataset_files:
        try:
            yield dataset_file, dataset_file.load_capture()
        except (MissingSampleRateError, ChannelError):
            raise
        except FileError as error:
            warn(f"Skipped {error}")


def get_natural_sort_key(text: str) -> list[str | int]:
    """Return a key that sorts 2.csv before 10.csv."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text.casefold()))
    ]


def list_files_recursively(directory: Path) -> list[Path]:
    """List files in natural order, excluding hidden files and OS metadata such as `__MACOSX`."""
    if not directory.is_dir():
        raise DatasetError(f"{directory} is not a directory.")
    paths, visited_directories = [], set()
    for parent, subdirectories, filenames in os.walk(directory, followlinks=True):
        visited_directories.add(Path(parent).resolve())
        subdirectories[:] = [
            name
            for name in subdirectories
            if _is_visible_name(name) and Path(parent, name).resolve() not in visited_directories
        ]
        paths += [Path(parent, name) for name in filenames if _is_visible_name(name)]
    return sorted(paths, key=lambda path: [get_natural_sort_key(part) for part in path.parts])


def find_matching_files(directory: Path, pattern: str) -> list[tuple[Path, re.Match[str]]]:
    """Return the files whose whole name matches `pattern`, ignoring case, each with its match."""
    matches = (
        (path, re.fullmatch(pattern, path.name, re.IGNORECASE)) for path in list_files_recursively(directory)
    )
    return [(path, match) for path, match in matches if match]


def _is_visible_name(name: str) -> bool:
    return not name.startswith((".", "~$")) and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")
