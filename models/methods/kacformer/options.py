"""The options of `kacformer`."""

from dataclasses import dataclass
from typing import Literal

from rotorwatch.models.errors import TrainingError

_MAX_EPOCHS = 500


@dataclass(frozen=True)
class Options:
    """The defaults are the paper's (section 3.1.3)."""

    input: Literal["raw", "orders"] = "raw"
    epochs: int = 20
    learning_rate: float = 1e-3

    def __post_init__(self) -> None:
        if not 1 <= self.epochs <= _MAX_EPOCHS:
            raise TrainingError(f"epochs is {self.epochs}. It must be from 1 to {_MAX_EPOCHS}.")
        if not 0 < self.learning_rate <= 0.1:
            raise TrainingError(f"learning_rate is {self.learning_rate}. It must be above 0 and at most 0.1.")
