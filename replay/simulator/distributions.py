"""Random distributions used by the simulator."""

import math

import numpy as np

from rotorwatch.models.compute.array_types import Float64Array

Rng = np.random.Generator


def sample_log_uniform(rng: Rng, low: float, high: float) -> float:
    return low * math.exp(rng.random() * math.log(high / low))


def sample_optional_level(rng: Rng, probability: float, low: float, high: float) -> float:
    """Return a log-uniform value with the given `probability`, otherwise 0."""
    value = sample_log_uniform(rng, low, high)
    return value if rng.random() < probability else 0.0


def sample_smooth_noise(rng: Rng, point_count: int, reversal_count: float) -> Float64Array:
    """Return a piecewise linear random curve with roughly unit variance and `reversal_count` segments."""
    knots = rng.standard_normal(int(reversal_count) + 3)
    return np.interp(np.linspace(0, reversal_count, point_count) + rng.random(), np.arange(len(knots)), knots)
