"""The backbone: a residual MLP in place of the paper's DGGN/MFF network, which the paper does not define.

The weights are NumPy arrays. `NAME.weight` is (inputs, outputs) and `NAME.bias` is (outputs,). A layer with
batch normalization also has `NAME.gain` and the running `NAME.mean` and `NAME.variance`. Inference uses
NumPy, and training uses torch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rotorwatch.models.compute.array_types import Array, StateDict
from rotorwatch.models.methods.asbr import scaling
from rotorwatch.models.methods.asbr.options import TrainingConfig

LayerFunction = Callable[[str, Array], Array]

NORM_EPSILON = 1e-5


def initialize_state(feature_count: int, training_config: TrainingConfig, seed: int) -> StateDict:
    """Return randomly initialized blocks and a head with zero classes."""
    generator = np.random.default_rng(seed)
    state: dict[str, Any] = {
        "head.weight": np.zeros((training_config.widths[-1], 0)),
        "head.bias": np.zeros(0),
    }
    for block, (input_width, width) in enumerate(
        zip((feature_count, *training_config.widths), training_config.widths, strict=False)
    ):
        for name, fan_in in (
            (f"{block}.first", input_width),
            (f"{block}.second", width),
            (f"{block}.skip", input_width),
        ):
            state[f"{name}.weight"] = generator.uniform(-1, 1, (fan_in, width)) / np.sqrt(fan_in)
            state[f"{name}.bias"] = np.zeros(width)
            if training_config.batch_norm:
                state |= {f"{name}.{part}": np.ones(width) for part in ("gain", "variance")}
                state[f"{name}.mean"] = np.zeros(width)
    return {name: tensor.astype(np.float32) for name, tensor in state.items()}


def expand_head(state: StateDict, class_count: int) -> StateDict:
    """Zero-pad the head to `class_count` outputs."""
    padding = (0, class_count - len(state["head.bias"]))
    head_weights = {"head.weight": np.pad(state["head.weight"], ((0, 0), padding))}
    return {**state, **head_weights, "head.bias": np.pad(state["head.bias"], padding)}


def remove_class(state: StateDict, index: int) -> StateDict:
    return {
        name: np.delete(tensor, index, -1) if name.startswith("head.") else tensor
        for name, tensor in state.items()
    }


def apply_residual_blocks(layer: LayerFunction, scaled_features: Array, block_count: int) -> Array:
    """Map scaled features (n, d) to embeddings (n, width), in the array library that `layer` uses."""
    hidden = scaled_features
    for block in range(block_count):
        inner = layer(f"{block}.first", hidden).clip(0)
        hidden = (layer(f"{block}.second", inner) + layer(f"{block}.skip", hidden)).clip(0)
    return hidden


def count_blocks(state: StateDict) -> int:
    return sum(name.endswith(".skip.weight") for name in state)


def compute_embeddings(state: StateDict, features: Array) -> Array:
    """Map unscaled features (n, d) to embeddings (n, width)."""
    embeddings: Array = apply_residual_blocks(
        partial(_apply_layer, state), scaling.scale_features(state, features), count_blocks(state)
    )
    return embeddings


def apply_head(state: StateDict, embeddings: Array) -> Array:
    """Map embeddings (n, width) to logits (n, classes)."""
    return _apply_layer(state, "head", embeddings)


def _apply_layer(state: StateDict, name: str, inputs: Array) -> Array:
    outputs = inputs @ state[f"{name}.weight"]
    if f"{name}.gain" in state:
        outputs -= state[f"{name}.mean"]
        outputs *= state[f"{name}.gain"] / (state[f"{name}.variance"] + NORM_EPSILON) ** 0.5
    return outputs + state[f"{name}.bias"]
