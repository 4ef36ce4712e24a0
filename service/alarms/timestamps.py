"""Ordering of a sensor's captures by timestamp, tolerant of clock jumps."""

from statistics import median

from msgspec.structs import replace

from rotorwatch.service.alarms.state import AlarmState

_INTERVAL_HISTORY_LENGTH = 5
_JUMP_INTERVAL_COUNT = 20
_MIN_JUMP_SECONDS = 600.0
_INITIAL_JUMP_SECONDS = 86_400.0
_JUMP_CONFIRMATION_COUNT = 8
_MAX_CLOCK_SKEW_SECONDS = 60.0


def advance_timestamp(alarm_state: AlarmState, timestamp: float) -> AlarmState | None:
    """Return `alarm_state` advanced to `timestamp`, or None for a duplicate or late capture."""
    latest_timestamp = alarm_state.timestamp
    if latest_timestamp is None:
        return replace(alarm_state, timestamp=timestamp, clock_jump=(None, 1))
    interval = timestamp - latest_timestamp
    jump_threshold = (
        _INITIAL_JUMP_SECONDS
        if alarm_state.interval is None
        else max(_MIN_JUMP_SECONDS, _JUMP_INTERVAL_COUNT * alarm_state.interval)
    )
    if interval <= 0:
        if not _is_jump_reverted(alarm_state.clock_jump, timestamp, -interval, jump_threshold):
            return None
        return _reset_timestamp(alarm_state, timestamp)
    clock_jump = alarm_state.clock_jump
    if interval > jump_threshold and (clock_jump is None or clock_jump[0] is None):
        return replace(
            alarm_state, timestamp=timestamp, clock_jump=(latest_timestamp, _JUMP_CONFIRMATION_COUNT)
        )
    if clock_jump is not None:
        clock_jump = (clock_jump[0], clock_jump[1] - 1) if clock_jump[1] > 1 else None
    recent_intervals = (*alarm_state.recent_intervals[1 - _INTERVAL_HISTORY_LENGTH :], interval)
    return replace(
        alarm_state,
        timestamp=timestamp,
        clock_jump=clock_jump,
        recent_intervals=recent_intervals,
        interval=median(recent_intervals),
    )


def is_clock_corrected(alarm_state: AlarmState, timestamp: float, now: float) -> bool:
    """Return whether `timestamp` agrees with service time `now` while the stored timestamp is in the future."""
    return (
        alarm_state.timestamp is not None
        and abs(timestamp - now) < _MAX_CLOCK_SKEW_SECONDS < (alarm_state.timestamp - now) / 2
    )


def rewind_timestamp(alarm_state: AlarmState, timestamp: float) -> AlarmState:
    """Return `alarm_state` rewound so that a capture at `timestamp` is the next in order."""
    return _reset_timestamp(alarm_state, timestamp - (alarm_state.interval or 1.0))


def _reset_timestamp(alarm_state: AlarmState, timestamp: float) -> AlarmState:
    level_since = None if alarm_state.level_since is None else min(alarm_state.level_since, timestamp)
    return replace(alarm_state, timestamp=timestamp, clock_jump=None, level_since=level_since)


def _is_jump_reverted(
    clock_jump: tuple[float | None, int] | None, timestamp: float, lag_seconds: float, jump_threshold: float
) -> bool:
    """Return whether an apparently late `timestamp` shows that the last clock jump was spurious."""
    if clock_jump is None:
        return False
    pre_jump_timestamp = clock_jump[0]
    if pre_jump_timestamp is None:
        return lag_seconds > max(jump_threshold, _INITIAL_JUMP_SECONDS)
    return 0 < timestamp - pre_jump_timestamp < lag_seconds
