"""The registry of learning methods. To add one, write its package and add an entry to `METHODS`."""

from dataclasses import dataclass
from pkgutil import resolve_name
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.methods.base import Learner


@dataclass(frozen=True)
class MethodEntry:
    """Import paths within this package, so that a process loads only the learners that it uses."""

    learner_path: str
    options_path: str


METHODS = {
    "asbr": MethodEntry("asbr.learner:Asbr", "asbr.options:Options"),
    "asbr-ridge": MethodEntry("ridge.learner:AsbrRidge", "ridge.options:Options"),
    "kacformer": MethodEntry("kacformer.learner:Kacformer", "kacformer.options:Options"),
}
DEFAULT_METHOD = "asbr-ridge"


def get_learner_class(method: str) -> type[Learner]:
    if method not in METHODS:
        raise TrainingError(f"Unknown method {method[:40]!r}. Use one of {', '.join(METHODS)}.")
    learner_type: type[Learner] = resolve_name(f"{__package__}.{METHODS[method].learner_path}")
    return learner_type


def create_learner(spec: ModelSpec, device: str = "cpu") -> Learner:
    return get_learner_class(spec.method)(spec, device)


def get_option_types() -> dict[str, type | UnionType]:
    """Return the value type of every method's options by name, without importing a learner.

    An option with fixed choices has type `str`, or `str | int` if a choice is numeric, such as "92".
    `ModelSpec.parse_options` validates the choice itself.
    """
    option_types: dict[str, type | UnionType] = {}
    for entry in METHODS.values():
        for name, hint in get_type_hints(resolve_name(f"{__package__}.{entry.options_path}")).items():
            value_type = _get_value_type(hint)
            option_types[name] = option_types.get(name, value_type) | value_type
    return option_types


def _get_value_type(hint: Any) -> type | UnionType:
    if get_origin(hint) is Literal:
        return str | int if any(str(choice).isdigit() for choice in get_args(hint)) else str
    value_type: type = hint
    return value_type
