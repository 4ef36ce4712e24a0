from dataclasses import replace

import numpy as np
import pytest

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.spec_resolution import SpecOverrides, resolve_spec
from rotorwatch.models.training.update import remove_class, update_model
from tests.support.tones import generate_resonance_signal
from tests.support.training import diagnose_windows

CLASS_FREQUENCIES_HZ = {"low": 500, "middle": 1500, "high": 3000}


def generate_class_recordings(*labels, seed=0, window_count=20, gain=1.0, offset=0.0):
    base_recordings = [
        generate_resonance_signal(label, CLASS_FREQUENCIES_HZ[label], seed, window_count, gain)
        for label in labels
    ]
    return [
        Recording(r.label, replace(r.signal, samples=r.signal.samples + np.float32(offset)))
        for r in base_recordings
    ]


def train_kacformer(training_recordings, window=512, **options):
    overrides = SpecOverrides(method="kacformer", window=window, options={"epochs": 4} | options)
    return update_model(Model(resolve_spec(overrides, training_recordings)), training_recordings).model


def compute_min_recall(model, test_recordings):
    return min(
        np.mean([diagnosis.label == r.label for diagnosis in diagnose_windows(model, r)])
        for r in test_recordings
    )


@pytest.fixture(scope="module")
def model():
    return train_kacformer(generate_class_recordings("low", "middle"))


def test_update_new_class_retains_old_classes_and_input_gain(model):
    updated_model = update_model(model, generate_class_recordings("high", gain=3)).model
    assert (
        compute_min_recall(
            updated_model,
            generate_class_recordings("low", "middle", seed=1)
            + generate_class_recordings("high", seed=1, gain=3),
        )
        >= 0.9
    )
    assert updated_model.state["gain"] == model.state["gain"]
    assert len(updated_model.exemplars) <= updated_model.spec.budget


def test_update_new_bearing_retains_old_bearing(model):
    """The new bearing's `low` resonance is closer to the old bearing's `middle` than to its `low`."""
    test_recording = generate_resonance_signal("low", 1150, 1, 20)
    assert compute_min_recall(model, [test_recording]) < 0.5
    updated_model = update_model(model, [generate_resonance_signal("low", 1150, 0, 20)]).model
    assert (
        compute_min_recall(
            updated_model, [test_recording, *generate_class_recordings("low", "middle", seed=1)]
        )
        >= 0.9
    )


def test_update_single_class_model_learns_second_class():
    one_class_model = train_kacformer(generate_class_recordings("low"))
    assert {
        diagnosis.probabilities[0]
        for diagnosis in diagnose_windows(one_class_model, generate_class_recordings("high")[0])
    } == {1.0}
    assert (
        compute_min_recall(
            update_model(one_class_model, generate_class_recordings("high")).model,
            generate_class_recordings("low", "high", seed=1),
        )
        >= 0.9
    )


def test_training_two_windows_per_class_without_validation_generalizes():
    few_shot_model = train_kacformer(generate_class_recordings("low", "high", window_count=2))
    assert not few_shot_model.validation
    assert compute_min_recall(few_shot_model, generate_class_recordings("low", "high", seed=1)) >= 0.9


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1e4, 2e6)])
def test_training_is_invariant_to_gain_and_offset(model, gain, offset):
    scaled_model = train_kacformer(generate_class_recordings("low", "middle", gain=gain, offset=offset))
    assert scaled_model.state["gain"] * gain == pytest.approx(model.state["gain"], rel=1e-3)
    assert (
        compute_min_recall(
            scaled_model, generate_class_recordings("low", "middle", seed=1, gain=gain, offset=-offset)
        )
        >= 0.9
    )


def test_training_with_flat_channel_preserves_recall():
    def generate_flat_channel_recordings(seed):
        return [
            Recording(r.label, replace(r.signal, samples=np.pad(r.signal.samples, [(1, 0), (0, 0)])))
            for r in generate_class_recordings("low", "high", seed=seed)
        ]

    assert (
        compute_min_recall(
            train_kacformer(generate_flat_channel_recordings(0)), generate_flat_channel_recordings(1)
        )
        >= 0.9
    )


def test_remove_class_preserves_odds_of_remaining_classes():
    three_class_model = train_kacformer(generate_class_recordings(*CLASS_FREQUENCIES_HZ), epochs=1)
    (test_recording,) = generate_class_recordings("low", seed=1)
    diagnoses_before = diagnose_windows(three_class_model, test_recording)
    probabilities_before = np.array([diagnosis.probabilities for diagnosis in diagnoses_before])[:, [0, 2]]
    probabilities_after = [
        diagnosis.probabilities
        for diagnosis in diagnose_windows(remove_class(three_class_model, "middle").model, test_recording)
    ]
    np.testing.assert_allclose(
        probabilities_after, probabilities_before / probabilities_before.sum(axis=1, keepdims=True), atol=1e-5
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 77}, "at least 78 samples"),
        ({"epochs": 0}, "epochs is 0"),
        ({"learning_rate": float("nan")}, "learning_rate is nan"),
        ({"input": "spectrum"}, "input is 'spectrum'"),
    ],
)
def test_training_invalid_options_raise(options, message):
    with pytest.raises(TrainingError, match=message):
        train_kacformer(generate_class_recordings("low"), **options)


def test_spec_order_input_has_no_sample_rate_channels_or_unit():
    spec = resolve_spec(
        SpecOverrides(method="kacformer", options={"input": "orders"}), generate_class_recordings("low")
    )
    assert (spec.sample_rate, spec.channels, spec.unit) == (None, None, None)
