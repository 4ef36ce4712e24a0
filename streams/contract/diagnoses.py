"""The response to a capture, identical over HTTP, on the result stream and from `rotorwatch diagnose --json`."""

from typing import Literal

import msgspec

AlarmLevel = Literal["normal", "watch", "alarm", "danger"]
SignalState = Literal["ok", "flat", "clipped", "ski_slope", "machine_off"]
Zone = Literal["A", "B", "C", "D"]

SIGNAL_STATE_MESSAGES: dict[SignalState, str] = {
    "flat": "The signal is a flat line. Check the sensor and its cable.",
    "clipped": "The signal is clipped. Check the input range, and the machine.",
    "ski_slope": "The signal has a ski slope. Check the sensor's mounting and cable.",
    "machine_off": "The machine is stopped.",
}
"""Shown in alarm reasons, by the CLI and by the console."""


class Band(msgspec.Struct, frozen=True):
    """The demodulation band of an envelope spectrum."""

    channel: int
    low_hz: float
    high_hz: float


class Line(msgspec.Struct, frozen=True):
    """One harmonic of a fault frequency. Heights are in dB above the local noise floor.

    `found_hz` is null if no peak was detected, or if a higher-ranked fault explains the peak.
    `direct_db` is the height of the same line in the raw spectrum.
    """

    harmonic: int
    expected_hz: float
    found_hz: float | None
    height_db: float
    lower_sideband_db: float
    upper_sideband_db: float
    direct_db: float


class FaultEvidence(msgspec.Struct, frozen=True):
    """`expected_hz` is the fault frequency for the running speed and the bearing.

    `lines` are the harmonics in the envelope spectrum. `direct_lines_found` counts the detected lines among
    the first 16 harmonics in the raw spectrum.
    """

    fault: str
    band: Band
    expected_hz: float
    sideband_spacing_hz: float
    lines_expected: int
    lines_found: int
    direct_lines_found: int
    modulation_depth: float
    lines: tuple[Line, ...]


class Evidence(msgspec.Struct, frozen=True):
    """`faults` is ranked, strongest first. `found_rpm` is null if no shaft harmonics were detected."""

    stated_rpm: float
    found_rpm: float | None
    start_seconds: float
    seconds: float
    faults: tuple[FaultEvidence, ...]


class ModelDiagnosis(msgspec.Struct, gc=False):
    """One model's diagnosis. Every field except `version` is null if the signal quality permits no diagnosis."""

    version: int
    label: str | None = None
    confidence: float | None = None
    probabilities: dict[str, float] | None = None
    unfamiliar: bool | None = None


class ConditionIndicators(msgspec.Struct, gc=False):
    """`rms` is per channel, in `unit`. `velocity` is the velocity RMS in mm/s, and `zone` its ISO 20816-3 zone."""

    rms: tuple[float, ...]
    unit: str | None
    crest: float | None
    kurtosis: float | None
    velocity: float | None
    zone: Zone | None


class DiagnosisResponse(msgspec.Struct, gc=False):
    """`alarm` is null without a sensor, and while Redis is unavailable. `evidence` is included on request."""

    sensor: str | None
    signal: SignalState
    alarm: AlarmLevel | None
    diagnoses: dict[str, ModelDiagnosis]
    condition: ConditionIndicators
    evidence: Evidence | msgspec.UnsetType = msgspec.UNSET
