"""The protocol that every front end implements, and window splitting."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from rotorwatch.models.compute.array_types import Array, Float32Array, Int64Array
from rotorwatch.models.compute.backend import CPU_BACKEND, Backend
from rotorwatch.models.signals.signal import Signal, Window


class EncodedWindows(NamedTuple):
    """One batch on the backend's device. Row i is of the window `indices[i]`.

    In `novelty_features`, distance from the training windows indicates novelty. `shaft_rpm` is NaN where the
    running speed was not detected. `analysis` is the front end's intermediate result, if it keeps one.
    """

    indices: Int64Array
    inputs: Array
    novelty_features: Array
    shaft_rpm: Array | None = None
    analysis: object = None


class Frontend(Protocol):
    """Converts a signal to a model's inputs. Models whose front ends compare equal share one encoding."""

    uses_order_features: ClassVar[bool]
    """Whether faults are identified by their own spectral lines, regardless of other impacts."""

    def preprocess_signal(self, signal: Signal) -> Signal:
        """Return the signal at the model's sample rate and unit, at least one window long.

        Raise `IncompatibleSignalError` if the signal does not meet the model's requirements.
        """

    def get_window_length(self, signal: Signal) -> int:
        """Return the window length in samples for a preprocessed signal."""

    def encode_windows(self, backend: Backend, windows: Sequence[Window]) -> Iterator[EncodedWindows]:
        """Encode windows of preprocessed signals, in batches of bounded memory and in any order."""


def list_windows(frontend: Frontend, signal: Signal, overlap: float = 0.0) -> list[Window]:
    """Return every complete window of a preprocessed signal. `overlap` is a fraction of the window length."""
    length, samples = frontend.get_window_length(signal), signal.samples
    if samples.shape[1] == length:
        return [Window(samples, 0, length, signal)]
    starts = range(0, samples.shape[1] - length + 1, max(1, round(length * (1 - overlap))))
    return [Window(samples, start, length, signal) for start in starts]


def split_windows(frontend: Frontend, signal: Signal, overlap: float = 0.0) -> list[Signal]:
    """Return the windows of `list_windows` as views."""
    windows = list_windows(frontend, signal, overlap)
    return [signal.slice_samples(window.start, window.start + window.length) for window in windows]


def encode_signals(frontend: Frontend, signals: Sequence[Signal]) -> tuple[Float32Array, Float32Array]:
    """Return the inputs and the novelty features of one or more signals of one window each, in order."""
    batches = list(frontend.encode_windows(CPU_BACKEND, [Window.from_signal(signal) for signal in signals]))
    order = np.concatenate([batch.indices for batch in batches]).argsort()
    inputs = np.concatenate([batch.inputs for batch in batches])
    return inputs[order], np.concatenate([batch.novelty_features for batch in batches])[order]
