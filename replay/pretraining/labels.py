"""The labeling threshold between a healthy bearing and a fault.

Healthy bearings show weak lines at their fault orders, and a spall grows from these continuously. A simulated
fault is therefore labeled by the detection score of its lines at the true frequency, which the simulator
knows. The network receives neither that frequency nor which lines belong to the bearing.
"""

import math

from rotorwatch.models.machines.faults import FAULT_NAMES
from rotorwatch.models.orders.window_analysis import FILTERED, UNFILTERED, WindowAnalysis
from rotorwatch.replay.simulator import BEARING_FAULTS, Machine
from rotorwatch.replay.simulator.defects import compute_fault_order
from rotorwatch.replay.simulator.distributions import Rng

# Each threshold alone gives a detection score of 1, slightly above the maximum observed for healthy bearings
# on real rigs.
_ENVELOPE_SCORE_THRESHOLD, _MODULATION_DEPTH_THRESHOLD = 3.9, 0.2
_RAW_SPECTRUM_SCORE_THRESHOLD = 6.2
_COMBINED_SCORE_THRESHOLD = 9.3
# Healthy bearings have much stronger lines at the outer race order than at the others.
_FAULT_WEIGHTS = {"outer_race": 1.0, "inner_race": 1.5, "ball": 1.45}
# With two faults, the outer race dominates above this fraction of the other's score, which also includes
# sidebands.
_OUTER_RACE_DOMINANCE_RATIO = 0.6
_THRESHOLD_NOISE_SCALE = 0.05
_MIN_DETECTION_SCORE = 0.58


def assign_label(
    rng: Rng, machine: Machine, condition: str, is_certain_fault: bool, analysis: WindowAnalysis
) -> str | None:
    """Return the label, or None for an undetectable fault and for a healthy bearing that scores as faulty."""
    has_varying_compliance = machine.varying_compliance.impacts or machine.varying_compliance.entry_pulse
    compliance_score = (
        _compute_detection_score(machine, "outer_race", analysis, FILTERED) if has_varying_compliance else 0.0
    )
    if condition not in BEARING_FAULTS:
        return None if compliance_score > 1 else "healthy"
    detection_score = max(
        _compute_detection_score(machine, condition, analysis, view) for view in (UNFILTERED, FILTERED)
    )
    if compliance_score > max(1, _OUTER_RACE_DOMINANCE_RATIO * detection_score):
        # The outer race lines are the stronger of the two faults.
        return "outer_race"
    if _FAULT_WEIGHTS[condition] * detection_score > (
        _MIN_DETECTION_SCORE if is_certain_fault else math.exp(rng.logistic(0, _THRESHOLD_NOISE_SCALE))
    ):
        return condition
    return None if is_certain_fault else "healthy"


def _compute_detection_score(machine: Machine, fault: str, analysis: WindowAnalysis, view: int) -> float:
    comb = analysis.fault_combs[view][FAULT_NAMES.index(fault)]
    true_frequency_hz = (
        compute_fault_order(machine.bearing, machine.bearing_parameters, fault) * machine.rpm / 60
    )
    if (
        abs(comb.frequency_hz - true_frequency_hz)
        > true_frequency_hz * (comb.template.spread + machine.speed_variation) + analysis.point_spacing_hz
    ):
        return 0.0
    score, modulation_depth = max(0.0, comb.score), analysis.compute_modulation_depth(view, comb)
    depth_ratio = modulation_depth / _MODULATION_DEPTH_THRESHOLD
    envelope_score: float = (score / _ENVELOPE_SCORE_THRESHOLD) ** 0.55 * depth_ratio**0.45
    return max(
        envelope_score,
        comb.raw_spectrum_score / _RAW_SPECTRUM_SCORE_THRESHOLD,
        (score + comb.raw_spectrum_score) / _COMBINED_SCORE_THRESHOLD,
    )
