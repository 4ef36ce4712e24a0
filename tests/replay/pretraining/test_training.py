from itertools import islice

import numpy as np

from rotorwatch.models.artifacts.builtin import read_builtin_model
from rotorwatch.models.inference.loading import load_model
from rotorwatch.replay.pretraining.examples import (
    CLASSES,
    TEST_SPLIT,
    TRAINING_SPLIT,
    VALIDATION_SPLIT,
    generate_examples,
)
from rotorwatch.replay.pretraining.training import (
    PretrainingConfig,
    build_builtin_model,
    fit_builtin_model,
    simulate_examples,
)


def test_pretraining_small_config_builds_complete_reproducible_model():
    config = PretrainingConfig(example_count=200, epoch_count=1, seed=1, max_window_samples=70_000)
    model_bytes = build_builtin_model(config)
    model = load_model(model_bytes)
    assert (model.classes, sum(model.recording_counts), len(model.exemplars)) == (CLASSES, 200, 100)
    rebuilt_model = load_model(
        fit_builtin_model(
            config, simulate_examples(TRAINING_SPLIT, 1, 200), simulate_examples(VALIDATION_SPLIT, 1, 8)
        )
    )
    assert all(np.array_equal(model.state[name], rebuilt_model.state[name]) for name in model.state)


def test_pretraining_splits_share_no_machine():
    speeds = [
        e.recording.signal.rpm
        for p in (TRAINING_SPLIT, VALIDATION_SPLIT, TEST_SPLIT)
        for e in islice(generate_examples(p, 0), 10)
    ]
    assert len(set(speeds)) == 30


def test_builtin_model_matches_current_simulator_and_config():
    """If this fails, the simulator or the order input has changed: run `rotorwatch build-fault` again."""
    model = load_model(read_builtin_model())
    assert sum(model.recording_counts) == PretrainingConfig.example_count
    recordings = (example.recording for example in generate_examples(TRAINING_SPLIT, PretrainingConfig.seed))
    expected_exemplar = next(
        window for window in recordings if window.signal.samples.size <= PretrainingConfig.max_window_samples
    )
    builtin_exemplar = next(window for window in model.exemplars if window.label == expected_exemplar.label)
    np.testing.assert_allclose(
        builtin_exemplar.signal.samples,
        expected_exemplar.signal.samples,
        atol=0.01 * expected_exemplar.signal.samples.std(),
        rtol=0.01,
    )
