"""The training loop of section 2.2: Adam, cross-entropy, and checkpoint selection on validation data."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rotorwatch.models.compute.array_types import Float32Array, Float64Array, Int64Array, StateDict
from rotorwatch.models.compute.device import resolve_device
from rotorwatch.models.compute.metrics import compute_macro_recall, count_correct_by_class
from rotorwatch.models.methods.adam import Adam
from rotorwatch.models.methods.base import Examples, ProgressCallback, ignore_progress
from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.training_step import GradientStep

_MAX_INFERENCE_SAMPLES_PER_BATCH = 1 << 18
_WARMUP_FRACTION = 0.05
_CPU_SECONDS_PER_INPUT_VALUE = 1.8e-7  # 12 ms for a step of 64 x 1024


@dataclass(frozen=True)
class OptimizerSchedule:
    """`steps_per_epoch=None` is one pass over the data. `anneal` adds warm-up and cosine decay to 0."""

    epochs: int = 20
    batch_size: int = 64
    learning_rate: float = 1e-3
    steps_per_epoch: int | None = None
    anneal: bool = False
    weight_decay: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class EpochMetrics:
    """`recall` and `loss` are class-balanced over the validation set, and None if that is empty."""

    number: int
    training_loss: float
    recall: float | None
    loss: float | None


@dataclass(frozen=True, eq=False)
class TrainingResult:
    weights: StateDict
    best_epoch: EpochMetrics
    history: list[EpochMetrics]


@contextmanager
def use_torch_seed(seed: int) -> Iterator[None]:
    """Seed torch within the block, and restore its generator states afterward."""
    with torch.random.fork_rng(
        devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    ):
        torch.manual_seed(seed)
        yield


def train_network(
    network: nn.Module,
    training_examples: Examples,
    validation_examples: Examples,
    schedule: OptimizerSchedule,
    *,
    device: str = "cpu",
    sampling_weights: Float64Array | None = None,
    on_progress: ProgressCallback = ignore_progress,
    on_epoch: Callable[[EpochMetrics], None] | None = None,
) -> TrainingResult:
    """Train in place, and restore the best epoch: by validation recall, then loss, then the latest.

    If `sampling_weights` (n,) is given, batches are sampled with those weights instead of by shuffling.
    Inputs may be float16, to fit a large set in memory.
    """
    steps_per_epoch = schedule.steps_per_epoch or math.ceil(len(training_examples) / schedule.batch_size)
    total_step_count = steps_per_epoch * schedule.epochs
    device = select_training_device(
        device, total_step_count * schedule.batch_size * training_examples.inputs[0].size
    )
    optimizer = create_optimizer(network.to(device), schedule)
    apply_step = GradientStep(partial(compute_classification_loss, network), optimizer, device)
    batch_iterator = generate_batch_indices(len(training_examples), schedule, sampling_weights)
    history: list[EpochMetrics] = []
    best_checkpoint: tuple[EpochMetrics, StateDict] | None = None
    with use_torch_seed(schedule.seed):
        for epoch_number in range(1, schedule.epochs + 1):
            network.train()
            loss_sum = torch.zeros((), device=device)
            for step_index in range((epoch_number - 1) * steps_per_epoch, epoch_number * steps_per_epoch):
                set_learning_rate(optimizer, schedule, (step_index + 0.5) / total_step_count)
                batch_indices = next(batch_iterator)
                loss_sum += apply_step(
                    training_examples.inputs[batch_indices], training_examples.labels[batch_indices]
                )
                on_progress((step_index + 1) / total_step_count)
            epoch = EpochMetrics(
                epoch_number,
                loss_sum.item() / steps_per_epoch,
                *_compute_validation_metrics(network, validation_examples),
            )
            history.append(epoch)
            if best_checkpoint is None or _get_checkpoint_score(epoch) >= _get_checkpoint_score(
                best_checkpoint[0]
            ):
                best_checkpoint = epoch, export_weights(network)
            if on_epoch:
                on_epoch(epoch)
    assert best_checkpoint is not None, "a schedule has at least one epoch"
    load_weights(network, best_checkpoint[1])
    return TrainingResult(best_checkpoint[1], best_checkpoint[0], history)


def create_optimizer(network: nn.Module, schedule: OptimizerSchedule) -> Adam:
    """Create AdamW, which equals the paper's Adam when `weight_decay` is 0."""
    return Adam(network.parameters(), schedule.learning_rate, schedule.weight_decay, decoupled=True)


def select_training_device(name: str, input_value_count: int) -> str:
    """Resolve `auto` for a run whose batches hold `input_value_count` values in total."""
    return resolve_device(name, input_value_count * _CPU_SECONDS_PER_INPUT_VALUE)


def compute_classification_loss(network: nn.Module, inputs: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(network(inputs.float()), labels)


def set_learning_rate(optimizer: Adam, schedule: OptimizerSchedule, progress: float) -> None:
    """Set the learning rate for `progress`, the completed fraction of all steps."""
    factor = (
        min(progress / _WARMUP_FRACTION, (1 + math.cos(math.pi * progress)) / 2) if schedule.anneal else 1.0
    )
    optimizer.set_learning_rate(factor * schedule.learning_rate)


def compute_balanced_weights(labels: Int64Array) -> Float64Array:
    """Return one weight per example, such that each class's weights sum to 1."""
    return 1 / np.bincount(labels)[labels]


def generate_batch_indices(
    example_count: int, schedule: OptimizerSchedule, sampling_weights: Float64Array | None
) -> Iterator[Int64Array]:
    """Yield batches of indices indefinitely: shuffled passes, or samples drawn with `sampling_weights`."""
    generator = np.random.default_rng(schedule.seed)
    batch_count = math.ceil(example_count / schedule.batch_size)
    while True:
        if sampling_weights is None:
            yield from np.array_split(generator.permutation(example_count), batch_count)
        else:
            yield from generator.choice(
                example_count, (batch_count, schedule.batch_size), p=sampling_weights / sampling_weights.sum()
            )


def compute_logits(network: nn.Module, inputs: Float32Array) -> Float32Array:
    """Return logits (n, classes), computed on the network's device with dropout disabled."""
    return _run_batched_inference(network, network, inputs)


def compute_embeddings(network: KacformerNetwork, inputs: Float32Array) -> Float32Array:
    """Return embeddings (n, 100), computed on the network's device with dropout disabled."""
    return _run_batched_inference(network, network.compute_embeddings, inputs)


def export_weights(network: nn.Module) -> StateDict:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, weights: StateDict) -> None:
    network.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()})


def _run_batched_inference(
    network: nn.Module, function: Callable[[Tensor], Tensor], inputs: Float32Array
) -> Float32Array:
    network.eval()
    device = next(network.parameters()).device
    batches = torch.from_numpy(inputs).split(max(1, _MAX_INFERENCE_SAMPLES_PER_BATCH // inputs[0].size))
    with torch.no_grad():
        return torch.cat([function(batch.to(device).float()) for batch in batches]).cpu().numpy()


def _compute_validation_metrics(
    network: nn.Module, validation_examples: Examples
) -> tuple[float | None, float | None]:
    if not len(validation_examples):
        return None, None
    logits, labels = compute_logits(network, validation_examples.inputs), validation_examples.labels
    losses = functional.cross_entropy(torch.from_numpy(logits), torch.from_numpy(labels), reduction="none")
    recall = compute_macro_recall(*count_correct_by_class(labels, logits.argmax(axis=1)))
    # Rounded so that equal recalls tie exactly, and the loss decides between their checkpoints.
    return round(recall, 9), float(np.average(losses.numpy(), weights=compute_balanced_weights(labels)))


def _get_checkpoint_score(epoch: EpochMetrics) -> tuple[float, float]:
    return epoch.recall or 0.0, -(epoch.loss or 0.0)
