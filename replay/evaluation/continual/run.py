"""One run of a scenario: train the classes one at a time, and test after each."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from rotorwatch.models.compute.array_types import Float64Array, StateDict
from rotorwatch.models.methods.base import Examples, Learner, TrainingData
from rotorwatch.models.methods.exemplars.selection import concatenate_examples
from rotorwatch.replay.evaluation.continual.method_configs import MethodConfig
from rotorwatch.replay.evaluation.continual.scenario import ClassIncrementalScenario, select_examples
from rotorwatch.replay.metrics import ConfusionMatrix, compute_average_forgetting, compute_backward_transfer


@dataclass(frozen=True, eq=False)
class IncrementResult:
    state: StateDict
    exemplar_count: int
    duration_seconds: float


@dataclass(frozen=True, eq=False)
class ScenarioResult:
    """The metrics of one run.

    `matrix[i, j]` is the recall of class j after training class i. `confidence` is the macro average of the
    top probability, for comparison with `macro_recall`. `seconds` is the wall time of all updates, excluding
    feature extraction.
    """

    seed: int
    average_accuracy: float
    final_accuracy: float
    macro_f1: float
    macro_recall: float
    forgetting: float
    backward_transfer: float
    confidence: float
    seconds: float
    exemplars: int
    state_bytes: int
    matrix: Float64Array
    confusion: ConfusionMatrix


def train_incrementally(
    learner: Learner, class_count: int, training_examples: Examples, validation_examples: Examples
) -> Iterator[IncrementResult]:
    """Yield the result of training each class in turn. As in the service, only state and exemplars persist."""
    state: StateDict = {}
    replay_examples = select_examples(training_examples, np.empty(0, dtype=np.int64))
    for class_index in range(class_count):
        new_examples = select_examples(training_examples, training_examples.labels == class_index)
        seen_validation_examples = select_examples(
            validation_examples, validation_examples.labels <= class_index
        )
        training_data = TrainingData(class_index + 1, new_examples, replay_examples, seen_validation_examples)
        start_time = time.perf_counter()
        fit_result = learner.fit_increment(state, training_data)
        duration_seconds = time.perf_counter() - start_time
        state = fit_result.state
        replay_examples = select_examples(concatenate_examples(training_data), fit_result.exemplar_indices)
        yield IncrementResult(state, len(replay_examples), duration_seconds)


def run_scenario(
    method_config: MethodConfig,
    scenario: ClassIncrementalScenario,
    seed: int,
    budget: int,
    device: str = "cpu",
) -> ScenarioResult:
    import_module("rotorwatch.models.methods.asbr.training")  # excludes the torch import from timings
    learner = method_config.build_learner(scenario, seed, budget, device)
    feature_set, class_names = method_config.get_feature_set(scenario), np.array(scenario.classes)
    training_examples, validation_examples, test_examples = (
        scenario.examples[feature_set, split] for split in ("training", "validation", "test")
    )
    accuracy_matrix = np.full((len(class_names), len(class_names)), np.nan)
    accuracies, total_seconds = [], 0.0
    for step, increment in enumerate(
        train_incrementally(learner, len(class_names), training_examples, validation_examples)
    ):
        seen_test_examples = select_examples(test_examples, test_examples.labels <= step)
        probabilities = learner.build_classifier(increment.state, step + 1)(seen_test_examples.inputs)
        confusion = ConfusionMatrix.from_labels(
            class_names[seen_test_examples.labels],
            class_names[probabilities.argmax(axis=1)],
            scenario.classes,
        )
        accuracy_matrix[step, : step + 1] = list(confusion.recalls.values())
        accuracies.append(confusion.accuracy)
        total_seconds += increment.duration_seconds
    return ScenarioResult(
        seed=seed,
        average_accuracy=float(np.mean(accuracies)),
        final_accuracy=confusion.accuracy,
        macro_f1=confusion.macro_f1,
        macro_recall=confusion.macro_recall,
        forgetting=compute_average_forgetting(accuracy_matrix),
        backward_transfer=compute_backward_transfer(accuracy_matrix),
        confidence=float(
            np.mean(
                np.bincount(test_examples.labels, probabilities.max(axis=1))
                / np.bincount(test_examples.labels)
            )
        ),
        seconds=total_seconds,
        exemplars=increment.exemplar_count,
        state_bytes=sum(tensor.nbytes for tensor in increment.state.values()),
        matrix=accuracy_matrix,
        confusion=confusion,
    )
