"""The manifest `recordings.csv`: one row per file, oldest first, with metadata that paths cannot express."""

import csv
import re
from pathlib import Path
from unicodedata import normalize

from rotorwatch.models.signals.signal import parse_label
from rotorwatch.replay.datasets.dataset_file import DatasetError, DatasetFile
from rotorwatch.replay.datasets.separators import SEPARATORS, detect_separator
from rotorwatch.streams.files.read_options import ReadOptions

MANIFEST_FILENAME = "recordings.csv"

_COLUMNS = ("file", "label", "machine", "sample_rate", "rpm", "bearing", "unit", "note")


def read_manifest(path: Path) -> list[DatasetFile]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise DatasetError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    header_index = next((index for index, line in enumerate(lines) if _is_header_line(line)), None)
    if header_index is None:
        raise DatasetError(
            f"{path} has no column `file`. Add a header row with columns from: {', '.join(_COLUMNS)}."
        )
    separator = detect_separator(lines[header_index])
    rows = csv.reader(lines[header_index:], delimiter=separator, skipinitialspace=True)
    column_names = [_normalize_column_name(column_name) for column_name in next(rows)]
    invalid_names = [
        name for name in column_names if name and (name not in _COLUMNS or column_names.count(name) > 1)
    ]
    if invalid_names:
        raise DatasetError(
            f"{path} has an unknown or repeated column {invalid_names[0]!r}. Use: {', '.join(_COLUMNS)}."
        )
    dataset_files = []
    try:
        for row in rows:
            if "".join(row[len(column_names) :]).strip():
                raise ValueError("The row has more cells than the header. Quote cells that contain commas.")
            cells = {
                name: cell.strip() for name, cell in zip(column_names, row, strict=False) if cell.strip()
            }
            if cells:
                dataset_files.append(_build_dataset_file(path.parent, cells))
    except (ValueError, csv.Error) as error:
        raise DatasetError(f"{path}, line {header_index + rows.line_num}: {error}") from error
    return dataset_files


def _is_header_line(line: str) -> bool:
    return "file" in map(_normalize_column_name, re.split(f"[{SEPARATORS}]", line))


def _normalize_column_name(cell: str) -> str:
    column_name = re.sub("[ -]", "_", cell.strip().strip('"').strip().lower())
    return "note" if column_name.rstrip("s") in ("note", "remark", "comment") else column_name


def _build_dataset_file(directory: Path, cells: dict[str, str]) -> DatasetFile:
    path = directory / cells.get("file", "").replace("\\", "/")
    if not path.is_file():
        raise ValueError(
            f"File {cells.get('file', '')!r} not found. Specify its path relative to {directory}."
        )
    label = parse_label(normalize("NFC", cells["label"])) if "label" in cells else None
    read_options = ReadOptions(
        sample_rate=_parse_number(cells.get("sample_rate")),
        rpm=_parse_number(cells.get("rpm")),
        bearing=cells.get("bearing"),
        unit=cells.get("unit"),
    )
    return DatasetFile(
        path, label, cells.get("machine") or label or directory.resolve().name, read_options=read_options
    )


def _parse_number(cell: str | None) -> float | None:
    if cell is None:
        return None
    if not re.fullmatch(r"\d+([.,]\d+)?([eE][-+]?\d+)?", cell) or re.fullmatch(r"\d{1,3}[.,]\d{3}", cell):
        raise ValueError(
            f"Invalid or ambiguous number {cell[:40]!r}. Write it without thousands separators or a unit."
        )
    return float(cell.replace(",", "."))
