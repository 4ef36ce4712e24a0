import msgspec
import numpy as np
import pytest

from rotorwatch.models.machines.labels import infer_class_meaning
from rotorwatch.service.alarms.transitions import acknowledge_alarm
from tests.support.simulated_sensor import SimulatedSensor, build_prediction, create_baselined_sensor

WEAR_STAGES = ("Normal", "Slight", "Moderate", "Severe")


def create_alarmed_sensor():
    sensor = create_baselined_sensor("healthy")
    sensor.send_captures(10, "outer_race")
    return sensor


@pytest.mark.parametrize("interval", [1.0, 600.0])
def test_persistent_fault_raises_alarm_with_fault_in_reason(interval):
    sensor = create_baselined_sensor("healthy", interval=interval)
    assert sensor.send_captures(6, "outer_race") == ["normal", "normal", "watch", "watch", "alarm", "alarm"]
    assert "outer race" in sensor.alarm_state.reason
    assert sensor.alarm_state.level_since == sensor.now - interval


def test_fault_from_first_capture_raises_alarm():
    assert SimulatedSensor().send_captures(300, "inner_race")[4:] == ["alarm"] * 296


def test_sporadic_or_low_confidence_predictions_raise_no_alarm():
    sensor, rng = SimulatedSensor(), np.random.default_rng(0)
    levels = {sensor.send_captures(1, "ball" if rng.random() < 0.03 else "healthy")[0] for _ in range(10_000)}
    assert levels <= {"normal", "watch"}
    uncertain_prediction = build_prediction("ball", ("healthy", "ball"), 0.6)
    assert set(SimulatedSensor().send_captures(100, uncertain_prediction)) == {"normal"}


def test_alternating_fault_labels_alarm_only_when_consecutive():
    sensor, labels = create_baselined_sensor("healthy"), ["ball", "outer_race", "inner_race"]
    assert "alarm" not in [sensor.send_captures(1, label)[0] for label in [*labels, "healthy"] * 30]
    assert [sensor.send_captures(1, label)[0] for label in labels * 3][-1] == "alarm"


def test_intermittent_fault_raises_alarm():
    sensor = create_baselined_sensor("healthy")
    for _ in range(17):
        sensor.send_captures(1, "outer_race")
        sensor.send_captures(2, "healthy")
    assert sensor.alarm_state.level == "alarm"


def test_alarm_clears_slower_than_it_rises_and_resets_indicators():
    sensor = create_alarmed_sensor()
    levels = sensor.send_captures(100, "healthy")
    assert set(levels[:36]) == {"alarm"}
    assert (levels[-1], sensor.alarm_state.reason, sensor.alarm_state.indicators) == ("normal", None, {})


def test_alarm_persists_through_fading_fault_rms_drop_and_machine_off():
    sensor = SimulatedSensor(600.0)
    assert set(sensor.send_captures(530, "healthy")) == {"normal"}
    sensor.send_captures(8, "outer_race", rms=1.1)
    levels = sensor.send_captures(30, "healthy", rms=1.1) + sensor.send_captures(130, "outer_race", rms=2.0)
    levels += sensor.send_captures(200, "healthy", rms=1.5) + sensor.send_captures(40, "healthy", rms=1.1)
    assert set(levels) == {"alarm"}
    assert "faded" in sensor.alarm_state.reason
    sensor.send_captures(8, "ball", rms=7.0)
    assert sensor.send_captures(200, rms=0.02, state="machine_off")[-1] == "danger"
    assert "outer race" in sensor.alarm_state.reason


def test_danger_drops_to_alarm_while_fault_persists():
    sensor = create_alarmed_sensor()
    assert sensor.send_captures(5, "outer_race", rms=5.0)[-1] == "danger"
    assert set(sensor.send_captures(100, "outer_race", rms=3.0)) == {"danger"}
    levels = [sensor.send_captures(1, "outer_race" if n % 4 else "healthy")[0] for n in range(200)]
    assert (set(levels), levels[-1]) == ({"danger", "alarm"}, "alarm")


@pytest.mark.parametrize("state", ["flat", "clipped", "ski_slope", "machine_off"])
def test_bad_signal_never_clears_alarm(state):
    assert set(create_alarmed_sensor().send_captures(400, "healthy", state=state)) == {"alarm"}


def test_missing_or_novel_prediction_never_clears_alarm():
    for predictions in ((), (build_prediction("healthy", is_novel=True),), (build_prediction(None),)):
        assert set(create_alarmed_sensor().send_captures(400, *predictions)) == {"alarm"}


def test_flat_signal_raises_watch_and_machine_off_stays_normal():
    sensor = create_baselined_sensor("healthy")
    assert set(sensor.send_captures(50, state="machine_off", rms=0.01)) == {"normal"}
    assert sensor.send_captures(50, state="flat", rms=0.0)[-1] == "watch"
    assert "cable" in sensor.alarm_state.reason


def test_flat_channel_is_reported_unless_never_connected():
    sensor = create_baselined_sensor("healthy", rms=(1.0, 1.0))
    assert sensor.send_captures(5, "healthy", rms=(1.0, 0.0), flat_channels=(1,))[-1] == "watch"
    assert "Channel 1" in sensor.alarm_state.reason
    levels = SimulatedSensor().send_captures(50, "healthy", rms=(1.0, 0.0), flat_channels=(1,))
    assert set(levels) == {"normal"}


def test_clipped_signal_neither_masks_nor_fabricates_fault():
    levels = create_baselined_sensor("healthy").send_captures(5, "outer_race", state="clipped", rms=6.0)
    assert levels[-1] == "danger"
    sensor = create_baselined_sensor("healthy")
    for _ in range(30):
        sensor.send_captures(1, "ball", state="clipped")
        sensor.send_captures(20, build_prediction(None), state="clipped")
    assert sensor.alarm_state.level == "watch"


def test_rms_ratio_alone_raises_and_clears_with_hysteresis():
    sensor = create_baselined_sensor()
    ratios = (1.9, 2.1, 4.1, 3.0, 11.0, 2.5, 1.0)
    expected = ["normal", "watch", "alarm", "alarm", "danger", "watch", "normal"]
    assert [sensor.send_captures(200, rms=rms)[-1] for rms in ratios] == expected


def test_load_and_speed_changes_raise_no_alarm():
    assert set(create_baselined_sensor("healthy").send_captures(100, "healthy", rms=2.8)) == {"normal"}
    assert set(create_baselined_sensor().send_captures(100, rms=7.0, rpm=3600.0)) == {"normal"}
    assert set(create_baselined_sensor().send_captures(100, rms=1.0, rpm=600.0)) == {"normal"}


def test_high_rms_raises_alarm_despite_healthy_prediction():
    sensor = create_baselined_sensor("healthy")
    assert sensor.send_captures(5, "healthy", rms=9.0)[-1] == "alarm"
    assert "9.0 times its baseline" in sensor.alarm_state.reason


@pytest.mark.parametrize(("zone", "expected_level"), [("B", "normal"), ("C", "alarm"), ("D", "danger")])
def test_iso_zone_maps_to_alarm_level(zone, expected_level):
    assert SimulatedSensor().send_captures(5, "healthy", zone=zone)[-1] == expected_level


def test_wear_stages_map_to_increasing_alarm_levels():
    sensor = SimulatedSensor()
    for stage, expected_level in zip(WEAR_STAGES, ("normal", "watch", "alarm", "danger"), strict=True):
        prediction = build_prediction(stage, WEAR_STAGES, model="wear")
        assert sensor.send_captures(7, prediction)[-1] == expected_level
        assert stage in (sensor.alarm_state.reason or "Normal")
        sensor.send_captures(100, prediction)


@pytest.mark.parametrize(
    ("prediction", "expected_level"),
    [
        (build_prediction("idle", ("idle", "loaded")), "normal"),
        (build_prediction("healthy", ("healthy",), 1.0), "normal"),
        (build_prediction("healthy", ("healthy",), 1.0, is_novel=True), "watch"),
        (build_prediction("outer_race", ("outer_race",), 1.0), "watch"),
        (build_prediction("outer_race", is_novel=True, model="site"), "watch"),
        (build_prediction("outer_race", is_novel=True), "alarm"),
        (build_prediction("outer_race", is_novel=True, model="fault-copy"), "alarm"),
        (build_prediction("pump B noise", ("OK", "pump B noise")), "alarm"),
    ],
)
def test_user_model_prediction_maps_to_alarm_level(prediction, expected_level):
    assert SimulatedSensor().send_captures(100, prediction)[-1] == expected_level


def test_alarm_is_not_cleared_by_other_model_until_source_is_removed():
    sensor, other_prediction = create_alarmed_sensor(), build_prediction("healthy", model="site")
    assert set(sensor.send_captures(200, "outer_race", other_prediction)) == {"alarm"}
    assert sensor.send_captures(200, other_prediction)[-1] == "normal"


def test_level_increase_resets_acknowledgment():
    assert not acknowledge_alarm(create_baselined_sensor().alarm_state).acknowledged
    sensor = create_alarmed_sensor()
    sensor.alarm_state = acknowledge_alarm(sensor.alarm_state)
    assert (sensor.send_captures(20, "outer_race")[-1], sensor.alarm_state.acknowledged) == ("alarm", True)
    levels = sensor.send_captures(5, "outer_race", rms=5.0)
    assert (levels[-1], sensor.alarm_state.acknowledged) == ("danger", False)


def test_alarm_state_with_many_classes_has_bounded_size():
    sensor, classes = SimulatedSensor(), ("healthy", *(f"fault {n}" for n in range(100)))
    for label in classes * 3:
        sensor.send_captures(1, build_prediction(label, classes), rms=(1.0, 2.0, 3.0))
    assert len(msgspec.json.encode(sensor.alarm_state)) < 800


def test_is_healthy_matches_only_healthy_labels():
    def is_healthy_label(label):
        return infer_class_meaning(label).is_healthy

    healthy_labels = ["healthy", "Normal", "HEALTH", "ok", "Good", "baseline", "normal_2hp", "no fault"]
    other_labels = ["unhealthy", "abnormal", "not ok", "normal_load_inner", "0", "", "Slight"]
    assert all(map(is_healthy_label, healthy_labels))
    assert not any(map(is_healthy_label, other_labels))
