"""Metadata of the MFPT MATLAB files."""

from dataclasses import replace

from rotorwatch.streams.files.parsed_file import Column, FileMetadata


def add_mfpt_metadata(
    columns: list[Column], numeric_fields: dict[str, float], metadata: FileMetadata
) -> FileMetadata:
    """Add the running speed, unit and fault orders if this is an MFPT file.

    MFPT's `rate` is the shaft speed. It and the fault frequencies are in Hz. The FTF is wrong and is ignored.
    """
    shaft_hz = numeric_fields.get("bearing.rate", 0.0)
    if not shaft_hz > 0 or all(column.name != "bearing.gs" for column in columns):
        return metadata
    orders = {
        name.lower(): numeric_fields[name] / shaft_hz for name in ("BPFI", "BPFO") if name in numeric_fields
    }
    return replace(metadata, rpm=shaft_hz * 60, unit="g", bearing=orders if len(orders) == 2 else None)
