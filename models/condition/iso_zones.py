"""The evaluation zones of ISO 20816-3."""

from bisect import bisect_left
from typing import Literal

Zone = Literal["A", "B", "C", "D"]
MachineGroup = Literal[1, 2]
SupportClass = Literal["rigid", "flexible"]

_ZONES: tuple[Zone, ...] = ("A", "B", "C", "D")
_ZONE_BOUNDARIES = {
    (2, "rigid"): (1.4, 2.8, 4.5),
    (2, "flexible"): (2.3, 4.5, 7.1),
    (1, "rigid"): (2.3, 4.5, 7.1),
    (1, "flexible"): (3.5, 7.1, 11.0),
}


def classify_iso_zone(velocity_rms: float, group: MachineGroup, support: SupportClass) -> Zone:
    """Return the zone of `velocity_rms` (mm/s). A value on a boundary belongs to the lower zone."""
    return _ZONES[bisect_left(_ZONE_BOUNDARIES[group, support], velocity_rms)]
