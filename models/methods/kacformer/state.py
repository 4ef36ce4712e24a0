"""The tensors of a KACFormer state.

network/<name>   the torch network's parameters, float32 or float16
temperature      logits are divided by it before the softmax
gain             (channels,), for raw input only: fixed at the first update
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from rotorwatch.models.compute.array_types import Float32Array, StateDict
from rotorwatch.models.methods.kacformer.kan.grid import BASIS_COUNT
from rotorwatch.models.methods.kacformer.shapes import (
    EMBEDDING_SIZE,
    FEATURE_COUNT,
    FILTERS_1,
    FILTERS_2,
    HIDDEN_SIZE,
    KERNEL_1,
    KERNEL_2,
    STRIDE_1,
)

_NETWORK_PREFIX = "network/"
CLASS_WEIGHT_NAMES = ("output.weight", "output.bias")
"""The parameters with one row for each class."""


@dataclass(frozen=True, eq=False)
class ModelParameters:
    """A validated state in float32. `gain` is all ones if the state has none."""

    weights: Mapping[str, Float32Array]
    temperature: float
    gain: Float32Array


def pack_state(
    weights: StateDict,
    *,
    temperature: float = 1.0,
    gain: Float32Array | None = None,
    dtype: DTypeLike = np.float32,
) -> StateDict:
    """Build a state from a network's weights. A `dtype` of float16 halves the file size."""
    state = {_NETWORK_PREFIX + name: weight.astype(dtype) for name, weight in weights.items()}
    state["temperature"] = np.array([temperature], dtype=np.float32)
    return state if gain is None else state | {"gain": gain}


def unpack_state(state: StateDict, channel_count: int, class_count: int) -> ModelParameters:
    """Validate a state. Raise `KeyError` or `ValueError` if a tensor is missing or invalid."""
    weights = get_network_weights(state)
    for name, shape in _get_expected_shapes(channel_count, class_count).items():
        if weights[name].shape != shape:
            raise ValueError(f"{name} has shape {weights[name].shape}, expected {shape}")
    temperature = float(state["temperature"].item())
    gain = np.asarray(state.get("gain", np.ones(channel_count)), dtype=np.float32)
    if gain.shape != (channel_count,) or not (temperature > 0 and (gain > 0).all()):
        raise ValueError("the temperature and each channel's gain must be positive")
    return ModelParameters(weights, temperature, gain)


def get_network_weights(state: StateDict) -> dict[str, Float32Array]:
    return {
        name.removeprefix(_NETWORK_PREFIX): weight.astype(np.float32, copy=False)
        for name, weight in state.items()
        if name.startswith(_NETWORK_PREFIX)
    }


def get_class_count(state: StateDict) -> int:
    return len(state[_NETWORK_PREFIX + CLASS_WEIGHT_NAMES[0]])


def remove_class(state: StateDict, index: int) -> StateDict:
    class_weights = {
        _NETWORK_PREFIX + name: np.delete(state[_NETWORK_PREFIX + name], index, axis=0)
        for name in CLASS_WEIGHT_NAMES
    }
    return {**state, **class_weights}


def _get_expected_shapes(channel_count: int, class_count: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for layer_name, input_count, output_count in (
        ("encoder.first.units", STRIDE_1 * channel_count, KERNEL_1 // STRIDE_1 * FILTERS_1),
        ("encoder.second.units", KERNEL_2 * FILTERS_1, FILTERS_2),
        ("transformer.attention.projection", EMBEDDING_SIZE, 3 * EMBEDDING_SIZE),
        ("transformer.feed_forward", FEATURE_COUNT, FEATURE_COUNT),
    ):
        shapes[f"{layer_name}.base"] = shapes[f"{layer_name}.scale"] = (input_count, output_count)
        shapes[f"{layer_name}.spline"] = (input_count, BASIS_COUNT, output_count)
    for layer_name, shape in (
        ("transformer.attention_norm", (EMBEDDING_SIZE,)),
        ("transformer.output_norm", (FEATURE_COUNT,)),
        ("hidden", (HIDDEN_SIZE, FEATURE_COUNT)),
        ("output", (class_count, HIDDEN_SIZE)),
    ):
        shapes[f"{layer_name}.weight"], shapes[f"{layer_name}.bias"] = shape, shape[:1]
    return shapes
