"""Detects without a GPU what would break a CUDA graph capture."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rotorwatch.models.compute.arrays import retain_constants

# The meta device rejects reads of values by itself, but accepts these, which synchronize on CUDA.
_SYNCHRONIZING_NAMES = ("linalg_solve", "linalg_inv", "cholesky", "quantile", "bincount", "histc", "unique")


class _RejectHostData(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function not in (torch.tensor, torch.as_tensor), f"{function.__name__} copies host data"
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            indices = args[1] if isinstance(args[1], tuple) else args[1:2]
            assert not any(isinstance(index, list) for index in indices), "a list index copies host data"
        return function(*args, **(kwargs or {}))


class _RejectSynchronization(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert not any(name in operator.__name__ for name in _SYNCHRONIZING_NAMES), f"{operator} synchronizes"
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta or not tensor.dim() for tensor in tensors), (
            f"{operator} reads a host tensor"
        )
        return operator(*args, **(kwargs or {}))


def assert_capturable(function, *inputs):
    """Run `function` on the meta device as `CudaBackend` would: once to warm up, and once to capture."""
    inputs = [tensor.to("meta") for tensor in inputs]
    with retain_constants():
        function(*inputs)
        with _RejectHostData(), _RejectSynchronization():
            function(*inputs)
