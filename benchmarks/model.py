"""KACFormer's forward pass and training step against peer implementations with equal outputs.

python -m benchmarks.model [--device cuda]
"""

import argparse
import copy
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from torch import nn

from benchmarks.timing import Clock, ComparisonRow, format_comparison_table, measure_seconds_per_call
from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.compute.cuda_backend import CudaBackend
from rotorwatch.models.compute.device import resolve_device
from rotorwatch.models.errors import InputError
from rotorwatch.models.methods.base import Classifier, Examples
from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.kacformer.state import pack_state
from rotorwatch.models.methods.kacformer.training import (
    OptimizerSchedule,
    compute_classification_loss,
    create_optimizer,
    export_weights,
    train_network,
    use_torch_seed,
)
from rotorwatch.models.methods.registry import create_learner
from rotorwatch.models.methods.training_step import GradientStep

_WINDOW_LENGTH, _CLASS_COUNT, _TRAINING_BATCH_SIZE = 1024, 3, 64
_TOLERANCE = 1e-4
_CPU_TARGETS = {1: 8.0, 64: 15.0}
_CUDA_TARGETS = {1: 10.0, 64: 10.0, 256: 10.0}
_ONNX_TARGETS = {32: 2.0, 64: 2.0, 256: 2.0}
_CPU_TRAINING_TARGET, _CUDA_TRAINING_TARGET = 4.0, 10.0


def run_benchmark(device: str = "cpu", round_count: int = 15) -> Iterator[ComparisonRow]:
    from benchmarks.peer import PeerClassifier

    torch.set_num_threads(1)
    clock = time.process_time if device == "cpu" else time.perf_counter
    network = _train_benchmark_network()
    state = pack_state(export_weights(network))
    learner = create_learner(ModelSpec("kacformer", 12_000, _WINDOW_LENGTH, 1))
    classifier = learner.build_classifier(state, _CLASS_COUNT, device)
    if device != "cpu":
        classifier = _wrap_in_graphs(classifier, device)

    def compare_forward_pass(
        peer_name: str, peer_classifier: Classifier, batch_size: int, target_ratio: float | None
    ) -> ComparisonRow:
        inputs = _generate_examples(batch_size).inputs
        np.testing.assert_allclose(
            classifier(inputs), peer_classifier(inputs), atol=_TOLERANCE, err_msg=f"{peer_name} disagrees"
        )
        rotorwatch_seconds, peer_seconds = measure_seconds_per_call(
            [partial(classifier, inputs), partial(peer_classifier, inputs)], round_count, clock
        )
        workload = f"KACFormer forward, batch {batch_size}"
        return ComparisonRow(
            workload,
            peer_name,
            rotorwatch_seconds / batch_size * 1e6,
            peer_seconds / batch_size * 1e6,
            "us per window",
            target_ratio,
        )

    convkan_classifier = PeerClassifier(state, (1, _WINDOW_LENGTH), device)
    for batch_size, target_ratio in (_CPU_TARGETS if device == "cpu" else _CUDA_TARGETS).items():
        yield compare_forward_pass("convkan", convkan_classifier, batch_size, target_ratio)
        if device != "cpu":
            graphed_peer = _wrap_in_graphs(convkan_classifier.compute_probabilities, device)
            yield compare_forward_pass("convkan in a CUDA graph", graphed_peer, batch_size, None)
    if device == "cpu" and find_spec("onnxruntime") and find_spec("onnx"):
        from benchmarks.onnx_peer import build_onnx_classifier

        for batch_size, target_ratio in _ONNX_TARGETS.items():
            yield compare_forward_pass(
                "ONNX Runtime",
                build_onnx_classifier(network, _generate_examples(batch_size).inputs),
                batch_size,
                target_ratio,
            )
    elif device == "cpu":
        print("Skipping ONNX Runtime: pip install onnx onnxruntime", file=sys.stderr)
    yield from _compare_training_step(network, device, round_count, clock)


def _wrap_in_graphs(classifier: Classifier, device: str) -> Classifier:
    """Run a classifier of tensors as the service does, including the transfer in each direction."""
    backend = CudaBackend(device)

    def run_classifier(shape: None, inputs: torch.Tensor) -> torch.Tensor:
        return classifier(inputs)

    def classify_on_device(inputs: Float32Array) -> Float32Array:
        with backend.open_batch():
            return backend.to_numpy(backend.run_stage(run_classifier, None, inputs))

    return classify_on_device


def _compare_training_step(
    network: KacformerNetwork, device: str, round_count: int, clock: Clock
) -> Iterator[ComparisonRow]:
    """Time the transfer, forward pass, backward pass and optimizer step. All use the same fused Adam."""
    from benchmarks.peer import build_peer_network

    batch = _generate_examples(_TRAINING_BATCH_SIZE)

    def create_step_function(model: nn.Module, is_eager: bool) -> Callable[[], float]:
        optimizer = create_optimizer(model.to(device).train(), OptimizerSchedule())
        step = GradientStep(partial(compute_classification_loss, model), optimizer, device)
        if not is_eager:
            return lambda: step(batch.inputs, batch.labels).item()
        tensors = torch.from_numpy(batch.inputs), torch.from_numpy(batch.labels)
        return lambda: step.apply_eager_step(*(tensor.to(device) for tensor in tensors)).item()

    peers = {"convkan": True} if device == "cpu" else {"convkan": True, "convkan in a CUDA graph": False}
    step_functions = [
        create_step_function(copy.deepcopy(network), is_eager=False),
        *(create_step_function(build_peer_network(network), is_eager) for is_eager in peers.values()),
    ]
    losses = []
    for step_function in step_functions:
        with use_torch_seed(0):
            losses.append([step_function() for _ in range(3)])
        np.testing.assert_allclose(losses[-1], losses[0], atol=10 * _TOLERANCE, err_msg="the losses disagree")
    seconds, *peer_seconds = measure_seconds_per_call(step_functions, round_count, clock)
    target = _CPU_TRAINING_TARGET if device == "cpu" else _CUDA_TRAINING_TARGET
    for (peer, is_eager), value in zip(peers.items(), peer_seconds, strict=True):
        workload = f"Training step, batch {_TRAINING_BATCH_SIZE}"
        yield ComparisonRow(workload, peer, seconds * 1e6, value * 1e6, "us", target if is_eager else None)


def _generate_examples(example_count: int, seed: int = 0) -> Examples:
    """Generate noise that covers the spline grid, with a slightly higher amplitude for each class."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(_CLASS_COUNT, size=example_count)
    noise: Float32Array = generator.standard_normal((example_count, 1, _WINDOW_LENGTH), dtype=np.float32)
    return Examples(noise * (0.45 + 0.05 * labels[:, None, None]).astype(np.float32), labels)


def _train_benchmark_network() -> KacformerNetwork:
    """Train for one epoch: the splines then affect the output, but the probabilities are not saturated."""
    with use_torch_seed(0):
        network = KacformerNetwork(1, _WINDOW_LENGTH, _CLASS_COUNT)
    train_network(
        network, _generate_examples(2048, seed=1), _generate_examples(0), OptimizerSchedule(epochs=1)
    )
    return network


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model", description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--rounds", type=int, default=15, help="measurement rounds per implementation")
    arguments = parser.parse_args()
    if not find_spec("convkan"):
        sys.exit("The peer is missing: pip install --no-deps convkan")
    try:
        print(
            format_comparison_table(
                list(run_benchmark(resolve_device(arguments.device), max(1, arguments.rounds)))
            )
        )
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
