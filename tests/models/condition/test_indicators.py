import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from rotorwatch.models.compute.backend import CPU_BACKEND
from rotorwatch.models.condition.iso_zones import classify_iso_zone
from rotorwatch.models.condition.quality import check_signal_quality
from rotorwatch.models.condition.velocity import start_velocity_measurement
from rotorwatch.models.signals.signal import parse_signal
from rotorwatch.replay.datasets import cwru, hit_sm, mfpt, seu
from rotorwatch.replay.simulator import CONDITIONS, sample_machine, simulate_capture

SAMPLE_RATE = 25_600
TIME = np.arange(SAMPLE_RATE) / SAMPLE_RATE
NOISE = np.random.default_rng(0).normal(size=SAMPLE_RATE)
GAINS_AND_OFFSETS = [(1, 0), (1e-9, 0), (1e9, 0), (1, 50), (-300, 2048)]


def compute_velocity_rms(signal):
    return start_velocity_measurement(CPU_BACKEND, [signal])().get(0)


def generate_sine(frequency_hz, phase=0.0):
    return np.sin(2 * np.pi * frequency_hz * TIME + phase)


def get_quality_state(samples, **fields):
    return check_signal_quality(parse_signal(samples, SAMPLE_RATE, **fields)).state


def test_signal_quality_statistics_match_scipy():
    samples = np.array([3 * NOISE + 9.8, NOISE**3])
    quality = check_signal_quality(parse_signal(samples, SAMPLE_RATE))
    assert quality.rms == pytest.approx(samples.std(axis=1), rel=1e-5)
    assert quality.kurtosis == pytest.approx(stats.kurtosis(samples[1], fisher=False), rel=1e-4)
    assert quality.crest_factor == pytest.approx(np.abs(stats.zscore(samples[1])).max(), rel=1e-4)


WAVEFORM_CASES = {
    "noise": ("ok", NOISE),
    "coarse noise": ("ok", np.round(NOISE * 1.5)),
    "coarse sine": ("ok", np.round(20 * generate_sine(49.7))),
    "imbalance": ("ok", generate_sine(12) + 0.02 * NOISE),
    "flat-topped harmonics": ("ok", generate_sine(24.3) + generate_sine(3 * 24.3) / 9),
    "one-sided spikes": ("ok", (np.arange(SAMPLE_RATE) % 237 == 0) + 1e-3 * NOISE),
    "three clipped peaks": ("ok", NOISE.clip(-3.7, 3.7)),
    "constant": ("flat", np.ones(SAMPLE_RATE)),
    "toggling bit": ("flat", NOISE > 0),
    "bit toggling in both directions": ("flat", np.round(NOISE * 0.3).clip(-1, 1)),
    "disconnected halfway": ("flat", NOISE * (TIME < 0.5)),
    "stuck at limit": ("flat", np.where(TIME < 0.3, NOISE, 10)),
    "clipped noise": ("clipped", NOISE.clip(-2, 2)),
    "clipped on one side": ("clipped", NOISE.clip(None, 1.5)),
    "clipped and coarse": ("clipped", np.round(NOISE * 40).clip(-64, 63)),
    "clipped sine": ("clipped", generate_sine(30).clip(-0.8, 0.8)),
    "clipped, then noisy": ("clipped", NOISE.clip(-1, 1) + 0.003 * NOISE[::-1]),
    "saturated": ("clipped", (300 * NOISE).clip(-1, 1)),
    "ramp": ("ski_slope", NOISE + 10 * TIME),
    "settling": ("ski_slope", NOISE + 30 * np.exp(-TIME / 0.2)),
    "transient halfway": ("ski_slope", NOISE + 30 * np.exp(-np.abs(TIME - 0.4) / 0.2) * (TIME > 0.4)),
    "random walk": ("ski_slope", NOISE.cumsum()),
}


@pytest.mark.parametrize("name", WAVEFORM_CASES)
def test_signal_quality_state_is_invariant_to_gain_and_offset(name):
    expected, samples = WAVEFORM_CASES[name]
    for gain, offset in GAINS_AND_OFFSETS:
        assert [get_quality_state(samples * gain + offset, rpm=rpm) for rpm in (None, 720)] == [expected] * 2


@pytest.mark.parametrize("length", [1024, 2048, 4096, SAMPLE_RATE])
def test_signal_quality_pure_sine_is_ok(length):
    for frequency_hz in (10, 12.5, 25, 29.95, 50, 100, 160, 400, 1000, 1600, 3200, 6400):
        for phase in np.linspace(0, 6, 7):
            samples = generate_sine(frequency_hz, phase)[:length]
            states = [get_quality_state(samples, rpm=rpm) for rpm in (None, min(60 * frequency_hz, 6000))]
            assert states == ["ok", "ok"], (frequency_hz, phase)


def test_ski_slope_flags_short_ramp_but_not_slow_shaft():
    assert (
        get_quality_state(generate_sine(1), rpm=60)
        == get_quality_state(generate_sine(2), rpm=120)
        == get_quality_state(generate_sine(3))
        == "ok"
    )
    assert (
        check_signal_quality(parse_signal(NOISE[:1024] + np.linspace(0, 20, 1024), 12_000)).state
        == "ski_slope"
    )


def test_signal_quality_zero_rpm_or_low_rms_ratio_is_machine_off():
    assert (
        get_quality_state(NOISE, rpm=0) == get_quality_state(NOISE, rpm=2000, baseline=[30]) == "machine_off"
    )
    assert (
        get_quality_state(NOISE, baseline=[4]) == get_quality_state([NOISE, NOISE], baseline=[30, 1]) == "ok"
    )


def test_signal_quality_one_flat_channel_is_ok():
    quality = check_signal_quality(parse_signal([np.zeros(SAMPLE_RATE), NOISE], SAMPLE_RATE))
    assert (quality.state, quality.flat_channels, quality.rms[0]) == ("ok", (0,), 0)
    assert quality.kurtosis == pytest.approx(3, abs=0.1)
    assert check_signal_quality(parse_signal(np.zeros((2, 100)), SAMPLE_RATE)).crest_factor is None


@pytest.mark.parametrize("length", range(1, 40, 3))
def test_signal_quality_very_short_capture_has_finite_rms(length):
    assert np.isfinite(check_signal_quality(parse_signal(NOISE[:length], 100)).rms).all()


def test_signal_quality_simulated_machines_are_ok():
    for seed in range(40):
        signal = simulate_capture(sample_machine(seed), CONDITIONS[seed % len(CONDITIONS)], seed % 10 / 9)
        assert (
            check_signal_quality(signal).state
            == check_signal_quality(signal.slice_samples(0, 1024)).state
            == "ok"
        )


def test_signal_quality_real_recordings_are_ok(data_directory):
    dataset_readers = {"cwru": cwru, "hit-sm": hit_sm, "mfpt": mfpt, "seu": seu}
    signals = [
        dataset_file.load_signal()
        for name, reader in dataset_readers.items()
        for dataset_file in reader.list_files(data_directory / name)
    ]
    for run_path in sorted((data_directory / "xjtu").glob("*.npz")):
        signals += [parse_signal(counts.T, 25_600, rpm=2100) for counts in np.load(run_path)["counts"][::-6]]
    assert len(signals) > 120
    for signal in signals:
        segments = [
            signal.slice_samples(start, start + 1024) for start in range(0, signal.length - 1023, 1024)
        ]
        assert {
            check_signal_quality(segment).state for segment in (signal, replace(signal, rpm=None), *segments)
        } == {"ok"}


@pytest.mark.parametrize(
    ("unit", "scale"),
    [("m/s2", 2 * np.pi * 49.3e-3), ("g", 2 * np.pi * 49.3e-3 / 9.80665), ("in/s", 1 / 25.4)],
)
def test_velocity_rms_ignores_out_of_band_components(unit, scale):
    out_of_band = 500 * generate_sine(3000.4) + generate_sine(3) + 100
    samples = scale * (4 * 2**0.5 * generate_sine(49.3) + out_of_band)
    signal = parse_signal([samples / 2, samples], SAMPLE_RATE, unit=unit)
    assert compute_velocity_rms(signal) == pytest.approx(4, rel=2e-3)


def test_velocity_rms_slow_shaft_lowers_band_edge():
    velocities = [
        compute_velocity_rms(parse_signal(generate_sine(5), SAMPLE_RATE, unit="mm/s", rpm=rpm))
        for rpm in (300, 1500)
    ]
    assert velocities == pytest.approx([0.5**0.5, 0], abs=1e-3)


def test_velocity_rms_requires_minimum_sample_rate():
    signal = parse_signal(np.sin(2 * np.pi * 0.05 * np.arange(2000)), 2000, unit="mm/s")
    assert compute_velocity_rms(signal) == pytest.approx(0.5**0.5, rel=1e-3)
    assert compute_velocity_rms(replace(signal, sample_rate=1000.0)) is None


def test_velocity_rms_unusable_unit_or_short_capture_is_none():
    for samples, unit in ((NOISE, None), (NOISE, "mV"), (NOISE[:2048], "g")):
        assert compute_velocity_rms(parse_signal(samples, SAMPLE_RATE, unit=unit)) is None


@pytest.mark.parametrize(
    ("group", "support", "limits"),
    [
        (2, "rigid", (1.4, 2.8, 4.5)),
        (2, "flexible", (2.3, 4.5, 7.1)),
        (1, "rigid", (2.3, 4.5, 7.1)),
        (1, "flexible", (3.5, 7.1, 11.0)),
    ],
)
def test_iso_zone_value_at_limit_is_in_lower_zone(group, support, limits):
    zones = [classify_iso_zone(limit + step, group, support) for limit in limits for step in (0, 0.01)]
    assert zones == list("ABBCCD")


@pytest.mark.parametrize("amplitude", [20, 700, -700, 1e5])
def test_signal_quality_single_spike_is_not_clipping(amplitude):
    samples = np.random.default_rng(7).standard_normal(48_000)
    samples[777] = amplitude
    assert check_signal_quality(parse_signal(samples, 48_000)).state == "ok"


def test_velocity_rms_long_capture_does_not_retain_memory():
    compute_velocity_rms(parse_signal(NOISE, SAMPLE_RATE, unit="g"))  # triggers the lazy import
    signal = parse_signal(np.tile(NOISE, 20), 2000, unit="g")
    tracemalloc.start()
    compute_velocity_rms(signal)
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert retained_bytes < 100_000
