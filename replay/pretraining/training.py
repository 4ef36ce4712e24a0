"""Building the built-in model's file from a seed."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.artifacts.serialization import serialize_model
from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import Float32Array, Int64Array, StateDict
from rotorwatch.models.methods.base import Examples, ProgressCallback, ignore_progress
from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.kacformer.state import pack_state
from rotorwatch.models.methods.kacformer.training import (
    OptimizerSchedule,
    compute_logits,
    train_network,
    use_torch_seed,
)
from rotorwatch.models.methods.registry import create_learner
from rotorwatch.models.novelty.detector import update_class_statistics
from rotorwatch.models.orders.feature_map import FEATURE_MAP_SHAPE
from rotorwatch.models.signals.signal import Recording
from rotorwatch.models.training.encoding import EncodedExamples
from rotorwatch.replay.pretraining.examples import (
    CLASSES,
    TRAINING_SPLIT,
    VALIDATION_SPLIT,
    generate_examples,
)

_VALIDATION_WINDOWS_PER_CLASS = 12


@dataclass(frozen=True)
class PretrainingConfig:
    """The defaults built the shipped file. `max_window_samples` limits the size of each stored window."""

    example_count: int = 240_000
    epoch_count: int = 7
    seed: int = 0
    max_window_samples: int = 11_000


def simulate_examples(
    split_index: int, seed: int, example_count: int, on_progress: ProgressCallback = ignore_progress
) -> EncodedExamples:
    inputs = np.empty((example_count, *FEATURE_MAP_SHAPE), np.float16)
    labels = np.empty(example_count, np.int64)
    novelty_features = []
    for index, example in enumerate(islice(generate_examples(split_index, seed), example_count)):
        novelty_features.append(example.novelty_features)
        inputs[index], labels[index] = example.inputs, CLASSES.index(example.recording.label)
        on_progress((index + 1) / example_count)
    return EncodedExamples(inputs, labels, np.array(novelty_features))  # type: ignore[arg-type]  # float16 halves the memory


def build_builtin_model(
    config: PretrainingConfig, start_stage: Callable[[str], ProgressCallback] = lambda _: ignore_progress
) -> bytes:
    """Return the model file. `start_stage` maps each long stage's name to its progress callback."""
    training_examples = simulate_examples(
        TRAINING_SPLIT, config.seed, config.example_count, start_stage("Simulating")
    )
    validation_examples = simulate_examples(
        VALIDATION_SPLIT, config.seed, math.ceil(config.example_count / 25)
    )
    return fit_builtin_model(config, training_examples, validation_examples, start_stage("Training"))


def fit_builtin_model(
    config: PretrainingConfig,
    training_examples: EncodedExamples,
    validation_examples: Examples,
    on_progress: ProgressCallback = ignore_progress,
) -> bytes:
    with use_torch_seed(config.seed):
        network = KacformerNetwork(*FEATURE_MAP_SHAPE, len(CLASSES))
    schedule = OptimizerSchedule(
        config.epoch_count, 128, 3e-3, anneal=True, weight_decay=0.4, seed=config.seed
    )
    # Keep the last epoch. Selecting one by recall would favor the fault classes and harm calibration.
    empty_examples = Examples(validation_examples.inputs[:0], validation_examples.labels[:0])
    training_result = train_network(
        network, training_examples, empty_examples, schedule, on_progress=on_progress
    )
    temperature = _fit_temperature(
        compute_logits(network, validation_examples.inputs), validation_examples.labels
    )
    spec = create_learner(
        ModelSpec("kacformer", None, 1024, None, seed=config.seed, options={"input": "orders"})
    ).spec
    model = Model(
        spec,
        classes=CLASSES,
        recording_counts=tuple(np.bincount(training_examples.labels).tolist()),
        state=pack_state(training_result.weights, temperature=temperature, dtype=np.float16),
        novelty_statistics=_fit_novelty_statistics(training_examples),
        exemplars=_select_short_windows(TRAINING_SPLIT, config, spec.budget // len(CLASSES)),
        validation=_select_short_windows(VALIDATION_SPLIT, config, _VALIDATION_WINDOWS_PER_CLASS),
    )
    return serialize_model(model, float16_windows=True)


def _fit_novelty_statistics(training_examples: EncodedExamples) -> StateDict:
    """Fit the statistics without unexplained impacts, and without strong impacts labeled healthy.

    The network learns that a chipped gear is not a bearing fault, but such a capture must still be novel.
    """
    novelty_features = training_examples.novelty_features
    has_unexplained_impacts, has_strong_impacts = novelty_features[:, 0] > 0.01, novelty_features[:, 2] > 0.01
    is_retained = ~(
        has_unexplained_impacts
        | (has_strong_impacts & (training_examples.labels == CLASSES.index("healthy")))
    )
    return update_class_statistics(
        {}, len(CLASSES), novelty_features[is_retained], training_examples.labels[is_retained]
    )


def _fit_temperature(class_logits: Float32Array, labels: Int64Array) -> float:
    """Return the softmax temperature that maximizes the likelihood of the validation labels."""

    def compute_loss(temperature: float) -> float:
        return -float(log_softmax(class_logits / temperature, axis=1)[np.arange(len(labels)), labels].mean())

    return float(minimize_scalar(compute_loss, bounds=(0.5, 4), method="bounded").x)


def _select_short_windows(
    split_index: int, config: PretrainingConfig, windows_per_class: int
) -> tuple[Recording, ...]:
    """Return each class's first `windows_per_class` windows of at most `config.max_window_samples` samples."""
    selected_windows: list[Recording] = []
    label_counts: Counter[str] = Counter()
    for example in generate_examples(split_index, config.seed):
        window = example.recording
        if (
            window.signal.samples.size <= config.max_window_samples
            and label_counts[window.label] < windows_per_class
        ):
            selected_windows.append(window)
            label_counts[window.label] += 1
        if len(selected_windows) == windows_per_class * len(CLASSES):
            break
    return tuple(sorted(selected_windows, key=lambda window: CLASSES.index(window.label)))
