import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy.special import softmax

from rotorwatch.models.methods.kacformer import shapes
from rotorwatch.models.methods.kacformer.cpu_classifier import CpuClassifier
from rotorwatch.models.methods.kacformer.cuda_classifier import TorchClassifier
from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.kacformer.state import pack_state
from rotorwatch.models.methods.kacformer.training import compute_logits, export_weights
from tests.conftest import ROOT
from tests.support import kan


def build_torch_classifier(*arguments):
    classify = TorchClassifier(*arguments, "cpu")
    return lambda inputs: classify(torch.tensor(inputs)).numpy()


parametrize_classifiers = pytest.mark.parametrize(
    "classifier_factory", [CpuClassifier, build_torch_classifier], ids=["numba", "torch"]
)


@pytest.fixture(scope="module")
def weights():
    return export_weights(kan.create_randomized_network())


def generate_normal_inputs(*shape):
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def test_network_parameter_count_matches_table_4():
    unit_count = 64 * 16 + 32 * 32 + 3 * 8 * 8 + 256 * 256
    expected = 10 * unit_count + 2 * 8 + 2 * 256 + 257 * 100 + 101 * 3
    assert sum(parameter.numel() for parameter in KacformerNetwork(1, 1024, 3).parameters()) == expected


def test_network_output_matches_paper_equations():
    network, inputs = kan.create_randomized_network(2), generate_normal_inputs(3, 2, 1024)
    expected = kan.compute_probabilities(export_weights(network), inputs)
    np.testing.assert_allclose(softmax(compute_logits(network, inputs), axis=1), expected, atol=1e-5)


@parametrize_classifiers
def test_classifier_with_gain_and_temperature_matches_paper_equations(classifier_factory, weights):
    inputs = generate_normal_inputs(3, 1, 1024)
    state = pack_state(weights, temperature=2.0, gain=np.float32([0.25]))
    expected = softmax(np.log(kan.compute_probabilities(weights, inputs / 4)) / 2, axis=1)
    np.testing.assert_allclose(classifier_factory(state, (1, 1024), 3)(inputs), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 78), (1, 111), (4, 256), (1, 1039), (3, 1500), (2, 8192)])
def test_cpu_classifier_any_input_shape_matches_network(shape):
    network, inputs = kan.create_randomized_network(*shape, class_count=5), generate_normal_inputs(35, *shape)
    gain = np.linspace(0.5, 2, shape[0], dtype=np.float32)
    actual = CpuClassifier(pack_state(export_weights(network), gain=gain), shape, 5)(inputs)
    np.testing.assert_allclose(
        actual, softmax(compute_logits(network, inputs * gain[:, None]), axis=1), atol=1e-5
    )


@pytest.mark.parametrize(("length", "position_count"), [(78, 1), (256, 4), (1024, 16), (1500, 23)])
def test_pooling_matrix_matches_torch_adaptive_average(length, position_count):
    expected = torch.nn.functional.adaptive_avg_pool1d(torch.eye(position_count), 8)
    np.testing.assert_allclose(shapes.build_pooling_matrix(length), expected, rtol=1e-6)


@parametrize_classifiers
def test_classifier_extreme_inputs_give_valid_probabilities(classifier_factory, weights):
    max_float32 = np.finfo(np.float32).max
    signs = np.sign(generate_normal_inputs(1, 1024))
    inputs = np.float32(
        [signs * max_float32, signs * 0 - max_float32, signs * 1e12, signs * 1e-44, signs * 0]
    )
    actual = classifier_factory(pack_state(weights, gain=np.float32([1e17])), (1, 1024), 3)(inputs)
    np.testing.assert_allclose(actual.sum(axis=1), 1, atol=1e-5)
    assert (actual >= 0).all()


def test_cpu_classifier_float16_weights_approximate_float32(weights):
    inputs = generate_normal_inputs(8, 1, 1024)
    float32_classifier, float16_classifier = (
        CpuClassifier(pack_state(weights, dtype=dtype), (1, 1024), 3) for dtype in (np.float32, np.float16)
    )
    np.testing.assert_allclose(float16_classifier(inputs), float32_classifier(inputs), atol=3e-3)


def test_cpu_classifier_output_is_independent_of_batch_and_thread(weights):
    classify, inputs = CpuClassifier(pack_state(weights), (1, 1024), 3), generate_normal_inputs(70, 1, 1024)
    expected = np.concatenate([classify(window[None]) for window in inputs])
    with ThreadPoolExecutor(4) as pool:
        for start, actual in enumerate(pool.map(lambda start: classify(inputs[start::2]), range(40))):
            np.testing.assert_array_equal(actual, expected[start::2])


@parametrize_classifiers
def test_classifier_invalid_state_raises(classifier_factory, weights):
    """The kernels do no bounds checks, and a state can come from an uploaded file."""
    state = pack_state(weights, gain=np.float32([1]))
    for name, tensor in state.items():
        with pytest.raises(ValueError, match=r"has shape|positive|size 1"):
            classifier_factory({**state, name: tensor[:-1]}, (1, 1024), 3)
    for invalid_tensors in ({"temperature": np.float32([0])}, {"gain": np.float32([-1])}):
        with pytest.raises(ValueError, match="positive"):
            classifier_factory({**state, **invalid_tensors}, (1, 1024), 3)
    with pytest.raises(ValueError, match=r"output\.weight"):
        classifier_factory(state, (1, 1024), 4)
    with pytest.raises(KeyError):
        classifier_factory({}, (1, 1024), 3)


def test_cpu_classifier_wrong_window_shape_raises(weights):
    with pytest.raises(ValueError, match="expects windows of shape"):
        CpuClassifier(pack_state(weights), (1, 1024), 3)(generate_normal_inputs(1, 1, 512))


def test_cpu_classifier_does_not_import_torch(weights, tmp_path):
    np.savez(tmp_path / "state.npz", **pack_state(weights))
    script = """
import sys, numpy
from rotorwatch.models.methods.registry import create_learner
from rotorwatch.models.artifacts.spec import ModelSpec
classify = create_learner(ModelSpec("kacformer", 12000, 1024, 1)).build_classifier(dict(numpy.load(sys.argv[1])), 3)
print(classify(numpy.zeros((2, 1, 1024), "f")).shape, "torch" in sys.modules)
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "state.npz"], cwd=ROOT, text=True
    )
    assert output == "(2, 3) False\n"
