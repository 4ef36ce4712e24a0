"""Vibration of a healthy machine: noise, tones, and impacts unrelated to bearing faults."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.machines.bearings import FaultOrders
from rotorwatch.replay.simulator.distributions import (
    Rng,
    sample_log_uniform,
    sample_optional_level,
    sample_smooth_noise,
)
from rotorwatch.replay.simulator.shaft import Shaft, generate_impulse_train, sample_wavetable

_COARSE_TABLE_SIZE = 1 << 9
_TONE_TABLE_SIZE = 1 << 14
_FINE_TABLE_SIZE = 1 << 16
_CAGE_PULSE_WAVETABLE = (3 * np.cos(np.linspace(0, np.pi, _COARSE_TABLE_SIZE)) ** 8 - 0.8).astype(np.float32)


@dataclass(frozen=True, eq=False)
class BackgroundSources:
    """Levels are amplitudes relative to the background noise. An absent source has level 0."""

    noise_modulation: Float32Array
    """Noise amplitude over one revolution, from seal rub, uneven load or vane pass."""
    cage_modulation_depth: float
    """Depth of the noise modulation at cage frequency (FTF), from one rougher rolling element."""
    noise_level_variation: float
    """Standard deviation of slow changes in the log noise amplitude."""
    shaft_harmonics: Float32Array
    """Amplitudes of the running speed harmonics from 1x, including gear mesh and its sidebands."""
    mains_hz: float
    mains_harmonics: Float32Array
    """Amplitudes of the line frequency harmonics."""
    electrical_impulses: float
    """Impacts or spikes synchronous with the supply, `impulses_per_cycle` times per cycle."""
    impulses_per_cycle: int
    supply_order: float
    """A variable-speed drive's output frequency in shaft orders. 0 for a direct-on-line motor."""
    shaft_impacts: float
    """Impacts once per revolution, from a key, a coupling or a seal."""
    shaft_impact_pattern: tuple[tuple[float, float], ...]
    asynchronous_impacts: float
    """Impacts from another shaft, a belt or a valve, `asynchronous_impact_order` times per revolution."""
    asynchronous_impact_order: float
    weak_periodic_pulses: float
    """Weak pulses from an inverter or a distant machine, at any order, including a fault's."""
    weak_pulse_order: float
    random_impacts: float
    random_impacts_per_second: float


def sample_background_sources(rng: Rng, orders: FaultOrders) -> BackgroundSources:
    extra_impacts = [
        (rng.choice([0.5, rng.random()]), rng.uniform(0.3, 1)) for _ in range(rng.integers(0, 3))
    ]
    return BackgroundSources(
        noise_modulation=_sample_noise_modulation(rng),
        cage_modulation_depth=sample_optional_level(rng, 0.3, 0.03, 0.3),
        noise_level_variation=sample_optional_level(rng, 0.4, 0.03, 0.3),
        shaft_harmonics=_sample_shaft_harmonics(rng),
        mains_hz=(50.0, 60.0)[rng.integers(2)],
        mains_harmonics=_sample_mains_harmonics(rng),
        electrical_impulses=sample_optional_level(rng, 0.3, 0.08, 1),
        impulses_per_cycle=(1, 2, 2, 2, 2, 6)[rng.integers(6)],
        supply_order=float(rng.integers(1, 4) * rng.uniform(1.002, 1.04)) if rng.random() < 0.25 else 0.0,
        shaft_impacts=sample_optional_level(rng, 0.3, 0.05, 0.3),
        shaft_impact_pattern=((0.0, 1.0), *extra_impacts),
        asynchronous_impacts=sample_optional_level(rng, 0.2, 0.05, 0.3),
        asynchronous_impact_order=sample_non_fault_order(rng, orders, 0.3, 14),
        weak_periodic_pulses=sample_optional_level(rng, 0.2, 0.05, 0.2),
        weak_pulse_order=sample_log_uniform(rng, 0.5, 14),
        random_impacts=sample_optional_level(rng, 0.4, 0.1, 1.5),
        random_impacts_per_second=sample_log_uniform(rng, 1, 150),
    )


def sample_non_fault_order(rng: Rng, orders: FaultOrders, low: float, high: float) -> float:
    """Sample an order from `low` to `high` that is more than 9% away from BPFO, BPFI, BSF and 2 x BSF.

    Impacts at a fault frequency would be indistinguishable from that fault.
    """
    fault_orders = np.array([orders.bpfo, orders.bpfi, orders.bsf, 2 * orders.bsf])
    while True:
        order = sample_log_uniform(rng, low, high)
        if np.abs(order / fault_orders - 1).min() > 0.09:
            return order


def generate_noise(rng: Rng, shaft: Shaft, background: BackgroundSources, cage_order: float) -> Float32Array:
    force = rng.standard_normal(shaft.sample_count, dtype=np.float32)
    force *= sample_wavetable(background.noise_modulation, shaft.revolutions)
    if background.cage_modulation_depth:
        cage_pulses = sample_wavetable(_CAGE_PULSE_WAVETABLE, shaft.revolutions * cage_order)
        force *= 1 + background.cage_modulation_depth * cage_pulses
    if background.noise_level_variation:
        reversal_count = 6 * shaft.sample_count / shaft.sample_rate
        level_noise = sample_smooth_noise(rng, shaft.sample_count, reversal_count).astype(np.float32)
        force *= np.exp(background.noise_level_variation * level_noise)
    return force


def generate_tones(
    rng: Rng, shaft: Shaft, harmonics: Float32Array, background: BackgroundSources
) -> Float32Array:
    """Synthesize the harmonics of running speed and of line frequency below the Nyquist frequency."""
    max_frequency_hz = 0.47 * shaft.sample_rate
    shaft_harmonics = harmonics[: int(max_frequency_hz / shaft.frequency_hz)]
    waveform = sample_wavetable(_build_wavetable(shaft_harmonics), shaft.revolutions)
    if background.mains_harmonics.any():
        cycles_per_sample = background.mains_hz * rng.normal(1, 0.0003) / shaft.sample_rate
        cycles = np.arange(shaft.sample_count) * cycles_per_sample + rng.random()
        mains_harmonics = background.mains_harmonics[: int(max_frequency_hz / background.mains_hz)]
        waveform += sample_wavetable(_build_wavetable(mains_harmonics), cycles)
    return waveform


def generate_electrical_impulses(rng: Rng, shaft: Shaft, background: BackgroundSources) -> Float32Array:
    supply_hz = background.supply_order * shaft.frequency_hz or background.mains_hz * rng.normal(1, 0.0005)
    period_samples = shaft.sample_rate / (supply_hz * background.impulses_per_cycle)
    positions = np.arange(rng.random() * period_samples, shaft.sample_count - 1, period_samples)
    forces = rng.lognormal(0, rng.uniform(0.02, 0.4), len(positions))
    forces[::2] *= min(1, rng.uniform(0.6, 1.4)) * (-1, 1)[rng.integers(2)]
    return generate_impulse_train(positions, forces, shaft.sample_count)


def generate_periodic_impacts(
    rng: Rng, shaft: Shaft, order: float, pattern: tuple[tuple[float, float], ...]
) -> Float32Array:
    """Generate impacts that repeat `order` times per revolution.

    `pattern` lists the (delay in periods, amplitude) of each impact within one period.
    """
    delays, amplitudes = np.array(pattern).T[:, :, None]
    angles = shaft.compute_event_angles(order, 0) + delays / order
    angles = angles + rng.normal(0, sample_log_uniform(rng, 1e-4, 0.01), angles.shape) / order
    forces = amplitudes * rng.lognormal(0, rng.uniform(0.05, 0.5), angles.shape)
    return shaft.generate_impulses_at_angles(angles.ravel(), forces.ravel())


def generate_random_impacts(rng: Rng, shaft: Shaft, impacts_per_second: float) -> Float32Array:
    impact_count = 1 + rng.poisson(impacts_per_second * shaft.sample_count / shaft.sample_rate)
    return generate_impulse_train(
        rng.uniform(0, shaft.sample_count - 1, impact_count),
        rng.lognormal(0, 0.8, impact_count),
        shaft.sample_count,
    )


def _build_wavetable(amplitudes: Float32Array) -> Float32Array:
    # Derive the phases from the amplitudes, so that a machine's waveform is the same in every capture.
    phases = np.exp(2j * np.pi * (1000 * amplitudes % 1))
    point_count = _FINE_TABLE_SIZE if amplitudes[32:].any() else _TONE_TABLE_SIZE
    return np.asarray(
        fft.irfft(np.append(0, amplitudes * phases).astype(np.complex64), point_count, norm="forward")
    )


def _sample_mains_harmonics(rng: Rng) -> Float32Array:
    """Sample amplitudes that favor odd harmonics (electrical pickup) or even ones (motor magnetic pull)."""
    harmonic_numbers = np.arange(1, int(sample_log_uniform(rng, 3, 33)))
    amplitudes = (
        sample_optional_level(rng, 0.55, 0.02, 1)
        * rng.lognormal(0, 0.8, len(harmonic_numbers))
        / harmonic_numbers ** rng.uniform(0.3, 1.2)
    )
    amplitudes[rng.integers(2) :: 2] *= sample_log_uniform(rng, 0.02, 1)
    return amplitudes.astype(np.float32)


def _sample_noise_modulation(rng: Rng) -> Float32Array:
    angle = np.linspace(0, 2 * np.pi, _COARSE_TABLE_SIZE, endpoint=False, dtype=np.float32)
    harmonic_numbers = np.arange(1, 11, dtype=np.float32)[:, None]
    depths = (
        sample_optional_level(rng, 0.6, 0.03, 0.4)
        * rng.standard_normal(harmonic_numbers.shape)
        / harmonic_numbers ** rng.uniform(0.3, 1.5)
    )
    depths[rng.integers(1, 10)] += sample_optional_level(rng, 0.1, 0.04, 0.3)
    phases = rng.uniform(0, 2 * np.pi, harmonic_numbers.shape).astype(np.float32)
    modulation = np.exp((depths * np.cos(harmonic_numbers * angle + phases)).sum(axis=0))
    return np.asarray(modulation / np.sqrt(np.mean(modulation**2)), dtype=np.float32)


def _sample_shaft_harmonics(rng: Rng) -> Float32Array:
    amplitudes = np.zeros(320)
    harmonic_count = int(sample_log_uniform(rng, 5, 160))
    rolloff = np.arange(1, harmonic_count + 1) ** rng.uniform(0, 1)
    amplitudes[:harmonic_count] = (
        sample_log_uniform(rng, 0.01, 0.3) * rng.lognormal(0, 1, harmonic_count) / rolloff
    )
    if rng.random() < 0.3:
        # Vane pass, poles or coupling jaws raise one harmonic and its multiples.
        harmonic_spacing = int(rng.integers(2, 10))
        harmonic_numbers = np.arange(1, int(rng.integers(3, 17)))
        line_amplitudes = (
            sample_log_uniform(rng, 0.03, 0.5)
            * rng.lognormal(0, 0.8, len(harmonic_numbers))
            / harmonic_numbers**0.5
        )
        amplitudes[harmonic_spacing * harmonic_numbers - 1] += line_amplitudes
    if rng.random() < 0.35:
        tooth_count = int(rng.integers(14, 70))
        mesh_amplitude = sample_log_uniform(rng, 0.1, 1.5)
        sideband_ratio = sample_log_uniform(rng, 0.1, 0.7)
        sidebands = np.arange(-6, 7)
        for mesh_harmonic in range(1, 5):
            line_amplitudes = (
                mesh_amplitude
                / mesh_harmonic
                * sideband_ratio ** np.abs(sidebands)
                * rng.lognormal(0, 0.5, len(sidebands))
            )
            amplitudes[mesh_harmonic * tooth_count - 1 + sidebands] += line_amplitudes
    return amplitudes.astype(np.float32)
