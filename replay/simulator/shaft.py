"""The shaft rotation during one capture. Every vibration source is timed from it."""

import math
from dataclasses import dataclass

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array, Float64Array
from rotorwatch.replay.simulator.distributions import Rng, sample_smooth_noise

_KNOT_COUNT = 129


@dataclass(frozen=True, eq=False)
class Shaft:
    """The shaft angle in revolutions: `revolutions` at each sample, `knots` at evenly spaced times."""

    sample_rate: float
    frequency_hz: float
    knots: Float64Array
    revolutions: Float64Array

    @property
    def sample_count(self) -> int:
        return len(self.revolutions)

    def compute_event_angles(self, order: float, phase: float) -> Float64Array:
        """Return the angles of events that occur `order` times per revolution. `phase` is in periods."""
        first_index = math.floor(self.knots[0] * order) - 1
        return (np.arange(first_index, math.ceil(self.knots[-1] * order) + 2) + phase) / order

    def generate_impulses_at_angles(self, angles: Float64Array, forces: Float64Array) -> Float32Array:
        """Generate impulses at `angles`, in revolutions, each split between the two nearest samples."""
        is_in_range = (angles > self.knots[0]) & (angles < self.knots[-1])
        knot_positions = np.linspace(0, self.sample_count - 1, _KNOT_COUNT)
        positions = np.interp(angles[is_in_range], self.knots, knot_positions)
        return generate_impulse_train(positions, forces[is_in_range], self.sample_count)


def sample_wavetable(wavetable: Float32Array, cycles: Float64Array) -> Float32Array:
    """Look up each phase in `cycles` in a single-cycle table whose length is a power of two."""
    return np.asarray(wavetable[(cycles * len(wavetable)).astype(np.int64) & (len(wavetable) - 1)])


def generate_impulse_train(positions: Float64Array, forces: Float64Array, sample_count: int) -> Float32Array:
    indices = positions.astype(np.int64)
    fractions = positions - indices
    impulse_train = np.zeros(sample_count + 1, dtype=np.float32)
    np.add.at(impulse_train, indices, (forces * (1 - fractions)).astype(np.float32))
    np.add.at(impulse_train, indices + 1, (forces * fractions).astype(np.float32))
    return impulse_train[:sample_count]


def simulate_shaft(
    rng: Rng, sample_rate: float, sample_count: int, rpm: float, speed_variation: float
) -> Shaft:
    """Simulate the shaft angle. `speed_variation` is the relative standard deviation of the running speed."""
    duration_seconds = sample_count / sample_rate
    reversal_count = min(rng.uniform(0.5, 3) * max(1, duration_seconds / 2), 30)
    speed_noise = sample_smooth_noise(rng, _KNOT_COUNT, reversal_count)
    speed_hz = rpm / 60 * (1 + speed_variation * (speed_noise - speed_noise.mean()))
    knots = np.cumsum(speed_hz) * duration_seconds / (_KNOT_COUNT - 1) + rng.uniform(0, 100)
    revolutions = np.interp(np.arange(sample_count), np.linspace(0, sample_count - 1, _KNOT_COUNT), knots)
    return Shaft(sample_rate, rpm / 60, knots, revolutions)
