"""One gradient step on a batch. On CUDA it is replayed as a graph, which removes the cost of its kernel launches."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from rotorwatch.models.compute.cuda_graphs import Graph
from rotorwatch.models.methods.adam import Adam

_MAX_GRAPH_COUNT = 4


class GradientStep:
    """Minimizes `compute_loss(*tensors)`, which must be capturable in a CUDA graph."""

    def __init__(self, compute_loss: Callable[..., Tensor], optimizer: Adam, device: str) -> None:
        self._compute_loss, self._optimizer, self._device = compute_loss, optimizer, torch.device(device)
        self._stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None
        self._graphs: dict[tuple[tuple[int, ...], ...], Graph] = {}

    def __call__(self, *batch: NDArray[Any]) -> Tensor:
        """Return the loss, which is valid until the next call."""
        tensors, shapes = [torch.from_numpy(array) for array in batch], tuple(array.shape for array in batch)
        if graph := self._graphs.get(shapes):
            with torch.cuda.device(self._device):
                loss: Tensor = graph.replay([tensor.pin_memory() for tensor in tensors])
            return loss
        tensors = [tensor.to(self._device) for tensor in tensors]
        if self._stream is None or len(self._graphs) >= _MAX_GRAPH_COUNT:
            return self.apply_eager_step(*tensors)
        # The first step runs eagerly, which creates the library workspaces. A capture records but does not execute.
        torch.cuda.synchronize(self._device)
        with torch.cuda.stream(self._stream):
            loss = self.apply_eager_step(*tensors)
            self._graphs[shapes] = Graph(self.apply_eager_step, tensors)
        torch.cuda.synchronize(self._device)
        return loss

    def apply_eager_step(self, *tensors: Tensor) -> Tensor:
        loss = self._compute_loss(*tensors)
        self._optimizer.apply_gradient_step(loss)
        return loss.detach()
