"""Bearing fault signals generated without the simulator, as an independent check of models trained on it."""

import numpy as np
from scipy.signal import iirpeak, lfilter

from rotorwatch.models.signals.signal import parse_signal

BPFI, BPFO, BALL, FTF = 5.4152, 3.5848, 4.7135, 0.3983


def generate_impact_signal(
    frequency_hz,
    *,
    sample_rate=25_600,
    duration_seconds=1.0,
    resonance_hz=4000,
    modulation_hz=0.0,
    impact_rms=1.5,
    seed=0,
):
    """Generate unit-variance noise plus impacts at `frequency_hz` that excite one resonance.

    The impacts are amplitude-modulated at `modulation_hz`.
    """
    rng = np.random.default_rng(seed)
    sample_count = round(sample_rate * duration_seconds)
    impact_count = int(frequency_hz * duration_seconds) - 1
    impact_times = (np.arange(impact_count) + 0.5 + rng.normal(0, 0.01, impact_count)) / frequency_hz
    impulse_train = np.zeros(sample_count)
    amplitudes = 1 + 0.8 * np.cos(2 * np.pi * modulation_hz * impact_times)
    impulse_train[(impact_times * sample_rate).astype(int)] = amplitudes
    resonance_response = lfilter(*iirpeak(resonance_hz, 8, fs=sample_rate), impulse_train)
    return rng.standard_normal(sample_count) + impact_rms * resonance_response / resonance_response.std()


def build_6205_signal(samples, sample_rate=25_600, rpm=1500):
    return parse_signal(samples, sample_rate, rpm=rpm, bearing="6205")
