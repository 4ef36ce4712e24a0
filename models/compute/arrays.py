"""The array operations that NumPy and torch spell differently.

Stages are written once, against the namespace `xp` of their inputs: NumPy on the CPU, which spares it the import
of torch, and torch on a CUDA device. Shapes depend on static arguments only, so a stage can be captured in a
CUDA graph.
"""

import math
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from rotorwatch.models.compute.array_types import Array, Int64Array, StateDict


@dataclass(frozen=True, eq=False)
class _Constant:
    source: NDArray[Any]  # referenced, so that its id is not reused
    tensor: Array


_constants: WeakValueDictionary[Hashable, _Constant] = WeakValueDictionary()
_retained_constants: ContextVar[set[object] | None] = ContextVar("retained_constants", default=None)


def is_numpy(array: Array) -> bool:
    return isinstance(array, np.ndarray)


def get_namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def get_constant(values: NDArray[Any], like: Array) -> Array:
    """Return `values` on the device of `like`. `values` must be long-lived and never modified."""
    if isinstance(like, np.ndarray):
        return values
    key = (id(values), like.device)
    if (constant := _constants.get(key)) is None:
        constant = _constants[key] = _Constant(
            values, sys.modules["torch"].tensor(values, device=like.device)
        )
    if (retained := _retained_constants.get()) is not None:
        retained.add(constant)
    return constant.tensor


@contextmanager
def retain_constants() -> Iterator[set[object]]:
    """Collect the constants used in the block. They stay on their device while the yielded set is referenced."""
    retained: set[object] = set()
    token = _retained_constants.set(retained)
    try:
        yield retained
    finally:
        _retained_constants.reset(token)


def can_skip(is_needed: Array) -> bool:
    """Whether a masked branch can be omitted. Never on a device, where reading the mask would synchronize."""
    return isinstance(is_needed, np.ndarray) and not is_needed.any()


def get_axis_length(counts: Array, upper_bound: int) -> int:
    """Return a length that holds each of `counts`: their maximum on the CPU, and `upper_bound` on a device."""
    return int(counts.item(counts.argmax())) if isinstance(counts, np.ndarray) else upper_bound


def build_range(count: int, like: Array) -> Array:
    """Return the int64 indices 0 to `count` - 1 on the device of `like`."""
    return (
        get_constant(_get_indices(count), like)
        if count <= 4096
        else (get_namespace(like).arange(count, device=like.device))
    )


def to_int64(values: Array) -> Array:
    """Truncate toward zero."""
    return values.astype(np.int64) if isinstance(values, np.ndarray) else values.long()


def to_float32(values: Array) -> Array:
    return values.astype(np.float32, copy=False) if isinstance(values, np.ndarray) else values.float()


def to_float64(values: Array) -> Array:
    return values.astype(np.float64, copy=False) if isinstance(values, np.ndarray) else values.double()


def clamp_min(values: Array, limit: float) -> Array:
    """NumPy's `clip` costs several times as much on a small array."""
    return np.maximum(values, limit) if isinstance(values, np.ndarray) else values.clamp(min=limit)


def clamp_max(values: Array, limit: float) -> Array:
    return np.minimum(values, limit) if isinstance(values, np.ndarray) else values.clamp(max=limit)


def reduce_max(values: Array) -> Array:
    """Return the maximum of the last axis."""
    return np.maximum.reduce(values, -1) if isinstance(values, np.ndarray) else values.amax(-1)


def gather_last(values: Array, indices: Array) -> Array:
    """Index the last axis: `values` (..., n) and `indices` (..., m) with equal leading shapes give (..., m)."""
    if isinstance(values, np.ndarray):
        return values.take(indices + _get_row_offsets(values.shape))
    return values.gather(-1, indices)


def select_last(values: Array, indices: Array) -> Array:
    """Pick one element of the last axis: `values` (..., n) and `indices` (...) give (...)."""
    if isinstance(values, np.ndarray):
        return values.take(indices + _get_row_offsets(values.shape)[..., 0])
    return values.gather(-1, indices[..., None])[..., 0]


def stack_last(parts: Sequence[Array]) -> Array:
    return get_namespace(parts[0]).concatenate([part[..., None] for part in parts], -1)


def sort_last(values: Array) -> Array:
    return np.sort(values) if isinstance(values, np.ndarray) else values.sort().values


def find_largest(values: Array, count: int) -> Array:
    """Return the `count` largest values of the last axis, in descending order."""
    if isinstance(values, np.ndarray):
        return -np.sort(-np.partition(values, -count)[..., -count:])
    return values.topk(count).values


def compute_nan_median(values: Array) -> Array:
    """Return the lower median of the last axis, ignoring NaN, with that axis kept."""
    if isinstance(values, np.ndarray):
        return np.nanquantile(values, 0.5, axis=-1, keepdims=True, method="lower")
    return values.nanmedian(-1, keepdim=True).values


def compute_softmax(logits: Array) -> Array:
    """Convert logits (n, classes) to float32 probabilities. SciPy's softmax costs more for one row."""
    if not isinstance(logits, np.ndarray):
        return logits.softmax(1).float()
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return to_float32(odds / odds.sum(axis=1, keepdims=True))


@lru_cache(maxsize=256)
def _get_indices(count: int) -> Int64Array:
    return np.arange(count)


@lru_cache(maxsize=1024)
def _get_row_offsets(shape: tuple[int, ...]) -> Int64Array:
    return np.arange(0, math.prod(shape), shape[-1]).reshape(*shape[:-1], 1)


def remove_mean(samples: Array, lengths: Array) -> Array:
    """Center torch `samples` (rows, channels, n) over the first `lengths[i]` samples of row i, and zero the rest."""
    is_valid = build_range(samples.shape[-1], samples) < lengths[:, None, None]
    sums = samples.where(is_valid, 0).sum(-1, keepdim=True, dtype=lengths.dtype)
    return (samples - (sums / lengths[:, None, None]).float()).mul_(is_valid)


def copy_weights_to_device(weights: StateDict, device: str) -> Mapping[str, Array]:
    """Return `weights` itself for the device `cpu`, and otherwise a copy as torch tensors."""
    if device == "cpu":
        return weights
    import torch

    return {name: torch.tensor(values, device=device) for name, values in weights.items()}
