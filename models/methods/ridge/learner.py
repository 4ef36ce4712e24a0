"""The `asbr-ridge` learner.

Its state holds the fixed maps, the weights of both heads, and separate statistics tensors per class, which an
update of another class leaves unchanged.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import ClassVar

import numpy as np

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array, StateDict
from rotorwatch.models.compute.arrays import compute_softmax
from rotorwatch.models.compute.device import resolve_device
from rotorwatch.models.frontends.base import Frontend
from rotorwatch.models.frontends.waveform import WaveformFrontend
from rotorwatch.models.methods.base import Classifier, FitResult, TrainingData
from rotorwatch.models.methods.exemplars.selection import concatenate_examples, select_exemplars
from rotorwatch.models.methods.ridge import heads, kernel
from rotorwatch.models.methods.ridge.options import Options
from rotorwatch.models.methods.ridge.statistics import (
    FEATURE_MAP_NAMES,
    GramStatistics,
    compute_balanced_moments,
    compute_gram_statistics,
)

_CPU_SECONDS_PER_EXAMPLE = 1e-5


class AsbrRidge:
    default_window_length: ClassVar[int] = 2048
    training_overlap = 0.0

    def __init__(self, spec: ModelSpec, device: str) -> None:
        options = Options("level") if spec.relative and not spec.options else spec.parse_options(Options)
        self.spec, self._device = replace(spec, options=asdict(options)), device
        self.frontend: Frontend = WaveformFrontend.from_spec(spec, "log-shape")
        self._kernel = kernel.KERNELS[options.kernel]

    def fit_increment(self, state: StateDict, training_data: TrainingData) -> FitResult:
        """Accumulate the new examples and solve the heads.

        Exemplars are selected evenly over time but not replayed, because the statistics already include them.
        """
        new_examples = training_data.new_examples
        feature_maps = state or kernel.sample_feature_maps(
            self._kernel, new_examples.inputs.shape[1], self.spec.seed
        )
        statistics_by_class = dict(enumerate(_unpack_statistics(state) if state else []))
        device = resolve_device(self._device, len(new_examples) * _CPU_SECONDS_PER_EXAMPLE)
        updated_labels = np.unique(new_examples.labels).tolist()
        for completed_count, label in enumerate(updated_labels, 1):
            new_statistics = compute_gram_statistics(
                feature_maps, new_examples.inputs[new_examples.labels == label], device
            )
            statistics_by_class[label] = (
                statistics_by_class[label] + new_statistics
                if label in statistics_by_class
                else new_statistics
            )
            training_data.on_progress(completed_count / len(updated_labels))
        candidates = concatenate_examples(training_data)
        exemplar_indices = select_exemplars(
            candidates.inputs,
            candidates.labels,
            None,
            self.spec.budget,
            rule="stage",
            existing_count=len(training_data.replay_examples),
        )
        return FitResult(
            self._solve_heads(
                feature_maps, [statistics_by_class[label] for label in range(training_data.class_count)]
            ),
            exemplar_indices,
        )

    def remove_class(self, state: StateDict, index: int) -> StateDict:
        statistics_by_class = _unpack_statistics(state)
        return self._solve_heads(state, statistics_by_class[:index] + statistics_by_class[index + 1 :])

    def build_classifier(self, state: StateDict, class_count: int, device: str = "cpu") -> Classifier:
        feature_maps = {name: state[name] for name in FEATURE_MAP_NAMES}
        fourier_weights, linear_weights = state["weights/fourier"], state["weights/linear"]
        if fourier_weights.shape[1] != class_count:
            raise ValueError(f"its heads do not have {class_count} outputs")
        # The compiled cosine checks neither shapes nor dtypes.
        shapes_match = (
            feature_maps["frequencies"].shape[1:] == feature_maps["phases"].shape == fourier_weights.shape[:1]
        )
        if not shapes_match or any(tensor.dtype != np.float64 for tensor in feature_maps.values()):
            raise ValueError("its random features do not fit its heads")
        # Folding `axes` into the weights reduces the discriminant to one small matrix product.
        discriminant = {
            "coefficients": feature_maps["axes"] @ linear_weights[:-1],
            "intercepts": linear_weights[-1],
        }
        weights = arrays.copy_weights_to_device(
            {**feature_maps, **discriminant, "fourier": fourier_weights}, device
        )

        def predict_probabilities(features: Array) -> Array:
            features = arrays.to_float64(features)
            fourier_features = kernel.compute_fourier_features(
                weights, features, arrays.get_namespace(features)
            )
            linear_logits = features @ weights["coefficients"] + weights["intercepts"]
            return compute_softmax(fourier_features @ weights["fourier"] + linear_logits)

        return predict_probabilities

    def _solve_heads(
        self, feature_maps: StateDict, statistics_by_class: Sequence[GramStatistics]
    ) -> StateDict:
        state = {name: feature_maps[name] for name in FEATURE_MAP_NAMES}
        state["weights/fourier"] = heads.solve_kernel_ridge(
            compute_balanced_moments([c.fourier for c in statistics_by_class]), self._kernel.ridge
        )
        state["weights/linear"] = heads.solve_linear_discriminant(
            compute_balanced_moments([c.linear for c in statistics_by_class])
        )
        for index, class_statistics in enumerate(statistics_by_class):
            state |= {
                f"class/{index}/fourier": class_statistics.fourier,
                f"class/{index}/linear": class_statistics.linear,
            }
        return state


def _unpack_statistics(state: StateDict) -> list[GramStatistics]:
    class_count = state["weights/linear"].shape[1]
    return [
        GramStatistics(state[f"class/{i}/fourier"], state[f"class/{i}/linear"]) for i in range(class_count)
    ]
