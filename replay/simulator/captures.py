"""Simulation of one capture from a machine."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.errors import InputError
from rotorwatch.models.machines.faults import FAULT_NAMES
from rotorwatch.models.signals.signal import Signal
from rotorwatch.replay.simulator import defects
from rotorwatch.replay.simulator.background import (
    generate_electrical_impulses,
    generate_noise,
    generate_periodic_impacts,
    generate_random_impacts,
    generate_tones,
)
from rotorwatch.replay.simulator.distributions import Rng
from rotorwatch.replay.simulator.machine import Machine
from rotorwatch.replay.simulator.shaft import Shaft, simulate_shaft

# The registered fault types, in the order of `SPALL_MODELS`.
BEARING_FAULTS = tuple(name for name in defects.SPALL_MODELS if name in FAULT_NAMES)
OTHER_FAULTS = ("imbalance", "misalignment", "looseness", "chipped_gear")
CONDITIONS = ("healthy", *BEARING_FAULTS, *OTHER_FAULTS)

_MIN_FAULT_LEVEL, _MAX_FAULT_LEVEL = 0.3, 12.0
# The fraction of the fault level added to each running speed harmonic, from 1x.
_FAULT_HARMONIC_FRACTIONS = {
    "imbalance": (0.7,),
    "misalignment": (0.25, 0.6, 0.25, 0.1),
    "looseness": (0.2, 0.2, 0.17, 0.15, 0.12, 0.1, 0.1, 0.08),
}
_UNIFORM_LOAD_ZONE = 4.0
_SINGLE_IMPACT_PATTERN = ((0.0, 1.0),)
# A loose part impacts twice per revolution, and harder on alternate revolutions.
_LOOSENESS_IMPACT_PATTERN = ((0.0, 1.0), (0.17, 0.4), (0.5, 0.7), (0.67, 0.3))


@dataclass(frozen=True, eq=False)
class _VibrationSource:
    """A force and its transfer path. `level` is its RMS relative to the background noise.

    `cutoff_hz`, if set, is the cutoff frequency of a low-pass filter applied to the force.
    """

    level: float
    force: Float32Array
    path: Float32Array
    cutoff_hz: float | None = None


def compute_fault_level(severity: float) -> float:
    """Return the fault's RMS relative to the background noise: 0 at severity 0, otherwise 0.3 to 12."""
    return _MIN_FAULT_LEVEL * float((_MAX_FAULT_LEVEL / _MIN_FAULT_LEVEL) ** severity) if severity else 0.0


def simulate_capture(
    machine: Machine,
    condition: str = "healthy",
    severity: float = 0.5,
    *,
    load: float = 1.0,
    rpm: float | None = None,
    duration_seconds: float = 1.0,
    seed: int = 0,
) -> Signal:
    """Simulate a signal in g, with its true running speed and bearing. Equal arguments give equal samples.

    `severity` ranges from 0 (no fault) to 1 (imminent failure). `load` is in multiples of the nominal load.
    """
    rpm = machine.rpm if rpm is None else float(rpm)
    sample_count = round(duration_seconds * machine.sample_rate)
    if condition not in CONDITIONS:
        raise InputError(f"Unknown simulator condition {condition[:40]!r}. Use {', '.join(CONDITIONS)}.")
    if not (0 <= severity <= 1 and load >= 0 and rpm > 0 and sample_count > 1):
        raise InputError(
            f"Invalid simulation: severity={severity:g}, load={load:g}, rpm={rpm:g}, {sample_count} samples. "
            "Use a severity from 0 to 1, a load of at least 0, a positive rpm and at least 2 samples."
        )
    rng = np.random.default_rng([machine.seed, 2, seed])
    shaft = simulate_shaft(
        rng, machine.sample_rate, fft.next_fast_len(sample_count, real=True), rpm, machine.speed_variation
    )
    fault_level = compute_fault_level(severity)
    sources = _generate_background_vibration(rng, machine, shaft)
    sources += _generate_fault_vibration(rng, machine, shaft, condition, fault_level)
    harmonics = machine.background_sources.shaft_harmonics.copy()
    harmonic_fractions = _FAULT_HARMONIC_FRACTIONS.get(condition, ())
    harmonics[: len(harmonic_fractions)] += fault_level * np.array(harmonic_fractions, dtype=np.float32)
    samples = _mix_sources(sources, shaft)
    samples += machine.tone_gains * generate_tones(rng, shaft, harmonics, machine.background_sources)
    samples *= (rpm / machine.rpm) ** 1.2 * (0.7 + 0.3 * load)
    samples += machine.sensor_noise * rng.standard_normal(samples.shape, dtype=np.float32)
    samples_g = samples[:, :sample_count] * np.float32(machine.background_rms)
    return Signal(samples_g, machine.sample_rate, rpm, machine.bearing, "g")


def _generate_background_vibration(rng: Rng, machine: Machine, shaft: Shaft) -> list[_VibrationSource]:
    background, compliance = machine.background_sources, machine.varying_compliance
    cage_order = machine.bearing.ftf * (1 + machine.bearing_parameters.cage_error)
    sources = [_VibrationSource(1.0, generate_noise(rng, shaft, background, cage_order), machine.noise_path)]
    if level := background.electrical_impulses:
        force = generate_electrical_impulses(rng, shaft, background)
        sources.append(_VibrationSource(level, force, machine.electrical_impulse_path))
    if level := background.shaft_impacts:
        force = generate_periodic_impacts(rng, shaft, 1, background.shaft_impact_pattern)
        sources.append(_VibrationSource(level, force, machine.impact_path))
    if level := background.asynchronous_impacts:
        order = background.asynchronous_impact_order
        force = generate_periodic_impacts(rng, shaft, order, _SINGLE_IMPACT_PATTERN)
        sources.append(_VibrationSource(level, force, machine.impact_path))
    if level := background.random_impacts:
        force = generate_random_impacts(rng, shaft, background.random_impacts_per_second)
        sources.append(_VibrationSource(level, force, machine.impact_path))
    if level := background.weak_periodic_pulses:
        force = generate_periodic_impacts(rng, shaft, background.weak_pulse_order, _SINGLE_IMPACT_PATTERN)
        sources.append(_VibrationSource(level, force, machine.noise_path))
    if compliance.impacts or compliance.entry_pulse:
        # Varying compliance is modeled as a weak outer race fault on the noise path.
        healthy_parameters = replace(
            machine.bearing_parameters,
            rotating_load_zone=_UNIFORM_LOAD_ZONE,
            entry_pulse_harmonics=compliance.entry_pulse_harmonics,
        )
        healthy_machine = replace(
            machine, bearing_parameters=healthy_parameters, bearing_path=machine.noise_path
        )
        sources += _generate_bearing_vibration(
            rng, healthy_machine, shaft, "outer_race", compliance.impacts, compliance.entry_pulse
        )
    return sources


def _generate_fault_vibration(
    rng: Rng, machine: Machine, shaft: Shaft, condition: str, fault_level: float
) -> list[_VibrationSource]:
    if fault_level and condition in BEARING_FAULTS:
        entry_pulse_level = fault_level * machine.bearing_parameters.entry_pulse
        sources = _generate_bearing_vibration(rng, machine, shaft, condition, fault_level, entry_pulse_level)
        secondary_fault = defects.SPALL_MODELS[condition].secondary_fault
        secondary_level = fault_level * machine.bearing_parameters.secondary_damage
        if secondary_fault and secondary_level:
            sources += _generate_bearing_vibration(rng, machine, shaft, secondary_fault, secondary_level, 0.0)
        return sources
    if fault_level and condition == "chipped_gear":
        force = generate_periodic_impacts(rng, shaft, machine.gear_order, _SINGLE_IMPACT_PATTERN)
        return [_VibrationSource(fault_level, force, machine.impact_path)]
    if fault_level and condition == "looseness":
        force = generate_periodic_impacts(rng, shaft, 0.5, _LOOSENESS_IMPACT_PATTERN)
        return [_VibrationSource(0.8 * fault_level, force, machine.impact_path)]
    return []


def _generate_bearing_vibration(
    rng: Rng, machine: Machine, shaft: Shaft, fault: str, impact_level: float, entry_pulse_level: float
) -> list[_VibrationSource]:
    contacts = defects.simulate_spall_contacts(rng, shaft, machine.bearing, machine.bearing_parameters, fault)
    impact_force = defects.generate_spall_impacts(rng, shaft, machine.bearing_parameters, contacts)
    sources = [_VibrationSource(impact_level, impact_force, machine.bearing_path)]
    if entry_pulse_level:
        cutoff_hz = machine.bearing_parameters.entry_pulse_harmonics * contacts.order * shaft.frequency_hz
        entry_force = shaft.generate_impulses_at_angles(contacts.angles, contacts.loads)
        sources.append(_VibrationSource(entry_pulse_level, entry_force, machine.entry_pulse_path, cutoff_hz))
    return sources


def _mix_sources(sources: list[_VibrationSource], shaft: Shaft) -> Float32Array:
    """Filter each force by its path and sum the results to (channel_count, sample_count).

    Forces that share a path and cutoff are summed first, which saves FFTs.
    """
    sample_count = shaft.sample_count
    forces: dict[tuple[int, float | None], Float32Array] = {}
    paths = {id(source.path): source.path for source in sources}
    for source in sources:
        force, key = source.force, (id(source.path), source.cutoff_hz)
        force_rms = np.sqrt(force @ force / sample_count)
        forces[key] = force * np.float32(source.level / (force_rms or 1)) + forces.get(key, 0)
    responses = dict(zip(paths, fft.rfft(np.array(list(paths.values())), sample_count), strict=True))
    bin_width_hz = np.float32(shaft.sample_rate / sample_count)
    frequencies_hz = np.arange(sample_count // 2 + 1, dtype=np.float32) * bin_width_hz
    output_spectrum = sum(
        responses[path]
        * (spectrum if cutoff_hz is None else spectrum * (1 / (1 + (frequencies_hz / cutoff_hz) ** 2)))
        for (path, cutoff_hz), spectrum in zip(forces, fft.rfft(np.array(list(forces.values()))), strict=True)
    )
    return np.asarray(fft.irfft(output_spectrum, sample_count), dtype=np.float32)
