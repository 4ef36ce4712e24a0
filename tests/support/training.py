"""Helpers for incremental training and per-window predictions."""

import numpy as np

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.frontends.base import split_windows
from rotorwatch.models.inference.model_batch import predict_signals
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.training.spec_resolution import resolve_spec
from rotorwatch.models.training.update import update_model


def train_incrementally(overrides, *updates):
    model = Model(resolve_spec(overrides, [recording for update in updates for recording in update]))
    for update in updates:
        model = update_model(model, update).model
    return model


def extract_windows(predictor, signal):
    return split_windows(predictor.frontend, predictor.frontend.preprocess_signal(signal))


def diagnose_windows(model, recording):
    predictor = Predictor(model)
    return predict_signals(predictor, extract_windows(predictor, recording.signal))


def predict_probabilities(model, recording):
    """Return (windows, classes), with the classes in alphabetical order."""
    probabilities = np.array([diagnosis.probabilities for diagnosis in diagnose_windows(model, recording)])
    return probabilities[:, np.argsort(model.classes)]


def compute_recalls(model, recordings):
    matches_by_label = {}
    for recording in recordings:
        matches_by_label.setdefault(recording.label, []).extend(
            diagnosis.label == recording.label for diagnosis in diagnose_windows(model, recording)
        )
    return {label: np.mean(matches) for label, matches in matches_by_label.items()}
