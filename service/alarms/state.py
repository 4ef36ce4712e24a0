"""The per-sensor state that persists between captures."""

import msgspec

from rotorwatch.models.machines.labels import Severity
from rotorwatch.streams.contract.diagnoses import AlarmLevel
from rotorwatch.streams.contract.sensors import HistoryPoint

ALARM_LEVELS: tuple[AlarmLevel, ...] = ("normal", "watch", "alarm", "danger")
NORMAL, WATCH, ALARM, DANGER = range(4)
LEVEL_BY_SEVERITY: dict[Severity, int] = {"slight": WATCH, "moderate": ALARM, "severe": DANGER}


class IndicatorState(msgspec.Struct, frozen=True, omit_defaults=True):
    """The debounced state of one indicator, such as a model's predictions or the RMS ratio.

    `recent_levels` holds one digit per capture, oldest first: its `raise_level`. `clear_countdown` is the
    number of clean captures still needed to lower `level_index`. `label_weights` holds decayed counts of the
    predicted labels, and `detail` is the latest measurement as text.
    """

    level_index: int = msgspec.field(default=NORMAL, name="rank")
    recent_levels: str = msgspec.field(default="", name="recent")
    clear_countdown: int = msgspec.field(default=0, name="hold")
    label_weights: dict[str, float] = msgspec.field(default={}, name="names")
    detail: str = ""


class AlarmState(msgspec.Struct, frozen=True, omit_defaults=True):
    """A sensor's alarm and baseline. The defaults describe a new sensor, or one whose bearing was replaced.

    `level_since` is when `level` was reached and `timestamp` is the latest applied capture, both in capture
    time. `interval` is the median number of seconds between captures. `baseline` is the healthy RMS per
    channel in `unit`, measured at `baseline_rpm`. Until `baseline_ready`, it is an estimate from
    `baseline_samples`.
    """

    level: AlarmLevel = "normal"
    reason: str | None = None
    level_since: float | None = msgspec.field(default=None, name="since")
    acknowledged: bool = False
    indicators: dict[str, IndicatorState] = msgspec.field(default={}, name="symptoms")

    timestamp: float | None = None
    interval: float | None = None
    recent_intervals: tuple[float, ...] = msgspec.field(default=(), name="gaps")
    clock_jump: tuple[float | None, int] | None = msgspec.field(default=None, name="leap")
    """The timestamp before the last forward clock jump, and the number of captures left in which it may revert."""

    baseline: tuple[float, ...] | None = None
    baseline_ready: bool = False
    baseline_rpm: float | None = None
    unit: str | None = None
    baseline_samples: tuple[tuple[float, ...], ...] = msgspec.field(default=(), name="learning")
    mismatch_count: int = msgspec.field(default=0, name="strays")
    """The number of consecutive captures whose channel count or unit did not match the baseline."""
    unconnected_channels: tuple[int, ...] = msgspec.field(default=(), name="unwired")
    """Channels that have been flat since the first baseline sample."""


class SensorState(msgspec.Struct, frozen=True, omit_defaults=True):
    """The stored state of one sensor. `last_arrival_time` is on the service's clock.

    `rejection_reason` is why its captures have no effect. `late_count` counts consecutive late captures, and
    `in_sync_count` those of them that agree with the service's clock.
    """

    alarm_state: AlarmState = msgspec.field(default_factory=AlarmState, name="watch")
    latest_point: HistoryPoint | None = msgspec.field(default=None, name="latest")
    latest_rpm: float | None = None
    last_arrival_time: float | None = msgspec.field(default=None, name="arrived")
    rejection_reason: str | None = msgspec.field(default=None, name="refusal")
    late_count: int = msgspec.field(default=0, name="late")
    in_sync_count: int = msgspec.field(default=0, name="punctual")
