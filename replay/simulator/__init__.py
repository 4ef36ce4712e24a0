"""A seeded physical simulator of rotating machines. See docs/simulator.md.

machine = sample_machine(7, sample_rate=25_600, rpm=1500, bearing="6205")
signal = simulate_capture(machine, "outer_race", severity=0.4, load=0.8, seed=1)
"""

from rotorwatch.replay.simulator.captures import BEARING_FAULTS, CONDITIONS, OTHER_FAULTS, simulate_capture
from rotorwatch.replay.simulator.machine import Machine, replace_bearing, sample_machine
from rotorwatch.replay.simulator.wear import STAGES, compute_wear_state

__all__ = [
    "BEARING_FAULTS",
    "CONDITIONS",
    "OTHER_FAULTS",
    "STAGES",
    "Machine",
    "compute_wear_state",
    "replace_bearing",
    "sample_machine",
    "simulate_capture",
]
