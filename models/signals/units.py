"""Vibration units and their conversion factors."""

from dataclasses import dataclass

from rotorwatch.models.errors import IncompatibleSignalError, SignalError


@dataclass(frozen=True)
class Unit:
    quantity: str
    si_factor: float


UNITS = {
    "g": Unit("acceleration", 9.80665),
    "mg": Unit("acceleration", 9.80665e-3),
    "m/s2": Unit("acceleration", 1.0),
    "mm/s2": Unit("acceleration", 1e-3),
    "in/s2": Unit("acceleration", 0.0254),
    "m/s": Unit("velocity", 1.0),
    "mm/s": Unit("velocity", 1e-3),
    "in/s": Unit("velocity", 0.0254),
    "V": Unit("voltage", 1.0),
    "mV": Unit("voltage", 1e-3),
}
_UNIT_ALIASES = {name.lower(): name for name in UNITS} | {"ips": "in/s"}


def parse_unit(text: str) -> str:
    """Return the canonical name of a unit: `m/s^2`, `M/S²` and `m/s/s` all give `m/s2`."""
    key = text.lower().replace(" ", "").replace("^", "").replace("²", "2").replace("/s/s", "/s2")
    if key not in _UNIT_ALIASES:
        raise SignalError(f"Unknown unit {text[:40]!r}. Use one of {', '.join(UNITS)}, or omit it.")
    return _UNIT_ALIASES[key]


def get_conversion_factor(source: str | None, target: str | None) -> float:
    """Return the factor that converts `source` to `target`, or 1 if either is undeclared."""
    if source is None or target is None or source == target:
        return 1.0
    source_unit, target_unit = UNITS[source], UNITS[target]
    if source_unit.quantity != target_unit.quantity:
        raise IncompatibleSignalError(
            f"The capture is {source_unit.quantity} in {source}, but {target_unit.quantity} is needed. Send "
            f"it in {target}."
        )
    return source_unit.si_factor / target_unit.si_factor
