"""The settings that are fixed when a model is created."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Literal, TypeVar, get_args, get_origin, get_type_hints

from rotorwatch.models import limits
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.signals.units import UNITS

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

OptionValue = str | int | float | bool
OptionsT = TypeVar("OptionsT", bound="DataclassInstance")

DEFAULT_BUDGET = 100


@dataclass(frozen=True)
class ModelSpec:
    """A model's method and input format.

    `sample_rate` (Hz) and `channels` are None if the model accepts any value. `window` is in samples, and
    `budget` is the maximum number of exemplars. A `relative` model divides each channel by the sensor's
    baseline RMS. `options` are specific to the method.
    """

    method: str
    sample_rate: float | None
    window: int
    channels: int | None
    unit: str | None = None
    budget: int = DEFAULT_BUDGET
    relative: bool = False
    seed: int = 0
    options: Mapping[str, OptionValue] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, min_value, max_value in (
            ("sample_rate", limits.MIN_SAMPLE_RATE, limits.MAX_SAMPLE_RATE),
            ("window", limits.MIN_WINDOW_LENGTH, limits.MAX_WINDOW_LENGTH),
            ("channels", 1, limits.MAX_CHANNELS),
            ("budget", 1, limits.MAX_BUDGET),
            ("seed", 0, 2**31 - 1),
        ):
            value = getattr(self, name)
            if value is not None and not min_value <= value <= max_value:
                raise TrainingError(f"{name} is {value}. It must be from {min_value:.0f} to {max_value:.0f}.")
        if self.unit is not None and self.unit not in UNITS:
            raise TrainingError(f"unit is {self.unit!r}. It must be one of {', '.join(UNITS)}.")

    def parse_options(self, options_type: type[OptionsT]) -> OptionsT:
        """Validate `options` into `options_type`, a dataclass with `Literal`, bool, int or float fields."""
        hints = get_type_hints(options_type)
        option_names = [option.name for option in fields(options_type)]
        option_values = dict(self.options)
        for name, value in self.options.items():
            if name not in option_names:
                raise TrainingError(
                    f"The method {self.method} has no option {name!r}. Its options are: "
                    f"{', '.join(option_names) or 'none'}."
                )
            hint = hints[name]
            if get_origin(hint) is Literal:
                choices_by_text = {str(choice): choice for choice in get_args(hint)}
                if str(value) not in choices_by_text:
                    raise TrainingError(
                        f"{name} is {value!r}. It must be one of {', '.join(choices_by_text)}."
                    )
                option_values[name] = choices_by_text[str(value)]
            elif type(value) is not hint and (hint, type(value)) != (float, int):
                raise TrainingError(f"{name} is {value!r}. It must be of type {hint.__name__}.")
        return options_type(**option_values)
