"""API representations of sensors."""

import time
from collections.abc import Callable, Mapping

import msgspec

from rotorwatch.models.machines.labels import ClassMeaning
from rotorwatch.service.alarms.sensor_transitions import compute_latest_rms_ratio, has_sensor_timed_out
from rotorwatch.service.alarms.state import ALARM_LEVELS, SensorState
from rotorwatch.streams.contract.sensors import (
    DEFAULT_SENSOR_CONFIG,
    BufferedCapture,
    HistoryPoint,
    SensorConfig,
    SensorDetail,
    SensorEvent,
    SensorList,
    SensorSummary,
)

ClassMeaningGetter = Callable[[str, int, str], ClassMeaning]
"""Takes a model's name, its version number and a label."""


def build_sensor_list(configs: Mapping[str, SensorConfig], states: Mapping[str, SensorState]) -> SensorList:
    summaries = [
        _build_sensor_summary(sensor_id, configs.get(sensor_id, DEFAULT_SENSOR_CONFIG), state)
        for sensor_id, state in states.items()
    ]
    return SensorList(sorted(summaries, key=_get_sort_key))


def build_sensor_detail(
    sensor_id: str,
    config: SensorConfig,
    state: SensorState,
    history: list[HistoryPoint],
    events: list[SensorEvent],
    buffered: list[BufferedCapture],
    get_class_meaning: ClassMeaningGetter,
) -> SensorDetail:
    return SensorDetail(
        **msgspec.structs.asdict(_build_sensor_summary(sensor_id, config, state)),
        history=history,
        events=events,
        buffered=buffered,
        healthy_labels=_list_healthy_labels(history, get_class_meaning),
    )


def _list_healthy_labels(history: list[HistoryPoint], get_class_meaning: ClassMeaningGetter) -> list[str]:
    """Return the labels in `history` that are healthy in every model version that predicted them."""
    predicted_classes = {
        (model, diagnosis.version, diagnosis.label)
        for point in history
        for model, diagnosis in point.diagnoses.items()
        if diagnosis.label
    }
    unhealthy_labels = {
        label
        for model, version, label in predicted_classes
        if not get_class_meaning(model, version, label).is_healthy
    }
    return sorted({label for _, _, label in predicted_classes} - unhealthy_labels)


def _build_sensor_summary(sensor_id: str, sensor_config: SensorConfig, state: SensorState) -> SensorSummary:
    alarm_state = state.alarm_state
    return SensorSummary(
        **msgspec.structs.asdict(sensor_config),
        id=sensor_id,
        alarm=alarm_state.level,
        reason=alarm_state.reason,
        since=alarm_state.level_since,
        acknowledged=alarm_state.acknowledged,
        silent=has_sensor_timed_out(state, time.time()),
        refusal=state.rejection_reason,
        last_seen=state.last_arrival_time,
        baseline=alarm_state.baseline,
        baseline_unit=alarm_state.unit,
        baseline_ready=alarm_state.baseline_ready,
        latest=state.latest_point,
        rms_ratio=compute_latest_rms_ratio(state),
    )


def _get_sort_key(sensor: SensorSummary) -> tuple[int, bool, bool, str]:
    """Sort by descending alarm level, then unacknowledged first, then sensors with an error first, then by id."""
    has_sensor_error = (
        sensor.silent
        or sensor.refusal
        or (sensor.latest is not None and sensor.latest.signal not in ("ok", "machine_off"))
    )
    return -ALARM_LEVELS.index(sensor.alarm), sensor.acknowledged, not has_sensor_error, sensor.id
