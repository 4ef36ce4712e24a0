"""The choice between the CPU and a GPU for `--device auto`, from the measured times of similar batches."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from rotorwatch.models.inference.pipeline import InferenceRequest

# No GPU batch is faster than its launches and transfers, and it also pays for a hand-off to a thread.
_MIN_DEVICE_SECONDS, _HANDOFF_SECONDS = 0.0005, 0.0002
# Trying the GPU and capturing graphs may cost this fraction of the CPU time, plus what the GPU has saved.
_EXPLORATION_FRACTION, _INITIAL_CREDIT_SECONDS, _MAX_CREDIT_SECONDS = 0.1, -0.02, 2.0
# The slower device is timed again once per this many batches, unless it was slower by the second factor.
_RETRY_INTERVAL, _MAX_RETRY_RATIO = 64, 3.0
_SMOOTHING = 0.25
_MAX_WORKLOAD_COUNT = 4096


@dataclass(slots=True)
class _Timings:
    """Seconds per sample. `has_captured` is whether the last run on the GPU had to capture a graph."""

    cpu: float
    device: float | None = None
    run_count: int = 0
    has_captured: bool = False


class DeviceSelector:
    """New work runs on the CPU, so a one-off batch never waits for a graph capture."""

    def __init__(self) -> None:
        self._timings: dict[Hashable, _Timings] = {}
        self._credit_seconds = _INITIAL_CREDIT_SECONDS

    def should_use_device(self, requests: Sequence[InferenceRequest]) -> bool:
        workload, sample_count = _describe_workload(requests)
        timings = self._timings.get(workload)
        if timings is None:
            return False
        if self._credit_seconds < 0:
            return timings.device is not None and timings.device < timings.cpu and not timings.has_captured
        if timings.device is None:
            return timings.cpu * sample_count > _MIN_DEVICE_SECONDS
        is_close = 1 / _MAX_RETRY_RATIO < timings.device / timings.cpu < _MAX_RETRY_RATIO
        return (timings.device < timings.cpu) != (is_close and timings.run_count % _RETRY_INTERVAL == 0)

    def record_run(
        self, requests: Sequence[InferenceRequest], used_device: bool, seconds: float, has_captured: bool
    ) -> None:
        workload, sample_count = _describe_workload(requests)
        if len(self._timings) >= _MAX_WORKLOAD_COUNT:
            self._timings.clear()
        timings = self._timings.setdefault(workload, _Timings(seconds / sample_count))
        timings.run_count += 1
        if used_device:
            credit_seconds = timings.cpu * sample_count - seconds
            timings.has_captured = has_captured
            if not has_captured:
                timings.device = _update_estimate(timings.device, (seconds + _HANDOFF_SECONDS) / sample_count)
        else:
            credit_seconds = _EXPLORATION_FRACTION * seconds
            timings.cpu = _update_estimate(timings.cpu, seconds / sample_count)
        self._credit_seconds = min(self._credit_seconds + credit_seconds, _MAX_CREDIT_SECONDS)


def _update_estimate(estimate: float | None, measurement: float) -> float:
    """Follow a faster measurement at once, because interference only ever slows a run."""
    if estimate is None or measurement < estimate:
        return measurement
    return estimate + _SMOOTHING * (measurement - estimate)


def _describe_workload(requests: Sequence[InferenceRequest]) -> tuple[Hashable, int]:
    """Return a key that batches of similar cost share, and the sample count."""
    sample_count, shapes, predictors = 0, set(), set()
    for request in requests:
        signal = request.signal
        sample_count += signal.samples.size
        shapes.add((signal.samples.shape, signal.rpm and round(signal.rpm, -1)))
        for model in request.models:
            predictors.add(model.predictor)
    methods = frozenset((predictor.spec.method, predictor.uses_order_features) for predictor in predictors)
    counts = (sample_count, len(requests), len(shapes), len(predictors))
    return (methods, *(count.bit_length() for count in counts)), sample_count
