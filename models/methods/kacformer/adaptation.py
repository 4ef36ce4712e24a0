"""Fine-tuning of a trained network on new windows and classes, with replay to limit forgetting.

100 exemplars are few for 700,000 weights: replayed unchanged, they are memorized and the rest is forgotten.
Each input type therefore has its own augmentation.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from rotorwatch.models.compute.array_types import Float32Array, Int64Array
from rotorwatch.models.methods.base import TrainingData
from rotorwatch.models.methods.exemplars.selection import concatenate_examples
from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.kacformer.training import (
    OptimizerSchedule,
    compute_balanced_weights,
    create_optimizer,
    generate_batch_indices,
    select_training_device,
    set_learning_rate,
    use_torch_seed,
)
from rotorwatch.models.methods.training_step import GradientStep


class Objective(NamedTuple):
    """Endless augmented batches from the host, and the loss of one batch on the network's device."""

    batches: Iterator[tuple[NDArray[Any], ...]]
    compute_loss: Callable[[Tensor, Tensor], Tensor]


ReplayStrategy = Callable[[KacformerNetwork, TrainingData, OptimizerSchedule, float], Objective]
"""Takes the network, the training data, the schedule and the temperature."""

_NEW_EXAMPLE_FRACTION = 0.25
_NEW_EXAMPLE_MIXUP_FRACTION = 1 / 3
_MAX_MIXUP_WEIGHT = 0.4
_DISTILLATION_TEMPERATURE = 2.0
_DISTILLATION_WEIGHT = 2.0


def fine_tune_network(
    network: KacformerNetwork,
    training_data: TrainingData,
    replay_strategy: ReplayStrategy,
    schedule: OptimizerSchedule,
    temperature: float,
    device: str,
) -> None:
    """Train in place. The learning rate decays to 0 and the last step is kept, so validation data is unused."""
    total_step_count = schedule.epochs * (schedule.steps_per_epoch or 1)
    value_count = total_step_count * schedule.batch_size * training_data.new_examples.inputs[0].size
    device = select_training_device(device, value_count)
    optimizer = create_optimizer(network.to(device).train(), schedule)
    batches, compute_loss = replay_strategy(network, training_data, schedule, temperature)
    apply_step = GradientStep(compute_loss, optimizer, device)
    with use_torch_seed(schedule.seed):
        for step_index in range(total_step_count):
            set_learning_rate(optimizer, schedule, (step_index + 0.5) / total_step_count)
            apply_step(*next(batches))
            training_data.on_progress((step_index + 1) / total_step_count)


def build_shift_objective(
    network: KacformerNetwork, training_data: TrainingData, schedule: OptimizerSchedule, temperature: float
) -> Objective:
    """For raw windows: cross-entropy under circular time shifts, which preserve the class.

    Classes are sampled equally often, and so are the exemplars and the new windows within a class.
    """
    examples = concatenate_examples(training_data)
    generator = np.random.default_rng([schedule.seed, 1])
    is_new = np.arange(len(examples)) >= len(training_data.replay_examples)
    sampling_weights = compute_balanced_weights(2 * examples.labels + is_new)
    sampling_weights /= np.bincount(examples.labels, sampling_weights)[examples.labels]

    def build_batch(indices: Int64Array) -> tuple[Float32Array, Int64Array]:
        length = examples.inputs.shape[2]
        starts = length - generator.integers(length, size=len(indices))
        rotations = sliding_window_view(np.tile(examples.inputs[indices], 2), length, axis=2)
        return np.ascontiguousarray(rotations[np.arange(len(indices)), :, starts]), examples.labels[indices]

    return Objective(
        map(build_batch, generate_batch_indices(len(examples), schedule, sampling_weights)),
        lambda inputs, labels: functional.cross_entropy(network(inputs) / temperature, labels),
    )


def build_distillation_objective(
    network: KacformerNetwork, training_data: TrainingData, schedule: OptimizerSchedule, temperature: float
) -> Objective:
    """For feature maps: cross-entropy on new windows, and distillation on mixup of exemplars.

    Some exemplars are mixed with new windows. That simulates a fault on the new machine, and prevents the
    network from learning that every signal of that machine is healthy.
    """
    teacher_network = copy.deepcopy(network).eval()
    previous_class_count = int(training_data.replay_examples.labels.max()) + 1
    replay_inputs, new_examples = training_data.replay_examples.inputs, training_data.new_examples
    generator = np.random.default_rng([schedule.seed, 1])
    new_count = max(1, round(_NEW_EXAMPLE_FRACTION * schedule.batch_size))
    replay_count = schedule.batch_size - new_count
    new_partner_count = round(_NEW_EXAMPLE_MIXUP_FRACTION * replay_count)

    def build_batch(indices: Int64Array) -> tuple[Float32Array, Int64Array]:
        base_inputs, partner_inputs = replay_inputs[
            generator.integers(len(replay_inputs), size=(2, replay_count))
        ]
        partner_inputs[:new_partner_count] = new_examples.inputs[
            indices[new_count : new_count + new_partner_count]
        ]
        mixup_weights = _MAX_MIXUP_WEIGHT * generator.random((replay_count, 1, 1), dtype=np.float32)
        mixed_inputs = base_inputs + mixup_weights * (partner_inputs - base_inputs)
        new_indices = indices[:new_count]
        return np.concatenate([new_examples.inputs[new_indices], mixed_inputs]), new_examples.labels[
            new_indices
        ]

    def compute_loss(inputs: Tensor, new_labels: Tensor) -> Tensor:
        logits = network(inputs) / temperature
        with torch.no_grad():
            teacher_logits = teacher_network(inputs[new_count:])[:, :previous_class_count]
            targets = torch.softmax(teacher_logits / (temperature * _DISTILLATION_TEMPERATURE), dim=1)
        classification_loss = functional.cross_entropy(logits[:new_count], new_labels)
        distillation_loss = functional.cross_entropy(
            logits[new_count:] / _DISTILLATION_TEMPERATURE,
            functional.pad(targets, (0, training_data.class_count - previous_class_count)),
        )
        return classification_loss + _DISTILLATION_WEIGHT * _DISTILLATION_TEMPERATURE**2 * distillation_loss

    sampling_weights = compute_balanced_weights(new_examples.labels)
    return Objective(
        map(build_batch, generate_batch_indices(len(new_examples), schedule, sampling_weights)), compute_loss
    )
