"""Hand-written numerical code against the library code that it replaces.

python -m benchmarks.kernels
"""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import (
    ComparisonRow,
    format_comparison_table,
    measure_interleaved,
    measure_seconds_per_call,
)
from rotorwatch.models.compute.array_types import Float32Array, Float64Array
from rotorwatch.models.features.log_spectrum import compute_log_shape_features
from rotorwatch.models.features.log_spectrum_kernels import compute_log_shape_features_compiled
from rotorwatch.models.features.statistics import WindowStatistics
from rotorwatch.models.methods.ridge.cosine import compute_shifted_cosine

_FOURIER_FEATURE_COUNT = 665  # the kernel `fine`

# Both optimizers need torch and a backward pass, so the clock starts after those have run once.
_FIRST_STEP_SCRIPT = """
import time, torch
weights = torch.ones(8, requires_grad=True)
torch.autograd.grad(weights.square().sum(), weights)
start_time = time.process_time()
{step}
print(time.process_time() - start_time)
assert torch.allclose(weights, torch.full((8,), 0.9))
"""
_ROTORWATCH_ADAM_STEP = """
from rotorwatch.models.methods.adam import Adam
Adam([weights], 0.1, 0.0).apply_gradient_step(weights.square().sum())
"""
_TORCH_ADAM_STEP = """
optimizer = torch.optim.Adam([weights], 0.1, fused=True)
weights.square().sum().backward()
optimizer.step()
"""


def run_benchmark(round_count: int = 7) -> Iterator[ComparisonRow]:
    with threadpool_limits(1):
        for shape in ((1, 1, 2048), (32, 2, 2048)):
            yield compare_log_spectrum(shape, round_count)
        for window_count in (1, 256):
            yield compare_cosine(window_count, round_count)
    yield compare_adam_first_step(min(round_count, 3))


def compare_log_spectrum(shape: tuple[int, int, int], round_count: int) -> ComparisonRow:
    """Time the set `log-shape` on windows of `shape` (n, channels, length), compiled and in NumPy."""
    windows = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)

    def run_kernels() -> Float32Array:
        return compute_log_shape_features_compiled(windows)

    def run_numpy() -> Float32Array:
        return np.asarray(compute_log_shape_features(WindowStatistics(windows)))

    np.testing.assert_allclose(run_kernels(), run_numpy(), atol=1e-3)
    seconds = measure_seconds_per_call([run_kernels, run_numpy], round_count)
    kernel_us, numpy_us = (1e6 * value / len(windows) for value in seconds)
    workload = f"Log-spectrum features, batch {shape[0]} of {shape[1]} x {shape[2]}"
    return ComparisonRow(workload, "NumPy", kernel_us, numpy_us, "us per window")


def compare_cosine(window_count: int, round_count: int) -> ComparisonRow:
    generator = np.random.default_rng(0)
    angles = generator.normal(0, 30, (window_count, _FOURIER_FEATURE_COUNT))
    phases = generator.uniform(0, np.pi / 2, _FOURIER_FEATURE_COUNT)

    def run_kernel() -> Float64Array:
        return compute_shifted_cosine(angles.copy(), phases)  # the kernel overwrites its input

    def run_numpy() -> Float64Array:
        return np.cos(angles + phases)

    np.testing.assert_allclose(run_kernel(), run_numpy(), atol=1e-12)
    seconds = measure_seconds_per_call([run_kernel, run_numpy], round_count)
    kernel_us, numpy_us = (1e6 * value / window_count for value in seconds)
    workload = f"Ridge cosine, batch {window_count} of {_FOURIER_FEATURE_COUNT}"
    return ComparisonRow(workload, "numpy.cos", kernel_us, numpy_us, "us per window")


def compare_adam_first_step(round_count: int) -> ComparisonRow:
    """Time the imports and first step of each optimizer in a new process, as a new trainer pays them."""
    measurements = [partial(_measure_step_ms, step) for step in (_ROTORWATCH_ADAM_STEP, _TORCH_ADAM_STEP)]
    rotorwatch_ms, torch_ms = measure_interleaved(measurements, round_count)
    return ComparisonRow("Adam, import and first step", "torch.optim.Adam", rotorwatch_ms, torch_ms, "ms")


def _measure_step_ms(step: str) -> float:
    return 1e3 * float(subprocess.check_output([sys.executable, "-c", _FIRST_STEP_SCRIPT.format(step=step)]))


if __name__ == "__main__":
    print(format_comparison_table(list(run_benchmark())))
