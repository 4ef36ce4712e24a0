from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import hilbert

from rotorwatch.models.errors import IncompatibleSignalError
from rotorwatch.models.frontends.base import encode_signals, split_windows
from rotorwatch.models.frontends.orders import OrderFrontend
from rotorwatch.models.machines.bearings import parse_bearing
from rotorwatch.models.orders.envelopes import compute_envelope_spectra
from rotorwatch.models.orders.planning import POINTS_PER_BIN, plan_envelopes
from rotorwatch.models.orders.windowing import MIN_REVOLUTIONS, compute_min_sample_rate
from rotorwatch.models.signals.signal import parse_signal
from tests.support.impacts import BPFO, build_6205_signal, generate_impact_signal

FRONTEND = OrderFrontend()
NOISE = np.random.default_rng(0).standard_normal(25_600)


def encode_windows(windows):
    return encode_signals(FRONTEND, windows)[0]


def compute_spectra(samples):
    plan = plan_envelopes(1, len(samples), 25_600, 700)
    (power,), (noise_floor,), _ = compute_envelope_spectra(
        plan.shape, np.float32([[samples]]), plan.row[None]
    )
    return plan, power[:-1].T, noise_floor[:, :-1]


@pytest.mark.parametrize(
    ("signal", "expected_message"),
    [
        (parse_signal(NOISE, 25_600), "needs rpm .* and bearing"),
        (parse_signal(NOISE, 25_600, rpm=1500), "needs bearing"),
        (parse_signal(NOISE, 25_600, bearing="6205"), r"needs rpm \([^)]*\)\.$"),
        (build_6205_signal(NOISE, rpm=0), "rotating shaft"),
        (build_6205_signal(NOISE, rpm=120), "2 revolutions at 120 rpm. The model needs 102400 samples"),
        (build_6205_signal(NOISE[:2048], 12_000, 1797), "too short"),
        (build_6205_signal(NOISE, 1000), "needs 2000 Hz"),
        (build_6205_signal(NOISE, 4000, 12_000), "needs 8665 Hz"),
    ],
)
def test_preprocess_incompatible_signal_reports_requirement(signal, expected_message):
    with pytest.raises(IncompatibleSignalError, match=expected_message):
        FRONTEND.preprocess_signal(signal)


@pytest.mark.parametrize(
    ("rpm", "duration_seconds", "window_count"),
    [(1500, 0.4, 1), (2100, 1.28, 1), (1800, 60, 60), (120, 60, 5), (12_000, 1, 3)],
)
def test_split_windows_covers_capture_and_is_idempotent(rpm, duration_seconds, window_count):
    signal = build_6205_signal(np.zeros(round(10_000 * duration_seconds)), 10_000, rpm)
    windows = split_windows(FRONTEND, FRONTEND.preprocess_signal(signal))
    assert len(windows) == window_count
    assert signal.length - window_count * windows[0].length < window_count
    assert FRONTEND.get_window_length(windows[0]) == windows[0].length


def test_encode_mixed_batch_matches_single_windows():
    windows = [
        build_6205_signal(NOISE),
        build_6205_signal(NOISE[:6000], 5000, 900),
        build_6205_signal(NOISE.reshape(2, -1), 12_000),
    ]
    batch = encode_windows(windows)
    assert batch.shape == (3, *FRONTEND.input_shape)
    assert batch.dtype == np.float32
    np.testing.assert_array_equal(batch, [encode_windows([window])[0] for window in windows])


@pytest.mark.parametrize(("gain", "offset"), [(2.0**-60, 0), (2.0**30, 0), (-1, 0), (1, 64)])
def test_encode_is_invariant_to_gain_and_offset(gain, offset):
    samples = np.round(generate_impact_signal(25 * BPFO) * 1024) / 1024
    original_features, scaled_features = encode_windows(
        [build_6205_signal(samples), build_6205_signal(gain * samples + offset)]
    )
    np.testing.assert_allclose(scaled_features, original_features, atol=0.01)


def test_modulation_depth_matches_hilbert_envelope():
    time = np.arange(25_600) / 25_600
    samples = NOISE * (1 + 0.3 * np.cos(2 * np.pi * 90 * time))
    envelope = np.abs(hilbert(samples))
    expected = 2 * np.abs(np.fft.rfft(envelope / envelope.mean(), norm="forward"))[90]
    plan, power, noise_floor = compute_spectra(samples)
    widest_band_index = np.argmax([np.ptp(plan.get_band_edges(band)[1:]) for band in range(len(power))])
    modulation_depths = np.sqrt(power[widest_band_index] * noise_floor[widest_band_index])
    assert modulation_depths.argmax() / POINTS_PER_BIN == pytest.approx(90, abs=0.3)
    assert modulation_depths.max() == pytest.approx(expected, rel=0.2)


def test_envelope_spectrum_colored_noise_is_normalized_to_noise_floor():
    for samples in (NOISE, np.cumsum(NOISE), NOISE + 1000 * np.sin(0.3 * np.arange(25_600))):
        power = compute_spectra(samples)[1]
        assert np.median(power) == pytest.approx(np.log(2), abs=0.08)


def test_encode_any_accepted_signal_gives_bounded_feature_map():
    rng = np.random.default_rng(1)
    bearings = ["6203", "ZA2115", "bpfi=2.3,bpfo=0.7", "bpfi=40.5,bpfo=39.5", "bpfi=7,bpfo=7,bsf=0.3"]
    sample_generators = (np.zeros, np.ones, np.arange, lambda n: np.eye(1, n, n // 2)[0], rng.standard_normal)
    encoded_count = 0
    while encoded_count < 60:
        sample_rate, rpm, length = np.exp(rng.uniform(np.log([2e3, 5, 1024]), np.log([1e6, 2e5, 6e4])))
        signal = build_6205_signal(sample_generators[rng.integers(5)](int(length)), sample_rate, rpm)
        signal = replace(signal, bearing=parse_bearing(bearings[rng.integers(5)]))
        if (
            sample_rate >= compute_min_sample_rate(rpm, signal.bearing)
            and signal.duration_seconds * rpm / 60 > MIN_REVOLUTIONS
        ):
            inputs = encode_windows(split_windows(FRONTEND, signal)[:1])
            assert np.abs(inputs).max() <= 1.5
            encoded_count += 1
