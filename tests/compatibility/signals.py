"""Simulated accelerometer signals. Fixtures store only the parameters, so the output must never change."""

import numpy as np

FAULT_ORDERS = {"inner_race": 5.415, "outer_race": 3.585, "ball": 4.714}  # of a 6205 bearing
MODULATION_ORDERS = {"inner_race": 1.0, "outer_race": 0.0, "ball": 0.398}
QUANTIZATION_STEP = 2.0**-8  # hides rounding differences between platforms, and makes samples compressible


def generate_samples(
    seed,
    sample_rate,
    sample_count,
    rpm=1800,
    channel_count=1,
    fault=None,
    impact_amplitude=1.5,
    tone_hz=None,
    gain=1.0,
    clip_level=None,
    flat_channels=(),
):
    """Return (channel_count, sample_count) samples: noise, a shaft tone, and an optional `fault` or tone."""
    random = np.random.RandomState(seed)  # unlike Generator, its stream is frozen across NumPy versions
    time = np.arange(sample_count) / sample_rate
    shaft_phase = time * rpm / 60
    samples = 0.1 * random.standard_normal((channel_count, sample_count))
    samples += 0.03 * np.sin(2 * np.pi * shaft_phase)
    if fault is not None:
        seconds_since_impact = (shaft_phase * FAULT_ORDERS[fault] % 1) / (FAULT_ORDERS[fault] * rpm / 60)
        resonance_phase = 2 * np.pi * 0.3 * sample_rate * seconds_since_impact
        impacts = np.exp(-seconds_since_impact * sample_rate / 6) * np.sin(resonance_phase)
        modulation = 0.6 + 0.4 * np.cos(2 * np.pi * MODULATION_ORDERS[fault] * shaft_phase)
        samples += impact_amplitude * modulation * impacts / np.arange(1, channel_count + 1)[:, None]
    if tone_hz is not None:
        samples += 0.5 * np.sin(2 * np.pi * tone_hz * time)
    if clip_level is not None:
        samples = samples.clip(-clip_level, clip_level)
    samples[list(flat_channels)] = 0
    return (gain * QUANTIZATION_STEP * np.round(samples / QUANTIZATION_STEP) + 0.0).astype("<f4")
