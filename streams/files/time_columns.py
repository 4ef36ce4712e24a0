"""Time columns and counters: detection, gap checks and sample rate estimation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from rotorwatch.models import limits
from rotorwatch.models.compute.array_types import Float64Array
from rotorwatch.streams.files import naming
from rotorwatch.streams.files.errors import FileError
from rotorwatch.streams.files.parsed_file import Column

_PROBE_SAMPLE_COUNT = 4096
_MAX_FIT_POINTS = 50_000
_MAJORITY_FRACTION = 0.9
_EXAMINED_STEP_COUNT = 8
# The years 2001 to 2100 in Unix seconds.
_UNIX_TIME_RANGE = (1e9, 4.1e9)


@dataclass(frozen=True)
class SampleRateEstimate:
    """Samples per unit of a time column, with its `relative_error`. `unit_seconds` is that unit, if known."""

    samples_per_unit: float
    relative_error: float
    unit_seconds: float | None

    @property
    def sample_rate(self) -> float | None:
        """The rate in Hz, with the fewest significant digits that `relative_error` allows.

        An unknown unit is assumed to be seconds. None if the error exceeds 0.5%, or if that assumption gives
        a rate outside the supported range.
        """
        estimated_rate = self.samples_per_unit / (self.unit_seconds or 1.0)
        if self.relative_error > 0.005 or (
            self.unit_seconds is None
            and not limits.MIN_SAMPLE_RATE <= round(estimated_rate) <= limits.MAX_SAMPLE_RATE
        ):
            return None
        rounded_rates = (float(f"{estimated_rate:.{digit_count}g}") for digit_count in range(1, 18))
        tolerance_hz = self.relative_error * estimated_rate
        return next(rate for rate in rounded_rates if abs(rate - estimated_rate) <= tolerance_hz)

    def is_consistent_with(self, sample_rate: float) -> bool:
        if self.sample_rate is None and self.unit_seconds is None:
            return True
        units = (1.0, 1e-3, 1e-6) if self.unit_seconds is None else (self.unit_seconds,)
        return any(
            abs(sample_rate * unit / self.samples_per_unit - 1) <= 0.01 + self.relative_error
            for unit in units
        )


def find_time_columns(columns: Sequence[Column]) -> list[Column]:
    """Return time columns, counters, and any unnamed constants before one, such as the hour or date."""
    time_columns = [column for column in columns if _is_time_column(column)]
    leading_columns = takewhile(
        lambda column: (
            column in time_columns or not (column.name or np.ptp(column.values) or column.values[0] % 1)
        ),
        columns,
    )
    component_columns = list(leading_columns)
    while component_columns and component_columns[-1] not in time_columns:
        component_columns.pop()
    return component_columns + [
        time_column for time_column in time_columns if time_column not in component_columns
    ]


def _is_time_column(column: Column) -> bool:
    """Detect a nearly monotonic column. Vibration, in contrast, decreases as often as it increases."""
    if column.is_time_of_day:
        return True
    steps = np.diff(column.values[:_PROBE_SAMPLE_COUNT].astype(np.float64))
    increase_count, decrease_count = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    is_nearly_monotonic = min(increase_count, decrease_count) <= 0.1 * max(increase_count, decrease_count)
    if naming.is_time_name(column.name, column.unit) and is_nearly_monotonic:
        return True
    # A temperature can also rise monotonically. A frequency axis counts as a time column here, so that
    # `estimate_sample_rate` rejects the file as a spectrum.
    name_and_unit = column.name, column.unit
    if naming.is_non_vibration_name(*name_and_unit) and not naming.is_frequency_name(*name_and_unit):
        return False
    if increase_count + decrease_count < _EXAMINED_STEP_COUNT:
        steps = np.diff(column.values.astype(np.float64))
        return bool(np.count_nonzero(steps > 0) > 1 and not (steps < 0).any())
    if decrease_count > _MAJORITY_FRACTION * len(steps):  # a countdown has constant steps; settling does not
        return bool(np.median(np.abs(steps / np.median(steps) - 1)) < 0.05)
    # A low-frequency wave can increase throughout the probed samples, so check the whole file too.
    stride = max(1, len(column.values) // _PROBE_SAMPLE_COUNT)
    subsampled_steps = np.diff(column.values[::stride].astype(np.float64))
    probe_range = np.nanmax(column.values[:_PROBE_SAMPLE_COUNT]) - column.values[0]
    has_wraparound = decrease_count > 0 or np.nanmin(subsampled_steps) < -0.5 * probe_range
    return bool(
        increase_count > _MAJORITY_FRACTION * (increase_count + decrease_count)
        and (has_wraparound or np.mean(subsampled_steps < 0) < 1 - _MAJORITY_FRACTION)
    )


def merge_time_components(columns: Sequence[Column]) -> Sequence[Column]:
    """Merge leading hour, minute, second and microsecond columns (the FEMTO layout) into one time column."""
    if len(columns) < 5 or len({len(column.values) for column in columns[:4]}) > 1:
        return columns
    for column, max_value in zip(columns, (24, 60, 60, 1e6), strict=False):
        values = column.values[:_PROBE_SAMPLE_COUNT]
        if ((values < 0) | (values > max_value) | (values % 1 > 0)).any():
            return columns
    if not _is_time_column(columns[3]):
        return columns
    hour, minute, second, fraction = (column.values.astype(np.float64) for column in columns[:4])
    unit_seconds = naming.get_time_unit_seconds(columns[3].name, columns[3].unit) or (
        1e-6 if fraction.max() > 1000 else 1e-3
    )
    return [
        Column("clock", hour * 3600 + minute * 60 + second + fraction * unit_seconds, is_time_of_day=True),
        *columns[4:],
    ]


def estimate_sample_rate(column: Column, describe_row: Callable[[int], str]) -> SampleRateEstimate | None:
    """Fit the sample rate to a time column. Return None if it increments too rarely, and raise on a gap."""
    if naming.is_frequency_name(column.name, column.unit):
        raise FileError(
            f"The column {column.name[:40]!r} is the axis of a spectrum. Export the time waveform."
        )
    times = np.asarray(column.values, np.float64)
    unit_seconds = (
        1.0
        if column.is_time_of_day
        else naming.get_time_unit_seconds(column.name, column.unit) or _detect_epoch_unit(times[0])
    )
    has_time_name = column.is_time_of_day or naming.is_time_name(column.name, column.unit)
    steps = np.diff(times)
    if (steps < 0).any():
        times = _unwrap_times(times, column.is_time_of_day)
        steps = np.diff(times)
    increment_indices = np.flatnonzero(steps > 0) + 1
    column_description = f"The column {column.name[:40]!r}" if column.name else "The time column"
    if np.count_nonzero(steps < 0) > max(1, len(increment_indices)):
        if has_time_name:
            raise FileError(f"{column_description} is in descending order. Sort the rows oldest first.")
        return None
    if len(increment_indices) < 2 or (
        not has_time_name
        and len(increment_indices) < _MAJORITY_FRACTION * len(steps)
        and not (times % 1).any()
    ):
        return None
    if discontinuity := _find_discontinuity(times, steps):
        row_index, skipped_sample_count = discontinuity
        direction = "skips" if skipped_sample_count > 0 else "goes back by"
        gap_length = abs(skipped_sample_count)
        plural_suffix = "" if round(gap_length) == 1 else "s"
        raise FileError(
            f"{column_description} {direction} about {gap_length:,.0f} sample{plural_suffix} at "
            f"{describe_row(row_index)}. A capture must have no gaps: split the file there."
        )
    # A coarse timestamp is exact only on the rows where it increments, so fit those.
    increment_indices = increment_indices[:: 1 + len(increment_indices) // _MAX_FIT_POINTS]
    centered_indices = increment_indices - increment_indices.mean()
    elapsed_times = times[increment_indices] - times[0]
    sample_interval = float(
        centered_indices @ (elapsed_times - elapsed_times.mean()) / (centered_indices @ centered_indices)
    )
    uncertainty = (
        np.ptp(elapsed_times - centered_indices * sample_interval)
        if len(increment_indices) > _EXAMINED_STEP_COUNT
        else sample_interval
    )
    relative_error = max(1e-9, float(uncertainty / (elapsed_times[-1] - elapsed_times[0])))
    return SampleRateEstimate(1 / sample_interval, relative_error, unit_seconds)


def _detect_epoch_unit(timestamp: float) -> float | None:
    """Return the unit, in seconds, that makes `timestamp` a plausible Unix time, or None."""
    min_seconds, max_seconds = _UNIX_TIME_RANGE
    units = (1.0, 1e-3, 1e-6, 1e-9)
    return next((unit for unit in units if min_seconds < timestamp * unit < max_seconds), None)


def _unwrap_times(times: Float64Array, is_time_of_day: bool) -> Float64Array:
    """Undo the wraparound of a time of day at midnight, or of a counter at its maximum."""
    steps = np.diff(times, prepend=times[0])
    if is_time_of_day:
        period = 3600.0 if times.max() < 3600 else 43200.0
    else:  # a counter wraps at a power of two or ten; any other decrease is a restart
        value_range = times.max() - min(0.0, times.min())
        period = min(
            base ** np.ceil(np.log(max(value_range, 1.0) * (1 + 1e-12)) / np.log(base)) for base in (2, 10)
        )
    wrap_counts: Float64Array = np.cumsum(np.where(steps < -0.9 * period, np.round(-steps / period), 0))
    return times + period * wrap_counts


def _find_discontinuity(times: Float64Array, steps: Float64Array) -> tuple[int, float] | None:
    """Return the index of the first row with a persistent time offset, and that offset in samples, or None.

    Rounding and jitter also cause irregular steps, but later rows compensate for those.
    """
    resolution = float(np.median(steps[steps > 0][:_MAX_FIT_POINTS]))
    sample_interval = float(steps.mean(where=(steps >= 0) & (steps <= 3.5 * resolution)))
    irregular_indices = np.flatnonzero((steps < 0.55 * sample_interval) | (steps > 1.45 * sample_interval))
    # If no short steps compensate for the long ones, only rounding to a power of ten could explain them.
    is_exact = (
        steps.min() > 0.75 * resolution and abs(np.log10(resolution) - round(np.log10(resolution))) > 1e-3
    )
    sorted_indices = irregular_indices[np.argsort(steps[irregular_indices], kind="stable")]
    half_width = max(64, round(4 * resolution / sample_interval))
    extreme_step_indices = {*sorted_indices[:_EXAMINED_STEP_COUNT], *sorted_indices[-_EXAMINED_STEP_COUNT:]}
    for row_index in sorted(extreme_step_indices):
        start = max(0, row_index + 1 - half_width)
        local_times = times[start : row_index + 1 + half_width]
        drift = (local_times - local_times[0]) / sample_interval - np.arange(len(local_times))
        drift_before, drift_after = drift[: row_index + 1 - start], drift[row_index + 1 - start :]
        if (
            is_exact
            or drift_after.min() - drift_before.max() > 0.25
            or drift_before.min() - drift_after.max() > 0.25
        ):
            return int(row_index) + 1, float(steps[row_index] / sample_interval - 1)
    return None
