"""The lines that make up a comb's score. Each row of a table is a multiple of the comb's frequency and its weight."""

import numpy as np

from rotorwatch.models.compute.array_types import Float64Array
from rotorwatch.models.machines.bearings import FaultOrders
from rotorwatch.models.machines.faults import CombTemplate

HARMONIC_COUNT, RAW_HARMONIC_COUNT = 5, 16
SHAFT_HARMONIC_COUNT, RAW_SHAFT_HARMONIC_COUNT = 6, 24
_MODULATED_HARMONIC_COUNT = 3
FAULT_LINE_COUNT = HARMONIC_COUNT + 3 * _MODULATED_HARMONIC_COUNT

SPEED_TOLERANCE = 0.055
"""The relative error allowed in the nominal speed."""
FAULT_FREQUENCY_TOLERANCE = SPEED_TOLERANCE + 0.025
"""The same for a fault frequency, which also slips."""
SYNCHRONOUS_TOLERANCE = 0.04
"""An order within this relative distance of a shaft harmonic cannot be told from it."""

HARMONIC_WEIGHTS = np.array([(k, 1 - 0.08 * k) for k in range(1, HARMONIC_COUNT + 1)])
RAW_HARMONIC_WEIGHTS = np.array([(k, 0.3) for k in range(1, RAW_HARMONIC_COUNT + 1)])


def build_fault_weights(template: CombTemplate) -> Float64Array:
    """Weight the harmonics, and the sidebands and half harmonics of the first three."""
    sideband_offset = template.sideband_order / template.order
    neighbors = (
        (-sideband_offset, template.sideband_weight),
        (sideband_offset, template.sideband_weight),
        (-0.5, template.half_harmonic_weight),
    )
    neighbor_lines = [
        (k + offset, weight * relative_weight)
        for k, weight in HARMONIC_WEIGHTS[:_MODULATED_HARMONIC_COUNT]
        for offset, relative_weight in neighbors
    ]
    return np.array([*HARMONIC_WEIGHTS, *neighbor_lines])


def build_reference_weights(bearing: FaultOrders) -> tuple[Float64Array, Float64Array]:
    """Weight the shaft comb and two mains combs, in the envelope spectrum and in the raw spectrum.

    Shaft harmonics that a fault could supply at a slightly different speed count for less.
    """
    multiples = np.arange(1.0, RAW_SHAFT_HARMONIC_COUNT + 1)
    weights = multiples**-0.5
    for order in (bearing.bpfo, bearing.bpfi):
        if order > 1 and abs(order / round(order) - 1) < SYNCHRONOUS_TOLERANCE:
            weights[multiples % round(order) == 0] *= 0.2
    shaft_weights = np.column_stack([multiples, weights])
    return (
        _append_mains_weights(shaft_weights[:SHAFT_HARMONIC_COUNT], HARMONIC_WEIGHTS),
        _append_mains_weights(shaft_weights, RAW_HARMONIC_WEIGHTS),
    )


def build_subharmonic_weights(divisor: int) -> Float64Array:
    """Weight the nearest lines that a comb `divisor` times as dense would add, with the harmonics' total weight."""
    return np.array([(k + side / divisor, weight / 2) for k, weight in HARMONIC_WEIGHTS for side in (-1, 1)])


def _append_mains_weights(shaft_weights: Float64Array, mains_weights: Float64Array) -> Float64Array:
    padded_weights = np.pad(mains_weights, ((0, len(shaft_weights) - len(mains_weights)), (0, 0)))
    return np.stack([shaft_weights, padded_weights, padded_weights])
