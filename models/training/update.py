"""One model update, for any method: from recordings to the next version and its recall report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rotorwatch.models import limits
from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.errors import IncompatibleSignalError, SampleRateTooLowError, TrainingError
from rotorwatch.models.methods.base import Learner, ProgressCallback, TrainingData, ignore_progress
from rotorwatch.models.methods.registry import create_learner
from rotorwatch.models.novelty.detector import remove_class_statistics, update_class_statistics
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.comparison import ModelComparison, Recall
from rotorwatch.models.training.encoding import encode_examples
from rotorwatch.models.training.leakage import (
    drop_leaked_windows,
    remove_class_hashes,
    update_training_hashes,
)
from rotorwatch.models.training.regression_check import Regression
from rotorwatch.models.training.splitting import limit_validation_set, split_train_validation


@dataclass(frozen=True, eq=False)
class UpdateResult:
    """A version with `regressions` should be stored but not activated."""

    model: Model
    recall: dict[str, Recall]
    regressions: list[Regression]


def validate_update(model: Model, recordings: Sequence[Recording]) -> None:
    """Raise the input errors that `update_model` would raise, without training."""
    _merge_classes(model, recordings)
    learner = create_learner(model.spec)
    for recording_index, recording in enumerate(recordings):
        _preprocess_recording(learner, recording_index, recording)


def update_model(
    model: Model,
    recordings: Sequence[Recording],
    device: str = "cpu",
    on_progress: ProgressCallback = ignore_progress,
) -> UpdateResult:
    """Train on `recordings`, given in acquisition order. For a new model, pass `Model(spec)`."""
    learner = create_learner(model.spec, device)
    classes = _merge_classes(model, recordings)
    training_windows, held_out_windows, recording_counts = _split_recordings(learner, model, recordings)
    training_hashes = update_training_hashes(model.training_hashes, classes, training_windows)
    validation_windows = drop_leaked_windows(
        training_hashes,
        classes,
        limit_validation_set(model.validation, held_out_windows),
        {r.label for r in recordings},
    )
    updated_model = replace(
        model,
        classes=classes,
        recording_counts=tuple(recording_counts[c] for c in classes),
        validation=_copy_windows(validation_windows),
    )
    validation_examples = encode_examples(learner, classes, validation_windows)
    if not training_windows:
        return UpdateResult(
            updated_model,
            ModelComparison(learner, model, updated_model).compare_recall(validation_examples),
            [],
        )
    new_examples = encode_examples(learner, classes, training_windows)
    replay_examples = encode_examples(learner, classes, model.exemplars)
    fit_result = learner.fit_increment(
        model.state,
        TrainingData(len(classes), new_examples, replay_examples, validation_examples, on_progress),
    )
    candidate_windows = (*model.exemplars, *training_windows)
    novelty_statistics = update_class_statistics(
        model.novelty_statistics, len(classes), new_examples.novelty_features, new_examples.labels
    )
    updated_model = replace(
        updated_model,
        state=fit_result.state,
        exemplars=_copy_windows([candidate_windows[index] for index in fit_result.exemplar_indices]),
        novelty_statistics=novelty_statistics,
        training_hashes=training_hashes,
    )
    comparison = ModelComparison(learner, model, updated_model)
    previous_validation_windows = set(model.validation)
    inherited_mask = np.array(
        [window in previous_validation_windows for window in validation_windows], dtype=bool
    )
    return UpdateResult(
        updated_model,
        comparison.compare_recall(validation_examples),
        comparison.find_regressions(validation_examples, inherited_mask, replay_examples, new_examples),
    )


def remove_class(model: Model, label: str, device: str = "cpu") -> UpdateResult:
    """Remove a class, with its exemplars and validation windows."""
    validate_class_removal(model, label)
    learner = create_learner(model.spec, device)
    index = model.classes.index(label)
    updated_model = Model(
        model.spec,
        classes=model.classes[:index] + model.classes[index + 1 :],
        recording_counts=model.recording_counts[:index] + model.recording_counts[index + 1 :],
        state=learner.remove_class(model.state, index),
        novelty_statistics=remove_class_statistics(model.novelty_statistics, index),
        training_hashes=remove_class_hashes(model.training_hashes, index),
        exemplars=tuple(window for window in model.exemplars if window.label != label),
        validation=tuple(window for window in model.validation if window.label != label),
        class_overrides={name: override for name, override in model.class_overrides.items() if name != label},
    )
    validation_examples = encode_examples(learner, updated_model.classes, updated_model.validation)
    return UpdateResult(
        updated_model, ModelComparison(learner, model, updated_model).compare_recall(validation_examples), []
    )


def validate_class_removal(model: Model, label: str) -> None:
    if label not in model.classes:
        raise TrainingError(f"The model has no class {label[:80]!r}. It has: {', '.join(model.classes)}.")
    if len(model.classes) == 1:
        raise TrainingError(f"{label!r} is the model's only class. Delete the model instead.")


def _merge_classes(model: Model, recordings: Sequence[Recording]) -> tuple[str, ...]:
    classes = tuple(dict.fromkeys([*model.classes, *(recording.label for recording in recordings)]))
    if len(classes) > limits.MAX_CLASSES:
        raise TrainingError(
            f"The update would give {len(classes)} classes, over the limit of {limits.MAX_CLASSES}."
        )
    if len(classes) > model.spec.budget:
        raise TrainingError(
            f"The update would give {len(classes)} classes, but the budget of {model.spec.budget} exemplars "
            "must hold one per class. Create a model with a larger budget."
        )
    return classes


def _preprocess_recording(learner: Learner, recording_index: int, recording: Recording) -> Recording:
    try:
        return Recording(recording.label, learner.frontend.preprocess_signal(recording.signal))
    except IncompatibleSignalError as error:
        message = f"Recording {recording_index} ({recording.label}): {error}"
        if isinstance(error, SampleRateTooLowError):
            message += " A model's sample rate is fixed: create it with the lowest rate that it will receive."
        raise IncompatibleSignalError(message) from error


def _split_recordings(
    learner: Learner, model: Model, recordings: Sequence[Recording]
) -> tuple[list[Recording], list[Recording], Counter[str]]:
    """Return the training windows, the validation windows, and each class's updated recording count."""
    recording_counts = Counter(dict(zip(model.classes, model.recording_counts, strict=True)))
    training_windows: list[Recording] = []
    held_out_windows: list[Recording] = []
    for recording_index, recording in enumerate(recordings):
        signal, label = _preprocess_recording(learner, recording_index, recording).signal, recording.label
        training_signals, validation_signals = split_train_validation(
            learner.frontend, signal, learner.training_overlap, recording_counts[label]
        )
        training_windows += [Recording(label, window) for window in training_signals]
        held_out_windows += [Recording(label, window) for window in validation_signals]
        recording_counts[label] += 1
    return training_windows, held_out_windows, recording_counts


def _copy_windows(windows: Sequence[Recording]) -> tuple[Recording, ...]:
    """Copy the samples, because a view would keep its entire recording in memory."""
    return tuple(Recording(w.label, replace(w.signal, samples=w.signal.samples.copy())) for w in windows)
