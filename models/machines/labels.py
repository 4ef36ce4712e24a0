"""What a class label implies about the machine."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, get_args

from rotorwatch.models.errors import InputError

Severity = Literal["slight", "moderate", "severe"]

_HEALTHY_WORDS = frozenset({"healthy", "normal", "health", "ok", "good", "baseline", "nominal"})
_FAULT_PATTERN = re.compile(
    r"\b(fault|defect|damage|fail|bad|poor|inner|outer|ball|roller|cage|crack|chip|spall|pitt|broken|worn|wear"
    r"|unbalance|imbalance|misalign|loose|rub|cavitat|slight|moderate|severe)"
)
_NO_FAULT_PATTERN = re.compile(r"no (fault|defect|damage)s?|(fault|defect|damage) free|undamaged")
_EARLY_STAGE_WORDS = frozenset({"slight", "early", "incipient", "mild", "minor"})
_LATE_STAGE_WORDS = frozenset({"severe", "critical", "failure", "failed"})


@dataclass(frozen=True, slots=True)
class ClassMeaning:
    """A class such as `idle` can be neither healthy nor a fault. `severity` applies unless it is healthy."""

    is_healthy: bool
    is_fault: bool
    severity: Severity


@dataclass(frozen=True, slots=True)
class ClassOverride:
    """An explicit meaning for one class. A field that is None is inferred from the label."""

    is_healthy: bool | None = None
    severity: Severity | None = None

    def __post_init__(self) -> None:
        if self.is_healthy is not None and not isinstance(self.is_healthy, bool):
            raise InputError(f"is_healthy is {self.is_healthy!r:.40}. It must be true or false.")
        if self.severity not in (None, *get_args(Severity)):
            raise InputError(
                f"severity is {self.severity!r:.40}. It must be one of {', '.join(get_args(Severity))}."
            )


def resolve_class_meaning(label: str, override: ClassOverride | None = None) -> ClassMeaning:
    """Apply `override` to the meaning inferred from `label`.

    A class with an override is a fault unless it is healthy, whatever the words in its label.
    """
    inferred = infer_class_meaning(label)
    if override is None or override == ClassOverride():
        return inferred
    is_healthy = inferred.is_healthy if override.is_healthy is None else override.is_healthy
    return ClassMeaning(is_healthy, not is_healthy, override.severity or inferred.severity)


@lru_cache(maxsize=4096)
def infer_class_meaning(label: str) -> ClassMeaning:
    """Derive the default meaning of a class from the English words in `label`.

    `healthy` and `Normal_2hp` are healthy; `abnormal`, `not ok` and `normal_load_inner` are not.
    """
    words = re.findall(r"[^\W\d_]+", label.lower())
    text = " ".join(words)
    is_fault = bool(_FAULT_PATTERN.search(text))
    is_healthy = bool(_NO_FAULT_PATTERN.fullmatch(text)) or (
        text.partition(" ")[0] in _HEALTHY_WORDS and not is_fault
    )
    if _LATE_STAGE_WORDS.intersection(words):
        return ClassMeaning(is_healthy, is_fault, "severe")
    return ClassMeaning(
        is_healthy, is_fault, "slight" if _EARLY_STAGE_WORDS.intersection(words) else "moderate"
    )
