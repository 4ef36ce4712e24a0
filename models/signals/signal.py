"""The `Signal` type, which holds a capture's samples and metadata, and its validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rotorwatch.models import limits
from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.errors import SignalError
from rotorwatch.models.machines.bearings import BearingDescription, FaultOrders, parse_bearing
from rotorwatch.models.signals.units import parse_unit


@dataclass(frozen=True, slots=True, eq=False)
class Signal:
    """A whole capture or one window of it. Use `parse_signal` to build one from external data.

    `samples` is (channels, length), and `sample_rate` is in Hz. `baseline` is the sensor's healthy RMS per
    channel, in `unit`.
    """

    samples: Float32Array
    sample_rate: float
    rpm: float | None = None
    bearing: FaultOrders | None = None
    unit: str | None = None
    baseline: tuple[float, ...] | None = None

    @property
    def channel_count(self) -> int:
        return len(self.samples)

    @property
    def length(self) -> int:
        return int(self.samples.shape[1])

    @property
    def duration_seconds(self) -> float:
        return self.length / self.sample_rate

    @property
    def is_stopped(self) -> bool:
        """Whether the stated speed says that the machine is off."""
        return self.rpm == 0

    def slice_samples(self, start: int, stop: int) -> "Signal":
        """Return a view of the samples from index `start` up to `stop`."""
        samples = self.samples[:, start:stop]
        return Signal(samples, self.sample_rate, self.rpm, self.bearing, self.unit, self.baseline)

    def replace_baseline(self, baseline: tuple[float, ...] | None) -> "Signal":
        return Signal(self.samples, self.sample_rate, self.rpm, self.bearing, self.unit, baseline)


class Window(NamedTuple):
    """A range of `signal`'s samples. Unlike a slice, it can be located in a copy of the signal on a device."""

    samples: Float32Array
    start: int
    length: int
    signal: Signal

    @classmethod
    def from_signal(cls, signal: Signal) -> "Window":
        return cls(signal.samples, 0, signal.samples.shape[1], signal)


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    """A labeled signal. Exemplars and validation windows are recordings of one window."""

    label: str
    signal: Signal


def parse_signal(
    samples: ArrayLike,
    sample_rate: float,
    *,
    rpm: float | None = None,
    bearing: BearingDescription | None = None,
    unit: str | None = None,
    baseline: Sequence[float] | None = None,
) -> Signal:
    """Validate external data, with `samples` of shape (length,) or (channels, length), and build a signal."""
    array = _parse_samples(samples)
    if not limits.MIN_SAMPLE_RATE <= sample_rate <= limits.MAX_SAMPLE_RATE:
        raise SignalError(
            f"sample_rate is {sample_rate:g}. Give it in Hz, from {limits.MIN_SAMPLE_RATE:g} to "
            f"{limits.MAX_SAMPLE_RATE:.0f}."
        )
    if baseline is not None and (
        len(baseline) != len(array) or not all(0 < rms <= limits.MAX_AMPLITUDE for rms in baseline)
    ):
        raise SignalError(f"baseline must hold one positive RMS for each of the {len(array)} channels.")
    return Signal(
        array,
        float(sample_rate),
        None if rpm is None else parse_rpm(rpm),
        None if bearing is None else parse_bearing(bearing),
        None if unit is None else parse_unit(unit),
        None if baseline is None else tuple(baseline),
    )


def parse_rpm(rpm: float) -> float:
    if not 0 <= rpm <= limits.MAX_RPM:
        raise SignalError(f"rpm is {rpm:g}. Give the running speed in rpm, from 0 to {limits.MAX_RPM:.0f}.")
    return float(rpm)


def validate_signal_metadata(rpm: float | None, bearing: BearingDescription | None, unit: str | None) -> None:
    """Raise the `SignalError` that `parse_signal` would raise for these values."""
    if rpm is not None:
        parse_rpm(rpm)
    if bearing is not None:
        parse_bearing(bearing)
    if unit is not None:
        parse_unit(unit)


def parse_label(label: str) -> str:
    if not 0 < len(label) <= limits.MAX_LABEL_LENGTH or not label.isprintable() or label != label.strip():
        raise SignalError(
            f"The label {label[: limits.MAX_LABEL_LENGTH]!r} is invalid. Give 1 to {limits.MAX_LABEL_LENGTH} "
            "printable characters, with no leading or trailing space."
        )
    return label


def _parse_samples(samples: ArrayLike) -> Float32Array:
    array = np.asarray(samples)
    if array.ndim == 1:
        array = array[None]
    if array.ndim != 2 or array.size == 0:
        raise SignalError("samples must be a non-empty list of numbers, or one such list per channel.")
    channel_count, length = array.shape
    if channel_count > limits.MAX_CHANNELS or channel_count > length:
        raise SignalError(
            f"samples holds {channel_count} channels of {length} samples. Send one list per channel, not one per "
            f"instant, and at most {limits.MAX_CHANNELS} channels."
        )
    if array.size > limits.MAX_SAMPLES:
        raise SignalError(
            f"The capture holds {array.size:,} samples, over the limit of {limits.MAX_SAMPLES:,}. Split it."
        )
    # NaN fails both comparisons.
    if not (array.max() <= limits.MAX_AMPLITUDE and array.min() >= -limits.MAX_AMPLITUDE):
        channel, index = np.unravel_index(np.argmin(np.abs(array) <= limits.MAX_AMPLITUDE), array.shape)
        raise SignalError(
            f"Sample {index} of channel {channel} is {array[channel, index]:g}. Every sample must be a finite "
            f"float32 within ±{limits.MAX_AMPLITUDE:g}."
        )
    return np.ascontiguousarray(array, dtype=np.float32)
