"""The contract that every learning method must meet."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from rotorwatch.models.artifacts.serialization import serialize_model, to_header_and_tensors
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.inference.model_batch import predict_signals
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.methods.registry import METHODS, create_learner
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.spec_resolution import SpecOverrides
from rotorwatch.models.training.update import remove_class, update_model
from tests.support.tones import generate_resonance_signal
from tests.support.training import (
    compute_recalls,
    diagnose_windows,
    extract_windows,
    predict_probabilities,
    train_incrementally,
)

BUDGET = 14
CLASS_FREQUENCIES_HZ = {"low": 500, "middle": 1800, "high": 3200}
SHORT_TRAINING_OPTIONS = {"asbr": {"epochs": 10}, "kacformer": {"epochs": 3}}


def generate_class_recording(label, seed=0):
    return generate_resonance_signal(label, CLASS_FREQUENCIES_HZ[label], seed, window_count=40)


def generate_test_recordings(*labels):
    return [generate_class_recording(label, seed=9) for label in labels]


@pytest.fixture(scope="module", params=METHODS)
def spec_overrides(request):
    return SpecOverrides(
        method=request.param,
        budget=BUDGET,
        window=1024,
        options=SHORT_TRAINING_OPTIONS.get(request.param, {}),
    )


@pytest.fixture(scope="module")
def one_class_model(spec_overrides):
    return train_incrementally(spec_overrides, [generate_class_recording("low")])


@pytest.fixture(scope="module")
def two_class_model(one_class_model):
    return update_model(one_class_model, [generate_class_recording("middle")]).model


@pytest.fixture(scope="module")
def three_class_model(two_class_model):
    return update_model(two_class_model, [generate_class_recording("high")]).model


def test_diagnosis_single_class_model_has_label_without_confidence(one_class_model):
    diagnosis = diagnose_windows(one_class_model, generate_class_recording("high"))[0]
    assert (diagnosis.label, diagnosis.confidence, diagnosis.probabilities) == ("low", None, [1.0])


def test_update_class_incremental_training_recalls_all_classes(three_class_model):
    assert (
        min(compute_recalls(three_class_model, generate_test_recordings(*CLASS_FREQUENCIES_HZ)).values())
        >= 0.9
    )
    np.testing.assert_allclose(
        predict_probabilities(three_class_model, generate_class_recording("low")).sum(axis=1), 1, atol=1e-5
    )


def test_update_exemplar_budget_is_filled_and_split_evenly(
    one_class_model, two_class_model, three_class_model
):
    for model in (one_class_model, two_class_model, three_class_model):
        counts = [sum(window.label == label for window in model.exemplars) for label in model.classes]
        assert sum(counts) == BUDGET
        assert max(counts) - min(counts) <= 1


def test_serialization_round_trip_preserves_diagnoses(three_class_model):
    loaded = load_model(serialize_model(three_class_model))
    assert (loaded.spec, loaded.classes) == (three_class_model.spec, three_class_model.classes)
    assert diagnose_windows(loaded, generate_class_recording("high")) == diagnose_windows(
        three_class_model, generate_class_recording("high")
    )


def test_update_after_serialization_round_trip_gives_identical_model(two_class_model, three_class_model):
    serialized = serialize_model(two_class_model)
    updated_model = update_model(load_model(serialized), [generate_class_recording("high")]).model
    assert to_header_and_tensors(updated_model)[0] == to_header_and_tensors(three_class_model)[0]
    for name, tensor in to_header_and_tensors(three_class_model)[1].items():
        np.testing.assert_array_equal(to_header_and_tensors(updated_model)[1][name], tensor, err_msg=name)


def test_update_does_not_mutate_source_state(two_class_model):
    original_state = {name: tensor.copy() for name, tensor in two_class_model.state.items()}
    update_model(two_class_model, [generate_class_recording("low", seed=1)])
    assert all(np.array_equal(two_class_model.state[name], tensor) for name, tensor in original_state.items())


def test_update_different_seed_gives_different_state(spec_overrides, one_class_model):
    reseeded_model = train_incrementally(replace(spec_overrides, seed=1), [generate_class_recording("low")])
    assert any(
        not np.array_equal(reseeded_model.state[name], tensor)
        for name, tensor in one_class_model.state.items()
    )


def test_prediction_batched_matches_single_window(three_class_model):
    predictor = Predictor(three_class_model)
    mixed_samples = (
        generate_class_recording("low").signal.samples + generate_class_recording("high").signal.samples
    )
    mixed_recording = Recording("low", replace(generate_class_recording("low").signal, samples=mixed_samples))
    single_window_probabilities = [
        predict_signals(predictor, [window])[0].probabilities
        for window in extract_windows(predictor, mixed_recording.signal)
    ]
    np.testing.assert_allclose(
        [d.probabilities for d in diagnose_windows(three_class_model, mixed_recording)],
        single_window_probabilities,
        atol=1e-4,
    )


def test_remove_class_drops_its_windows_and_allows_retraining(three_class_model):
    model = load_model(serialize_model(remove_class(three_class_model, "middle").model))
    assert model.classes == ("low", "high")
    assert "middle" not in {window.label for window in (*model.exemplars, *model.validation)}
    assert min(compute_recalls(model, generate_test_recordings("low", "high")).values()) >= 0.9
    retrained_model = update_model(model, [generate_class_recording("middle")]).model
    recalls = compute_recalls(retrained_model, generate_test_recordings(*CLASS_FREQUENCIES_HZ))
    assert min(recalls.values()) >= 0.9


@pytest.mark.parametrize("gain", [0, 1e-30, 1e10])
def test_prediction_extreme_gain_gives_finite_probabilities(three_class_model, gain):
    recording = generate_resonance_signal("low", 500, 0, window_count=4, gain=gain)
    assert np.isfinite(predict_probabilities(three_class_model, recording)).all()


def test_update_progress_increases_monotonically_to_one(one_class_model):
    progress_values = []
    update_model(one_class_model, [generate_class_recording("high")], on_progress=progress_values.append)
    assert progress_values == sorted(progress_values)
    assert progress_values[-1] == pytest.approx(1)


def test_build_classifier_class_count_mismatch_raises(three_class_model):
    with pytest.raises((KeyError, ValueError)):
        create_learner(three_class_model.spec).build_classifier(three_class_model.state, 2)


def test_create_learner_unknown_option_raises(one_class_model):
    with pytest.raises(TrainingError, match="no option 'color'"):
        create_learner(replace(one_class_model.spec, options={"color": "red"}))


def test_model_loading_does_not_import_torch(three_class_model, tmp_path):
    (tmp_path / "model").write_bytes(serialize_model(three_class_model))
    script = (
        "import sys; from rotorwatch.models.inference.loading import load_model; "
        "load_model(open(sys.argv[1], 'rb').read()); "
    )
    subprocess.run(
        [sys.executable, "-c", script + "assert 'torch' not in sys.modules", tmp_path / "model"], check=True
    )
