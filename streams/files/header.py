"""Parser for the lines above the samples: column names, a row of units, and metadata."""

import re
import unicodedata
from dataclasses import dataclass, replace

from rotorwatch.streams.files import naming
from rotorwatch.streams.files.layout import TextLayout, split_line
from rotorwatch.streams.files.parsed_file import FileMetadata

_METADATA_PATTERN = re.compile(
    r"(?P<name>[^\W\d][^\d:=,;\t|]{0,40}?)[\s:=,;|\"]+"
    r"(?P<number>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)(?![.,]?\d| \d{3})[\s,;\"]*(?P<unit>k?hz|rpm|[muμ]?s\b)?",
    re.IGNORECASE,
)
_UNIT_PATTERN = re.compile(r"\b(units?)[\s:=,;|\"]+([^\s,;|\"]+)[\s,;|\"]*$", re.IGNORECASE)
_THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_MAX_HEADER_LINES = 4
# A spectrum analyzer samples at 2.56 times its frequency limit (Fmax).
_ANALYZER_SAMPLE_RATE_RATIO = 2.56


@dataclass(frozen=True)
class Header:
    """A name and a unit for each column. The name is empty if the file has none."""

    names: list[str]
    units: list[str | None]
    metadata: FileMetadata


def parse_header(layout: TextLayout) -> Header:
    column_count = len(layout.column_types)
    names: list[str] = [""] * column_count
    units: list[str] = [""] * column_count
    preamble = [unicodedata.normalize("NFKC", line) for line in layout.preamble]
    metadata = _parse_preamble_metadata(preamble)
    rows = [split_line(line.lstrip("#% "), layout.separator) for line in preamble]
    legends = (row[1:] for row in rows if row[:1] == ["Legend"] and len(row) == column_count + 1)
    if legend := next(legends, None):
        return Header(legend, [None] * column_count, metadata)
    for row in [row for row in rows if row][: -_MAX_HEADER_LINES - 1 : -1]:
        row = _join_units(row) if layout.separator == " " else row
        stripped_cells = [cell.strip("()[] ") for cell in row]
        if _is_unit_row(row, stripped_cells):
            units = (stripped_cells + units)[:column_count]
        elif len(row) >= column_count and not any(
            _METADATA_PATTERN.fullmatch(cell) and re.search("[:=]", cell) for cell in row
        ):
            names = row[:column_count]
            break
    resolved_units = [unit or naming.split_unit(name)[1] for name, unit in zip(names, units, strict=True)]
    return Header(names, resolved_units, metadata)


def _join_units(cells: list[str]) -> list[str]:
    """Rejoin a name and its unit, such as `time (s)`, in a space-separated header."""
    if cells[0][:1] in "([":
        return cells
    return re.findall(r"\S+(?: [(\[][^)\]]*[)\]])?", " ".join(cell.replace(" ", "_") for cell in cells))


def _is_unit_row(row: list[str], stripped_cells: list[str]) -> bool:
    # A lowercase v more often names the vertical channel than volts.
    unit_flags = [
        naming.is_unit(unit) and cell != "v" for cell, unit in zip(row, stripped_cells, strict=True)
    ]
    other_cells = [cell for cell, is_unit_cell in zip(row, unit_flags, strict=True) if not is_unit_cell]
    return (any(unit_flags) or row[-1][0] in "([") and all(
        re.fullmatch(r"|-|[(\[].*|.*:.*|units?", cell, re.I) for cell in other_cells
    )


def _parse_preamble_metadata(preamble: list[str]) -> FileMetadata:
    numeric_fields, text_fields = {}, {}
    for line in (line[:400] for line in preamble):
        for match in _METADATA_PATTERN.finditer(re.sub(r"(?<=[^\W\d])[\t,](?=Limit)", " ", line)):
            name, number_text, unit = match["name"], match["number"], match["unit"] or ""
            if unit.lower() == "rpm":
                if re.search("speed|rpm", name, re.IGNORECASE) and "max" not in name.lower():
                    name = "rpm"
            elif unit.lower() not in naming.split_words(name):
                name += f" {unit}"
            # Skip a value such as 1,797 rpm, whose meaning depends on the locale: the caller must supply it.
            is_kilohertz = name.lower().endswith(("khz", "khz)", "khz]"))
            if is_kilohertz or not _THOUSANDS_PATTERN.fullmatch(number_text):
                numeric_fields[name] = float(number_text.replace(",", "."))
        if unit_match := _UNIT_PATTERN.search(line):
            text_fields[unit_match[1]] = unit_match[2]
    metadata = naming.parse_metadata(numeric_fields, text_fields)
    frequency_limit_hz = next(
        (value for name, value in numeric_fields.items() if name.strip() == "Frequency Limit"), None
    )
    if frequency_limit_hz and metadata.sample_rate is None:
        return replace(metadata, sample_rate=_ANALYZER_SAMPLE_RATE_RATIO * frequency_limit_hz)
    return metadata
