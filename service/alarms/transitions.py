"""The alarm state machine, which maps a state and an observation to the next state."""

from msgspec.structs import replace

from rotorwatch.service.alarms.baseline import update_baseline
from rotorwatch.service.alarms.debounce import debounce_indicator
from rotorwatch.service.alarms.indicators import evaluate_indicators
from rotorwatch.service.alarms.observation import Observation
from rotorwatch.service.alarms.reasons import format_alarm_reason
from rotorwatch.service.alarms.state import ALARM_LEVELS, NORMAL, AlarmState, IndicatorState
from rotorwatch.service.alarms.timestamps import advance_timestamp

_TIMEOUT_INTERVALS = 3.5
_MIN_TIMEOUT_SECONDS = 30.0
_INITIAL_TIMEOUT_SECONDS = 3600.0


def update_alarm_state(alarm_state: AlarmState, observation: Observation) -> AlarmState:
    """Return the state after `observation`. For a duplicate or late capture, return `alarm_state` itself."""
    next_state = advance_timestamp(alarm_state, observation.timestamp)
    if next_state is None:
        return alarm_state
    next_state = update_baseline(next_state, observation)
    indicators = dict(next_state.indicators)
    for key, sample in evaluate_indicators(next_state, observation).items():
        if not sample.raise_level and key not in indicators:
            continue
        if indicator := debounce_indicator(indicators.pop(key, IndicatorState()), sample):
            indicators[key] = indicator
    if not indicators and not next_state.indicators:
        return next_state
    level_index = max((indicator.level_index for indicator in indicators.values()), default=NORMAL)
    level = ALARM_LEVELS[level_index]
    keeps_acknowledgment = NORMAL < level_index <= ALARM_LEVELS.index(alarm_state.level)
    return replace(
        next_state,
        indicators=indicators,
        level=level,
        reason=format_alarm_reason(indicators, observation.predictions),
        level_since=next_state.level_since if level == alarm_state.level else observation.timestamp,
        acknowledged=alarm_state.acknowledged and keeps_acknowledgment,
    )


def acknowledge_alarm(alarm_state: AlarmState) -> AlarmState:
    """Acknowledge the current level. It stays raised, and an escalation needs a new acknowledgment."""
    return alarm_state if alarm_state.level == "normal" else replace(alarm_state, acknowledged=True)


def has_timed_out(alarm_state: AlarmState, seconds_since_last_arrival: float) -> bool:
    """Return whether a sensor that has sent captures has missed three in a row."""
    if alarm_state.timestamp is None:
        return False
    if alarm_state.interval is None:
        return seconds_since_last_arrival > _INITIAL_TIMEOUT_SECONDS
    return seconds_since_last_arrival > max(_MIN_TIMEOUT_SECONDS, _TIMEOUT_INTERVALS * alarm_state.interval)
