import numpy as np
import pytest

from rotorwatch.models.signals.signal import Recording, parse_signal
from rotorwatch.models.training.regression_check import PairedPredictions, find_regressions
from rotorwatch.models.training.update import update_model
from rotorwatch.replay.datasets import stages
from tests.support.tones import generate_resonance_signal, train_initial_model


def create_paired_predictions(window_count, error_count):
    probabilities_after = np.array(
        [[0.0, 1.0]] * error_count + [[1.0, 0.0]] * (window_count - error_count), dtype=np.float32
    ).reshape(-1, 2)
    return PairedPredictions(
        np.zeros(window_count, dtype=np.int64), np.ones((window_count, 1), np.float32), probabilities_after
    )


def run_regression_check(validation_counts, exemplar_counts=(0, 0), duplicate_classes=None):
    return find_regressions(
        ("old", "new"),
        create_paired_predictions(*validation_counts),
        create_paired_predictions(*exemplar_counts),
        duplicate_classes or {},
    )


@pytest.mark.parametrize(("window_count", "max_error_count"), [(1, 1), (2, 2), (3, 2), (7, 4), (32, 15)])
def test_regression_check_requires_statistically_significant_loss(window_count, max_error_count):
    accepted = [count for count in range(window_count + 1) if not run_regression_check((window_count, count))]
    assert accepted == list(range(max_error_count + 1))


def test_regression_message_reports_class_and_recall_loss():
    (regression,) = run_regression_check((20, 15))
    assert (
        str(regression)
        == "Recall of 'old' would fall by 75 points, from 100% to 25%, on 20 held-out windows."
    )


def test_regression_check_exemplars_confirm_but_do_not_override_validation():
    (regression,) = run_regression_check((1, 1), (20, 18))
    assert (regression.after, regression.window_count, regression.is_held_out) == (0, 1, True)
    assert run_regression_check((20, 15), (50, 0))
    assert not run_regression_check((20, 0), (50, 50))


def test_regression_on_exemplars_is_not_reported_as_held_out():
    (regression,) = run_regression_check((0, 0), (20, 18))
    assert not regression.is_held_out
    assert "held-out" not in str(regression)


def test_regression_check_duplicate_class_flags_smaller_loss():
    assert not run_regression_check((32, 9))
    assert run_regression_check((32, 9), duplicate_classes={0: 1})[0].duplicate_label == "new"


@pytest.mark.parametrize(("window_count", "max_error_count"), [(3, 1), (7, 1), (32, 5)])
def test_regression_check_duplicate_class_requires_fewer_errors(window_count, max_error_count):
    accepted_error_counts = [
        error_count
        for error_count in range(window_count + 1)
        if not run_regression_check((window_count, error_count), duplicate_classes={0: 1})
    ]
    assert accepted_error_counts == list(range(max_error_count + 1))


@pytest.mark.parametrize("seed", range(5))
def test_update_short_mislabeled_recording_reports_duplicate_class(seed):
    model = train_initial_model(
        generate_resonance_signal("healthy", 500, 10 * seed), generate_resonance_signal("worn", 1500, 0)
    ).model
    regressions = update_model(model, [generate_resonance_signal("loose", 500, seed + 1)]).regressions
    assert [regression.duplicate_label for regression in regressions] == ["loose"]


@pytest.mark.parametrize("method", ["asbr-ridge", "asbr"])
def test_update_healthy_recordings_with_new_label_reports_regression(method):
    model = train_initial_model(
        generate_resonance_signal("healthy", 600, 0, 150),
        generate_resonance_signal("worn", 3000, 0, 150),
        method=method,
    ).model
    assert not update_model(model, [generate_resonance_signal("cracked", 1800, 0, 150)]).regressions
    for seed in (0, 1):  # the identical recording, then a different one
        (regression,) = update_model(
            model, [generate_resonance_signal("cracked", 600, seed, 150)]
        ).regressions
        assert (regression.label, regression.duplicate_label, regression.before) == ("healthy", "cracked", 1)


def test_regression_check_new_window_gains_do_not_mask_old_window_losses():
    model = train_initial_model(
        generate_resonance_signal("a", 600, 0, 80), generate_resonance_signal("b", 3000, 0, 80)
    ).model
    update_result = update_model(
        model, [generate_resonance_signal("a", 2900, 1, 2000), generate_resonance_signal("b", 600, 1, 2000)]
    )
    assert update_result.recall["a"].after >= update_result.recall["a"].before - 0.2
    assert [regression.label for regression in update_result.regressions] == ["a", "b"]


@pytest.mark.parametrize("method", ["asbr-ridge", "asbr"])
def test_update_adjacent_wear_stages_reports_no_regression(data_directory, method):
    signals = [
        parse_signal(c.T / 512, 25_600) for c in np.load(data_directory / "xjtu" / "Bearing1_1.npz")["counts"]
    ]
    labels = stages.compute_stage_labels([stages.compute_pooled_rms(signal.samples) for signal in signals])
    updates = [
        [Recording(stage, signal) for label, signal in zip(labels, signals, strict=True) if label == stage]
        for stage in stages.STAGES
    ]
    update_result = train_initial_model(*updates[0], method=method, window=2048)
    for update in updates[1:]:
        update_result = update_model(update_result.model, update)
        assert not update_result.regressions
