"""The training time of `/update` with 50 classes: all at once, and the 50th after the other 49.

python -m benchmarks.updates

The peer is `asbr` with the `paper` preset. `rotorwatch evaluate update-time` times the paper's 44,000 windows.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import ComparisonRow, format_comparison_table, measure_interleaved
from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.signals.signal import Recording, Signal
from rotorwatch.models.training.spec_resolution import SpecOverrides, resolve_spec
from rotorwatch.models.training.update import update_model

_CLASS_COUNT, _SAMPLE_RATE, _RECORDING_SECONDS = 50, 12_000, 10
_OVERRIDES_BY_METHOD = {
    "asbr-ridge": SpecOverrides(method="asbr-ridge"),
    "asbr": SpecOverrides(method="asbr"),
}
_PEER_OVERRIDES = SpecOverrides(method="asbr", options={"preset": "paper"})


def run_benchmark(round_count: int = 3) -> Iterator[ComparisonRow]:
    recordings = [_generate_recording(index) for index in range(_CLASS_COUNT)]
    with threadpool_limits(1):
        untrained_models = [
            Model(resolve_spec(overrides, recordings))
            for overrides in (*_OVERRIDES_BY_METHOD.values(), _PEER_OVERRIDES)
        ]
        pretrained_models = [update_model(model, recordings[:-1]).model for model in untrained_models]
        for workload, models, update_recordings in (
            (
                f"Training {_CLASS_COUNT} classes of {_RECORDING_SECONDS} s at once",
                untrained_models,
                recordings,
            ),
            (f"Training the {_CLASS_COUNT}th class", pretrained_models, recordings[-1:]),
        ):
            *method_durations_ms, peer_ms = measure_interleaved(
                [partial(_measure_update_ms, model, update_recordings) for model in models], round_count
            )
            for method, duration_ms in zip(_OVERRIDES_BY_METHOD, method_durations_ms, strict=True):
                yield ComparisonRow(f"{workload}, {method}", "asbr, paper preset", duration_ms, peer_ms, "ms")


def _generate_recording(class_index: int) -> Recording:
    """Generate noise plus a tone whose frequency and amplitude identify the class."""
    generator = np.random.default_rng(class_index)
    radians_per_sample = np.pi * (class_index // 2 + 1.5) / 32
    tone = (1 + class_index % 2) * np.sin(radians_per_sample * np.arange(_SAMPLE_RATE * _RECORDING_SECONDS))
    samples = (tone + generator.standard_normal(len(tone))).astype(np.float32)
    return Recording(f"class {class_index}", Signal(samples[None], _SAMPLE_RATE))


def _measure_update_ms(model: Model, recordings: Sequence[Recording]) -> float:
    start_time = time.process_time()
    update_model(model, recordings)
    return 1e3 * (time.process_time() - start_time)


if __name__ == "__main__":
    print(format_comparison_table(list(run_benchmark())))
