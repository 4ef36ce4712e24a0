"""Labeled training windows, each from a different simulated machine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import cast

import numpy as np
from scipy import fft

from rotorwatch.models.compute.array_types import Float32Array, Float64Array
from rotorwatch.models.machines.bearings import FaultOrders
from rotorwatch.models.orders.window_analysis import analyze_window
from rotorwatch.models.signals.signal import Recording, Signal
from rotorwatch.replay.pretraining.domain_randomization import sample_randomized_machine
from rotorwatch.replay.pretraining.labels import assign_label
from rotorwatch.replay.simulator import BEARING_FAULTS, OTHER_FAULTS, Machine, simulate_capture
from rotorwatch.replay.simulator.captures import compute_fault_level
from rotorwatch.replay.simulator.distributions import Rng, sample_log_uniform, sample_optional_level
from rotorwatch.replay.simulator.machine import VaryingCompliance

CLASSES = ("healthy", *BEARING_FAULTS)
# Each split draws machines from its own seed range, so that no machine is in two splits.
TRAINING_SPLIT, VALIDATION_SPLIT, TEST_SPLIT = range(3)
_SEEDS_PER_SPLIT = 10**9
_CLASS_PROBABILITIES = (0.34, 0.22, 0.28, 0.16)
_SEVERITY = 0.5

# A fault's power relative to the background, in the band with the highest signal-to-noise ratio.
_MIN_FAULT_POWER, _MAX_FAULT_POWER = 0.15, 300.0
# No healthy bearing reaches this power, so it counts as a fault even if its lines are weak.
_CERTAIN_FAULT_POWER = 1.5


@dataclass(frozen=True, eq=False)
class SimulatedExample:
    recording: Recording
    inputs: Float32Array
    novelty_features: Float32Array


def generate_examples(split_index: int, seed: int) -> Iterator[SimulatedExample]:
    """Yield examples indefinitely, at most one per machine."""
    candidates = map(sample_example, count((3 * seed + split_index) * _SEEDS_PER_SPLIT))
    return (example for example in candidates if example is not None)


def sample_example(seed: int) -> SimulatedExample | None:
    """Simulate one window, with realistic errors in rpm and bearing. Return None if its label is ambiguous."""
    rng = np.random.default_rng([seed, 3])
    condition = CLASSES[rng.choice(len(CLASSES), p=_CLASS_PROBABILITIES)]
    machine, duration_seconds = sample_randomized_machine(rng, seed)
    severity, fault_power = _SEVERITY, 0.0
    if condition in BEARING_FAULTS:
        machine, fault_power = _randomize_fault_level(rng, machine, condition)
    elif rng.random() < 0.25:
        condition, severity = OTHER_FAULTS[rng.integers(len(OTHER_FAULTS))], rng.uniform(0.1, 1)
    signal = simulate_capture(machine, condition, severity, duration_seconds=duration_seconds)
    signal = _perturb_metadata(rng, replace(signal, samples=_add_acquisition_artifacts(rng, signal.samples)))
    analysis, batch = analyze_window(signal)
    label = assign_label(rng, machine, condition, fault_power >= _CERTAIN_FAULT_POWER, analysis)
    if label is None:
        return None
    return SimulatedExample(Recording(label, signal), batch.feature_maps[0], batch.novelty_features[0])


def _randomize_fault_level(rng: Rng, machine: Machine, fault: str) -> tuple[Machine, float]:
    """Set the fault level by the impacts' signal-to-noise ratio, which their RMS predicts poorly."""
    impact_power = sample_log_uniform(rng, _MIN_FAULT_POWER, _MAX_FAULT_POWER if rng.random() < 0.7 else 5)
    entry_pulse_power = impact_power * sample_optional_level(rng, 0.7, 0.03, 0.5 if fault == "ball" else 5)
    cutoff_harmonic = machine.bearing_parameters.entry_pulse_harmonics
    if fault != "ball" and rng.random() < 0.15:
        # A wide, worn spall under heavy load: strong entry pulses, and almost no edge impact.
        impact_power = sample_log_uniform(rng, 0.01, 1)
        entry_pulse_power = sample_log_uniform(rng, 2, 100)
        cutoff_harmonic = sample_log_uniform(rng, 8, 30)
    fault_level = compute_fault_level(_SEVERITY)
    path_gain = (impact_power / _compute_peak_band_snr(machine)) ** 0.5 / fault_level
    path = machine.bearing_path * np.float32(path_gain)
    bearing_parameters = replace(
        machine.bearing_parameters,
        entry_pulse=entry_pulse_power**0.5 / fault_level,
        entry_pulse_harmonics=cutoff_harmonic,
    )
    if fault == "inner_race" and rng.random() < 0.1:
        # Additional outer race wear, which may be the dominant fault.
        outer_race_wear = VaryingCompliance(
            rng.uniform(0.2, 1), sample_log_uniform(rng, 1.5, 8), sample_log_uniform(rng, 8, 30)
        )
        machine = replace(machine, varying_compliance=outer_race_wear)
    return replace(machine, bearing_path=path, bearing_parameters=bearing_parameters), impact_power


def _compute_peak_band_snr(machine: Machine) -> float:
    """Return the bearing path's power relative to the background, maximized over bands and channels."""
    background_sources = machine.background_sources
    impact_power = (
        background_sources.shaft_impacts**2
        + background_sources.asynchronous_impacts**2
        + background_sources.random_impacts**2
    )
    background_power = (
        _compute_band_powers(machine.noise_path)
        + background_sources.electrical_impulses**2 * _compute_band_powers(machine.electrical_impulse_path)
        + impact_power * _compute_band_powers(machine.impact_path)
        + machine.sensor_noise**2
    )
    power_ratio = _compute_band_powers(machine.bearing_path) / background_power
    # Demodulation needs a bandwidth of several times the fault frequency.
    bandwidth_fraction = np.clip(
        8 * machine.bearing.bpfi * machine.rpm / 60 / (machine.sample_rate / 2), 0.12, 0.6
    )
    band_count = int(bandwidth_fraction * power_ratio.shape[1])
    cumulative_log_ratio = np.cumsum(np.log1p(0.1 * power_ratio), axis=1)
    band_sums = cumulative_log_ratio[:, band_count:] - cumulative_log_ratio[:, :-band_count]
    return float(10 * np.expm1(band_sums.max() / band_count))


def _compute_band_powers(path: Float32Array) -> Float64Array:
    power = np.abs(fft.rfft(path, 1024)[:, 1:]) ** 2
    return np.asarray(power.reshape(len(path), 64, -1).mean(axis=2), dtype=np.float64)


def _add_acquisition_artifacts(rng: Rng, samples: Float32Array) -> Float32Array:
    """Randomly apply clipping, coarse quantization or an additional flat channel."""
    if rng.random() < 0.05:
        clip_level = np.abs(samples).max() * rng.uniform(0.3, 0.9)
        samples = np.clip(samples, -clip_level, clip_level)
    if rng.random() < 0.05:
        quantization_step = np.float32(samples.std() * sample_log_uniform(rng, 0.02, 0.3))
        samples = np.round(samples / quantization_step) * quantization_step
    if rng.random() < 0.03:
        samples = np.vstack([samples, np.zeros_like(samples[:1])])
    return samples


def _perturb_metadata(rng: Rng, signal: Signal) -> Signal:
    """Add an rpm error of up to about 5%, and the geometry error of another manufacturer's bearing."""
    rpm, true_orders = cast(float, signal.rpm), cast(FaultOrders, signal.bearing)
    rpm_error = rng.uniform(-0.053, 0.053) if rng.random() < 0.75 else rng.normal(0, 0.007)
    order_offset = rng.normal(0, 0.002) * true_orders.bpfo
    bearing = FaultOrders(
        true_orders.bpfi - order_offset,
        true_orders.bpfo + order_offset,
        true_orders.bsf * rng.normal(1, 0.006),
        true_orders.ftf,
    )
    return replace(signal, rpm=rpm * (1 + rpm_error), bearing=bearing)
