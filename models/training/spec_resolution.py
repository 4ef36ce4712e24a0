"""Resolution of a new model's spec from the requested settings and its first recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

from rotorwatch.models.artifacts.spec import DEFAULT_BUDGET, ModelSpec, OptionValue
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.methods.registry import DEFAULT_METHOD, create_learner, get_learner_class
from rotorwatch.models.signals.signal import Recording


@dataclass(frozen=True)
class SpecOverrides:
    """The settings that a user can choose when creating a model. None selects the default."""

    method: str | None = None
    budget: int | None = None
    sample_rate: float | None = None
    window: int | None = None
    relative: bool | None = None
    seed: int | None = None
    options: Mapping[str, OptionValue] = field(default_factory=dict)


def resolve_spec(overrides: SpecOverrides, recordings: Sequence[Recording]) -> ModelSpec:
    if not recordings:
        raise TrainingError("A new model needs at least one recording.")
    signals = [recording.signal for recording in recordings]
    method = DEFAULT_METHOD if overrides.method is None else overrides.method
    min_sample_rate = min(signal.sample_rate for signal in signals)
    spec = ModelSpec(
        method=method,
        sample_rate=min_sample_rate if overrides.sample_rate is None else overrides.sample_rate,
        window=get_learner_class(method).default_window_length
        if overrides.window is None
        else overrides.window,
        channels=signals[0].channel_count,
        unit=next((signal.unit for signal in signals if signal.unit), None),
        budget=DEFAULT_BUDGET if overrides.budget is None else overrides.budget,
        relative=bool(overrides.relative),
        seed=overrides.seed or 0,
        options=overrides.options,
    )
    return create_learner(spec).spec


def validate_spec_unchanged(overrides: SpecOverrides, spec: ModelSpec) -> None:
    """Raise `TrainingError` if `overrides` changes a setting of `spec`. Repeating one is allowed."""
    comparisons = [
        (f.name, getattr(overrides, f.name), getattr(spec, f.name))
        for f in fields(overrides)
        if f.name != "options" and getattr(spec, f.name) is not None  # an order model accepts any sample rate
    ]
    comparisons += [
        (name, requested_value, spec.options.get(name)) for name, requested_value in overrides.options.items()
    ]
    for name, requested_value, current_value in comparisons:
        if requested_value is not None and current_value not in (requested_value, str(requested_value)):
            raise TrainingError(
                f"{name} was fixed as {current_value!r} when the model was created, and cannot be changed to "
                f"{requested_value!r}. Omit it, or use a new model name."
            )
