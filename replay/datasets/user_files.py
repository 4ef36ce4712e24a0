"""A user's own files. Labels and groups come from the manifest if there is one, otherwise from the paths.

| Path | Label | Group |
|---|---|---|
| `file` | none | the directory's name |
| `label/file` | `label` | `label`: each label is assumed to be one bearing |
| `label/machine/file` | `label` | `machine` |

Within a group, the natural sort order of the filenames is taken as the chronological order.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from rotorwatch.models.signals.signal import parse_label
from rotorwatch.replay.datasets.dataset_file import (
    DatasetError,
    DatasetFile,
    get_natural_sort_key,
    list_files_recursively,
)
from rotorwatch.replay.datasets.manifest import MANIFEST_FILENAME, read_manifest
from rotorwatch.streams.files.read_options import ReadOptions

_IGNORED_FILENAME_PATTERN = re.compile(
    r"(readme|licen[cs]e|notes?)(\..*)?"
    r"|.*\.(md|rst|pdf|docx?|png|jpe?g|svg|html?|json|ya?ml|toml|py|m|ipynb|sh|log|part)",
    re.IGNORECASE,
)


def list_files(source: Path, read_options: ReadOptions | None = None) -> list[DatasetFile]:
    """List a directory's files, or one file, without reading them. The manifest overrides `read_options`."""
    read_options = read_options or ReadOptions()
    if source.is_file():
        return [DatasetFile(source, None, source.stem, read_options=read_options)]
    dataset_files = (
        read_manifest(source / MANIFEST_FILENAME)
        if (source / MANIFEST_FILENAME).is_file()
        else _list_files_by_directory(source)
    )
    if not dataset_files:
        raise DatasetError(f"{source} contains no recordings. Add them in one subdirectory per label.")
    _check_consistent_spelling(dataset_file.label for dataset_file in dataset_files if dataset_file.label)
    _check_consistent_spelling(dataset_file.group for dataset_file in dataset_files)
    group_counts = Counter[str]()
    indexed_files = []
    for dataset_file in dataset_files:
        merged_options = dataset_file.read_options.merge_defaults(read_options)
        sequence_index = group_counts[dataset_file.group]
        indexed_files.append(
            replace(dataset_file, sequence_index=sequence_index, read_options=merged_options)
        )
        group_counts[dataset_file.group] += 1
    return indexed_files


def _check_consistent_spelling(names: Iterable[str]) -> None:
    """Reject variants such as `Worn` and `worn`, which split a class or leak a machine into a test set."""
    first_spellings: dict[str, str] = {}
    for name in names:
        first_spelling = first_spellings.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)
        if first_spelling != name:
            raise DatasetError(f"{first_spelling!r} and {name!r} differ only in spelling. Use one spelling.")


def _list_files_by_directory(source: Path) -> list[DatasetFile]:
    dataset_files = []
    for path in list_files_recursively(source):
        if not _IGNORED_FILENAME_PATTERN.fullmatch(path.name):
            directory_names = path.relative_to(source).parts[:-1]
            label = parse_label(normalize("NFC", directory_names[0].strip())) if directory_names else None
            group = directory_names[1] if len(directory_names) > 1 else label or source.resolve().name
            dataset_files.append(DatasetFile(path, label, group))
    return sorted(
        dataset_files,
        key=lambda dataset_file: (
            get_natural_sort_key(dataset_file.group),
            _get_time_sort_key(dataset_file.path.relative_to(source)),
        ),
    )


def _get_time_sort_key(path: Path) -> list[list[str | int]]:
    """Return a key from the path below the machine's directory, which may have a subdirectory per day."""
    return [get_natural_sort_key(part) for part in path.parts[2:] or path.parts[-1:]]
