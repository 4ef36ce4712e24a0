"""The paper's baseline methods, on the backbone of `asbr`. They are for comparison only, and never served.

Their feature scaling is fitted once to all training data, as in the paper. That leaks future classes, an
advantage that `asbr` does not get, but the methods without exemplars have no other data to fit it to.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import Float32Array, Int64Array, StateDict
from rotorwatch.models.compute.arrays import compute_softmax
from rotorwatch.models.compute.device import resolve_device
from rotorwatch.models.methods.asbr import backbone
from rotorwatch.models.methods.asbr.learner import Asbr
from rotorwatch.models.methods.asbr.training import BackboneNetwork, Penalty, TrainingStep, train_backbone
from rotorwatch.models.methods.base import Classifier, Examples, FitResult, TrainingData
from rotorwatch.models.methods.exemplars.selection import SelectionRule, concatenate_examples

_DISTILLATION_TEMPERATURE = 2.0
_EWC_STRENGTH = 1000.0
_FISHER_WINDOW_COUNT = 32


class ExperienceReplay(Asbr):
    """Experience replay (ER): random exemplars, shuffled together with the new windows."""

    selection_rule: SelectionRule = "random"

    def __init__(self, spec: ModelSpec, device: str, all_examples: Examples) -> None:
        super().__init__(
            spec, resolve_device(device, saved_seconds=0)
        )  # a small network, so `auto` is the CPU
        self.training_config = replace(
            self.training_config,
            selection_rule=self.selection_rule,
            replay_ratio=None,
            keep_best_checkpoint=False,
        )
        self._initial_state = super()._update_scaling({}, all_examples)

    def _update_scaling(self, state: StateDict, examples: Examples) -> StateDict:
        return state or self._initial_state

    def _train_backbone(self, state: StateDict, training_data: TrainingData) -> StateDict:
        return train_backbone(
            state,
            training_data,
            self.training_config,
            self.spec.seed,
            self._device,
            self._build_penalty(state, training_data),
        )

    def _build_penalty(self, state: StateDict, training_data: TrainingData) -> Penalty | None:
        return None


class FineTuning(ExperienceReplay):
    """Trains on the new windows only."""

    def _select_exemplars(self, state: StateDict, training_data: TrainingData) -> Int64Array:
        return np.empty(0, dtype=np.int64)


class JointTraining(ExperienceReplay):
    """The offline upper bound: retains every window, and samples each class equally often."""

    def _train_backbone(self, state: StateDict, training_data: TrainingData) -> StateDict:
        all_examples = concatenate_examples(training_data)
        empty_examples = Examples(all_examples.inputs[:0], all_examples.labels[:0])
        # Three times the epochs, because this retraining replaces all of another method's updates.
        training_config = replace(
            self.training_config, replay_ratio=0.0, epochs=3 * self.training_config.epochs
        )
        training_data = replace(training_data, new_examples=all_examples, replay_examples=empty_examples)
        return train_backbone(
            backbone.expand_head(self._initial_state, training_data.class_count),
            training_data,
            training_config,
            self.spec.seed,
            self._device,
        )

    def _select_exemplars(self, state: StateDict, training_data: TrainingData) -> Int64Array:
        return np.arange(len(training_data.replay_examples) + len(training_data.new_examples))


class LwF(FineTuning):
    """Learning without forgetting: distills the previous model's outputs for the old classes."""

    def _build_penalty(self, state: StateDict, training_data: TrainingData) -> Penalty:
        return _build_distillation_penalty(state, training_data, self._device)


class Ewc(FineTuning):
    """Online elastic weight consolidation: penalizes weight changes by their accumulated Fisher information."""

    def __init__(self, spec: ModelSpec, device: str, all_examples: Examples) -> None:
        super().__init__(spec, device, all_examples)
        self._fisher_information: dict[str, Tensor] = {}

    def _build_penalty(self, state: StateDict, training_data: TrainingData) -> Penalty:
        previous_weights = {
            name: weight.detach() for name, weight in BackboneNetwork(state, self._device).parameters.items()
        }

        def compute_penalty(step: TrainingStep) -> Tensor:
            weighted_distance = torch.zeros((), device=self._device)
            for name, fisher in self._fisher_information.items():
                # The head has grown since its Fisher information was measured.
                weight_change = step.network.parameters[name] - previous_weights[name]
                weight_change = weight_change[..., : fisher.shape[-1]]
                weighted_distance = weighted_distance + (fisher * weight_change**2).sum()
            return _EWC_STRENGTH / 2 * weighted_distance

        return compute_penalty

    def _train_backbone(self, state: StateDict, training_data: TrainingData) -> StateDict:
        trained_state = super()._train_backbone(state, training_data)
        network, new_examples = BackboneNetwork(trained_state, self._device), training_data.new_examples
        sample_indices = np.linspace(0, len(new_examples) - 1, _FISHER_WINDOW_COUNT).astype(int)
        fisher = {name: torch.zeros_like(weight) for name, weight in network.parameters.items()}
        scaled_inputs = network.scale_features(new_examples.inputs[sample_indices])
        for scaled_input, label in zip(scaled_inputs, new_examples.labels[sample_indices], strict=True):
            log_likelihood = network(scaled_input[None]).log_softmax(dim=1)[0, label]
            gradients = torch.autograd.grad(log_likelihood, list(network.parameters.values()))
            for accumulator, gradient in zip(fisher.values(), gradients, strict=True):
                accumulator += gradient**2 / _FISHER_WINDOW_COUNT
        for name, previous_fisher in self._fisher_information.items():
            fisher[name][..., : previous_fisher.shape[-1]] += previous_fisher
        self._fisher_information = fisher
        return trained_state


class Icarl(ExperienceReplay):
    """iCaRL: herding, distillation, and the nearest mean of exemplars as the classifier."""

    selection_rule: SelectionRule = "herding"

    def _build_penalty(self, state: StateDict, training_data: TrainingData) -> Penalty:
        return _build_distillation_penalty(state, training_data, self._device)

    def fit_increment(self, state: StateDict, training_data: TrainingData) -> FitResult:
        fit_result = super().fit_increment(
            {name: tensor for name, tensor in state.items() if name != "means"}, training_data
        )
        candidates = concatenate_examples(training_data)
        embeddings = _normalize_rows(
            backbone.compute_embeddings(fit_result.state, candidates.inputs[fit_result.exemplar_indices])
        )
        labels = candidates.labels[fit_result.exemplar_indices]
        class_means = np.array(
            [embeddings[labels == label].mean(axis=0) for label in range(training_data.class_count)]
        )
        return FitResult(
            {**fit_result.state, "means": _normalize_rows(class_means)}, fit_result.exemplar_indices
        )

    def build_classifier(self, state: StateDict, class_count: int, device: str = "cpu") -> Classifier:
        return lambda features: compute_softmax(
            _normalize_rows(backbone.compute_embeddings(state, features)) @ state["means"].T
        )


def _build_distillation_penalty(state: StateDict, training_data: TrainingData, device: str) -> Penalty:
    old_class_count = int(training_data.new_examples.labels.min())
    embeddings = backbone.compute_embeddings(state, concatenate_examples(training_data).inputs)
    logits = backbone.apply_head(state, embeddings)[:, :old_class_count]
    targets = torch.from_numpy(compute_softmax(logits / _DISTILLATION_TEMPERATURE)).to(device)

    def compute_penalty(step: TrainingStep) -> Tensor:
        scaled_logits = step.logits[:, :old_class_count] / _DISTILLATION_TEMPERATURE
        loss = functional.cross_entropy(scaled_logits, targets[step.batch_indices])
        return _DISTILLATION_TEMPERATURE**2 * loss

    return compute_penalty


def _normalize_rows(vectors: Float32Array) -> Float32Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12))
