from dataclasses import replace

import numpy as np
import pytest

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.artifacts.serialization import serialize_model, to_header_and_tensors
from rotorwatch.models.errors import IncompatibleSignalError, TrainingError
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.inference.model_batch import predict_signals
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.machines.labels import ClassMeaning, ClassOverride
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.comparison import Recall
from rotorwatch.models.training.spec_resolution import SpecOverrides, resolve_spec
from rotorwatch.models.training.update import remove_class, update_model, validate_update
from tests.support.tones import WINDOW_LENGTH, generate_resonance_signal, train_initial_model


@pytest.fixture(scope="module")
def model():
    return train_initial_model(
        generate_resonance_signal("a", 600, 0), generate_resonance_signal("b", 3000, 0)
    ).model


def slice_recording(recording, start_window, stop_window):
    return Recording(
        recording.label,
        recording.signal.slice_samples(
            round(start_window * WINDOW_LENGTH), round(stop_window * WINDOW_LENGTH)
        ),
    )


def get_validation_offsets(model, recording):
    """Return each validation window's offset in the recording, in window lengths."""
    sample_bytes = recording.signal.samples.tobytes()
    return sorted(
        sample_bytes.index(window.signal.samples.tobytes()) / 4 / WINDOW_LENGTH for window in model.validation
    )


def test_update_recall_matches_predictions_on_validation_windows():
    parent_model = train_initial_model(
        generate_resonance_signal("a", 600, 0, 100), generate_resonance_signal("b", 3000, 0, 100)
    ).model
    update_result = update_model(parent_model, [generate_resonance_signal("c", 610, 0, 100)])

    def measure_validation_recall(version, label):
        predictor = Predictor(version)
        windows = [window.signal for window in update_result.model.validation if window.label == label]
        return np.mean([diagnosis.label == label for diagnosis in predict_signals(predictor, windows)])

    assert update_result.recall["a"] == Recall(
        measure_validation_recall(parent_model, "a"), measure_validation_recall(update_result.model, "a"), 20
    )
    assert update_result.recall["c"] == Recall(None, measure_validation_recall(update_result.model, "c"), 20)
    assert update_result.recall["a"].after < 1


def test_update_does_not_mutate_source_model(model):
    serialized = serialize_model(model)
    updated_model = update_model(
        model, [generate_resonance_signal("a", 600, 1), generate_resonance_signal("c", 1800, 0)]
    ).model
    assert (updated_model.classes, updated_model.recording_counts) == (("a", "b", "c"), (2, 1, 1))
    assert to_header_and_tensors(load_model(serialized))[0] == to_header_and_tensors(model)[0]
    for name, tensor in to_header_and_tensors(load_model(serialized))[1].items():
        np.testing.assert_array_equal(to_header_and_tensors(model)[1][name], tensor)


def test_update_holds_out_end_of_recording():
    recording = generate_resonance_signal("a", 600, 0, 20)
    assert get_validation_offsets(train_initial_model(recording).model, recording) == [16, 17, 18, 19]


def test_update_without_validation_windows_reports_no_recall():
    assert train_initial_model(generate_resonance_signal("a", 600, 0, 2)).recall == {
        "a": Recall(None, None, 0)
    }


def test_update_training_on_validation_windows_removes_them_from_validation():
    recording = generate_resonance_signal("a", 600, 0, 60)
    model = train_initial_model(slice_recording(recording, 0, 20)).model
    updated_model = update_model(model, [slice_recording(recording, 17.5, 27.5)]).model
    assert get_validation_offsets(updated_model, recording) == [16, 25.5, 26.5]


def test_update_previously_trained_windows_are_never_held_out():
    recording = generate_resonance_signal("a", 600, 0, 400)
    model = load_model(serialize_model(train_initial_model(recording).model))
    updated_model = update_model(model, [slice_recording(recording, 3.3, 103.3)]).model
    assert min(get_validation_offsets(updated_model, recording)) == 368


def test_update_repeated_short_captures_are_not_held_out():
    captures = [generate_resonance_signal("a", 600, seed, 1) for seed in range(12)]
    first_result = train_initial_model(*captures)
    assert first_result.recall["a"].window_count == 2
    assert update_model(first_result.model, captures).recall["a"] == Recall(None, None, 0)


def test_update_adding_only_validation_window_leaves_state_unchanged():
    model = train_initial_model(
        generate_resonance_signal("a", 600, 0, 1), generate_resonance_signal("a", 600, 1, 1)
    ).model
    update_result = update_model(model, [generate_resonance_signal("a", 600, 2, 1)])
    assert (update_result.recall["a"], update_result.model.state) == (Recall(1, 1, 1), model.state)


def test_update_repeated_keeps_exemplars_and_validation_bounded(model):
    for seed in range(1, 4):
        model = update_model(model, [generate_resonance_signal("a", 600, seed, 400)]).model
    assert len(model.exemplars) <= 100
    assert sum(window.label == "a" for window in model.validation) == 32
    assert all(window.signal.samples.base is None for window in (*model.exemplars, *model.validation))


def test_remove_class_drops_exemplars_validation_statistics_and_hashes(model):
    update_result = remove_class(update_model(model, [generate_resonance_signal("c", 1800, 0)]).model, "a")
    expected = train_initial_model(
        generate_resonance_signal("b", 3000, 0), generate_resonance_signal("c", 1800, 0)
    ).model
    assert {window.label for window in (*update_result.model.exemplars, *update_result.model.validation)} == {
        "b",
        "c",
    }
    assert update_result.recall == {"b": Recall(1, 1, 8), "c": Recall(1, 1, 8)}
    np.testing.assert_equal(update_result.model.novelty_statistics, expected.novelty_statistics)
    np.testing.assert_equal(update_result.model.training_hashes, expected.training_hashes)


def test_class_overrides_persist_until_their_class_is_removed(model):
    overrides = {"a": ClassOverride(is_healthy=True), "b": ClassOverride(severity="severe")}
    model = replace(model, class_overrides=overrides)
    updated_model = update_model(model, [generate_resonance_signal("c", 1800, 0)]).model
    assert updated_model.class_overrides == overrides
    reduced_model = remove_class(updated_model, "a").model
    assert reduced_model.class_overrides == {"b": overrides["b"]}
    assert Predictor(reduced_model).class_meanings == {
        "b": ClassMeaning(False, True, "severe"),
        "c": ClassMeaning(False, False, "moderate"),
    }


def test_remove_class_unknown_or_last_class_raises(model):
    with pytest.raises(TrainingError, match="It has: a, b"):
        remove_class(model, "c")
    with pytest.raises(TrainingError, match="only class"):
        remove_class(remove_class(model, "a").model, "b")


@pytest.mark.parametrize("update_function", [update_model, validate_update])
def test_update_invalid_input_error_names_cause(model, update_function):
    valid_recording = generate_resonance_signal("c", 1800, 0)
    with pytest.raises(IncompatibleSignalError, match=r"Recording 1 \(d\).*too short"):
        update_function(model, [valid_recording, generate_resonance_signal("d", 1800, 0, 0.5)])
    with pytest.raises(TrainingError, match="budget of 1 "):
        update_function(
            Model(resolve_spec(SpecOverrides(budget=1), [valid_recording])),
            [valid_recording, replace(valid_recording, label="d")],
        )


def test_update_sample_rate_below_model_rate_error_explains_fixed_rate(model):
    recording = generate_resonance_signal("c", 1800, 0)
    slow_signal = replace(recording.signal, sample_rate=0.995 * model.spec.sample_rate)
    with pytest.raises(IncompatibleSignalError, match="sample rate is fixed"):
        validate_update(model, [Recording("c", slow_signal)])
