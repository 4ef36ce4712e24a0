"""Backbone training for one update: Adam on cross-entropy, balanced replay and checkpoint selection."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rotorwatch.models.compute.array_types import Float32Array, Float64Array, Int64Array, StateDict
from rotorwatch.models.compute.device import resolve_device
from rotorwatch.models.compute.metrics import compute_macro_recall, count_correct_by_class
from rotorwatch.models.methods.adam import Adam
from rotorwatch.models.methods.asbr import backbone, scaling
from rotorwatch.models.methods.asbr.options import TrainingConfig
from rotorwatch.models.methods.base import Examples, TrainingData
from rotorwatch.models.methods.exemplars.selection import concatenate_examples

_CPU_FLOPS, _GPU_STEP_SECONDS = 6e10, 0.004
_WEIGHT_DECAY = 1e-5
_STEPS_PER_EPOCH = 10
_BATCH_SIZE_RANGE = (32, 1024)


class BackboneNetwork:
    """A trainable copy of a state's weights on a device."""

    def __init__(self, state: StateDict, device: str) -> None:
        self._state = state
        self._device = device
        self._block_count = backbone.count_blocks(state)
        self._tensors = {
            k: torch.tensor(v, device=device) for k, v in state.items() if not k.startswith("scaling")
        }
        self.parameters = {
            name: tensor.requires_grad_()
            for name, tensor in self._tensors.items()
            if not name.endswith(("mean", "variance"))
        }

    def scale_features(self, features: Float32Array) -> Tensor:
        return torch.from_numpy(scaling.scale_features(self._state, features)).to(self._device)

    def __call__(self, scaled_features: Tensor, training: bool = False) -> Tensor:
        """Map scaled features (n, d) to logits (n, classes)."""

        def apply_layer(name: str, inputs: Tensor) -> Tensor:
            weight, bias = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
            if f"{name}.gain" not in self._tensors:
                return torch.addmm(bias, inputs, weight)
            mean, variance, gain = (self._tensors[f"{name}.{part}"] for part in ("mean", "variance", "gain"))
            return functional.batch_norm(
                inputs @ weight, mean, variance, gain, bias, training, eps=backbone.NORM_EPSILON
            )

        return apply_layer(
            "head", backbone.apply_residual_blocks(apply_layer, scaled_features, self._block_count)
        )

    def export_state(self) -> StateDict:
        return {**self._state, **{k: v.detach().cpu().numpy().copy() for k, v in self._tensors.items()}}


@dataclass(frozen=True)
class TrainingStep:
    """The argument of a penalty: the batch, as indices into the examples, and its logits."""

    network: BackboneNetwork
    batch_indices: Tensor
    logits: Tensor


Penalty = Callable[[TrainingStep], Tensor]


def train_backbone(
    state: StateDict,
    training_data: TrainingData,
    training_config: TrainingConfig,
    seed: int,
    device: str,
    penalty: Penalty | None = None,
) -> StateDict:
    """Train on the replay examples and the new examples. `penalty` is added to each batch's loss."""
    examples, validation = concatenate_examples(training_data), training_data.validation_examples
    device = resolve_device(device, _estimate_gpu_saving(state, len(examples), training_config))
    network = BackboneNetwork(state, device)
    inputs, labels = network.scale_features(examples.inputs), torch.from_numpy(examples.labels).to(device)
    optimizer = Adam(network.parameters.values(), training_config.learning_rate, _WEIGHT_DECAY)
    generator = np.random.default_rng([seed, training_data.class_count, len(examples)])
    # Without validation windows of every class, A3 falls back to A2 (section 3.7).
    use_best_checkpoint = (
        training_config.keep_best_checkpoint
        and len(np.unique(validation.labels)) == training_data.class_count
    )
    best_recall, best_state = -1.0, state
    for epoch in range(training_config.epochs):
        for indices in _generate_epoch_batches(training_data, training_config, generator):
            batch_indices = torch.from_numpy(indices).to(device)
            logits = network(inputs[batch_indices], training=True)
            loss = functional.cross_entropy(logits, labels[batch_indices])
            optimizer.apply_gradient_step(
                loss + penalty(TrainingStep(network, batch_indices, logits)) if penalty else loss
            )
        if use_best_checkpoint and (recall := _compute_validation_recall(network, validation)) >= best_recall:
            best_recall, best_state = recall, network.export_state()
        training_data.on_progress((epoch + 1) / training_config.epochs)
    return best_state if use_best_checkpoint else network.export_state()


def _estimate_gpu_saving(state: StateDict, example_count: int, config: TrainingConfig) -> float:
    """Return the CPU time of the arithmetic minus the GPU's launch time, in seconds."""
    step_count = math.ceil(example_count / config.batch_size) if config.batch_size else _STEPS_PER_EPOCH
    operation_count = 6 * example_count * sum(weights.size for weights in state.values())
    return config.epochs * (operation_count / _CPU_FLOPS - step_count * _GPU_STEP_SECONDS)


def compute_replay_probabilities(training_data: TrainingData, replay_ratio: float) -> Float64Array:
    """Compute equation 2: exemplars get `replay_ratio` of the draws, new examples the rest, evenly by class."""
    sampling_weights = []
    for group, probability_mass in (
        (training_data.replay_examples, replay_ratio),
        (training_data.new_examples, 1 - replay_ratio),
    ):
        class_sizes = np.bincount(group.labels)
        sampling_weights.append(
            probability_mass / (class_sizes[group.labels] * np.count_nonzero(class_sizes))
        )
    all_weights = np.concatenate(sampling_weights)
    return np.asarray(all_weights / all_weights.sum())


def _generate_epoch_batches(
    training_data: TrainingData, training_config: TrainingConfig, generator: np.random.Generator
) -> Iterator[Int64Array]:
    """Yield one epoch's batches, as indices into the replay examples followed by the new examples."""
    example_count = len(training_data.replay_examples) + len(training_data.new_examples)
    if training_config.batch_size:
        step_count, draw_count = math.ceil(example_count / training_config.batch_size), example_count
    else:
        step_count = _STEPS_PER_EPOCH
        draw_count = step_count * int(np.clip(example_count // step_count, *_BATCH_SIZE_RANGE))
    if training_config.replay_ratio is None:
        permutations = [
            generator.permutation(example_count) for _ in range(math.ceil(draw_count / example_count))
        ]
        example_indices = np.concatenate(permutations)[:draw_count]
    else:
        example_indices = generator.choice(
            example_count,
            draw_count,
            p=compute_replay_probabilities(training_data, training_config.replay_ratio),
        )
    yield from np.array_split(example_indices, step_count)


def _compute_validation_recall(network: BackboneNetwork, validation: Examples) -> float:
    with torch.no_grad():
        predictions = network(network.scale_features(validation.inputs)).argmax(dim=1).cpu().numpy()
    return compute_macro_recall(*count_correct_by_class(validation.labels, predictions))
