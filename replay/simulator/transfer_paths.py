"""Transfer paths from a vibration source through the structure to each sensor."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.replay.simulator.distributions import Rng, sample_log_uniform

_IMPULSE_RESPONSE_SECONDS = 0.02
_MAX_TAPS = 768


@dataclass(frozen=True, eq=False)
class Structure:
    """Natural frequencies in Hz, all below the Nyquist frequency, and their damping ratios."""

    sample_rate: float
    channel_count: int
    frequencies: Float32Array
    damping: Float32Array


def sample_structure(rng: Rng, sample_rate: float, channel_count: int) -> Structure:
    mode_count = int(rng.integers(4, 12))
    max_frequency_hz = min(0.46 * sample_rate, 30_000.0)
    frequencies = max_frequency_hz * np.exp(
        rng.uniform(np.log(min(0.15, 400 / max_frequency_hz)), 0, mode_count)
    )
    damping = np.exp(rng.uniform(np.log(0.012), np.log(0.15), mode_count))
    return Structure(sample_rate, channel_count, frequencies.astype(np.float32), damping.astype(np.float32))


def sample_transfer_path(rng: Rng, structure: Structure, broadband_gain: float) -> Float32Array:
    """Sample unit-energy impulse responses, (channel_count, tap_count): weighted modes plus a broadband part.

    `broadband_gain` is the amplitude of the direct impact and its early reflections, relative to the modes.
    """
    times = _compute_tap_times(structure)
    angular_frequencies = 2 * np.pi * structure.frequencies[:, None]
    decay_rates = np.maximum(angular_frequencies * structure.damping[:, None], 4 / times[-1])
    modes = _normalize_energy(np.exp(-decay_rates * times) * np.cos(angular_frequencies * times))
    weights = rng.standard_normal((structure.channel_count, len(modes))) * rng.lognormal(0, 1, len(modes))
    reflections = _sample_reflections(rng, structure, sample_log_uniform(rng, 5e-5, 1.5e-3))
    return _normalize_energy(
        _normalize_energy(weights.astype(np.float32) @ modes) + broadband_gain * reflections
    )


def add_spectral_ripple(rng: Rng, structure: Structure, path: Float32Array) -> Float32Array:
    """Return a path with about the same gain per band as `path`, but different peaks and dips."""
    tap_count = path.shape[1]
    reflections = _sample_reflections(rng, structure, sample_log_uniform(rng, 3e-4, 3e-3))
    spectrum = fft.rfft(path, 2 * tap_count) * fft.rfft(reflections, 2 * tap_count)
    return np.asarray(fft.irfft(spectrum)[:, :tap_count], np.float32)


def _compute_tap_times(structure: Structure) -> Float32Array:
    tap_count = min(_MAX_TAPS, max(64, int(_IMPULSE_RESPONSE_SECONDS * structure.sample_rate)))
    return np.arange(tap_count, dtype=np.float32) / np.float32(structure.sample_rate)


def _sample_reflections(rng: Rng, structure: Structure, decay_seconds: float) -> Float32Array:
    times = _compute_tap_times(structure)
    decay_envelope = np.exp(-times / max(decay_seconds, times[1] / 2))
    return _normalize_energy(
        rng.standard_normal((structure.channel_count, len(times)), dtype=np.float32) * decay_envelope
    )


def _normalize_energy(rows: Float32Array) -> Float32Array:
    return np.asarray(rows / np.sqrt((rows * rows).sum(axis=-1, keepdims=True)), dtype=np.float32)
