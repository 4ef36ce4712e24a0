"""Capture and replay of CUDA graphs that share one stream and one memory pool."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

from rotorwatch.models.compute.arrays import retain_constants


class Graph:
    """One captured call of `function` on the static `inputs`, which it keeps and overwrites.

    Capture and replay it on the current stream, which must not be the default stream. Graphs that share `pool` must
    not run concurrently, and one's replay may overwrite another's outputs.
    """

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Tensor], pool: Any = None) -> None:
        self._inputs = inputs
        self._graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would also synchronize the device and empty the allocator's cache.
        pool = pool or torch.cuda.graph_pool_handle()
        with retain_constants() as self._constants, _isolate_capture():
            self._graph.capture_begin(pool=pool, capture_error_mode="thread_local")
            try:
                self._outputs = function(*inputs)
            finally:
                _end_capture(self._graph, pool)
        outputs = [self._outputs] if isinstance(self._outputs, Tensor) else self._outputs
        self.buffer_bytes = sum(tensor.nbytes for tensor in (*inputs, *outputs))

    def replay(self, inputs: Sequence[Tensor]) -> Any:
        """Run on `inputs`, which may have fewer rows. The result is valid until the pool's next replay."""
        for static_input, values in zip(self._inputs, inputs, strict=True):
            static_input[: len(values)].copy_(values, non_blocking=True)
        self._graph.replay()
        return self._outputs


class GraphPool:
    """A memory pool for graphs."""

    def __init__(self, device: torch.device) -> None:
        # A pool is released with its last graph, after which its handle is invalid. This graph keeps it alive.
        self.handle = torch.cuda.graph_pool_handle()
        self._anchor = Graph(lambda: torch.zeros(1, device=device), (), self.handle)


@contextmanager
def _isolate_capture() -> Iterator[None]:
    """Keep a capture independent of other graphs' lifetimes.

    Destroying a graph frees its stream's cuBLAS workspace, so each capture allocates its own inside the pool.
    Destroying a graph during a capture invalidates the capture, so the garbage collector is paused.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()
        if was_enabled:
            gc.enable()


def _end_capture(graph: torch.cuda.CUDAGraph, pool: Any) -> None:
    try:
        graph.capture_end()
    except RuntimeError:
        # After an invalid capture, torch leaves its allocator recording to the pool, and never frees the pool.
        for release in (torch._C._cuda_endAllocateToPool, torch._C._cuda_releasePool):
            with suppress(RuntimeError):
                release(torch.cuda.current_device(), pool)
        raise
