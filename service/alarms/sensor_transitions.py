"""Pure transitions of a sensor's state. Each returns a `SensorChange`, which the stores write."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rotorwatch.models.condition.quality import DIAGNOSABLE_STATES
from rotorwatch.service.alarms.baseline import compute_rms_ratio
from rotorwatch.service.alarms.observation import Observation
from rotorwatch.service.alarms.state import AlarmState, SensorState
from rotorwatch.service.alarms.timestamps import is_clock_corrected, rewind_timestamp
from rotorwatch.service.alarms.transitions import acknowledge_alarm, has_timed_out, update_alarm_state
from rotorwatch.streams.contract.diagnoses import ConditionIndicators
from rotorwatch.streams.contract.sensors import DiagnosisSummary, HistoryPoint, SensorEvent

_MIN_IN_SYNC_COUNT, _LATE_REPORT_THRESHOLD = 3, 8
_LATE_CAPTURE_MESSAGE = (
    "Consecutive captures have timestamps earlier than the sensor's latest. Check the sensor's clock. "
    "If it was set back intentionally, delete the sensor to start again."
)


class SensorChange(Struct, frozen=True, gc=False):
    """A sensor's next state, with the additions to its history and its events.

    If `is_late`, `point` replaces any stored point with the same timestamp. If `is_rewound`, the sensor's clock
    was set back, and everything stored from the timestamp of `point` on is discarded.
    """

    state: SensorState
    point: HistoryPoint | None = None
    events: tuple[SensorEvent, ...] = ()
    is_late: bool = False
    is_rewound: bool = False


def apply_observation(state: SensorState, observation: Observation, now: float) -> SensorChange:
    """Apply `observation`, received at service time `now`. A duplicate or late one leaves the alarm state unchanged."""
    previous, timestamp = state.alarm_state, observation.timestamp
    in_sync_count = state.in_sync_count + 1 if is_clock_corrected(previous, timestamp, now) else 0
    corrected = rewind_timestamp(previous, timestamp) if in_sync_count >= _MIN_IN_SYNC_COUNT else previous
    alarm_state, point = update_alarm_state(corrected, observation), _build_history_point(observation)
    if alarm_state is previous:
        late_count = state.late_count + 1
        next_state = replace(
            state,
            last_arrival_time=now,
            rejection_reason=_LATE_CAPTURE_MESSAGE if late_count >= _LATE_REPORT_THRESHOLD else None,
            late_count=late_count,
            in_sync_count=in_sync_count,
        )
        if timestamp == previous.timestamp:
            return SensorChange(next_state)
        return SensorChange(next_state, point, is_late=True)
    events: tuple[SensorEvent, ...] = ()
    if alarm_state.level != previous.level:
        events = (SensorEvent(timestamp, "level", alarm_state.level, alarm_state.reason),)
    is_rewound = previous.timestamp is not None and timestamp < previous.timestamp
    return SensorChange(
        SensorState(alarm_state, point, observation.rpm, now), point, events, is_rewound=is_rewound
    )


def apply_rejection(state: SensorState, reason: str) -> SensorChange:
    return SensorChange(replace(state, rejection_reason=reason))


def apply_acknowledgment(state: SensorState, now: float) -> SensorChange:
    if (alarm_state := acknowledge_alarm(state.alarm_state)) == state.alarm_state:
        return SensorChange(state)
    return _build_operator_change(state, alarm_state, "acknowledged", now)


def apply_reset(state: SensorState, now: float) -> SensorChange:
    """Clear the alarm and the baseline. The timestamp stays, so late captures of the old bearing are ignored."""
    previous = state.alarm_state
    alarm_state = AlarmState(timestamp=previous.timestamp, interval=previous.interval, clock_jump=(None, 1))
    return _build_operator_change(state, alarm_state, "reset", now)


def has_sensor_timed_out(state: SensorState, now: float) -> bool:
    arrival_time = state.last_arrival_time
    return arrival_time is not None and has_timed_out(state.alarm_state, now - arrival_time)


def compute_latest_rms_ratio(state: SensorState) -> float | None:
    """Return the ratio that the alarm rules use for the latest capture, or None if they use none."""
    if (point := state.latest_point) is None or point.signal not in DIAGNOSABLE_STATES:
        return None
    return compute_rms_ratio(state.alarm_state, point.condition.rms, point.condition.unit, state.latest_rpm)


def _build_history_point(observation: Observation) -> HistoryPoint:
    quality = observation.quality
    condition = ConditionIndicators(
        quality.rms,
        observation.unit,
        quality.crest_factor,
        quality.kurtosis,
        observation.velocity_rms,
        observation.zone,
    )
    diagnoses = {
        prediction.model: DiagnosisSummary(
            prediction.version,
            prediction.label,
            prediction.confidence,
            None if prediction.label is None else prediction.is_novel,
        )
        for prediction in observation.predictions
    }
    return HistoryPoint(observation.timestamp, quality.state, condition, diagnoses)


def _build_operator_change(
    state: SensorState, alarm_state: AlarmState, action: Literal["acknowledged", "reset"], now: float
) -> SensorChange:
    event = SensorEvent(now, action, alarm_state.level, alarm_state.reason, alarm_state.timestamp)
    return SensorChange(replace(state, alarm_state=alarm_state), events=(event,))
