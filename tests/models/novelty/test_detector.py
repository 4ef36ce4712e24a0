from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis

from rotorwatch.models.methods.registry import METHODS
from rotorwatch.models.novelty.detector import NoveltyDetector, update_class_statistics
from rotorwatch.models.training.update import remove_class, update_model
from tests.support.tones import generate_resonance_signal, train_initial_model
from tests.support.training import diagnose_windows


def compute_novel_fraction(model, recording):
    """Return the fraction of a recording's windows flagged as novel, each diagnosed separately."""
    return np.mean([diagnosis.is_novel for diagnosis in diagnose_windows(model, recording)])


def build_novelty_statistics(*groups):
    state = {}
    for points, labels in groups:
        state = update_class_statistics(state, max(labels.max() + 1, len(state) // 2), points, labels)
    return state


def score_points(state, points, predicted_class=0):
    probabilities = np.eye(len(state) // 2, dtype=np.float32)[[predicted_class] * len(points)]
    return NoveltyDetector(state).compute_novelty_scores(points, probabilities)


@pytest.mark.parametrize("method", METHODS)
def test_novelty_any_method_flags_only_untrained_signals(method):
    model = train_initial_model(
        generate_resonance_signal("a", 600, 0), generate_resonance_signal("b", 3000, 0), method=method
    ).model
    assert compute_novel_fraction(model, generate_resonance_signal("a", 600, 1)) == 0
    assert compute_novel_fraction(model, generate_resonance_signal("b", 3000, 1, gain=1.3)) < 0.05
    assert compute_novel_fraction(model, generate_resonance_signal("c", 1800, 1)) == 1
    scaled_recordings = [generate_resonance_signal("a", 600, 1, gain=gain) for gain in (1e-3, 1e3)]
    assert [compute_novel_fraction(model, recording) for recording in scaled_recordings] == [1, 1]


def test_novelty_follows_class_addition_and_removal():
    model = train_initial_model(
        generate_resonance_signal("a", 600, 0), generate_resonance_signal("b", 3000, 0)
    ).model
    model = remove_class(update_model(model, [generate_resonance_signal("c", 1800, 0)]).model, "b").model
    recordings = [generate_resonance_signal("?", frequency_hz, 1) for frequency_hz in (600, 3000, 1800)]
    assert [compute_novel_fraction(model, recording) for recording in recordings] == [0, 1, 0]


@pytest.mark.parametrize("window_count", [1, 2, 4])
def test_novelty_few_training_windows_separates_known_from_novel(window_count):
    model = train_initial_model(generate_resonance_signal("a", 600, 0, window_count)).model
    assert compute_novel_fraction(model, generate_resonance_signal("a", 600, 1)) <= 0.1
    assert (
        compute_novel_fraction(model, generate_resonance_signal("b", 3000, 1))
        == compute_novel_fraction(model, generate_resonance_signal("a", 600, 1, gain=1e3))
        == 1
    )


def test_novelty_imbalanced_update_accepts_new_operating_condition():
    model = train_initial_model(generate_resonance_signal("a", 600, 0, 3000)).model
    assert compute_novel_fraction(model, generate_resonance_signal("a", 1400, 1, gain=3)) == 1
    model = update_model(model, [generate_resonance_signal("a", 1400, 0, 12, gain=3)]).model
    assert compute_novel_fraction(model, generate_resonance_signal("a", 1400, 1, gain=3)) <= 0.1
    assert compute_novel_fraction(model, generate_resonance_signal("b", 3000, 1)) == 1


def test_novelty_dc_offset_is_not_flagged():
    model = train_initial_model(generate_resonance_signal("a", 600, 0)).model
    test_recording = generate_resonance_signal("a", 600, 1)
    offset_signal = replace(test_recording.signal, samples=test_recording.signal.samples + 99)
    assert compute_novel_fraction(model, replace(test_recording, signal=offset_signal)) == 0


def test_novelty_statistics_have_fixed_size_and_are_order_independent():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(3000, 71)).round(3).clip(-2).astype(np.float32), np.arange(3000) % 3
    batch_state = build_novelty_statistics((points, labels))
    incremental_state = build_novelty_statistics(
        *((points[rows], labels[rows]) for rows in np.split(rng.permutation(3000), 10))
    )
    small_state = build_novelty_statistics((points[:3], labels[:3]))
    for name, tensor in batch_state.items():
        np.testing.assert_allclose(incremental_state[name], tensor, atol=1e-9)
        assert small_state[name].shape == tensor.shape


def test_novelty_score_any_predicted_class_is_min_mahalanobis_distance():
    rng = np.random.default_rng(0)
    clusters = [
        (rng.normal(size=(200, 35)) @ rng.normal(0, 0.02, (35, 35)) + c / 4).astype("f4") for c in range(3)
    ]
    state = build_novelty_statistics((np.concatenate(clusters), np.arange(600) // 200))
    query_points = (rng.normal(0, 0.3, (20, 35)) + rng.uniform(0, 0.5, (20, 1))).astype("f4")
    precision_matrices = [
        np.linalg.inv(np.cov(cluster.T) + 0.4**2 * (1 + 4 / 200) * np.eye(35)) for cluster in clusters
    ]
    distances = [
        [mahalanobis(p, c.mean(axis=0), i) for c, i in zip(clusters, precision_matrices, strict=True)]
        for p in query_points
    ]
    for predicted_class in range(3):
        expected = np.min(distances, axis=1) / (1.3 * 35) ** 0.5
        np.testing.assert_allclose(score_points(state, query_points, predicted_class), expected, rtol=1e-3)


@pytest.mark.parametrize("feature_count", [1, 4, 35, 280])
def test_novelty_high_variance_class_accepts_inliers_at_any_dimension(feature_count):
    points = np.random.default_rng(0).normal(0, 1.5, (2500, feature_count)).astype(np.float32)
    state = build_novelty_statistics((points[:500], np.zeros(500, dtype=np.int64)))
    assert (score_points(state, points[500:]) > 1).mean() < 0.01


def test_novelty_score_feature_count_mismatch_raises():
    state = build_novelty_statistics((np.ones((3, 35), np.float32), np.zeros(3, dtype=np.int64)))
    with pytest.raises(ValueError, match="does not fit"):
        score_points(state, np.ones((1, 70), np.float32))
