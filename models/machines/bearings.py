"""Parsing a bearing from its catalog designation, geometry or fault orders."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from rotorwatch.models.errors import SignalError

BearingDescription = str | Mapping[str, float]

_ALTERNATIVE_FORMATS_HINT = (
    'its geometry, {"elements": 9, "element_diameter": 7.94, "pitch_diameter": 39.04, "contact_angle": 0}, '
    'or its fault orders, {"bpfi": 5.415, "bpfo": 3.585} (as text: bpfi=5.415,bpfo=3.585)'
)
_ORDER_KEYS = ("bpfi", "bpfo", "bsf", "ftf")
_GEOMETRY_KEYS = ("elements", "element_diameter", "pitch_diameter", "contact_angle")
_MAX_DESCRIPTION_LENGTH = 400
_MIN_ELEMENTS, _MAX_ELEMENTS = 3, 80
# Relative tolerance between rounded catalog values.
_ROUNDING_TOLERANCE = 0.05
# A manufacturer prefix, and suffixes for seals, shields, clearance and cage, do not affect the geometry.
_DESIGNATION_PATTERN = re.compile(
    r"(?:SKF|FAG|NSK|NTN|KOYO|NACHI|TIMKEN|SNR|LDK|REXNORD|MB)?(?P<base>.+?)"
    r"(?:2?RS[1HLR]?|2?HRS|2?RZ|2?ZR?|ZZ|DDU?|VV|LL[UB]|C[2-5MN]|JEM|TN9|TVH)*"
)


@dataclass(frozen=True, slots=True)
class FaultOrders:
    """Fault frequencies in multiples of running speed. A ball defect produces impacts at 2 x `bsf`."""

    bpfi: float
    bpfo: float
    bsf: float
    ftf: float


@dataclass(frozen=True)
class BearingGeometry:
    """Both diameters share any one unit. `contact_angle` is in degrees, and `elements` counts one row."""

    elements: float
    element_diameter: float
    pitch_diameter: float
    contact_angle: float = 0.0

    def compute_fault_orders(self) -> FaultOrders:
        r = self.element_diameter / self.pitch_diameter * math.cos(math.radians(self.contact_angle))
        return FaultOrders(
            bpfi=self.elements * (1 + r) / 2,
            bpfo=self.elements * (1 - r) / 2,
            bsf=(1 - r * r) * self.pitch_diameter / (2 * self.element_diameter),
            ftf=(1 - r) / 2,
        )


# In millimeters; docs/fault-model.md gives the sources. Roller bearings with the same designation differ in
# roller count between manufacturers, so a designation alone does not identify one.
BEARING_CATALOG = {
    "6203": BearingGeometry(8, 6.746, 28.499),
    "6204": BearingGeometry(8, 7.92, 34.55),
    "6205": BearingGeometry(9, 7.940, 39.040),
    "6206": BearingGeometry(9, 9.525, 46.0),
    "6207": BearingGeometry(9, 11.112, 53.5),
    "6208": BearingGeometry(9, 12.7, 60.0),
    "ER16K": BearingGeometry(9, 7.9375, 38.5),
    "UER204": BearingGeometry(8, 7.92, 34.55),
    "ZA2115": BearingGeometry(16, 8.407, 71.501, 15.17),
}


def parse_bearing(description: BearingDescription) -> FaultOrders:
    """Parse a designation, a mapping, or a mapping as text: a JSON object or `key=value,key=value`."""
    if not isinstance(description, str):
        return _parse_mapping(description)
    if len(description) > _MAX_DESCRIPTION_LENGTH:
        raise SignalError(
            f"bearing is over {_MAX_DESCRIPTION_LENGTH} characters long. Give its name, "
            f"{_ALTERNATIVE_FORMATS_HINT}."
        )
    return _parse_text(description)


@lru_cache(maxsize=1024)
def _parse_text(text: str) -> FaultOrders:
    if "{" not in text and "=" not in text:
        return _look_up_designation(text)
    try:
        if "{" in text:
            return _parse_mapping(json.loads(text, object_pairs_hook=_build_unique_key_dict))
        pairs = (part.split("=") for part in text.split(","))
        return _parse_mapping(_build_unique_key_dict([(key.strip(), float(value)) for key, value in pairs]))
    except SignalError:
        raise
    except ValueError as error:
        raise SignalError(
            f"The bearing {text[:80]!r} cannot be read. Give its name, {_ALTERNATIVE_FORMATS_HINT}."
        ) from error


def _build_unique_key_dict(pairs: list[tuple[str, float]]) -> dict[str, float]:
    values = {key.lower(): value for key, value in pairs}
    if len(values) < len(pairs):
        raise SignalError("bearing contains the same key twice. Give each key once.")
    return values


def _look_up_designation(name: str) -> FaultOrders:
    name_match = _DESIGNATION_PATTERN.fullmatch(re.sub(r"[\s\-_/.]", "", name.upper()))
    if not name_match or name_match["base"] not in BEARING_CATALOG:
        raise SignalError(
            f"Unknown bearing {name[:40]!r}. The catalog has {', '.join(BEARING_CATALOG)}. "
            f"For any other, give {_ALTERNATIVE_FORMATS_HINT}."
        )
    return BEARING_CATALOG[name_match["base"]].compute_fault_orders()


def _parse_mapping(values: Mapping[str, float]) -> FaultOrders:
    if not isinstance(values, Mapping) or not values:
        raise SignalError(f"bearing must be a name, {_ALTERNATIVE_FORMATS_HINT}.")
    has_order_keys = any(key in values for key in _ORDER_KEYS)
    allowed_keys, required_key_count = (_ORDER_KEYS, 2) if has_order_keys else (_GEOMETRY_KEYS, 3)
    for key, value in values.items():
        if key not in allowed_keys:
            raise SignalError(
                f"bearing has the unexpected key {str(key)[:40]!r}. Give either {_ALTERNATIVE_FORMATS_HINT}."
            )
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e9:
            raise SignalError(f"The bearing's {key} is {value!r:.40}. It must be a finite, positive number.")
    if missing_keys := [key for key in allowed_keys[:required_key_count] if key not in values]:
        raise SignalError(
            f"bearing lacks {' and '.join(missing_keys)}. Give either {_ALTERNATIVE_FORMATS_HINT}."
        )
    return _parse_fault_orders(**values) if has_order_keys else _parse_geometry(BearingGeometry(**values))


def _parse_geometry(geometry: BearingGeometry) -> FaultOrders:
    element_count = geometry.elements
    element_diameter = geometry.element_diameter
    pitch_diameter = geometry.pitch_diameter
    if element_count % 1 or not _MIN_ELEMENTS <= element_count <= _MAX_ELEMENTS:
        raise SignalError(
            f"The bearing's elements is {element_count:g}. Give the number of balls or rollers in one row, from "
            f"{_MIN_ELEMENTS} to {_MAX_ELEMENTS}."
        )
    if (
        not 0
        < 0.01 * pitch_diameter
        <= element_diameter
        <= pitch_diameter * math.sin(math.pi / element_count)
    ):
        raise SignalError(
            f"{element_count:g} elements of diameter {element_diameter:g} do not fit a pitch diameter of "
            f"{pitch_diameter:g}. Give both diameters in the same unit, and count the elements of one row."
        )
    if geometry.contact_angle > 90:
        raise SignalError(f"contact_angle is {geometry.contact_angle:g}. Give it in degrees, from 0 to 90.")
    return geometry.compute_fault_orders()


def _parse_fault_orders(
    bpfi: float, bpfo: float, bsf: float | None = None, ftf: float | None = None
) -> FaultOrders:
    element_count = bpfi + bpfo
    if bpfi < bpfo:
        raise SignalError(
            f"bpfi ({bpfi:g}) is below bpfo ({bpfo:g}), but must be the higher of the two. Swap them."
        )
    r = (bpfi - bpfo) / (element_count or 1)
    # Elements cannot overlap, which bounds r for a given element count. Most values given in Hz fail this.
    is_count_valid = _MIN_ELEMENTS - 0.5 < element_count < _MAX_ELEMENTS + 0.5
    if not is_count_valid or r > math.sin(math.pi / element_count) * (1 + _ROUNDING_TOLERANCE):
        raise SignalError(
            f"No bearing has bpfi {bpfi:g} and bpfo {bpfo:g}: their sum must be its number of elements. Give "
            "them in multiples of running speed, not in Hz: divide each frequency by rpm / 60."
        )
    if ftf is not None and abs(ftf / ((1 - r) / 2) - 1) > _ROUNDING_TOLERANCE:
        raise SignalError(
            f"ftf is {ftf:g}, but bpfi and bpfo imply {(1 - r) / 2:.4g} in multiples of running speed. "
            "Correct or omit it."
        )
    # Exact at a contact angle of 0. A nonzero angle lowers the spin frequency by its cosine.
    radial_bsf = (1 - r * r) / (2 * r) if r else math.inf
    if bsf is None and radial_bsf > 50:
        raise SignalError(
            "bpfi and bpfo are too close to derive the ball spin order, as in a thrust bearing. Add bsf."
        )
    if bsf is not None and not 0.1 <= bsf <= min(radial_bsf * (1 + 2 * _ROUNDING_TOLERANCE), 55):
        raise SignalError(
            f"bsf is {bsf:g}, which is inconsistent with bpfi and bpfo. Omit it, or give the ball spin "
            "frequency in multiples of running speed: half of the ball defect frequency that some catalogs "
            "list."
        )
    return FaultOrders(float(bpfi), float(bpfo), float(bsf or radial_bsf), float(ftf or (1 - r) / 2))
