"""The protocol that every learning method implements."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Protocol

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import Array, Float32Array, Int64Array, StateDict
from rotorwatch.models.frontends.base import Frontend

ProgressCallback = Callable[[float], None]
"""Called with the completed fraction of the work, from 0 to 1."""

Classifier = Callable[[Array], Array]
"""Maps inputs (n, ...) to probabilities (n, classes). Thread-safe."""


def ignore_progress(progress: float) -> None:
    """Discard progress."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Encoded windows (n, ...) and their class indices (n,), in acquisition order within each class."""

    inputs: Float32Array
    labels: Int64Array

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The data of one update. `class_count` includes the new classes, which take the next indices."""

    class_count: int
    new_examples: Examples
    replay_examples: Examples
    validation_examples: Examples
    on_progress: ProgressCallback = ignore_progress


@dataclass(frozen=True, eq=False)
class FitResult:
    """The new state, and the next exemplars as indices into `replay_examples` followed by `new_examples`."""

    state: StateDict
    exemplar_indices: Int64Array


class Learner(Protocol):
    """A method configured for one spec and training device. It is stateless: the state is passed in and returned."""

    default_window_length: ClassVar[int]
    training_overlap: float
    spec: ModelSpec
    """The given spec with the method's defaults filled in, so that a model file records them."""
    frontend: Frontend

    def __init__(self, spec: ModelSpec, device: str) -> None:
        """Raise `TrainingError` for an unsupported spec. Must be fast, and must not import torch.

        `device` may be `auto`, which the method resolves for each update with `resolve_device`.
        """

    def fit_increment(self, state: StateDict, training_data: TrainingData) -> FitResult:
        """Train one update deterministically, starting from `state`, which is empty for the first."""

    def remove_class(self, state: StateDict, index: int) -> StateDict:
        """Return the state without class `index`. Later class indices decrease by one."""

    def build_classifier(self, state: StateDict, class_count: int, device: str = "cpu") -> Classifier:
        """Build a classifier of NumPy arrays, or of tensors on `device` that a CUDA graph can capture.

        Raise `KeyError` or `ValueError` if `state` does not match the spec.
        """
