"""Baselines for the built-in model: a harmonic scoring rule, and the paper's raw-waveform KACFormer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.compute.array_types import Float64Array
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.machines.faults import FAULT_NAMES
from rotorwatch.models.orders.comb_primitives import score_comb_grid
from rotorwatch.models.orders.comb_search import FAULT_COUNT, FAULT_LAYERS
from rotorwatch.models.orders.comb_weights import FAULT_FREQUENCY_TOLERANCE, HARMONIC_WEIGHTS
from rotorwatch.models.orders.window_analysis import UNFILTERED, analyze_window
from rotorwatch.models.signals.signal import Recording, Signal
from rotorwatch.models.training.spec_resolution import SpecOverrides, resolve_spec
from rotorwatch.models.training.update import update_model
from rotorwatch.replay.datasets import cwru
from rotorwatch.replay.evaluation.fault.rigs import HEALTHY
from rotorwatch.replay.evaluation.inference import diagnose_signal, get_predicted_label

HARMONIC_THRESHOLDS = np.arange(1, 8, 0.1).tolist()
_GRID_STEP = 0.25


def compute_harmonic_scores(signal: Signal) -> Float64Array:
    """Return, for each of `FAULT_NAMES`, the weighted prominence of its first five harmonics.

    The score is maximized over bands and speeds. It uses the same envelope spectra as the model, so the
    comparison isolates the classifier.
    """
    analysis, _ = analyze_window(signal)
    batch, prominence = analysis.batch, analysis.batch.prominence[UNFILTERED]
    centers = batch.templates[:, :FAULT_COUNT, 0] * batch.parameters.nominal_shaft
    counts = np.floor(2 * FAULT_FREQUENCY_TOLERANCE * centers / _GRID_STEP)
    starts, weights = centers * (1 - FAULT_FREQUENCY_TOLERANCE), HARMONIC_WEIGHTS[None, None]
    (scores,) = score_comb_grid(
        prominence, FAULT_LAYERS, starts, _GRID_STEP, counts, weights, int(counts.max())
    )
    return np.asarray(scores.max(axis=1), dtype=np.float64)


def classify_by_threshold(scores: Float64Array, threshold: float) -> str:
    return FAULT_NAMES[scores.argmax()] if scores.max() > threshold else HEALTHY


@dataclass(frozen=True)
class RawKacformer:
    """Trained on three drive-end files, as in the paper's Task 2. It uses only a capture's first channel."""

    predictor: Predictor

    @classmethod
    def train_on_cwru(cls, data_directories: Sequence[Path], device: str) -> "RawKacformer | None":
        """Train the baseline, or return None if any of the three files is missing."""
        source_files = [
            dataset_file
            for data_directory in data_directories
            for dataset_file in cwru.list_files(data_directory)
            if int(dataset_file.path.stem) in cwru.TASK_2_SOURCE
        ]
        recordings = [
            Recording(str(dataset_file.label), dataset_file.load_signal()) for dataset_file in source_files
        ]
        if len({recording.label for recording in recordings}) < len(cwru.TASK_2_SOURCE):
            return None
        spec = resolve_spec(SpecOverrides(method="kacformer"), recordings)
        return cls(Predictor(update_model(Model(spec), recordings, device).model))

    def predict_label(self, signal: Signal) -> str:
        first_channel = replace(signal, samples=signal.samples[:1])
        return get_predicted_label(diagnose_signal(self.predictor, first_channel))
