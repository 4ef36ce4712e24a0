"""The entry point for reading vibration files of any format."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from rotorwatch.models import limits
from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.errors import InputError
from rotorwatch.models.signals.signal import parse_signal
from rotorwatch.models.signals.units import UNITS, get_conversion_factor, parse_unit
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from rotorwatch.streams.files import naming
from rotorwatch.streams.files.channels import select_channels
from rotorwatch.streams.files.errors import ChannelError, FileError, MissingSampleRateError
from rotorwatch.streams.files.formats import parse_file
from rotorwatch.streams.files.parsed_file import Column, FileMetadata, ParsedFile
from rotorwatch.streams.files.time_columns import (
    SampleRateEstimate,
    estimate_sample_rate,
    find_time_columns,
    merge_time_components,
)

_SAMPLE_RATE_HINT = "Specify it in Hz with --sample-rate, or the field `sample_rate` of an upload."


def read_capture(
    source: Path | BinaryIO,
    name: str | None = None,
    *,
    channel: Sequence[str] = (),
    sample_rate: float | None = None,
    rpm: float | None = None,
    bearing: str | dict[str, float] | None = None,
    unit: str | None = None,
) -> Capture:
    """Read delimited text, .mat, .npy or .wav, detected from the content. `name` is an upload's filename.

    `sample_rate` (Hz), `rpm`, `bearing` and `unit` override the file's metadata, but a sample rate that
    contradicts a time column is rejected. `channel` holds names, or zero-based indices into the vibration
    channels. Every failure raises a `FileError` whose message starts with the filename.
    """
    name = name or (str(source) if isinstance(source, Path) else "<stream>")
    try:
        parsed_file = parse_file(source, name)
        columns = merge_time_components(parsed_file.columns)
        time_columns = find_time_columns(columns)
        selected_columns = select_channels(columns, time_columns, channel or parsed_file.default_channels)
        same_length_columns = [
            column for column in columns if len(column.values) == len(selected_columns[0].values)
        ]
        matching_time_columns = [column for column in same_length_columns if column in time_columns]
        rate_estimates = _check_continuity(parsed_file, selected_columns, matching_time_columns)
        unselected_columns = [column for column in same_length_columns if column not in selected_columns]
        file_metadata = _merge_column_metadata(parsed_file, unselected_columns)
        unit = None if unit is None else parse_unit(unit)
        samples, column_unit = _stack_channels(selected_columns, unit)
        unit = unit or column_unit or file_metadata.unit
        bearings = {column.bearing for column in selected_columns}
        if bearing is None:
            bearing = (bearings.pop() if len(bearings) == 1 else None) or file_metadata.bearing
        resolved_rate = _resolve_sample_rate(sample_rate, file_metadata.sample_rate, rate_estimates)
        signal = parse_signal(
            samples, resolved_rate, rpm=file_metadata.rpm if rpm is None else rpm, bearing=bearing, unit=unit
        )
    except InputError as error:
        error_type = type(error) if isinstance(error, FileError) else FileError
        raise error_type(f"{name if name.isprintable() else repr(name)}: {error}") from error
    metadata = CaptureMetadata(
        sample_rate=signal.sample_rate,
        channels=signal.channel_count,
        rpm=signal.rpm,
        bearing=bearing,
        unit=signal.unit,
    )
    return Capture(metadata, signal.samples)


def _check_continuity(
    parsed_file: ParsedFile, selected_columns: list[Column], time_columns: list[Column]
) -> list[SampleRateEstimate]:
    """Reject missing samples and time gaps, and return the sample rate estimates of the time columns."""
    for column in selected_columns + time_columns:
        if not (is_finite := np.isfinite(column.values)).all():
            column_description = f"The column {column.name[:40]!r}" if column.name else "A column"
            row_description = parsed_file.describe_row(int(is_finite.argmin()))
            raise FileError(
                f"{column_description} has no number at {row_description}. A capture must have no gaps: "
                "correct that row, or split the file there."
            )
    rate_estimates = [
        estimate
        for time_column in time_columns
        if (estimate := estimate_sample_rate(time_column, parsed_file.describe_row))
    ]
    if parsed_file.empty_row_location and not rate_estimates:
        raise FileError(
            f"{parsed_file.empty_row_location} is empty and may be a missing sample. If none is missing, "
            "delete the empty rows; otherwise split the file there."
        )
    return rate_estimates


def _merge_column_metadata(parsed_file: ParsedFile, other_columns: list[Column]) -> FileMetadata:
    """Return the file's metadata, with unset fields filled from the medians of columns such as `rpm`."""
    column_medians = {
        name: float(np.median(finite_values))
        for column in other_columns
        if naming.is_non_vibration_name(column.name, column.unit)
        and len(finite_values := column.values[np.isfinite(column.values)])
        for name in (column.name, f"{column.name} {column.unit}")
    }
    column_metadata, file_metadata = naming.parse_metadata(column_medians, {}), parsed_file.metadata
    rpm = column_metadata.rpm if file_metadata.rpm is None else file_metadata.rpm
    return replace(
        file_metadata, sample_rate=file_metadata.sample_rate or column_metadata.sample_rate, rpm=rpm
    )


def _stack_channels(
    selected_columns: list[Column], requested_unit: str | None
) -> tuple[Float32Array, str | None]:
    """Return the samples, (channel_count, sample_count), and their unit.

    If every channel has a unit, convert all to `requested_unit` if a channel uses it, otherwise to the first
    channel's unit. If any channel has none, convert nothing and return None as the unit.
    """
    sample_count = len(selected_columns) * len(selected_columns[0].values)
    if len(selected_columns) > limits.MAX_CHANNELS or sample_count > limits.MAX_SAMPLES:
        raise ChannelError(
            f"The file has {sample_count:,} samples in {len(selected_columns)} channels; the maximum for a "
            f"capture is {limits.MAX_SAMPLES:,} samples in {limits.MAX_CHANNELS} channels. "
            "Select fewer channels, or split the file."
        )
    with np.errstate(over="ignore"):
        samples = np.array([column.values for column in selected_columns], dtype=np.float32)
    units = [naming.parse_vibration_unit(column.unit) for column in selected_columns]
    if len({UNITS[unit].quantity for unit in units if unit}) > 1:
        channel_descriptions = ", ".join(
            f"{column.name[:40]!r} in {unit}"
            for column, unit in zip(selected_columns, units, strict=True)
            if unit
        )
        raise ChannelError(
            f"The channels measure different quantities: {channel_descriptions}. Select one quantity."
        )
    if None in units:
        return samples, None
    common_unit = requested_unit if requested_unit in units else units[0]
    for row, unit in zip(samples, units, strict=True):
        if unit != common_unit:
            row *= get_conversion_factor(unit, common_unit)
    return samples, common_unit


def _resolve_sample_rate(
    requested_rate: float | None, file_rate: float | None, rate_estimates: list[SampleRateEstimate]
) -> float:
    sample_rate = _refine_file_rate(file_rate, rate_estimates) if requested_rate is None else requested_rate
    if sample_rate is None:
        has_time_column = any(estimate.samples_per_unit != 1 for estimate in rate_estimates)
        reason = ", and the time column is too coarse or has no unit" if has_time_column else ""
        raise MissingSampleRateError(f"No sample rate in the file{reason}. {_SAMPLE_RATE_HINT}")
    for estimate in rate_estimates:
        if not estimate.is_consistent_with(sample_rate):
            column_rate = estimate.sample_rate or estimate.samples_per_unit / (estimate.unit_seconds or 1)
            rate_source = "file's" if requested_rate is None else "requested"
            raise FileError(
                f"The time column gives {column_rate:.6g} Hz, but the {rate_source} sample rate is "
                f"{sample_rate:g} Hz. Use the column's rate, or remove the column if it is wrong."
            )
    return sample_rate


def _refine_file_rate(file_rate: float | None, rate_estimates: list[SampleRateEstimate]) -> float | None:
    """Prefer the most precise time column if `file_rate` is missing, or is fractional and agrees with it.

    A fractional rate usually comes from a rounded sample interval, so a time column is more accurate.
    """
    if file_rate is not None:
        is_consistent = all(estimate.is_consistent_with(file_rate) for estimate in rate_estimates)
        if not (file_rate % 1 and is_consistent):
            return file_rate
    sorted_estimates = sorted(rate_estimates, key=lambda estimate: estimate.relative_error)
    return next((estimate.sample_rate for estimate in sorted_estimates if estimate.sample_rate), file_rate)
