import numpy as np
import pytest

from rotorwatch.service.alarms.state import AlarmState
from rotorwatch.service.alarms.transitions import has_timed_out, update_alarm_state
from tests.support.simulated_sensor import SimulatedSensor, build_observation, create_baselined_sensor

YEAR_SECONDS = 365 * 86_400.0


def test_alarm_state_ignores_duplicate_and_late_captures():
    sensor = create_baselined_sensor("healthy")
    for lag_seconds in (0, 1, 600, YEAR_SECONDS):
        late_observation = build_observation(sensor.now - lag_seconds, "ball", rms=9.0)
        assert update_alarm_state(sensor.alarm_state, late_observation) is sensor.alarm_state


def test_alarm_state_is_unchanged_by_redelivery_in_any_order():
    rng = np.random.default_rng(0)
    observations = [
        build_observation(60.0 * n, "healthy" if n < 30 else "ball", rms=1 + n / 20) for n in range(60)
    ]
    in_order_state = redelivered_state = AlarmState()
    for n, observation in enumerate(observations):
        in_order_state = update_alarm_state(in_order_state, observation)
        redelivered_state = update_alarm_state(redelivered_state, observation)
        for earlier_index in rng.integers(0, n + 1, 3):
            redelivered_state = update_alarm_state(redelivered_state, observations[earlier_index])
    assert (redelivered_state, in_order_state.level) == (in_order_state, "alarm")


@pytest.mark.parametrize("initial_capture_count", [0, 1, 2, 30])
def test_alarm_state_after_clock_glitch_keeps_updating(initial_capture_count):
    sensor = SimulatedSensor()
    sensor.send_captures(initial_capture_count, "healthy")
    future_observation = build_observation(sensor.now + 10 * YEAR_SECONDS, "healthy")
    sensor.alarm_state = update_alarm_state(sensor.alarm_state, future_observation)
    assert update_alarm_state(sensor.alarm_state, future_observation) is sensor.alarm_state
    assert sensor.send_captures(6, "outer_race")[-1] == "alarm"
    assert (sensor.alarm_state.timestamp, sensor.alarm_state.interval) == (sensor.now, 60)


def test_long_capture_gap_is_not_treated_as_clock_glitch():
    sensor = create_baselined_sensor("healthy")
    gap_start = sensor.now
    sensor.now += YEAR_SECONDS
    sensor.send_captures(10, "healthy")
    late_observation = build_observation(gap_start + 60, "healthy")
    assert update_alarm_state(sensor.alarm_state, late_observation) is sensor.alarm_state
    assert sensor.alarm_state.interval == 60


@pytest.mark.parametrize(
    ("interval", "seconds_within_timeout", "seconds_past_timeout"), [(1, 20, 40), (600, 1300, 2400)]
)
def test_sensor_timeout_scales_with_capture_interval(interval, seconds_within_timeout, seconds_past_timeout):
    sensor = create_baselined_sensor(interval=1.0)
    sensor.interval = interval
    sensor.send_captures(5)
    assert has_timed_out(sensor.alarm_state, seconds_within_timeout) is False
    assert has_timed_out(sensor.alarm_state, seconds_past_timeout) is True
    assert not has_timed_out(AlarmState(), YEAR_SECONDS)
