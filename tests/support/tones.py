"""Recordings of noise with one resonance, whose frequency and level define the class."""

import numpy as np

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.signals.signal import Recording, parse_signal
from rotorwatch.models.training.spec_resolution import SpecOverrides, resolve_spec
from rotorwatch.models.training.update import update_model

SAMPLE_RATE, WINDOW_LENGTH = 8000, 512


def generate_resonance_signal(label, frequency_hz, seed, window_count=40, gain=1.0):
    sample_count = round(window_count * WINDOW_LENGTH)
    spectrum = np.fft.rfft(np.random.default_rng([seed, frequency_hz]).normal(size=sample_count))
    spectrum *= 1 + 20 / (1 + ((np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE) - frequency_hz) / 200) ** 2)
    return Recording(label, parse_signal(gain * np.fft.irfft(spectrum, sample_count), SAMPLE_RATE))


def train_initial_model(*recordings, method="asbr-ridge", window=WINDOW_LENGTH):
    return update_model(
        Model(resolve_spec(SpecOverrides(method=method, window=window), recordings)), recordings
    )
