import numpy as np

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.frontends.waveform import WaveformFrontend
from rotorwatch.models.signals.signal import Recording, Signal
from rotorwatch.models.training.splitting import limit_validation_set, split_train_validation

FRONTEND = WaveformFrontend.from_spec(ModelSpec("asbr", 1000, 100, 1))


def generate_ramp(length):
    return Signal(np.arange(length, dtype=np.float32)[None], 1000)


def test_split_overlapping_windows_validation_is_last_and_disjoint():
    training, validation = split_train_validation(FRONTEND, generate_ramp(2050), 0.5, 0)
    assert len(validation) == 4
    assert training[-1].samples.max() < validation[0].samples.min()


def test_split_short_recordings_holds_out_every_fifth_but_not_first():
    held_out = [
        recording_index
        for recording_index in range(12)
        if split_train_validation(FRONTEND, generate_ramp(200), 0, recording_index)[1]
    ]
    assert held_out == [2, 7]


def test_limit_validation_set_reserves_half_quota_for_old_windows():
    old_windows, new_windows = (
        [Recording("a", generate_ramp(100)) for _ in range(count)] for count in (32, 500)
    )
    retained_windows = limit_validation_set(old_windows, [*new_windows, Recording("b", generate_ramp(100))])
    assert [window.label for window in retained_windows] == ["a"] * 32 + ["b"]
    assert sum(window in old_windows for window in retained_windows) == 16
    assert new_windows[-1] in retained_windows
