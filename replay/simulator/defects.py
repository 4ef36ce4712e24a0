"""The force that a spall on a race or a rolling element applies to the housing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array, Float64Array
from rotorwatch.models.machines.bearings import FaultOrders
from rotorwatch.replay.simulator.distributions import (
    Rng,
    sample_log_uniform,
    sample_optional_level,
    sample_smooth_noise,
)
from rotorwatch.replay.simulator.shaft import Shaft

_ROUGHNESS_IMPULSE_COUNT = 12


@dataclass(frozen=True)
class BearingParameters:
    """The properties of one mounted bearing, and of its spall, that vary between bearings of the same type.

    Times and lengths are in fault periods.
    """

    cage_error: float
    """Relative deviation of the cage speed from its kinematic value. Slip lowers it, and thrust raises it."""
    spin_error: float
    period_jitter: float
    """Standard deviation of each period. It accumulates, so it broadens the spectral lines."""
    ball_period_jitter: float
    """`period_jitter` for a ball fault. Ball spin is much less stable than cage rotation."""
    impact_jitter: float
    """Standard deviation of each impact time. It does not accumulate, so it attenuates higher harmonics."""
    impact_force_spread: float
    """Standard deviation of the log force between impacts."""
    element_force_spread: float
    """Standard deviation of the log force between rolling elements."""
    load_zone: float
    """Stribeck's load distribution factor: 0.5 loads half the ring, and over 1 all of it, as under thrust."""
    rotating_load_zone: float
    """`load_zone` for a load that rotates with the shaft, from imbalance or a loose fit."""
    spall_edges: tuple[tuple[float, float], ...]
    """Delay and relative force of each edge that an element strikes: a spall's exit, or further spalls."""
    spall_length: float
    """Length of an extended spall, which causes rubbing instead of one impact. 0 for a localized spall."""
    slow_force_variation: float
    """Standard deviation of slow changes in the log force."""
    inner_race_gain: float
    """Amplitude of a ball spall's impact on the inner race, relative to its impact on the outer race."""
    secondary_damage: float
    """Impact level from debris dents on the opposite race, relative to the spall's impacts."""
    entry_pulse: float
    """Level of the low-frequency pulse as an element enters the spall, relative to the impact at its edge."""
    entry_pulse_harmonics: float
    """Cutoff frequency of the entry pulse, in harmonics of the fault frequency."""


@dataclass(frozen=True, eq=False)
class SpallContacts:
    """The shaft angles, in revolutions, at which rolling elements hit a spall, and the load at each."""

    order: float
    angles: Float64Array
    loads: Float64Array


@dataclass(frozen=True)
class SpallModel:
    """The physics of one bearing fault type."""

    compute_order: Callable[[FaultOrders, BearingParameters], float]
    """Returns the fault frequency in shaft orders, including slip."""
    get_period_jitter: Callable[[BearingParameters], float]
    apply_loads: Callable[[Rng, FaultOrders, BearingParameters, SpallContacts], None]
    """Multiplies `SpallContacts.loads` in place by the fault's amplitude modulation."""
    secondary_fault: str | None = None
    """The fault that debris from this spall can cause."""


def sample_bearing_parameters(rng: Rng) -> BearingParameters:
    extra_edges = [(rng.uniform(0.03, 0.3), rng.uniform(0.2, 1))] if rng.random() < 0.4 else []
    if rng.random() < 0.2:
        extra_edges += [(rng.random(), rng.uniform(0.2, 0.9)) for _ in range(rng.integers(1, 4))]
    thrust_bias = rng.uniform(0, 0.025) if rng.random() < 0.25 else 0.0
    return BearingParameters(
        cage_error=float(np.clip(rng.normal(thrust_bias, 0.006), -0.02, 0.032)),
        spin_error=float(np.clip(rng.normal(0, 0.008), -0.02, 0.02)),
        period_jitter=_sample_from_ranges(rng, 0.6, (5e-5, 0.0015), (0.0015, 0.025)),
        ball_period_jitter=sample_log_uniform(rng, 0.0007, 0.06),
        impact_jitter=sample_log_uniform(rng, 0.0004, 0.04),
        impact_force_spread=sample_log_uniform(rng, 0.04, 0.9),
        element_force_spread=sample_log_uniform(rng, 0.02, 0.6),
        load_zone=_sample_from_ranges(rng, 0.75, (0.2, 2), (2, 20)),
        rotating_load_zone=_sample_from_ranges(rng, 0.35, (0.2, 2), (2, 50)),
        spall_edges=((0.0, 1.0), *extra_edges),
        spall_length=sample_optional_level(rng, 0.3, 0.08, 0.7),
        slow_force_variation=sample_log_uniform(rng, 0.02, 0.5),
        inner_race_gain=rng.uniform(0.15, 1),
        secondary_damage=sample_optional_level(rng, 0.2, 0.08, 0.5),
        entry_pulse=sample_optional_level(rng, 0.6, 0.1, 1.5),
        entry_pulse_harmonics=sample_log_uniform(rng, 5, 30),
    )


def _apply_race_loads(
    rng: Rng,
    orders: FaultOrders,
    parameters: BearingParameters,
    contacts: SpallContacts,
    load_zone: float,
) -> None:
    element_count = max(3, round(orders.bpfi + orders.bpfo))
    loads = contacts.loads
    loads *= np.resize(rng.lognormal(0, parameters.element_force_spread, element_count), len(loads))
    loads *= _compute_load_distribution(contacts.angles + rng.random(), load_zone)


def _apply_inner_race_loads(
    rng: Rng, orders: FaultOrders, parameters: BearingParameters, contacts: SpallContacts
) -> None:
    _apply_race_loads(rng, orders, parameters, contacts, parameters.load_zone)


def _apply_outer_race_loads(
    rng: Rng, orders: FaultOrders, parameters: BearingParameters, contacts: SpallContacts
) -> None:
    _apply_race_loads(rng, orders, parameters, contacts, parameters.rotating_load_zone)


def _apply_ball_loads(
    rng: Rng, orders: FaultOrders, parameters: BearingParameters, contacts: SpallContacts
) -> None:
    loads = contacts.loads
    cage_angles = contacts.angles * orders.ftf * (1 + parameters.cage_error) + rng.random()
    loads *= _compute_load_distribution(cage_angles, parameters.load_zone)
    loads[::2] *= parameters.inner_race_gain
    # The spin axis precesses, which moves the spall in and out of the rolling track.
    precession = sample_smooth_noise(rng, len(loads), len(loads) / 12)
    loads *= np.exp(2.5 * parameters.slow_force_variation * precession)


# One entry per fault type in `FAULT_TYPES`. Append new entries: the order here is that of `BEARING_FAULTS`,
# which determines the seeded training data and the class order of the built-in model.
# Cage slip shifts BPFI and BPFO by opposite amounts, because their sum is the number of rolling elements.
SPALL_MODELS = {
    "inner_race": SpallModel(
        compute_order=lambda orders, parameters: orders.bpfi - orders.bpfo * parameters.cage_error,
        get_period_jitter=lambda parameters: parameters.period_jitter,
        apply_loads=_apply_inner_race_loads,
        secondary_fault="outer_race",
    ),
    "outer_race": SpallModel(
        compute_order=lambda orders, parameters: orders.bpfo + orders.bpfo * parameters.cage_error,
        get_period_jitter=lambda parameters: parameters.period_jitter,
        apply_loads=_apply_outer_race_loads,
        secondary_fault="inner_race",
    ),
    "ball": SpallModel(
        compute_order=lambda orders, parameters: 2 * orders.bsf * (1 + parameters.spin_error),
        get_period_jitter=lambda parameters: parameters.ball_period_jitter,
        apply_loads=_apply_ball_loads,
    ),
}


def compute_fault_order(orders: FaultOrders, bearing_parameters: BearingParameters, fault: str) -> float:
    """Return the fault frequency in shaft orders, including this bearing's slip."""
    return SPALL_MODELS[fault].compute_order(orders, bearing_parameters)


def simulate_spall_contacts(
    rng: Rng, shaft: Shaft, orders: FaultOrders, bearing_parameters: BearingParameters, fault: str
) -> SpallContacts:
    spall_model = SPALL_MODELS[fault]
    order = spall_model.compute_order(orders, bearing_parameters)
    angles = shaft.compute_event_angles(order, rng.random())
    contact_count = len(angles)
    drift = np.cumsum(rng.normal(0, spall_model.get_period_jitter(bearing_parameters), contact_count))
    load_noise = sample_smooth_noise(rng, contact_count, contact_count / 40)
    loads = np.exp(bearing_parameters.slow_force_variation * load_noise)
    contacts = SpallContacts(order, angles + (drift - drift.mean()) / order, loads)
    spall_model.apply_loads(rng, orders, bearing_parameters, contacts)
    return contacts


def generate_spall_impacts(
    rng: Rng, shaft: Shaft, bearing_parameters: BearingParameters, contacts: SpallContacts
) -> Float32Array:
    """Generate the impulsive part of the spall force, at an arbitrary scale."""
    contact_count = len(contacts.angles)
    forces = contacts.loads * rng.lognormal(0, bearing_parameters.impact_force_spread, contact_count)
    delays, amplitudes = np.array(bearing_parameters.spall_edges).T[:, :, None, None]
    delays = delays + rng.normal(0, bearing_parameters.impact_jitter, contact_count)
    if bearing_parameters.spall_length:
        spall_positions = rng.random((_ROUGHNESS_IMPULSE_COUNT, contact_count))
        delays = delays + bearing_parameters.spall_length * spall_positions
        amplitudes = amplitudes * rng.standard_normal(delays.shape)
    return shaft.generate_impulses_at_angles(
        (contacts.angles + delays / contacts.order).ravel(), (forces * amplitudes).ravel()
    )


def _compute_load_distribution(angles: Float64Array, load_zone: float) -> Float64Array:
    """Return the Stribeck load distribution at `angles`, in revolutions, plus a residual load of 0.03."""
    return np.asarray(np.clip(1 - (1 - np.cos(2 * np.pi * angles)) / (2 * load_zone), 0, None) ** 1.5 + 0.03)


def _sample_from_ranges(
    rng: Rng, probability: float, first_range: tuple[float, float], second_range: tuple[float, float]
) -> float:
    """Sample log-uniformly from `first_range` with the given `probability`, otherwise from `second_range`."""
    return sample_log_uniform(rng, *(first_range if rng.random() < probability else second_range))
