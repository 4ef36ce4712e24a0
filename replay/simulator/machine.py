"""One simulated machine: its bearing, structure, background sources and sensor."""

from dataclasses import dataclass, replace

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.machines.bearings import (
    BearingDescription,
    BearingGeometry,
    FaultOrders,
    parse_bearing,
)
from rotorwatch.replay.simulator.background import (
    BackgroundSources,
    sample_background_sources,
    sample_non_fault_order,
)
from rotorwatch.replay.simulator.defects import BearingParameters, sample_bearing_parameters
from rotorwatch.replay.simulator.distributions import Rng, sample_log_uniform, sample_optional_level
from rotorwatch.replay.simulator.transfer_paths import (
    Structure,
    add_spectral_ripple,
    sample_structure,
    sample_transfer_path,
)

_SAMPLE_RATES = (10_240.0, 12_000.0, 12_800.0, 20_000.0, 25_600.0)


@dataclass(frozen=True)
class VaryingCompliance:
    """Weak BPFO lines of a healthy bearing, generated as each rolling element enters the load zone.

    Levels are amplitudes relative to the background in the same band.
    """

    impacts: float
    entry_pulse: float
    entry_pulse_harmonics: float


@dataclass(frozen=True, eq=False)
class Machine:
    """The `*_path` fields are impulse responses, (channel_count, tap_count)."""

    seed: int
    rpm: float
    bearing: FaultOrders
    background_rms: float
    """RMS of the background noise in g, at `rpm` and load 1."""
    speed_variation: float
    """Relative standard deviation of the running speed within a capture."""
    sensor_noise: float
    """Noise floor of the sensor, relative to the background noise."""
    gear_order: float
    """Speed of the shaft that carries the chipped gear, in multiples of running speed."""
    structure: Structure
    background_sources: BackgroundSources
    noise_path: Float32Array
    impact_path: Float32Array
    electrical_impulse_path: Float32Array
    tone_gains: Float32Array
    bearing_parameters: BearingParameters
    varying_compliance: VaryingCompliance
    bearing_path: Float32Array
    entry_pulse_path: Float32Array

    @property
    def sample_rate(self) -> float:
        return self.structure.sample_rate


def sample_machine(
    seed: int,
    *,
    sample_rate: float | None = None,
    rpm: float | None = None,
    bearing: BearingDescription | FaultOrders | None = None,
    channel_count: int = 1,
) -> Machine:
    """Sample a machine from `seed`.

    Omitted arguments are sampled too: 900 to 3000 rpm, 10 to 26 kHz, and a typical bearing geometry.
    """
    rng = np.random.default_rng([seed, 0])
    default_sample_rate = _SAMPLE_RATES[rng.integers(len(_SAMPLE_RATES))]
    default_rpm = round(sample_log_uniform(rng, 900, 3000))
    orders = sample_fault_orders(rng)
    if bearing is not None:
        orders = bearing if isinstance(bearing, FaultOrders) else parse_bearing(bearing)
    structure = sample_structure(rng, float(sample_rate or default_sample_rate), channel_count)
    noise_path = sample_transfer_path(rng, structure, sample_log_uniform(rng, 0.2, 1.5))
    return Machine(
        seed=seed,
        rpm=float(rpm or default_rpm),
        bearing=orders,
        background_rms=sample_log_uniform(rng, 0.05, 0.3),
        speed_variation=sample_log_uniform(rng, 2e-5, 3e-3),
        sensor_noise=sample_log_uniform(rng, 0.02, 0.3),
        gear_order=sample_non_fault_order(rng, orders, 1.15, 1.45),
        structure=structure,
        background_sources=sample_background_sources(rng, orders),
        noise_path=noise_path,
        impact_path=sample_transfer_path(rng, structure, sample_log_uniform(rng, 0.05, 1)),
        electrical_impulse_path=sample_transfer_path(rng, structure, sample_log_uniform(rng, 0.05, 10)),
        tone_gains=rng.lognormal(0, 0.3, (channel_count, 1)).astype(np.float32),
        bearing_parameters=sample_bearing_parameters(rng),
        varying_compliance=_sample_varying_compliance(rng),
        bearing_path=_sample_bearing_path(rng, structure),
        entry_pulse_path=add_spectral_ripple(rng, structure, noise_path),
    )


def replace_bearing(machine: Machine, seed: int) -> Machine:
    """Install a bearing of the same type, with new slip and spall parameters and shifted resonances."""
    rng = np.random.default_rng([machine.seed, 1, seed])
    previous_structure = machine.structure
    frequency_factors = rng.uniform(0.8, 1.05, len(previous_structure.frequencies)).astype(np.float32)
    structure = replace(previous_structure, frequencies=previous_structure.frequencies * frequency_factors)
    noise_path = sample_transfer_path(rng, structure, sample_log_uniform(rng, 0.2, 1.5))
    return replace(
        machine,
        background_rms=machine.background_rms * sample_log_uniform(rng, 0.7, 1.4),
        structure=structure,
        noise_path=noise_path,
        bearing_parameters=sample_bearing_parameters(rng),
        varying_compliance=_sample_varying_compliance(rng),
        bearing_path=_sample_bearing_path(rng, structure),
        entry_pulse_path=add_spectral_ripple(rng, structure, noise_path),
    )


def sample_fault_orders(rng: Rng) -> FaultOrders:
    """Sample a deep-groove ball bearing (7 to 10 large elements) or roller bearing (10 to 24 small)."""
    element_count = (
        (7, 8, 8, 8, 9, 9, 10)[rng.integers(7)] if rng.random() < 0.65 else int(rng.integers(10, 25))
    )
    # The fraction of the pitch circle that the rolling elements occupy.
    fill_fraction = rng.uniform(0.48, 0.68) if element_count <= 10 else rng.uniform(0.55, 0.85)
    element_diameter = fill_fraction * np.pi / element_count
    contact_angle_degrees = (0, 0, 0, 15, 30)[rng.integers(5)]
    return BearingGeometry(element_count, element_diameter, 1.0, contact_angle_degrees).compute_fault_orders()


def _sample_varying_compliance(rng: Rng) -> VaryingCompliance:
    cutoff_harmonic = sample_log_uniform(rng, 1.5, 12)
    entry_pulse = sample_optional_level(rng, 0.5, 0.1, 1.5) / cutoff_harmonic**0.5
    return VaryingCompliance(sample_optional_level(rng, 0.4, 0.04, 0.2), entry_pulse, cutoff_harmonic)


def _sample_bearing_path(rng: Rng, structure: Structure) -> Float32Array:
    """Sample the path from the bearing. Channel 0 is nearest; the others are attenuated by up to 17 dB."""
    gains = np.append(1, np.exp(rng.uniform(-2, 0, structure.channel_count - 1))).astype(np.float32)
    return sample_transfer_path(rng, structure, sample_log_uniform(rng, 0.05, 1.5)) * gains[:, None]
