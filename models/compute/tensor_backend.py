"""The backend for torch tensors: sample transfer, length buckets and padding to fixed batch sizes.

It runs on any torch device, so tests cover this logic without a GPU. `CudaBackend` adds graphs to it.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from torch import Tensor

from rotorwatch.models.compute.array_types import Array, Float32Array, Int64Array
from rotorwatch.models.compute.backend import Backend, Span, Stage

BATCH_SIZES = (1, 4, 16, 32, 64, 128, 256)


class TensorBackend(Backend):
    """Use it inside `open_batch`."""

    _max_batch_samples = 1 << 23

    def __init__(self, device: str) -> None:
        self.name, self._device = device, torch.device(device)
        self.graph_capture_count = 0
        self._samples = torch.empty(0)
        self._sample_offsets: dict[int, tuple[Float32Array, int]] = {}

    @property
    def is_busy(self) -> bool:
        """Whether `open_batch` would have to wait for another thread."""
        return False

    @contextmanager
    def open_batch(self) -> Iterator[None]:
        try:
            with torch.no_grad():
                yield
        finally:
            self._samples, self._sample_offsets = torch.empty(0), {}

    def reset_device(self) -> None:
        """Recover from a failure. Raises `RuntimeError` if the device no longer works."""

    def list_batch_sizes(self, samples_per_item: int) -> list[int]:
        return [size for size in BATCH_SIZES if size <= max(1, self._max_batch_samples // samples_per_item)]

    def load_samples(self, captures: Sequence[Float32Array]) -> None:
        self._sample_offsets, sample_count = {}, 0
        for samples in captures:
            self._sample_offsets[id(samples)] = (samples, sample_count)
            sample_count += samples.size
        # The padding of the last span reads past its end.
        margin = self.get_padded_length(max(samples.shape[1] for samples in captures)) // 4
        self._samples = torch.empty(sample_count + margin, device=self._device)
        self._samples[sample_count:].zero_()
        self._copy_samples(captures, self._samples[:sample_count])

    def get_padded_length(self, length: int) -> int:
        return int(next_fast_len(length, real=True))

    def gather_spans(self, spans: Sequence[Span], padded_length: int) -> Array:
        try:
            offsets = [self._sample_offsets[id(span.samples)][1] + span.start for span in spans]
        except KeyError:  # resampled or converted on the host
            batch = super().gather_spans(spans, padded_length)
            return torch.nn.functional.pad(self._to_device(batch), (0, padded_length - batch.shape[2]))
        starts = np.array(offsets)[:, None]
        if (channel_count := len(spans[0].samples)) > 1:
            starts = starts + np.outer([span.samples.shape[1] for span in spans], range(channel_count))
        return self._samples.unfold(0, padded_length, 1)[self._to_device(starts)]

    def select_rows(self, array: Array, indices: Int64Array) -> Array:
        return array[self._to_device(indices)]

    def run_stage(self, stage: Stage, shape: Hashable, *inputs: Array, owner: object = None) -> Any:
        row_count = len(inputs[0])
        batch_size = next(size for size in BATCH_SIZES if size >= row_count)
        tensors = [
            self._to_host_tensor(values) if isinstance(values, np.ndarray) else values for values in inputs
        ]
        outputs = self._run_padded(stage, shape, tensors, batch_size, owner)
        if isinstance(outputs, Tensor):
            return outputs[:row_count].clone()
        return tuple(output[:row_count].clone() for output in outputs)

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.asarray(array.cpu())

    def _run_padded(
        self, stage: Stage, shape: Hashable, inputs: Sequence[Tensor], batch_size: int, owner: object
    ) -> Any:
        return stage(shape, *self._pad_rows(inputs, batch_size))

    def _pad_rows(self, inputs: Sequence[Tensor], batch_size: int) -> list[Tensor]:
        """Repeat the last row, because a stage may index out of bounds on parameters that no plan gave."""
        indices = torch.arange(batch_size, device=self._device).clamp_(max=len(inputs[0]) - 1)
        return [values.to(self._device)[indices] for values in inputs]

    def _get_batch_size(self, max_row_count: int) -> int:
        return max(size for size in BATCH_SIZES if size <= max_row_count)

    def _copy_samples(self, captures: Sequence[Float32Array], destination: Tensor) -> None:
        destination.copy_(torch.from_numpy(np.concatenate(captures, axis=None)))

    def _to_host_tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.tensor(values)

    def _to_device(self, values: NDArray[Any]) -> Tensor:
        return self._to_host_tensor(values).to(self._device, non_blocking=True)
