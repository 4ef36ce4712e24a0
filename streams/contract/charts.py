"""A capture's waveform and envelope spectrum, reduced for plotting."""

import msgspec

from rotorwatch.streams.contract.diagnoses import Band


class MinMaxWaveform(msgspec.Struct):
    """One channel's minimum and maximum in equal time bins spanning `seconds`, which preserves peaks."""

    channel: int
    seconds: float
    low: list[float]
    high: list[float]


class FaultMarker(msgspec.Struct):
    """One harmonic of a fault frequency. `hertz` is the detected frequency if `found`, otherwise the expected one."""

    fault: str
    harmonic: int
    hertz: float
    found: bool


class Spectrum(msgspec.Struct):
    """The envelope spectrum of `band` as modulation depths, from 0 Hz in steps of `step_hz`."""

    band: Band
    step_hz: float
    depths: list[float]


class Charts(msgspec.Struct):
    """`spectrum` is null if the capture is too short or flat. `markers` is empty without `rpm` and `bearing`."""

    timestamp: float | None
    sample_rate: float
    unit: str | None
    rpm: float | None
    waveform: MinMaxWaveform
    spectrum: Spectrum | None
    markers: list[FaultMarker]
