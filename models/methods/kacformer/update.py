"""One KACFormer update: the first trains from scratch, and later ones fine-tune with replay."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from torch import nn

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import Float32Array, StateDict
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.methods.base import (
    Examples,
    FitResult,
    ProgressCallback,
    TrainingData,
    ignore_progress,
)
from rotorwatch.models.methods.exemplars.selection import concatenate_examples, select_exemplars
from rotorwatch.models.methods.kacformer import adaptation
from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.kacformer.options import Options
from rotorwatch.models.methods.kacformer.shapes import MAX_INPUT_MAGNITUDE
from rotorwatch.models.methods.kacformer.state import (
    CLASS_WEIGHT_NAMES,
    get_class_count,
    pack_state,
    unpack_state,
)
from rotorwatch.models.methods.kacformer.training import (
    EpochMetrics,
    OptimizerSchedule,
    TrainingResult,
    compute_balanced_weights,
    compute_embeddings,
    export_weights,
    load_weights,
    train_network,
    use_torch_seed,
)

# Scales inputs so that two standard deviations each way span the spline grid.
_TARGET_RMS = 0.5
_MIN_RMS = 1e-18
# An epoch is one pass, clamped to these step counts, so that small updates converge and large ones do not
# take hours.
_INITIAL_STEP_RANGE, _FINE_TUNING_STEP_RANGE = (8, 100), (16, 50)
# Bounds the memory of one step, independently of the window length.
_MAX_SAMPLES_PER_BATCH, _MIN_BATCH_SIZE = 1 << 20, 4
# Shift augmentation resists overfitting, which permits a higher learning rate.
_SHIFT_LEARNING_RATE_FACTOR = 3.0


def fit_increment(state: StateDict, training_data: TrainingData, spec: ModelSpec, device: str) -> FitResult:
    _, channel_count, length = training_data.new_examples.inputs.shape
    with use_torch_seed(spec.seed):
        network = KacformerNetwork(channel_count, length, training_data.class_count)
    gain = (
        state.get("gain")
        if state or not _uses_raw_input(spec)
        else compute_input_gain(training_data.new_examples.inputs)
    )
    training_data = replace(
        training_data,
        new_examples=apply_input_gain(training_data.new_examples, gain),
        replay_examples=apply_input_gain(training_data.replay_examples, gain),
    )
    temperature = _load_previous_weights(network, state, channel_count) if state else 1.0
    # A single class has no decision boundary to train, so only its exemplars are selected.
    if training_data.class_count > 1 and state:
        _run_fine_tuning(network, training_data, spec, temperature, device)
    elif training_data.class_count > 1:
        _run_initial_training(
            network,
            replace(
                training_data, validation_examples=apply_input_gain(training_data.validation_examples, gain)
            ),
            spec,
            device,
        )
    weights = export_weights(network)
    if not all(np.isfinite(weight).all() for weight in weights.values()):
        raise TrainingError("The training diverged. Create the model with a lower learning_rate.")
    candidates = concatenate_examples(training_data)
    candidate_embeddings = compute_embeddings(network, candidates.inputs)
    exemplar_indices = select_exemplars(
        candidate_embeddings,
        candidates.labels,
        None,
        spec.budget,
        rule="herding",
        existing_count=len(training_data.replay_examples),
    )
    training_data.on_progress(1.0)
    return FitResult(pack_state(weights, temperature=temperature, gain=gain), exemplar_indices)


def train_from_scratch(
    network: nn.Module,
    training_examples: Examples,
    validation_examples: Examples,
    spec: ModelSpec,
    device: str,
    on_progress: ProgressCallback = ignore_progress,
    on_epoch: Callable[[EpochMetrics], None] | None = None,
) -> TrainingResult:
    """Run the paper's training, with class-balanced sampling: its datasets are balanced, a site's are not."""
    if not np.isin(training_examples.labels, validation_examples.labels).all():
        # Validation data without some class would favor an epoch that has not yet learned that class.
        validation_examples = Examples(validation_examples.inputs[:0], validation_examples.labels[:0])
    schedule = _build_schedule(training_examples, spec, _INITIAL_STEP_RANGE)
    sampling_weights = compute_balanced_weights(training_examples.labels)
    return train_network(
        network,
        training_examples,
        validation_examples,
        schedule,
        device=device,
        sampling_weights=sampling_weights,
        on_progress=on_progress,
        on_epoch=on_epoch,
    )


def compute_input_gain(inputs: Float32Array) -> Float32Array:
    """Return the gain (channels,) that scales `inputs`, in any unit, to the spline grid."""
    rms = np.sqrt(np.einsum("ncl,ncl->c", inputs, inputs, dtype=np.float64) / inputs[:, 0].size)
    return np.asarray(_TARGET_RMS / np.where(rms > _MIN_RMS, rms, _TARGET_RMS), dtype=np.float32)


def apply_input_gain(examples: Examples, gain: Float32Array | None) -> Examples:
    if gain is None or not len(examples):
        return examples
    inputs = examples.inputs * gain[:, None]
    return replace(examples, inputs=inputs.clip(-MAX_INPUT_MAGNITUDE, MAX_INPUT_MAGNITUDE, out=inputs))


def _run_initial_training(
    network: KacformerNetwork, training_data: TrainingData, spec: ModelSpec, device: str
) -> None:
    """Train from scratch, then fine-tune on shifted windows unless validation recall is perfect.

    The paper's training alone can memorize a few seconds of signal.
    """
    training_result = train_from_scratch(
        network,
        training_data.new_examples,
        training_data.validation_examples,
        spec,
        device,
        lambda fraction: training_data.on_progress(fraction / 2),
    )
    if _uses_raw_input(spec) and training_result.best_epoch.recall != 1:
        fine_tuning_data = replace(
            training_data, on_progress=lambda fraction: training_data.on_progress((1 + fraction) / 2)
        )
        _run_fine_tuning(network, fine_tuning_data, spec, 1.0, device)


def _run_fine_tuning(
    network: KacformerNetwork, training_data: TrainingData, spec: ModelSpec, temperature: float, device: str
) -> None:
    replay_strategy, learning_rate_factor = (
        (adaptation.build_shift_objective, _SHIFT_LEARNING_RATE_FACTOR)
        if _uses_raw_input(spec)
        else (adaptation.build_distillation_objective, 1.0)
    )
    schedule = _build_schedule(training_data.new_examples, spec, _FINE_TUNING_STEP_RANGE)
    schedule = replace(schedule, learning_rate=learning_rate_factor * schedule.learning_rate, anneal=True)
    adaptation.fine_tune_network(network, training_data, replay_strategy, schedule, temperature, device)


def _uses_raw_input(spec: ModelSpec) -> bool:
    return spec.parse_options(Options).input == "raw"


def _load_previous_weights(network: KacformerNetwork, state: StateDict, channel_count: int) -> float:
    """Load the state's weights, keeping the random initial rows of new classes. Return the temperature."""
    parameters = unpack_state(state, channel_count, get_class_count(state))
    weights = dict(parameters.weights)
    for name in CLASS_WEIGHT_NAMES:
        initial_weights = network.get_parameter(name).detach().numpy()
        weights[name] = np.concatenate([weights[name], initial_weights[len(weights[name]) :]])
    load_weights(network, weights)
    return parameters.temperature


def _build_schedule(examples: Examples, spec: ModelSpec, step_range: tuple[int, int]) -> OptimizerSchedule:
    options = spec.parse_options(Options)
    batch_size = min(
        OptimizerSchedule.batch_size, max(_MIN_BATCH_SIZE, _MAX_SAMPLES_PER_BATCH // examples.inputs[0].size)
    )
    steps_per_epoch = min(max(math.ceil(len(examples) / batch_size), step_range[0]), step_range[1])
    return OptimizerSchedule(
        options.epochs, batch_size, options.learning_rate, steps_per_epoch, seed=spec.seed
    )
