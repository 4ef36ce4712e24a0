"""The registry of bearing fault types, which the order analysis, the alarms, the plots and the console read."""

from collections.abc import Callable
from dataclasses import dataclass

from rotorwatch.models.machines.bearings import FaultOrders

# Slip and speed variation spread a line by this fraction of its frequency on each side. Balls slip more.
LINE_SPREAD, BALL_LINE_SPREAD = 0.008, 0.02


@dataclass(frozen=True, slots=True)
class CombTemplate:
    """The expected shape of a harmonic comb, in multiples of shaft speed.

    `sideband_order` spaces the comb's own sidebands, and `secondary_sideband_order` those of the other
    modulation source. The two weights scale the sidebands and the half harmonics in the comb's score.
    """

    order: float
    sideband_order: float = 1.0
    secondary_sideband_order: float = 0.5
    sideband_weight: float = 0.0
    half_harmonic_weight: float = 0.0
    spread: float = LINE_SPREAD


@dataclass(frozen=True, slots=True)
class FaultType:
    """`name` is the class label, and `color` marks the fault's lines in charts."""

    name: str
    display_name: str
    color: str
    build_comb_template: Callable[[FaultOrders], CombTemplate]


# An inner race defect crosses the load zone once per shaft revolution, and a ball once per cage revolution.
# The feature map has a section for each entry, in this order: a change here needs a new FEATURE_MAP_VERSION.
FAULT_TYPES = (
    FaultType(
        "outer_race",
        "outer race fault",
        "#c94f08",
        lambda bearing: CombTemplate(bearing.bpfo, 1.0, bearing.ftf, sideband_weight=0.1),
    ),
    FaultType(
        "inner_race",
        "inner race fault",
        "#0a8378",
        lambda bearing: CombTemplate(bearing.bpfi, 1.0, 1 - bearing.ftf, sideband_weight=0.35),
    ),
    FaultType(
        "ball",
        "ball fault",
        "#8a4bdb",
        lambda bearing: CombTemplate(
            2 * bearing.bsf,
            bearing.ftf,
            1.0,
            sideband_weight=0.35,
            half_harmonic_weight=0.2,
            spread=BALL_LINE_SPREAD,
        ),
    ),
)
FAULT_NAMES = tuple(fault_type.name for fault_type in FAULT_TYPES)
