"""The CPU classifier, which does not import torch."""

from collections.abc import Mapping

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array, StateDict
from rotorwatch.models.compute.simd import LANES, allocate_aligned
from rotorwatch.models.methods.kacformer import shapes
from rotorwatch.models.methods.kacformer.forward import HIDDEN_LANES, PackedWeights, predict_probabilities
from rotorwatch.models.methods.kacformer.kan.kernels import pack_weights
from rotorwatch.models.methods.kacformer.state import unpack_state


class CpuClassifier:
    """Maps inputs (n, channels, length) to probabilities (n, classes). Thread-safe."""

    def __init__(self, state: StateDict, input_shape: tuple[int, int], class_count: int) -> None:
        parameters = unpack_state(state, input_shape[0], class_count)
        weights = parameters.weights
        hidden = np.vstack([weights["hidden.weight"].T, weights["hidden.bias"]])
        self._input_shape = input_shape
        self._weights = PackedWeights(
            gain=np.array(parameters.gain),
            first_convolution=_pack_layer_weights(weights, "encoder.first.units"),
            second_convolution=_pack_layer_weights(weights, "encoder.second.units"),
            pooling=shapes.build_pooling_matrix(input_shape[1]),
            projection=_pack_layer_weights(weights, "transformer.attention.projection"),
            attention_norm=_stack_norm_parameters(weights, "transformer.attention_norm"),
            feed_forward=_pack_layer_weights(weights, "transformer.feed_forward"),
            output_norm=_stack_norm_parameters(weights, "transformer.output_norm"),
            hidden=_pad_last_axis(hidden, HIDDEN_LANES),
            output=_pad_last_axis(weights["output.weight"] / parameters.temperature, HIDDEN_LANES),
            output_bias=weights["output.bias"] / parameters.temperature,
        )

    def __call__(self, inputs: Float32Array) -> Float32Array:
        if inputs.shape[1:] != self._input_shape:
            raise ValueError(
                f"the network expects windows of shape {self._input_shape}, not {inputs.shape[1:]}"
            )
        return predict_probabilities(np.ascontiguousarray(inputs, dtype=np.float32), self._weights)


def _pack_layer_weights(weights: Mapping[str, Float32Array], layer_name: str) -> Float32Array:
    parts = [weights[f"{layer_name}.{name}"] for name in ("base", "spline", "scale")]
    return pack_weights(*(_pad_last_axis(part, LANES) if part.shape[-1] < LANES else part for part in parts))


def _stack_norm_parameters(weights: Mapping[str, Float32Array], layer_name: str) -> Float32Array:
    return np.stack([weights[f"{layer_name}.weight"], weights[f"{layer_name}.bias"]])


def _pad_last_axis(array: Float32Array, width: int) -> Float32Array:
    padded = allocate_aligned(*array.shape[:-1], width)
    padded[..., : array.shape[-1]] = array
    padded[..., array.shape[-1] :] = 0
    return padded
