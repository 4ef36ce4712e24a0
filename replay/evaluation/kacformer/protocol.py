"""One run of one variant on a task, using the paper's training, which also starts a served first update."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rotorwatch.models.methods.kacformer.learner import Kacformer
from rotorwatch.models.methods.kacformer.state import pack_state
from rotorwatch.models.methods.kacformer.training import EpochMetrics, compute_logits, use_torch_seed
from rotorwatch.models.methods.kacformer.update import (
    apply_input_gain,
    compute_input_gain,
    train_from_scratch,
)
from rotorwatch.replay.evaluation.kacformer.tasks import CLASSES, Task
from rotorwatch.replay.evaluation.kacformer.variants import KACFORMER, ModelVariant
from rotorwatch.replay.metrics import ConfusionMatrix


@dataclass(frozen=True, eq=False)
class TaskResult:
    """`confusion` is on the target domain, at the epoch `chosen` on source validation data.

    `target_by_epoch` is the target accuracy after each epoch. It affects neither training nor epoch
    selection.
    """

    chosen: EpochMetrics
    confusion: ConfusionMatrix
    target_by_epoch: list[float]
    parameters: int


def run_task(
    task: Task, variant: ModelVariant, seed: int, epoch_count: int, device: str = "cpu"
) -> TaskResult:
    learner = Kacformer(replace(task.spec, seed=seed, options={"epochs": epoch_count}), device)
    gain = compute_input_gain(task.training_examples.inputs)
    training_examples, validation_examples, target_examples = (
        apply_input_gain(examples, gain)
        for examples in (task.training_examples, task.validation_examples, task.target_examples)
    )
    with use_torch_seed(seed):
        network = variant.build_network(1, task.spec.window, len(CLASSES))
    target_accuracies = []

    def record_target_accuracy(epoch: EpochMetrics) -> None:
        predictions = compute_logits(network, target_examples.inputs).argmax(axis=1)
        target_accuracies.append(float(np.mean(predictions == target_examples.labels)))

    training_result = train_from_scratch(
        network, training_examples, validation_examples, learner.spec, device, on_epoch=record_target_accuracy
    )
    if variant is KACFORMER:
        scores = learner.build_classifier(pack_state(training_result.weights, gain=gain), len(CLASSES))(
            task.target_examples.inputs
        )
    else:
        scores = compute_logits(network, target_examples.inputs)
    class_names = np.array(CLASSES)
    confusion = ConfusionMatrix.from_labels(
        class_names[target_examples.labels], class_names[scores.argmax(axis=1)], CLASSES
    )
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    return TaskResult(training_result.best_epoch, confusion, target_accuracies, parameter_count)


def select_oracle_epoch_accuracies(runs: Sequence[TaskResult]) -> list[float]:
    """Return each run's accuracy at the epoch with the best mean target accuracy, as in section 3.1.3."""
    accuracies = np.array([result.target_by_epoch for result in runs])
    return [float(accuracy) for accuracy in accuracies[:, accuracies.mean(axis=0).argmax()]]
