"""The backend for a CUDA device: one graph per stage, shape and batch size."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from threading import Lock
from typing import Any
from weakref import ref

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.compute.arrays import retain_constants
from rotorwatch.models.compute.backend import Stage
from rotorwatch.models.compute.cuda_graphs import Graph, GraphPool
from rotorwatch.models.compute.tensor_backend import TensorBackend

# A fleet with speeds from 900 to 3,600 rpm and several capture lengths needs about 400 graphs.
MAX_SHARED_GRAPHS, MAX_SHARED_BYTES = 1024, 2 << 30
_MAX_FFT_PLANS = 4 * MAX_SHARED_GRAPHS
# One core copies to pinned memory several times slower than the device reads it.
_COPY_THREAD_COUNT, _MIN_SAMPLES_PER_COPY_THREAD = 4, 1 << 19


class CudaBackend(TensorBackend):
    """A lock serializes batches, because all graphs share one memory pool. Graphs are only destroyed under it."""

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._lock = Lock()
        self._copy_threads = ThreadPoolExecutor(_COPY_THREAD_COUNT, "pinned-copy")
        self._shared_graphs: OrderedDict[Hashable, Graph] = OrderedDict()
        self._owned_graphs: dict[ref[object], dict[Hashable, Graph]] = {}
        self._dead_owners: list[ref[object]] = []
        self._pool: GraphPool | None = None
        self._stream = torch.cuda.Stream(self._device)

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    @contextmanager
    def open_batch(self) -> Iterator[None]:
        with self._lock, torch.cuda.stream(self._stream), super().open_batch():
            while self._dead_owners:
                self._owned_graphs.pop(self._dead_owners.pop(), None)
            self._limit_fft_plans()
            yield

    def reset_device(self) -> None:
        """Discard every graph and its memory."""
        with self._lock:
            self._discard_graphs()
            self._stream = torch.cuda.Stream(self._device)
            with torch.cuda.device(self._device):
                torch.cuda.synchronize()
                torch.cuda.empty_cache()

    def _run_padded(
        self, stage: Stage, shape: Hashable, inputs: Sequence[Tensor], batch_size: int, owner: object
    ) -> Any:
        if inputs[0].numel() > self._max_batch_samples:
            # A graph would save no time on one long capture, and the pool would never return its memory.
            return super()._run_padded(stage, shape, inputs, batch_size, owner)
        graphs: dict[Hashable, Graph] = self._shared_graphs
        if owner is not None:
            graphs = self._owned_graphs.setdefault(ref(owner, self._dead_owners.append), {})
        # An owner's key omits the stage, whose reference would keep the owner alive.
        key = (stage if owner is None else None, shape, batch_size)
        if (graph := graphs.pop(key, None)) is None:
            graph = self._capture_graph(stage, shape, self._pad_rows(inputs, batch_size))
            self._evict_graphs()
        graphs[key] = graph
        return graph.replay(inputs)

    def _capture_graph(self, stage: Stage, shape: Hashable, inputs: Sequence[Tensor]) -> Graph:
        self._pool = self._pool or GraphPool(self._device)
        with retain_constants():
            # Constants, cuFFT plans and library handles cannot be created during a capture.
            stage(shape, *inputs)
            graph = Graph(partial(stage, shape), inputs, self._pool.handle)
        self.graph_capture_count += 1
        return graph

    def _evict_graphs(self) -> None:
        graphs = self._shared_graphs
        while len(graphs) >= MAX_SHARED_GRAPHS or (
            sum(graph.buffer_bytes for graph in graphs.values()) > MAX_SHARED_BYTES
        ):
            self._stream.synchronize()  # a queued replay may still use the graph
            graphs.popitem(last=False)

    def _limit_fft_plans(self) -> None:
        """Clear torch's cuFFT plan cache with the graphs, before it evicts a plan that a graph still uses."""
        plans = torch.backends.cuda.cufft_plan_cache[self._stream.device.index]
        if plans.max_size != 2 * _MAX_FFT_PLANS:
            plans.max_size = 2 * _MAX_FFT_PLANS
        if plans.size > _MAX_FFT_PLANS:
            self._stream.synchronize()
            self._discard_graphs()
            plans.clear()

    def _discard_graphs(self) -> None:
        self._shared_graphs.clear()
        self._owned_graphs.clear()
        self._pool = None

    def _copy_samples(self, captures: Sequence[Float32Array], destination: Tensor) -> None:
        pinned = torch.empty(len(destination), pin_memory=True)
        buffer, offsets = pinned.numpy(), [0, *accumulate(samples.size for samples in captures)]
        part_count = min(_COPY_THREAD_COUNT, len(captures), 1 + len(buffer) // _MIN_SAMPLES_PER_COPY_THREAD)

        def copy_part(index: int) -> slice:
            first, last = (len(captures) * i // part_count for i in (index, index + 1))
            np.concatenate(captures[first:last], axis=None, out=buffer[offsets[first] : offsets[last]])
            return slice(offsets[first], offsets[last])

        for part in (
            self._copy_threads.map(copy_part, range(part_count)) if part_count > 1 else [copy_part(0)]
        ):
            destination[part].copy_(pinned[part], non_blocking=True)

    def _to_host_tensor(self, values: NDArray[Any]) -> Tensor:
        # A copy from pageable memory would wait for the stream.
        pinned = torch.empty(values.shape, dtype=getattr(torch, values.dtype.name), pin_memory=True)
        pinned.numpy()[:] = values
        return pinned
