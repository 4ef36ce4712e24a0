"""Where stages run. The CPU backend calls them on NumPy arrays; `cuda_backend` replays them as CUDA graphs."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from rotorwatch.models.compute.array_types import Array, Float32Array, Int64Array

Item = TypeVar("Item")

Stage = Callable[..., Any]
"""`stage(shape, *arrays)` returns an array or a tuple of arrays, each with one row per input row.

`shape` is a hashable value that fixes every array shape but the row count. A stage has no side effects, reads no
array's values on the host, and computes each row independently. Stages that compare equal share their graphs.
"""


def round_up_to_bucket(count: int) -> int:
    """Return the least of 2^k and 1.5 x 2^k that is at least `count`, so that few shapes cover every count."""
    half_power = 1 << max(0, (count - 1).bit_length() - 2)
    return -(-count // half_power) * half_power


class Span(Protocol):
    """`length` samples of every channel of `samples`, from index `start`."""

    @property
    def samples(self) -> Float32Array: ...
    @property
    def start(self) -> int: ...
    @property
    def length(self) -> int: ...


class Backend:
    """Runs stages on the CPU. Subclasses run them elsewhere."""

    name = "cpu"
    # Larger batches no longer fit the cache.
    _max_batch_samples, _max_batch_rows = 1 << 20, 512

    def load_samples(self, captures: Sequence[Float32Array]) -> None:
        """Make `captures` resident on the device, so that `gather_spans` needs no transfer."""

    def get_padded_length(self, length: int) -> int:
        """Return the length that spans of `length` are padded to, so that similar lengths share a batch."""
        return length

    def split_batches(self, items: Sequence[Item], samples_per_item: int) -> Iterator[Sequence[Item]]:
        """Split `items` into batches of bounded memory."""
        batch_size = self._get_batch_size(max(1, self._max_batch_samples // samples_per_item))
        return (items[start : start + batch_size] for start in range(0, len(items), batch_size))

    def gather_spans(self, spans: Sequence[Span], padded_length: int) -> Array:
        """Return (spans, channels, n). Values past a span's length are finite but arbitrary."""
        views = [span.samples[:, span.start : span.start + span.length] for span in spans]
        if len(views) == 1:
            return views[0][None]
        if len({span.length for span in spans}) == 1:
            return np.array(views)
        batch = np.zeros((len(views), len(views[0]), padded_length), np.float32)
        for row, view in zip(batch, views, strict=True):
            row[:, : view.shape[1]] = view
        return batch

    def select_rows(self, array: Array, indices: Int64Array) -> Array:
        return array[indices]

    def run_stage(self, stage: Stage, shape: Hashable, *inputs: Array, owner: object = None) -> Any:
        """Run `stage` on NumPy arrays or on arrays of this backend.

        The graphs of a stage with an `owner` live as long as the owner, and others in a bounded cache.
        """
        return stage(shape, *inputs)

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def _get_batch_size(self, max_row_count: int) -> int:
        return min(max_row_count, self._max_batch_rows)


CPU_BACKEND = Backend()


def raise_malloc_trim_threshold() -> None:
    """glibc returns freed memory to the system above a threshold that follows the largest block freed so far.

    Raising it to a batch's working set saves the page faults of every later batch, which cost a third of its time.
    """
    np.empty(31 << 20, np.uint8)
