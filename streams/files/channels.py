"""Channel selection by name or index."""

from collections.abc import Sequence

import numpy as np

from rotorwatch.streams.files import naming
from rotorwatch.streams.files.errors import ChannelError, FileError
from rotorwatch.streams.files.parsed_file import Column

_CHANNEL_HINT = "Select channels with --channel, or the field `channel` of an upload."
_MAX_LISTED_CHANNELS = 20


def select_channels(
    columns: Sequence[Column], time_columns: Sequence[Column], requested_names: Sequence[str]
) -> list[Column]:
    """Return the columns in `requested_names`, or all vibration channels if it is empty.

    Indices count vibration channels only. Any other column except a time column can be selected by name.
    """
    data_columns = [column for column in columns if column not in time_columns]
    channels = [
        column
        for column in data_columns
        if not naming.is_non_vibration_name(column.name, column.unit) and not _is_identifier_column(column)
    ]
    # If the file has only one column, that is the signal regardless of its name.
    channels = channels or (data_columns if len(columns) == 1 else [])
    if not channels and not (requested_names and data_columns):
        names = ", ".join(repr(column.name[:40]) for column in columns[:_MAX_LISTED_CHANNELS] if column.name)
        name_list = f" ({names})" if names else ""
        hint = _CHANNEL_HINT if data_columns else "Check the export."
        raise FileError(
            f"The file has no vibration channel, only time columns, counters or other quantities{name_list}. "
            f"{hint}"
        )
    if not requested_names:
        if len({column.array_name for column in channels}) > 1:
            channel_list = _format_channel_list(channels)
            raise ChannelError(f"The file contains several signals: {channel_list}. {_CHANNEL_HINT}")
        return channels
    selected_columns = [
        column
        for name in requested_names
        for column in _find_channel_columns(name.strip(), data_columns, channels, time_columns)
    ]
    if len({len(column.values) for column in selected_columns}) > 1:
        lengths = ", ".join(
            f"{column.name} has {len(column.values):,}" for column in selected_columns[:_MAX_LISTED_CHANNELS]
        )
        raise ChannelError(f"All channels must have the same sample count, but {lengths}. {_CHANNEL_HINT}")
    return selected_columns


def _is_identifier_column(column: Column) -> bool:
    """Detect a column such as `sensor` that repeats an ID on every row instead of holding samples."""
    return column.name.casefold() in ("sensor", "channel", "machine") and bool(np.ptp(column.values) == 0)


def _find_channel_columns(
    name: str, data_columns: list[Column], channels: list[Column], time_columns: Sequence[Column]
) -> list[Column]:
    if name.isdecimal() and len(name) < 9 and int(name) < len(channels):
        return [channels[int(name)]]
    matching_columns = [column for column in data_columns if column.name == name] or [
        column for column in data_columns if name.casefold() in _get_column_aliases(column)
    ]
    if name and len(matching_columns) == 1:
        return matching_columns
    array_columns = [column for column in channels if column.array_name.casefold() == name.casefold()]
    if name and array_columns:
        return array_columns
    if name and any(name.casefold() in _get_column_aliases(time_column) for time_column in time_columns):
        message = f"{name[:40]!r} is a time column or counter, not a vibration channel"
    elif name and matching_columns:
        message = f"The file has several channels named {name[:40]!r}"
    else:
        message = f"The file has no channel {name[:40]!r}"
    raise ChannelError(f"{message}. Available channels: {_format_channel_list(channels)}. {_CHANNEL_HINT}")


def _get_column_aliases(column: Column) -> set[str]:
    names = (column.name, naming.split_unit(column.name)[0], column.name.rpartition(".")[2], *column.aliases)
    return {name.casefold() for name in names}


def _format_channel_list(channels: Sequence[Column]) -> str:
    descriptions = [
        f"{index} ({column.name[:60]!r})" if column.name else str(index)
        for index, column in enumerate(channels[:_MAX_LISTED_CHANNELS])
    ]
    return ", ".join(descriptions + ["..."] * (len(channels) > _MAX_LISTED_CHANNELS)) or "none"
