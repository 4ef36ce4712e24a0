"""The front end of waveform models: resampling, unit conversion and fixed-length windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import Array
from rotorwatch.models.compute.backend import Backend
from rotorwatch.models.errors import IncompatibleSignalError, SampleRateTooLowError, TrainingError
from rotorwatch.models.features.log_spectrum import LOG_FEATURES_PER_CHANNEL
from rotorwatch.models.features.sets import FeatureSet, extract_features
from rotorwatch.models.frontends.base import EncodedWindows
from rotorwatch.models.limits import MAX_AMPLITUDE
from rotorwatch.models.signals.resampling import downsample_signal
from rotorwatch.models.signals.signal import Signal, Window
from rotorwatch.models.signals.units import get_conversion_factor

# Allows for the error of a sample rate derived from a rounded time column.
_SAMPLE_RATE_TOLERANCE = 1e-3
# Stays above zero as a float32 after any unit conversion.
_MIN_BASELINE_RMS = 1e-30


@dataclass(frozen=True)
class WaveformFrontend:
    """Windows of a fixed number of samples at a fixed rate, in the model's unit.

    The inputs are the features of `feature_set`. Without one, they are the samples minus their DC offset, which
    carries no information about the machine. A `relative` front end first divides by the baseline RMS.
    """

    uses_order_features: ClassVar[bool] = False
    sample_rate: float
    window_length: int
    channel_count: int
    unit: str | None
    relative: bool
    feature_set: FeatureSet | None

    @classmethod
    def from_spec(cls, spec: ModelSpec, feature_set: FeatureSet | None = None) -> "WaveformFrontend":
        if spec.sample_rate is None or spec.channels is None:
            raise TrainingError("A waveform model requires sample_rate and channels.")
        return cls(spec.sample_rate, spec.window, spec.channels, spec.unit, spec.relative, feature_set)

    def preprocess_signal(self, signal: Signal) -> Signal:
        self._validate_signal(signal)
        if signal.sample_rate > self.sample_rate * (1 + _SAMPLE_RATE_TOLERANCE):
            samples = downsample_signal(signal.samples, signal.sample_rate, self.sample_rate)
            signal = replace(signal, samples=samples, sample_rate=self.sample_rate)
        if signal.length < self.window_length:
            raise IncompatibleSignalError(
                f"The capture is too short: {signal.duration_seconds:.4g} s. The model needs "
                f"{self.window_length} samples at {self.sample_rate:g} Hz "
                f"({self.window_length / self.sample_rate:.4g} s)."
            )
        if self.relative:
            _validate_baseline(signal)
        factor = get_conversion_factor(signal.unit, self.unit)
        if factor == 1:
            return signal
        baseline = signal.baseline and tuple(rms * factor for rms in signal.baseline)
        return replace(signal, samples=signal.samples * np.float32(factor), unit=self.unit, baseline=baseline)

    def get_window_length(self, signal: Signal) -> int:
        return self.window_length

    def encode_windows(self, backend: Backend, windows: Sequence[Window]) -> Iterator[EncodedWindows]:
        shape = (self.channel_count, self.window_length, self.feature_set, self.relative)
        for indices in backend.split_batches(range(len(windows)), self.channel_count * self.window_length):
            batch = windows[indices[0] : indices[-1] + 1]
            inputs = [backend.gather_spans(batch, self.window_length)]
            if self.relative:
                inputs.append(np.array([window.signal.baseline for window in batch], dtype=np.float32))
            yield EncodedWindows(
                np.arange(indices[0], indices[-1] + 1), *backend.run_stage(_encode_samples, shape, *inputs)
            )

    def _validate_signal(self, signal: Signal) -> None:
        if signal.channel_count != self.channel_count:
            raise IncompatibleSignalError(
                f"The capture has {signal.channel_count} channels, but the model needs {self.channel_count}."
            )
        if signal.sample_rate < self.sample_rate * (1 - _SAMPLE_RATE_TOLERANCE):
            raise SampleRateTooLowError(
                f"The sample rate of {signal.sample_rate:g} Hz is too low. The model needs "
                f"{self.sample_rate:g} Hz or more."
            )


def _encode_samples(
    shape: tuple[int, int, FeatureSet | None, bool], samples: Array, baselines: Array = None
) -> tuple[Array, Array]:
    """Return the inputs and the novelty features: the log features, whose distances need no fitted scaling."""
    channel_count, length, feature_set, is_relative = shape
    if is_relative:
        samples = samples / baselines[:, :, None]
    if feature_set is None:
        inputs = samples - samples.sum(2)[..., None] / length
        return inputs, extract_features("log", inputs)
    inputs = extract_features(feature_set, samples)
    if feature_set.startswith("log"):
        return inputs, inputs[:, : LOG_FEATURES_PER_CHANNEL * channel_count]
    return inputs, extract_features("log", samples)


def _validate_baseline(signal: Signal) -> None:
    """Require a baseline, and require samples divided by it to stay within `MAX_AMPLITUDE`."""
    if signal.baseline is None:
        raise IncompatibleSignalError(
            "The model normalizes amplitudes by a healthy baseline. Specify `sensor` or `baseline`."
        )
    peaks = np.abs(signal.samples).max(axis=1).tolist()
    for channel, (peak, baseline_rms) in enumerate(zip(peaks, signal.baseline, strict=True)):
        if baseline_rms < max(peak / MAX_AMPLITUDE, _MIN_BASELINE_RMS):
            raise IncompatibleSignalError(
                f"The baseline of channel {channel} is {baseline_rms:g}, too small for a peak amplitude of "
                f"{peak:g}. Give the healthy RMS in the capture's unit, or reset the sensor."
            )
