"""Input validation and window length for order analysis: about one second, at any sample rate."""

import math
from functools import lru_cache

from rotorwatch.models.errors import IncompatibleSignalError
from rotorwatch.models.machines.bearings import FaultOrders
from rotorwatch.models.signals.signal import Signal

MIN_REVOLUTIONS = 8
MIN_SAMPLES = 1024

_MIN_SAMPLE_RATE = 2000.0
# Below this, a demodulation band is too narrow for two harmonics of the highest fault frequency.
_MIN_SAMPLES_PER_FAULT_PERIOD = 8
# The target length is one second, clamped to this range of revolutions: fewer reduce the order resolution,
# and more admit speed drift.
_MIN_TARGET_REVOLUTIONS, _MAX_TARGET_REVOLUTIONS = 24, 64
_MAX_TARGET_SAMPLES = 1 << 19


def validate_order_signal(signal: Signal) -> None:
    """Raise `IncompatibleSignalError` with the requirement that `signal` does not meet."""
    compute_window_length(signal)


def compute_window_length(signal: Signal) -> int:
    """Validate the signal. Return a length that divides it into equal windows of under twice the target length."""
    return _plan_window_length(signal.samples.shape[1], signal.sample_rate, signal.rpm, signal.bearing)


@lru_cache(maxsize=4096)
def _plan_window_length(
    length: int, sample_rate: float, rpm: float | None, bearing: FaultOrders | None
) -> int:
    if rpm is None or bearing is None:
        missing_fields = ["rpm (the running speed, within 5%)"] * (rpm is None)
        missing_fields += ["bearing (a name such as 6205, a geometry, or fault orders)"] * (bearing is None)
        raise IncompatibleSignalError(f"The model needs {' and '.join(missing_fields)}.")
    if rpm < 1:
        raise IncompatibleSignalError(f"rpm is {rpm:g}. The model needs a rotating shaft.")
    if sample_rate < (min_sample_rate := compute_min_sample_rate(rpm, bearing)):
        raise IncompatibleSignalError(
            f"The sample rate of {sample_rate:g} Hz is too low. For this bearing at {rpm:g} rpm the "
            f"model needs {math.ceil(min_sample_rate)} Hz or more."
        )
    min_length = _compute_min_window_length(sample_rate, rpm)
    if length < min_length:
        seconds = length / sample_rate
        raise IncompatibleSignalError(
            f"The capture is too short: {seconds:.4g} s, or "
            f"{seconds * rpm / 60:.3g} revolutions at {rpm:g} rpm. The model needs "
            f"{min_length} samples ({min_length / sample_rate:.3g} s, at least {MIN_REVOLUTIONS} "
            f"revolutions), and is most accurate with {_MIN_TARGET_REVOLUTIONS} revolutions or more."
        )
    return length // max(1, length // compute_target_window_length(sample_rate, rpm))


def compute_min_sample_rate(rpm: float, bearing: FaultOrders) -> float:
    return max(
        _MIN_SAMPLE_RATE, _MIN_SAMPLES_PER_FAULT_PERIOD * max(bearing.bpfi, 2 * bearing.bsf) * rpm / 60
    )


def compute_target_window_length(sample_rate: float, rpm: float) -> int:
    samples_per_revolution = sample_rate * 60 / rpm
    target_length = min(
        max(sample_rate, _MIN_TARGET_REVOLUTIONS * samples_per_revolution),
        _MAX_TARGET_REVOLUTIONS * samples_per_revolution,
        _MAX_TARGET_SAMPLES,
    )
    return max(int(target_length), _compute_min_window_length(sample_rate, rpm))


def _compute_min_window_length(sample_rate: float, rpm: float) -> int:
    return max(MIN_SAMPLES, math.ceil(MIN_REVOLUTIONS * sample_rate * 60 / rpm))
