import time

import pytest

from rotorwatch.models.errors import InputError
from rotorwatch.replay.replayer.clock import UNTHROTTLED, ReplayClock, parse_speed


class FakeWallClock:
    now = 500.0

    def __call__(self):
        return self.now


def test_clock_sleep_overshoot_does_not_accumulate():
    wall_clock = FakeWallClock()
    clock = ReplayClock(10, get_time=wall_clock)
    for offset_seconds in range(1, 10_001):
        wall_clock.now += clock.get_seconds_until(offset_seconds) + 0.003
    assert wall_clock.now - 500 == pytest.approx(1000.003)


def test_clock_resume_after_pause_skips_elapsed_time():
    wall_clock = FakeWallClock()
    clock = ReplayClock(2, get_time=wall_clock)
    wall_clock.now += 30
    clock.resume_at(10)
    assert clock.get_seconds_until(12) == 1


@pytest.mark.parametrize("speed", [60, UNTHROTTLED])
def test_clock_fast_replay_preserves_spacing_without_future_timestamps(speed):
    clock = ReplayClock(speed, duration_seconds=6000)
    assert clock.get_timestamp(120) - clock.get_timestamp(60) == pytest.approx(60)
    assert clock.get_timestamp(6000) == pytest.approx(time.time() + 6000 / speed, abs=5)


def test_clock_without_duration_timestamps_at_send_time():
    assert ReplayClock(60).get_timestamp(6000) == pytest.approx(time.time() + 100, abs=5)


def test_parse_speed_accepts_positive_factors_and_max_only():
    assert [parse_speed(text) for text in ("1", "0.5", "60x", "MAX")] == [1, 0.5, 60, UNTHROTTLED]
    for text in ("0", "-1", "nan", "fast"):
        with pytest.raises(InputError, match="`max`"):
            parse_speed(text)
