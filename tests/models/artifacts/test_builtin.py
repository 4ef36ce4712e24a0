"""The built-in model, mostly on signals generated independently of its training simulator."""

import subprocess
import sys
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from rotorwatch.models.artifacts.builtin import read_builtin_model
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.inference.model_batch import predict_signals
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.update import update_model
from rotorwatch.replay.pretraining.examples import TEST_SPLIT, generate_examples
from rotorwatch.replay.simulator import sample_machine, simulate_capture
from tests.support.impacts import BALL, BPFI, BPFO, FTF, build_6205_signal, generate_impact_signal

FAULT_ORDERS = {"outer_race": (BPFO, 0), "inner_race": (BPFI, 1), "ball": (BALL, FTF)}


def predict_signal(predictor, signal):
    """Run the model alone, without the pipeline's signal quality check."""
    return predict_signals(predictor, [signal])[0]


@pytest.fixture(scope="module")
def model():
    return load_model(read_builtin_model())


@pytest.fixture(scope="module")
def predictor(model):
    return Predictor(model)


@pytest.fixture(scope="module")
def test_recordings():
    return [example.recording for example in islice(generate_examples(TEST_SPLIT, 0), 500)]


def test_builtin_model_is_small_and_has_classes_exemplars_and_validation(model):
    assert len(read_builtin_model()) < 4_000_000
    assert model.classes == ("healthy", "inner_race", "outer_race", "ball")
    assert len(model.exemplars) == model.spec.budget == 100
    assert {window.label for window in model.validation} == set(model.classes)


@pytest.mark.parametrize("label", FAULT_ORDERS)
@pytest.mark.parametrize(
    ("sample_rate", "rpm", "duration_seconds", "nominal_rpm_ratio"),
    [
        (25_600, 1440, 1, 1.05),
        (25_600, 1440, 0.6, 0.95),
        (4000, 1300, 1, 1),
        (100_000, 8800, 1, 1),
        (6000, 70, 30, 1),
    ],
)
def test_builtin_model_any_sample_rate_and_speed_predicts_fault(
    predictor, label, sample_rate, rpm, duration_seconds, nominal_rpm_ratio
):
    fault_frequency_hz, modulation_hz = (order * rpm / 60 for order in FAULT_ORDERS[label])
    samples = generate_impact_signal(
        fault_frequency_hz,
        sample_rate=sample_rate,
        duration_seconds=duration_seconds,
        resonance_hz=0.3 * sample_rate,
        modulation_hz=modulation_hz,
    )
    diagnosis = predict_signal(predictor, build_6205_signal(samples, sample_rate, nominal_rpm_ratio * rpm))
    assert (diagnosis.label, diagnosis.is_novel) == (label, False)


def test_builtin_model_high_amplitude_and_flat_channels_still_detects_fault(predictor):
    high_amplitude_noise = 1000 * np.random.default_rng(1).standard_normal(25_600)
    assert (
        predict_signal(
            predictor,
            build_6205_signal([high_amplitude_noise, np.zeros(25_600), generate_impact_signal(25 * BPFO)]),
        ).label
        == "outer_race"
    )


def generate_tones(frequencies_hz, amplitude):
    phases = np.random.default_rng(2).uniform(0, 7, (len(frequencies_hz), 1))
    return amplitude * np.sin(2 * np.pi * np.outer(frequencies_hz, np.arange(25_600) / 25_600) + phases).sum(
        axis=0
    )


@pytest.mark.parametrize(
    ("background", "rpm"),
    [
        pytest.param(generate_tones(60 * np.arange(1, 12), 2), 1990, id="mains harmonics near BPFO"),
        pytest.param(generate_impact_signal(100, impact_rms=0.7), 1090, id="electrical impulses near BPFI"),
        pytest.param(generate_tones(25 * np.arange(1, 40), 1), 1500, id="shaft harmonics"),
        pytest.param(
            generate_tones(25 * np.add.outer([29, 58, 87], np.arange(-3, 4)).ravel(), 2), 1500, id="gear mesh"
        ),
        pytest.param(80 * (np.random.default_rng(3).random(25_600) < 6e-4), 1500, id="random impacts"),
    ],
)
def test_builtin_model_background_vibration_predicts_healthy(predictor, background, rpm):
    diagnosis = predict_signal(
        predictor, build_6205_signal(np.random.default_rng(4).standard_normal(25_600) + background, rpm=rpm)
    )
    assert (diagnosis.label, diagnosis.is_novel) == ("healthy", False)


def test_builtin_model_impacts_at_non_fault_order_are_novel(predictor):
    assert predict_signal(
        predictor, build_6205_signal(generate_impact_signal(25 * 2.1, impact_rms=3))
    ).is_novel


@pytest.mark.parametrize("speed_ratio", [0.85, 0.88, 1.15])
def test_builtin_model_strong_fault_with_wrong_rpm_is_faulty_or_novel(predictor, speed_ratio):
    diagnosis = predict_signal(
        predictor, build_6205_signal(generate_impact_signal(25 * BPFO * speed_ratio, impact_rms=3))
    )
    assert diagnosis.is_novel or diagnosis.label != "healthy"


@pytest.mark.parametrize(
    "sentinel_indices", [[777, 3100, 8000, 9950], range(5000, 5040), range(0, 25_600, 283)]
)
def test_builtin_model_sentinel_values_do_not_change_prediction(predictor, sentinel_indices):
    noise = np.random.default_rng(5).standard_normal(25_600)
    for samples, label in ((noise, "healthy"), (generate_impact_signal(25 * BPFO), "outer_race")):
        samples[list(sentinel_indices)] = -9999
        assert predict_signal(predictor, build_6205_signal(samples)).label == label


def test_builtin_model_single_sample_impacts_are_not_removed_as_outliers(predictor):
    samples = 0.01 * np.random.default_rng(6).standard_normal(25_600)
    samples[np.arange(50, 25_600, 25_600 / (25 * BPFO)).astype(int)] += 5
    assert predict_signal(predictor, build_6205_signal(samples)).label == "outer_race"


def test_builtin_model_simulated_test_set_confidence_is_calibrated(predictor, test_recordings):
    diagnoses = [predict_signal(predictor, window.signal) for window in test_recordings]
    is_correct = np.array(
        [
            diagnosis.label == window.label
            for diagnosis, window in zip(diagnoses, test_recordings, strict=True)
        ]
    )
    confidence = np.array([diagnosis.confidence for diagnosis in diagnoses])
    assert is_correct.mean() > 0.9
    assert confidence.mean() == pytest.approx(is_correct.mean(), abs=0.025)
    assert is_correct[confidence > 0.99].mean() > 0.985


def test_builtin_model_update_learns_new_class_and_retains_old_classes(model, predictor, test_recordings):
    machine = sample_machine(2, sample_rate=12_000, rpm=1500)
    short_training_model = replace(
        model, spec=replace(model.spec, options={**model.spec.options, "epochs": 8})
    )
    recordings = [
        Recording(c, simulate_capture(machine, c, 0.7, duration_seconds=8))
        for c in ("healthy", "chipped_gear")
    ]
    update_result = update_model(short_training_model, recordings)
    adapted_predictor = Predictor(update_result.model)
    diagnosis = predict_signal(adapted_predictor, simulate_capture(machine, "chipped_gear", 0.7, seed=1))
    assert (diagnosis.label, diagnosis.is_novel, update_result.regressions) == ("chipped_gear", False, [])
    assert (
        predict_signal(adapted_predictor, simulate_capture(machine, "outer_race", 0.5, seed=1)).label
        == "outer_race"
    )
    fault_recordings = [window for window in test_recordings if window.label != "healthy"]
    accuracy_before, accuracy_after = (
        np.mean([predict_signal(p, w.signal).label == w.label for w in fault_recordings])
        for p in (predictor, adapted_predictor)
    )
    assert accuracy_after > accuracy_before - 0.05


def test_builtin_model_loading_does_not_import_torch():
    script = (
        "import sys; from rotorwatch.models.artifacts import builtin; from rotorwatch.models.inference import loading;"
        " import rotorwatch.models.orders.evidence;"
        "loading.load_model(builtin.read_builtin_model()); print({'torch', 'scipy.signal'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
