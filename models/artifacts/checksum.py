"""Digests of tensors and of whole models."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from rotorwatch.models.compute.array_types import StateDict


def compute_tensor_digest(tensor: NDArray[Any]) -> str:
    return hashlib.sha256(tensor.tobytes()).hexdigest()


def compute_model_checksum(header: Mapping[str, str], tensors: StateDict) -> str:
    manifest = {
        name: (tensor.dtype.name, tensor.shape, compute_tensor_digest(tensor))
        for name, tensor in tensors.items()
    }
    return hashlib.sha256(json.dumps([header, manifest], sort_keys=True).encode()).hexdigest()
