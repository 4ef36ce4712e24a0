import pytest

from rotorwatch.models.condition.quality import MACHINE_OFF_RMS_RATIO
from rotorwatch.service.alarms.baseline import convert_baseline
from tests.support.simulated_sensor import SimulatedSensor, create_baselined_sensor


def test_baseline_is_median_of_first_valid_captures():
    sensor = SimulatedSensor()
    sensor.send_captures(1, rms=2.0)
    assert (sensor.alarm_state.baseline, sensor.alarm_state.baseline_ready) == ((2.0,), False)
    sensor.send_captures(11, rms=1.0)
    sensor.send_captures(1, rms=50.0)
    for state in ("flat", "clipped", "ski_slope", "machine_off"):
        sensor.send_captures(30, rms=7.0, state=state)
    assert not sensor.alarm_state.baseline_ready
    sensor.send_captures(100, rms=1.5)
    assert (sensor.alarm_state.baseline, sensor.alarm_state.baseline_ready) == ((1.0,), True)


def test_baseline_after_late_machine_start_uses_running_level():
    sensor = SimulatedSensor()
    sensor.send_captures(15, rms=0.01)
    assert set(sensor.send_captures(60, rms=1.0)) == {"normal"}
    assert sensor.alarm_state.baseline == (1.0,)


def test_baseline_recovers_from_outlier_first_capture():
    sensor = SimulatedSensor()
    sensor.send_captures(1, rms=50.0)
    sensor.send_captures(1, rms=1.0, state="machine_off")
    assert sensor.alarm_state.baseline == (1.0,)
    sensor.send_captures(60)
    assert (sensor.alarm_state.baseline, sensor.alarm_state.baseline_ready) == ((1.0,), True)


@pytest.mark.parametrize(("period", "phase"), [(2, 0), (3, 1), (4, 0), (6, 0), (12, 5), (20, 0)])
def test_baseline_of_intermittent_machine_uses_running_level(period, phase):
    sensor = SimulatedSensor()
    for index in range(25 * period):
        rms = 1.0 if index % period == phase else 0.01
        is_off = sensor.alarm_state.baseline and rms < MACHINE_OFF_RMS_RATIO * sensor.alarm_state.baseline[0]
        assert sensor.send_captures(1, rms=rms, state="machine_off" if is_off else "ok") == ["normal"]
    assert (sensor.alarm_state.baseline, sensor.alarm_state.baseline_ready) == ((1.0,), True)


def test_baseline_is_converted_to_capture_unit():
    sensor = create_baselined_sensor(unit=None)
    sensor.send_captures(1, unit="g")
    assert set(sensor.send_captures(50, rms=1000.0, unit="mg")) == {"normal"}
    assert convert_baseline(sensor.alarm_state, 1, "m/s2") == pytest.approx((9.80665,))
    assert sensor.send_captures(5, rms=5000.0, unit="mg")[-1] == "alarm"


@pytest.mark.parametrize("changed_fields", [{"rms": (20.0, 30.0)}, {"rms": (20.0,), "unit": "mm/s"}])
def test_baseline_resets_on_persistent_mismatch_only(changed_fields):
    sensor = create_baselined_sensor()
    for _ in range(5):
        sensor.send_captures(1, **changed_fields)
        sensor.send_captures(1)
    assert (sensor.alarm_state.baseline, sensor.alarm_state.baseline_ready) == ((1.0,), True)
    assert set(sensor.send_captures(40, **changed_fields)) == {"normal"}
    assert sensor.alarm_state.baseline == changed_fields["rms"]


def test_baseline_of_flat_channel_is_positive():
    assert create_baselined_sensor(rms=(0.0, 2.0), flat_channels=(0,)).alarm_state.baseline == (2.0, 2.0)
