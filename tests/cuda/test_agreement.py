from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.artifacts.serialization import serialize_model
from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.cuda_backend import CudaBackend
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.inference.pipeline import InferenceRequest, LoadedModel, diagnose_batch
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.methods import training_step
from rotorwatch.models.methods.base import Examples
from rotorwatch.models.methods.kacformer.state import pack_state
from rotorwatch.models.methods.kacformer.training import OptimizerSchedule, export_weights, train_network
from rotorwatch.models.methods.registry import METHODS, create_learner
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.spec_resolution import SpecOverrides, resolve_spec
from rotorwatch.models.training.update import update_model
from tests.support import kan
from tests.support.pipeline import generate_machine_signals, get_model
from tests.support.tones import generate_resonance_signal
from tests.support.training import extract_windows

CLASS_FREQUENCIES_HZ = {"low": 500, "middle": 1500, "high": 3000}


def train_on_device(method, device):
    """Train two updates, so that replay is exercised too."""
    initial_recordings = [
        generate_resonance_signal(label, CLASS_FREQUENCIES_HZ[label], seed=0) for label in ("low", "middle")
    ]
    model = update_model(
        Model(resolve_spec(SpecOverrides(method=method, window=512), initial_recordings)),
        initial_recordings,
        device,
    ).model
    return update_model(
        model, [generate_resonance_signal("high", CLASS_FREQUENCIES_HZ["high"], seed=0)], device
    ).model


def diagnose_on_device(model, device, recording):
    loaded_model = LoadedModel("any", 1, predictor := Predictor(model, device))
    requests = [
        InferenceRequest(window, [loaded_model]) for window in extract_windows(predictor, recording.signal)
    ]
    if device == "cpu":
        return [result.diagnoses["any"] for result in diagnose_batch(requests)]
    with (backend := CudaBackend(device)).open_batch():
        return [result.diagnoses["any"] for result in diagnose_batch(requests, backend)]


@pytest.fixture(scope="module", params=METHODS)
def model(request, cuda_device):
    return load_model(serialize_model(train_on_device(request.param, cuda_device)))


def test_model_trained_on_cuda_predicts_correctly_on_cpu(model):
    for label, frequency_hz in CLASS_FREQUENCIES_HZ.items():
        window_diagnoses = diagnose_on_device(
            model, "cpu", generate_resonance_signal(label, frequency_hz, seed=1)
        )
        assert np.mean([diagnosis.label == label for diagnosis in window_diagnoses]) >= 0.9


def test_cuda_probabilities_match_cpu(model, cuda_device):
    # Between the classes, the probabilities are not all 0 and 1.
    for frequency_hz in (500, 1000, 1500, 2250):
        recording = generate_resonance_signal("any", frequency_hz, seed=2)
        cuda_probabilities, cpu_probabilities = (
            [d.probabilities for d in diagnose_on_device(model, device, recording)]
            for device in (cuda_device, "cpu")
        )
        np.testing.assert_allclose(cuda_probabilities, cpu_probabilities, atol=2e-3)


def test_kacformer_cuda_gradients_match_cpu(cuda_device):
    inputs = torch.from_numpy(np.random.default_rng(0).standard_normal((16, 2, 1024), dtype=np.float32))
    networks = kan.create_randomized_network(2).to(cuda_device), kan.create_randomized_network(2)
    for network, device in zip(networks, (cuda_device, "cpu"), strict=True):
        network(inputs.to(device)).square().sum().backward()
    for cuda_parameter, cpu_parameter in zip(*(network.parameters() for network in networks), strict=True):
        torch.testing.assert_close(
            cuda_parameter.grad.cpu(), cpu_parameter.grad, rtol=0, atol=1e-3 * cpu_parameter.grad.abs().max()
        )


def test_kacformer_cuda_concurrent_threads_match_paper_equations(cuda_device):
    weights = export_weights(kan.create_randomized_network())
    learner, backend = create_learner(ModelSpec("kacformer", 12_000, 1024, 1)), CudaBackend(cuda_device)
    classifier = learner.build_classifier(pack_state(weights), 3, cuda_device)

    def run_classifier(shape, inputs):
        return classifier(inputs)

    def classify_on_device(inputs):
        with backend.open_batch():
            return backend.to_numpy(backend.run_stage(run_classifier, None, inputs))

    inputs = np.random.default_rng(0).standard_normal((32, 1, 1024), dtype=np.float32)
    with ThreadPoolExecutor(4) as pool:
        actual = np.concatenate(list(pool.map(classify_on_device, np.split(inputs, 16))))
    np.testing.assert_allclose(actual, kan.compute_probabilities(weights, inputs), atol=1e-4)


def test_training_graph_follows_schedule_like_eager_steps(cuda_device, monkeypatch):
    generator = np.random.default_rng(0)
    examples = Examples(
        generator.standard_normal((100, 1, 1024), dtype=np.float32), generator.integers(3, size=100)
    )
    schedule, losses = OptimizerSchedule(epochs=5, batch_size=34, anneal=True), []
    for max_graph_count in (4, 0):
        monkeypatch.setattr(training_step, "_MAX_GRAPH_COUNT", max_graph_count)
        result = train_network(
            kan.create_randomized_network(), examples, examples, schedule, device=cuda_device
        )
        losses.append([epoch.loss for epoch in result.history])
    np.testing.assert_allclose(*losses, rtol=1e-3)
    assert losses[0][-1] < 0.97 * losses[0][0]


def test_builtin_model_adapted_on_cuda_learns_class_and_retains_fault(cuda_device):
    *_, long_signal = sorted(generate_machine_signals(), key=lambda signal: signal.duration_seconds)
    new_recording, fault_recording = (
        Recording("new", long_signal),
        Recording("inner_race", generate_machine_signals()[-3]),
    )
    model = update_model(get_model("fault"), [new_recording], cuda_device).model
    for recording in (new_recording, fault_recording):
        assert diagnose_on_device(model, cuda_device, recording)[0].label == recording.label
