import numpy as np
import pytest
import torch
from scipy import signal, stats

from benchmarks import feature_loop
from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.errors import IncompatibleSignalError
from rotorwatch.models.features.sets import (
    extract_features,
)
from rotorwatch.models.frontends.base import encode_signals
from rotorwatch.models.methods.registry import create_learner
from rotorwatch.models.signals.signal import Signal

FEATURE_SETS = ["92", "23", "log", "log-shape"]


def generate_windows(channel_count, length, window_count=5):
    """Generate skewed, offset, correlated channels of unequal level, so that no two features coincide."""
    generator = np.random.default_rng(channel_count * length)
    x = generator.gamma(3, size=(window_count, channel_count, length))
    x += generator.normal(size=(window_count, 1, length))
    x += 2 * np.sin(0.7 * np.arange(length)) - 2.5
    return (x * generator.uniform(0.5, 3, (window_count, channel_count, 1))).astype(np.float32)


@pytest.mark.parametrize(("channel_count", "length"), [(1, 64), (2, 4096), (3, 2048), (5, 1001)])
@pytest.mark.parametrize(
    ("name", "oracle"),
    [("92", feature_loop.compute_enhanced92_features), ("23", feature_loop.compute_bearing23_features)],
)
def test_paper_features_match_scipy_reference(name, oracle, channel_count, length):
    x = generate_windows(channel_count, length)
    expected = [oracle(window) for window in x.astype(np.float64)]
    np.testing.assert_allclose(extract_features(name, x), expected, rtol=2e-4, atol=1e-5)


def test_paper_feature_sets_have_published_sizes():
    assert extract_features("92", generate_windows(3, 2048)).shape == (5, 92)
    two_channel_features = extract_features("23", generate_windows(2, 4096))
    assert two_channel_features.shape == (5, 23)
    assert not two_channel_features[:, 10:15].any()


@pytest.mark.parametrize("length", [64, 128, 960, 2048, 65_536])
def test_log_features_match_scipy(length):
    x = generate_windows(2, length)
    centered = signal.detrend(x.astype(np.float64), type="constant")
    power = np.abs(np.fft.rfft(centered * signal.windows.hann(length))[..., 1:]) ** 2
    bands = power.reshape(5, 2, 32, -1).sum(-1) / power.sum(-1, keepdims=True) + 1e-8
    rms = centered.std(-1)
    amplitude_features = np.stack(
        [rms, stats.kurtosis(centered, -1, fisher=False), np.abs(centered).max(-1) / rms], -1
    )
    shape_features = np.stack(
        [np.arcsinh(stats.skew(centered, -1)), np.log(rms / np.abs(centered).mean(-1))], -1
    )
    expected = np.hstack(
        [
            np.log(np.concatenate([amplitude_features, bands], -1)).reshape(5, -1),
            shape_features.reshape(5, -1),
        ]
    )
    np.testing.assert_allclose(extract_features("log-shape", x), expected, atol=1e-4)
    np.testing.assert_allclose(extract_features("log", x), expected[:, :70], atol=1e-4)


def test_log_features_gain_shifts_only_level_and_offset_has_no_effect():
    x = generate_windows(1, 512)
    difference = extract_features("log-shape", x * np.float32(1e9)) - extract_features("log-shape", x)
    np.testing.assert_allclose(difference, np.tile([np.log(1e9)] + [0] * 36, (5, 1)), atol=1e-4)
    np.testing.assert_allclose(
        extract_features("log-shape", x + 50), extract_features("log-shape", x), atol=1e-3
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FEATURE_SETS)
@pytest.mark.parametrize("length", [250, 256])
def test_extract_features_extreme_windows_are_finite(name, length):
    x = generate_windows(3, length, window_count=1)
    x /= np.abs(x).max()
    spike, one_flat_channel = np.zeros_like(x), x * np.float32([[1e12], [0], [1e-30]])
    spike[..., 7] = 1e12
    extremes = np.concatenate(
        [0 * x, 0 * x + 0.1, 0 * x - 1e12, 1e-42 * x, 1e-20 * x, 1e12 * x, spike, one_flat_channel]
    )
    assert np.isfinite(extract_features(name, extremes.astype(np.float32))).all()


@pytest.mark.parametrize("name", FEATURE_SETS)
def test_extract_features_torch_matches_numpy(name):
    for channel_count, length in ((1, 500), (3, 500), (3, 512)):
        x = generate_windows(channel_count, length)
        np.testing.assert_allclose(
            extract_features(name, torch.from_numpy(x)), extract_features(name, x), rtol=2e-4, atol=1e-4
        )


def test_log_feature_kernels_flat_and_pure_tone_windows_match_torch():
    tone = np.sin(0.3 * np.arange(512))
    x = np.array([[0 * tone, 0 * tone + 0.1, tone, 1e12 * tone, 1e-20 * tone]], dtype=np.float32)
    np.testing.assert_allclose(
        extract_features("log-shape", x), extract_features("log-shape", torch.from_numpy(x)), atol=1e-3
    )


@pytest.mark.parametrize("method", ["asbr", "asbr-ridge"])
@pytest.mark.parametrize(("level", "baseline"), [(1, 1e-30), (1e9, 1e-6), (0, 1e-60)])
def test_preprocess_near_zero_baseline_raises(method, level, baseline):
    learner = create_learner(ModelSpec(method, 8000, 512, 2, relative=True))
    capture = Signal(generate_windows(2, 512)[0] * np.float32(level), 8000, baseline=(1.0, baseline))
    with pytest.raises(IncompatibleSignalError, match=r"baseline of channel 1 .* too small"):
        learner.frontend.preprocess_signal(capture)
    window = learner.frontend.preprocess_signal(capture.replace_baseline((9.0, 9.0)))
    assert np.isfinite(encode_signals(learner.frontend, [window])[0]).all()


@pytest.mark.parametrize("method", ["asbr", "asbr-ridge"])
def test_learner_novelty_features_match_shared_implementation(method):
    x = generate_windows(2, 512)
    learner = create_learner(ModelSpec(method, 8000, 512, 2))
    signals = [Signal(window, 8000) for window in x]
    np.testing.assert_array_equal(
        encode_signals(learner.frontend, signals)[1],
        extract_features("log", x),
    )
