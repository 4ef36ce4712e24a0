"""The options of `asbr`, and the training configuration of each variant and preset."""

from dataclasses import dataclass
from typing import Literal

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.features.sets import FeatureSet
from rotorwatch.models.methods.exemplars.selection import SelectionRule

Variant = Literal["A0", "A1", "A2", "A3"]
Preset = Literal["default", "paper"]

MAX_EPOCHS = 1000


@dataclass(frozen=True)
class Options:
    """`stages` declares that the classes are wear stages, trained in chronological order."""

    variant: Variant = "A2"
    stages: bool = False
    features: FeatureSet = "92"
    preset: Preset = "default"
    epochs: int = 30


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of one update.

    `replay_ratio` is the paper's rho, or None for uniform shuffling. If `batch_size` is None it scales with
    the example count, so that every epoch has the same number of steps.
    """

    widths: tuple[int, ...]
    batch_norm: bool
    learning_rate: float
    batch_size: int | None
    epochs: int
    selection_rule: SelectionRule
    replay_ratio: float | None
    keep_best_checkpoint: bool


def resolve_options(spec: ModelSpec) -> Options:
    """Fill unset options by the rule of section 3.7: A3 for wear stages, otherwise A2."""
    requested_options = spec.parse_options(Options)
    if not 1 <= requested_options.epochs <= MAX_EPOCHS:
        raise TrainingError(f"epochs is {requested_options.epochs}. It must be from 1 to {MAX_EPOCHS}.")
    stages = requested_options.stages if "stages" in spec.options else requested_options.variant == "A3"
    return Options(
        variant="A3" if stages and "variant" not in spec.options else requested_options.variant,
        stages=stages,
        features="23" if stages and "features" not in spec.options else requested_options.features,
        preset=requested_options.preset,
        epochs=requested_options.epochs,
    )


def build_training_config(options: Options) -> TrainingConfig:
    """Follow section 4.5: A1 adds adaptive memory to A0, A2 balanced replay, and A3 the best checkpoint."""
    is_paper_preset = options.preset == "paper"
    adaptive_rule: SelectionRule = "stage" if options.stages else "boundary-random"
    replay_ratio, paper_batch_size = (0.3, 2048) if options.stages else (0.5, 512)
    return TrainingConfig(
        widths=(64, 128, 256, 512) if is_paper_preset else (128,),
        batch_norm=is_paper_preset,
        learning_rate=0.1 if is_paper_preset else 0.005,
        batch_size=paper_batch_size if is_paper_preset else None,
        epochs=options.epochs,
        selection_rule="boundary" if options.variant == "A0" else adaptive_rule,
        replay_ratio=replay_ratio if options.variant in ("A2", "A3") else None,
        keep_best_checkpoint=options.variant == "A3",
    )
