"""One immutable model version, with all the state needed for further training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import StateDict
from rotorwatch.models.machines.labels import ClassMeaning, ClassOverride, resolve_class_meaning
from rotorwatch.models.signals.signal import Recording

TRAINING_HASH_SUFFIX = "/trained"
"""Follows the class index in each key of `Model.training_hashes`."""


@dataclass(frozen=True, eq=False)
class Model:
    """A model's spec, classes, tensors and stored windows.

    `state` belongs to the method, `novelty_statistics` to `novelty.detector` and `training_hashes` to
    `training.leakage`. `recording_counts` is the number of recordings that each class has received.
    `validation` windows are never trained on. `class_overrides`, keyed by label, replaces the meaning
    inferred from a label's words.
    """

    spec: ModelSpec
    classes: tuple[str, ...] = ()
    recording_counts: tuple[int, ...] = ()
    state: StateDict = field(default_factory=dict)
    novelty_statistics: StateDict = field(default_factory=dict)
    training_hashes: StateDict = field(default_factory=dict)
    exemplars: tuple[Recording, ...] = ()
    validation: tuple[Recording, ...] = ()
    class_overrides: Mapping[str, ClassOverride] = field(default_factory=dict)

    @property
    def class_meanings(self) -> dict[str, ClassMeaning]:
        return {
            label: resolve_class_meaning(label, self.class_overrides.get(label)) for label in self.classes
        }

    @property
    def state_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.list_state_tensors())

    def list_state_tensors(self) -> list[NDArray[Any]]:
        """Return every tensor except the stored windows."""
        return [*self.state.values(), *self.novelty_statistics.values(), *self.training_hashes.values()]
