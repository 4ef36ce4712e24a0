"""The `asbr` learner: Algorithm 1 of the ASBR-CL paper."""

from dataclasses import asdict, replace
from typing import ClassVar

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array, Int64Array, StateDict
from rotorwatch.models.compute.arrays import compute_softmax
from rotorwatch.models.frontends.base import Frontend
from rotorwatch.models.frontends.waveform import WaveformFrontend
from rotorwatch.models.methods.asbr import backbone, scaling
from rotorwatch.models.methods.asbr.options import build_training_config, resolve_options
from rotorwatch.models.methods.base import Classifier, Examples, FitResult, TrainingData
from rotorwatch.models.methods.exemplars.selection import concatenate_examples, select_exemplars


class Asbr:
    default_window_length: ClassVar[int] = 2048
    training_overlap = 0.0

    def __init__(self, spec: ModelSpec, device: str) -> None:
        options = resolve_options(spec)
        self.spec, self._device = replace(spec, options=asdict(options)), device
        self.frontend: Frontend = WaveformFrontend.from_spec(spec, options.features)
        self._feature_set = options.features
        self.training_config = build_training_config(options)

    def fit_increment(self, state: StateDict, training_data: TrainingData) -> FitResult:
        state = backbone.expand_head(
            self._update_scaling(state, concatenate_examples(training_data)), training_data.class_count
        )
        # A single class has no decision boundary to train.
        if training_data.class_count > 1:
            state = self._train_backbone(state, training_data)
        return FitResult(state, self._select_exemplars(state, training_data))

    def remove_class(self, state: StateDict, index: int) -> StateDict:
        return backbone.remove_class(state, index)

    def build_classifier(self, state: StateDict, class_count: int, device: str = "cpu") -> Classifier:
        if state["head.bias"].shape != (class_count,):
            raise ValueError(f"its head does not have {class_count} outputs")
        weights = arrays.copy_weights_to_device(state, device)

        def predict_probabilities(features: Array) -> Array:
            return compute_softmax(
                backbone.apply_head(weights, backbone.compute_embeddings(weights, features))
            )

        return predict_probabilities

    def _update_scaling(self, state: StateDict, examples: Examples) -> StateDict:
        if not state:
            state = backbone.initialize_state(examples.inputs.shape[1], self.training_config, self.spec.seed)
            if not self._feature_set.startswith("log"):
                state = {**state, **scaling.fit_feature_units(examples.inputs)}
        return scaling.fit_standardization(state, examples)

    def _select_exemplars(self, state: StateDict, training_data: TrainingData) -> Int64Array:
        candidates = concatenate_examples(training_data)
        embeddings = backbone.compute_embeddings(state, candidates.inputs)
        return select_exemplars(
            embeddings,
            candidates.labels,
            compute_softmax(backbone.apply_head(state, embeddings)),
            self.spec.budget,
            rule=self.training_config.selection_rule,
            existing_count=len(training_data.replay_examples),
            seed=self.spec.seed,
        )

    def _train_backbone(self, state: StateDict, training_data: TrainingData) -> StateDict:
        # Imported here because it loads torch, which inference does not need.
        from rotorwatch.models.methods.asbr.training import train_backbone

        return train_backbone(state, training_data, self.training_config, self.spec.seed, self._device)
