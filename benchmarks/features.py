"""The paper's feature sets against a per-window NumPy and SciPy loop with equal outputs.

python -m benchmarks.features
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import feature_loop
from benchmarks.timing import ComparisonRow, format_comparison_table, measure_seconds_per_call
from rotorwatch.models.compute.array_types import Float64Array
from rotorwatch.models.features.sets import FeatureSet, extract_features

_TARGET_RATIO = 20.0


def run_benchmark(round_count: int = 7) -> Iterator[ComparisonRow]:
    with threadpool_limits(1):
        yield _compare_feature_set(
            "92", feature_loop.compute_enhanced92_features, (128, 3, 2048), round_count, _TARGET_RATIO
        )
        yield _compare_feature_set("92", feature_loop.compute_enhanced92_features, (1, 3, 2048), round_count)
        yield _compare_feature_set(
            "92", feature_loop.compute_enhanced92_features, (16, 8, 10_000), round_count
        )
        yield _compare_feature_set("23", feature_loop.compute_bearing23_features, (128, 2, 4096), round_count)


def _compare_feature_set(
    feature_set: FeatureSet,
    reference_function: Callable[[Float64Array], Float64Array],
    shape: tuple[int, int, int],
    round_count: int,
    target_ratio: float | None = None,
) -> ComparisonRow:
    windows = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    float64_windows = windows.astype(np.float64)

    def run_reference_loop() -> Float64Array:
        return np.array([reference_function(window) for window in float64_windows])

    np.testing.assert_allclose(
        extract_features(feature_set, windows), run_reference_loop(), rtol=1e-3, atol=1e-3
    )
    functions: list[Callable[[], object]] = [
        partial(extract_features, feature_set, windows),
        run_reference_loop,
    ]
    rotorwatch_microseconds, peer_microseconds = (
        duration_seconds / len(windows) * 1e6
        for duration_seconds in measure_seconds_per_call(functions, round_count)
    )
    workload = f"The {feature_set} features, batch {shape[0]} of {shape[1]} x {shape[2]}"
    return ComparisonRow(
        workload,
        "NumPy and SciPy loop",
        rotorwatch_microseconds,
        peer_microseconds,
        "us per window",
        target_ratio,
    )


if __name__ == "__main__":
    print(format_comparison_table(list(run_benchmark())))
