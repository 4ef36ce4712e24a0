from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from rotorwatch.models.artifacts.serialization import serialize_model
from rotorwatch.models.errors import ModelFileError
from rotorwatch.models.features.sets import extract_features
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.methods.ridge import heads, kernel, statistics
from rotorwatch.models.methods.ridge.cosine import compute_shifted_cosine
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.spec_resolution import SpecOverrides
from rotorwatch.models.training.update import remove_class, update_model
from tests.support.tones import WINDOW_LENGTH, generate_resonance_signal
from tests.support.training import (
    compute_recalls,
    diagnose_windows,
    predict_probabilities,
    train_incrementally,
)

RIDGE_OVERRIDES = SpecOverrides(method="asbr-ridge", window=WINDOW_LENGTH, budget=6)
# Close enough together that the probabilities are not all 0 or 1, and of unequal sizes.
RECORDINGS = [
    generate_resonance_signal(label, frequency_hz, seed, window_count=count)
    for label, frequency_hz, count in (("a", 1000, 40), ("b", 1030, 9), ("c", 1060, 21))
    for seed in range(3)
]
TEST_RECORDING = generate_resonance_signal("b", 1030, 99)


@pytest.fixture(scope="module")
def joint_model():
    return train_incrementally(RIDGE_OVERRIDES, RECORDINGS)


@pytest.mark.parametrize("seed", range(4))
def test_incremental_training_any_order_and_split_equals_joint_training(joint_model, seed):
    generator = np.random.default_rng(seed)
    split_indices = np.sort(generator.choice(np.arange(1, 9), 2 * seed + 2, replace=False))
    updates = [
        [RECORDINGS[i] for i in indices] for indices in np.split(generator.permutation(9), split_indices)
    ]
    expected = predict_probabilities(joint_model, TEST_RECORDING)
    assert 0.05 < np.median(expected.max(axis=1)) < 0.99
    np.testing.assert_allclose(
        predict_probabilities(train_incrementally(RIDGE_OVERRIDES, *updates), TEST_RECORDING),
        expected,
        atol=1e-5,
    )


def test_remove_class_equals_training_without_class():
    mislabeled_model = train_incrementally(
        RIDGE_OVERRIDES,
        [generate_resonance_signal("mislabeled", 1010, 5)],
        RECORDINGS[:4],
        [generate_resonance_signal("mislabeled", 900, 6)],
        RECORDINGS[4:],
    )
    actual_model = remove_class(mislabeled_model, "mislabeled").model
    expected_model = train_incrementally(RIDGE_OVERRIDES, RECORDINGS[:4], RECORDINGS[4:])
    assert actual_model.state.keys() == expected_model.state.keys()
    assert all(
        np.array_equal(actual_model.state[name], tensor) for name, tensor in expected_model.state.items()
    )


def test_update_changes_only_updated_class_statistics_and_weights(joint_model):
    updated_model = update_model(joint_model, [generate_resonance_signal("b", 1030, 7)]).model
    changed_names = {
        name
        for name, tensor in joint_model.state.items()
        if not np.array_equal(updated_model.state[name], tensor)
    }
    assert changed_names == {"class/1/fourier", "class/1/linear", "weights/fourier", "weights/linear"}


@pytest.mark.parametrize(
    "corrupt_phases", [lambda p: np.tile(p, 2), lambda p: p[None], lambda p: p.astype(np.float16)]
)
def test_load_model_invalid_phases_tensor_raises(joint_model, corrupt_phases):
    corrupted_model = replace(
        joint_model, state={**joint_model.state, "phases": corrupt_phases(joint_model.state["phases"])}
    )
    with pytest.raises(ModelFileError, match="random features do not fit"):
        load_model(serialize_model(corrupted_model))


@pytest.mark.parametrize("channel_count", [1, 32])
def test_class_statistics_size_is_at_most_two_megabytes(channel_count):
    feature_maps = kernel.sample_feature_maps(kernel.KERNELS["fine"], 37 * channel_count, 0)
    class_statistics = statistics.compute_gram_statistics(
        feature_maps, np.ones((3, 37 * channel_count), np.float32), "cpu"
    )
    assert class_statistics.fourier.nbytes + class_statistics.linear.nbytes <= 2_000_000


@pytest.fixture(scope="module")
def accumulated_statistics():
    class_features = [
        extract_features("log-shape", r.signal.samples.reshape(-1, 1, WINDOW_LENGTH)) for r in RECORDINGS[::3]
    ]
    feature_maps = kernel.sample_feature_maps(kernel.KERNELS["fine"], 37, 0)
    return (
        feature_maps,
        class_features,
        [statistics.compute_gram_statistics(feature_maps, features, "cpu") for features in class_features],
    )


def test_kernel_head_matches_class_balanced_sklearn_ridge(accumulated_statistics):
    feature_maps, class_features, class_statistics = accumulated_statistics
    moments = statistics.compute_balanced_moments([statistic.fourier for statistic in class_statistics])
    all_features = np.concatenate(class_features).astype(np.float64)
    fourier_features = kernel.compute_fourier_features(feature_maps, all_features)[:, :-1]
    fourier_features = (
        np.round(fourier_features * statistics.QUANTIZATION_SCALE) / statistics.QUANTIZATION_SCALE
    )
    labels = np.repeat(range(3), [len(features) for features in class_features])
    alpha = (0.01 + heads._KERNEL_PRIOR / moments.effective_window_count) * fourier_features.shape[1] / 2
    oracle = Ridge(alpha).fit(
        fourier_features, np.eye(3)[labels], sample_weight=1 / (3 * np.bincount(labels)[labels])
    )
    expected = np.vstack([oracle.coef_.T, oracle.intercept_])
    weights = heads.solve_kernel_ridge(moments, 0.01)
    np.testing.assert_allclose(
        weights / np.linalg.norm(weights), expected / np.linalg.norm(expected), atol=1e-8
    )


def test_discriminant_head_ranks_by_mahalanobis_distance(accumulated_statistics):
    feature_maps, class_features, class_statistics = accumulated_statistics
    moments = statistics.compute_balanced_moments([statistic.linear for statistic in class_statistics])
    regularization = heads._MIN_VARIANCE + heads._DISCRIMINANT_PRIOR * 37 / moments.effective_window_count
    precision = np.linalg.inv(
        np.mean([np.cov(features.T, bias=True) for features in class_features], axis=0)
        + regularization * np.eye(37)
    )
    x = class_features[0].astype(np.float64)
    offsets = x[:, None] - np.array([features.mean(axis=0, dtype=np.float64) for features in class_features])
    expected = -0.5 * heads._DISCRIMINANT_GAIN * np.einsum("nci,ij,ncj->nc", offsets, precision, offsets)
    np.testing.assert_allclose(
        np.diff(kernel.compute_linear_features(feature_maps, x) @ heads.solve_linear_discriminant(moments)),
        np.diff(expected),
        atol=1e-6,
    )


def test_fourier_statistics_any_window_grouping_sum_exactly(accumulated_statistics):
    feature_maps, class_features, _ = accumulated_statistics
    # Nearly equal windows give the largest sums.
    features = class_features[0][0] + np.random.default_rng(0).normal(0, 1e-3, (3000, 37)).astype(np.float32)
    batch_statistics = statistics.compute_gram_statistics(feature_maps, features, "cpu")
    summed_statistics = statistics.compute_gram_statistics(feature_maps, features[:77], "cpu")
    summed_statistics += statistics.compute_gram_statistics(feature_maps, features[77:], "cpu")
    np.testing.assert_array_equal(summed_statistics.fourier, batch_statistics.fourier)
    assert batch_statistics.fourier[-1] == 3000


def test_cosine_kernel_matches_numpy():
    angles, phases = np.random.default_rng(0).normal(0, 100, (50, 37)), np.linspace(0, 7, 37)
    np.testing.assert_allclose(
        compute_shifted_cosine(angles.copy(), phases), np.cos(angles + phases), atol=1e-12
    )


def test_class_statistics_torch_matches_numpy(accumulated_statistics):
    feature_maps, class_features, class_statistics = accumulated_statistics
    torch_statistics = statistics.compute_gram_statistics_with_backend(
        torch, feature_maps, class_features[0], "cpu"
    )
    np.testing.assert_allclose(torch_statistics.fourier, class_statistics[0].fourier, atol=1e-9)
    np.testing.assert_allclose(torch_statistics.linear, class_statistics[0].linear, atol=1e-9)


def test_confidence_is_high_for_distinct_and_low_for_identical_classes():
    def compute_mean_confidence(frequency_hz):
        model = train_incrementally(
            RIDGE_OVERRIDES,
            [
                generate_resonance_signal("a", 1000, 0, window_count=80),
                generate_resonance_signal("b", frequency_hz, 1, window_count=80),
            ],
        )
        return np.mean(
            [
                diagnosis.confidence
                for diagnosis in diagnose_windows(model, generate_resonance_signal("a", 1000, 2))
            ]
        )

    assert compute_mean_confidence(2000) > 0.99
    assert compute_mean_confidence(1000) < 0.68


def test_relative_model_generalizes_to_sensor_with_higher_baseline():
    def generate_stage_recording(label, rms_ratio, baseline_rms, frequency_hz):
        signal = generate_resonance_signal(label, frequency_hz, int(rms_ratio)).signal
        samples = signal.samples * np.float32(rms_ratio * baseline_rms / signal.samples.std())
        return Recording(label, replace(signal, samples=samples, baseline=(baseline_rms,)))

    rms_ratios = {"normal": 1, "slight": 3, "severe": 9}
    model = train_incrementally(
        replace(RIDGE_OVERRIDES, relative=True),
        *([generate_stage_recording(*item, 0.5, 1000)] for item in rms_ratios.items()),
    )
    assert model.spec.options == {"kernel": "level"}
    test_recordings = [generate_stage_recording(*item, 40.0, 2500) for item in rms_ratios.items()]
    assert min(compute_recalls(model, test_recordings).values()) == 1
    out_of_range_recordings = [
        generate_stage_recording("severe", rms_ratio, 40.0, 2500) for rms_ratio in (15, 30, 100, 1000)
    ]
    out_of_range_recordings.append(generate_stage_recording("normal", 0.3, 40.0, 2500))
    assert min(compute_recalls(model, out_of_range_recordings).values()) == 1
