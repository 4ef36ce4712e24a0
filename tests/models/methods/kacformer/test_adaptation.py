"""Fine-tuning of the built-in model, whose exemplars are a tiny fraction of its training data."""

import numpy as np
import pytest

from rotorwatch.models.artifacts.builtin import read_builtin_model
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.inference.model_batch import predict_signals
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.update import update_model
from rotorwatch.replay.simulator import BEARING_FAULTS, sample_machine, simulate_capture

SITE_MACHINE_SEED = 7


def simulate_recordings(machine_seed, condition, seeds):
    simulated_machine = sample_machine(machine_seed, sample_rate=12_000)
    return [
        Recording(condition, simulate_capture(simulated_machine, condition, 0.7, seed=seed)) for seed in seeds
    ]


def compute_accuracy(model, recordings):
    predictor = Predictor(model)
    diagnoses = predict_signals(predictor, [recording.signal for recording in recordings])
    return np.mean([diagnosis.label == r.label for diagnosis, r in zip(diagnoses, recordings, strict=True)])


@pytest.fixture(scope="module")
def builtin_model():
    return load_model(read_builtin_model())


@pytest.mark.parametrize("condition", ["healthy", "looseness"])
def test_adaptation_few_recordings_learns_class_and_retains_faults(builtin_model, condition):
    update_result = update_model(builtin_model, simulate_recordings(SITE_MACHINE_SEED, condition, range(8)))
    assert (
        compute_accuracy(
            update_result.model, simulate_recordings(SITE_MACHINE_SEED, condition, range(10, 20))
        )
        >= 0.8
    )
    other_machine_recordings = [
        r for m in range(100, 115) for c in builtin_model.classes for r in simulate_recordings(m, c, [0])
    ]
    site_recordings = [
        r for fault in BEARING_FAULTS for r in simulate_recordings(SITE_MACHINE_SEED, fault, range(20, 26))
    ]
    for test_recordings in (other_machine_recordings, site_recordings):
        assert (
            compute_accuracy(update_result.model, test_recordings)
            >= compute_accuracy(builtin_model, test_recordings) - 0.07
        )
    assert not update_result.regressions
    assert update_result.model.state["temperature"] == builtin_model.state["temperature"]
