"""Domain randomization: machines with more variation and interference than the simulator's defaults."""

from dataclasses import replace

import numpy as np

from rotorwatch.models.machines.bearings import FaultOrders
from rotorwatch.models.machines.faults import FAULT_TYPES
from rotorwatch.models.orders.windowing import (
    MIN_REVOLUTIONS,
    MIN_SAMPLES,
    compute_min_sample_rate,
    compute_target_window_length,
)
from rotorwatch.replay.simulator import Machine, sample_machine
from rotorwatch.replay.simulator.background import BackgroundSources
from rotorwatch.replay.simulator.distributions import Rng, sample_log_uniform
from rotorwatch.replay.simulator.machine import VaryingCompliance, sample_fault_orders

_MAX_SAMPLES = 66_000
_MIN_REVOLUTIONS = 1.06 * MIN_REVOLUTIONS
# Constant speed as on a test rig, fluctuating speed, and run-up or coast-down.
_SPEED_VARIATION_RANGES = ((2e-5, 3e-4), (3e-4, 3e-3), (3e-3, 0.025))


def sample_randomized_machine(rng: Rng, seed: int) -> tuple[Machine, float]:
    """Return a machine, and a capture duration in seconds that gives exactly one window.

    Interference is sampled independently of the label, so that it cannot leak the label.
    """
    mains_hz = (50.0, 60.0)[rng.integers(2)] if rng.random() < 0.17 else None
    bearing, shaft_hz, sample_rate, revolutions = _sample_operating_point(rng, mains_hz)
    channel_count = 1 if rng.random() < 0.85 else int(rng.integers(2, 4))
    machine = sample_machine(
        seed, sample_rate=sample_rate, rpm=60 * shaft_hz, bearing=bearing, channel_count=channel_count
    )
    background_sources = _amplify_background(rng, machine.background_sources)
    if mains_hz and rng.random() < 0.7:
        background_sources = replace(
            background_sources,
            mains_hz=mains_hz,
            electrical_impulses=sample_log_uniform(rng, 0.2, 3),
            impulses_per_cycle=2,
            supply_order=0.0,
        )
    if rng.random() < 0.15:
        order = _sample_near_fault_order(rng, bearing) * (2 if rng.random() < 0.25 else 1)
        background_sources = replace(
            background_sources, weak_periodic_pulses=rng.uniform(0.1, 0.36), weak_pulse_order=order
        )
    if rng.random() < 0.12:
        background_sources = replace(background_sources, shaft_impacts=sample_log_uniform(rng, 0.3, 3))
    speed_variation = sample_log_uniform(rng, *_SPEED_VARIATION_RANGES[rng.choice(3, p=(0.6, 0.26, 0.14))])
    machine = replace(
        machine,
        background_sources=background_sources,
        speed_variation=speed_variation,
        varying_compliance=_sample_strong_varying_compliance(rng),
    )
    return machine, revolutions / shaft_hz


def _sample_operating_point(rng: Rng, mains_hz: float | None) -> tuple[FaultOrders, float, int, float]:
    """Return a bearing, the running speed in Hz, the sample rate and the number of revolutions.

    If `mains_hz` is given, one fault frequency lies close to a multiple of it.
    """
    while True:
        bearing = sample_fault_orders(rng)
        shaft_hz = sample_log_uniform(rng, 8, 62) if rng.random() < 0.85 else sample_log_uniform(rng, 1, 250)
        if mains_hz:
            shaft_hz = (
                2 * mains_hz * (1, 1, 1, 1, 2, 0.5)[rng.integers(6)] / _sample_near_fault_order(rng, bearing)
            )
        sample_rate = round(
            sample_log_uniform(rng, 8e3, 28e3) if rng.random() < 0.55 else sample_log_uniform(rng, 2.1e3, 1e5)
        )
        revolutions = (
            shaft_hz * rng.uniform(1, 1.3)
            if rng.random() < 0.55
            else sample_log_uniform(rng, _MIN_REVOLUTIONS, 120)
        )
        # The margins allow for the error in the nominal rpm.
        is_rate_sufficient = sample_rate > 1.08 * compute_min_sample_rate(60 * shaft_hz, bearing)
        max_sample_count = min(_MAX_SAMPLES, 1.85 * compute_target_window_length(sample_rate, 60 * shaft_hz))
        if (
            is_rate_sufficient
            and revolutions >= _MIN_REVOLUTIONS
            and MIN_SAMPLES + 1 < sample_rate * revolutions / shaft_hz < max_sample_count
        ):
            return bearing, shaft_hz, sample_rate, revolutions


def _sample_near_fault_order(rng: Rng, bearing: FaultOrders) -> float:
    fault_type = FAULT_TYPES[rng.integers(len(FAULT_TYPES))]
    return fault_type.build_comb_template(bearing).order * rng.uniform(0.93, 1.07)


def _amplify_background(rng: Rng, background_sources: BackgroundSources) -> BackgroundSources:
    def sample_gain(max_gain: float) -> float:
        return sample_log_uniform(rng, 1, max_gain) if rng.random() < 0.5 else 1.0

    return replace(
        background_sources,
        electrical_impulses=background_sources.electrical_impulses * sample_gain(4),
        shaft_impacts=background_sources.shaft_impacts * sample_gain(10),
        asynchronous_impacts=background_sources.asynchronous_impacts * sample_gain(10),
        random_impacts=background_sources.random_impacts * sample_gain(3),
        shaft_harmonics=background_sources.shaft_harmonics * np.float32(sample_gain(4)),
    )


def _sample_strong_varying_compliance(rng: Rng) -> VaryingCompliance:
    """Sample varying compliance. In 25% of cases both its components are strong, as under a heavy load."""
    cutoff_harmonic, is_heavily_loaded = sample_log_uniform(rng, 2, 20), rng.random() < 0.25
    impact_level = (
        rng.uniform(0.2, 0.42) if is_heavily_loaded else rng.uniform(0.08, 0.38) * (rng.random() < 0.35)
    )
    entry_pulse_level = (
        rng.uniform(3, 9) if is_heavily_loaded else rng.uniform(0.5, 7) * (rng.random() < 0.45)
    )
    # With fewer harmonics, each may have a higher amplitude.
    return VaryingCompliance(impact_level, entry_pulse_level / cutoff_harmonic**0.8, cutoff_harmonic)
