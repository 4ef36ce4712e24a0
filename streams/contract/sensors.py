"""Sensors. `SensorConfig`, `HistoryPoint` and `SensorEvent` are also stored in Redis."""

from typing import Annotated, Literal

import msgspec

from rotorwatch.streams.contract.diagnoses import AlarmLevel, ConditionIndicators, SignalState


class SensorConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Defaults for a sensor's captures. An empty `models` selects the built-in model.

    `machine_group` and `support` select the ISO 20816-3 zone limits.
    """

    rpm: float | None = None
    bearing: str | dict[str, float] | None = None
    unit: str | None = None
    models: Annotated[tuple[str, ...], msgspec.Meta(max_length=8)] = ()
    machine_group: Literal[1, 2] | None = None
    support: Literal["rigid", "flexible"] | None = None


DEFAULT_SENSOR_CONFIG = SensorConfig()


class DiagnosisSummary(msgspec.Struct, frozen=True, gc=False):
    version: int
    label: str | None
    confidence: float | None
    unfamiliar: bool | None


class HistoryPoint(msgspec.Struct, frozen=True, gc=False):
    """One capture in a sensor's history."""

    timestamp: float
    signal: SignalState
    condition: ConditionIndicators
    diagnoses: dict[str, DiagnosisSummary]


class SensorEvent(msgspec.Struct, frozen=True):
    """An alarm level change, in capture time, or an operator action, in service time.

    `after` orders an operator action among the captures: it is the latest capture timestamp at that moment.
    """

    timestamp: float
    event: Literal["level", "acknowledged", "reset"]
    level: AlarmLevel
    reason: str | None
    after: float | None = None


class BufferedCapture(msgspec.Struct, frozen=True):
    timestamp: float
    unfamiliar: bool


class SensorSummary(SensorConfig, frozen=True, kw_only=True):
    """A sensor's configuration and alarm state. `since` is in capture time, and `last_seen` in service time.

    `baseline` is the healthy RMS per channel, in `baseline_unit`. `refusal` explains why captures have no
    effect: the last one was rejected, or they repeatedly arrive out of order.

    `rms_ratio` is the latest RMS divided by `baseline`, as the alarm rules use it: the maximum over channels,
    corrected for a running speed above the baseline's.
    """

    id: str
    alarm: AlarmLevel
    reason: str | None
    since: float | None
    acknowledged: bool
    silent: bool
    refusal: str | None
    last_seen: float | None
    baseline: tuple[float, ...] | None
    baseline_unit: str | None
    baseline_ready: bool
    latest: HistoryPoint | None
    rms_ratio: float | None = None


class SensorDetail(SensorSummary, frozen=True, kw_only=True):
    """`history`, `events` and `buffered` are sorted oldest first.

    `healthy_labels` lists the labels in `history` that the alarm rules treat as healthy.
    """

    history: list[HistoryPoint]
    events: list[SensorEvent]
    buffered: list[BufferedCapture]
    healthy_labels: list[str]


class SensorList(msgspec.Struct):
    sensors: list[SensorSummary]
