"""Estimation of a sensor's baseline RMS, and comparison of captures with it."""

from msgspec.structs import replace

from rotorwatch.models.condition.baseline import BASELINE_CAPTURE_COUNT, compute_baseline
from rotorwatch.models.condition.quality import MACHINE_OFF_RMS_RATIO
from rotorwatch.models.errors import IncompatibleSignalError
from rotorwatch.models.signals.units import get_conversion_factor
from rotorwatch.service.alarms.observation import Observation
from rotorwatch.service.alarms.state import AlarmState

_MAX_MISMATCH_COUNT = 2
# This many captures at ten times the RMS of the others show that the others came from a stopped machine.
# Fewer may be isolated impacts, so estimation is then extended, in case the machine runs intermittently.
_MIN_RUNNING_CAPTURES = 3
_MAX_BASELINE_CAPTURES = 3 * BASELINE_CAPTURE_COUNT


def convert_baseline(
    alarm_state: AlarmState, channel_count: int, unit: str | None
) -> tuple[float, ...] | None:
    """Return the baseline in `unit`, or None if its channel count or physical quantity differs."""
    if alarm_state.baseline is None or len(alarm_state.baseline) != channel_count:
        return None
    try:
        factor = get_conversion_factor(alarm_state.unit, unit)
    except IncompatibleSignalError:
        return None
    return alarm_state.baseline if factor == 1 else tuple(rms * factor for rms in alarm_state.baseline)


def update_baseline(alarm_state: AlarmState, observation: Observation) -> AlarmState:
    """Add a capture with a valid signal to the baseline. Restart a baseline whose channels or unit no longer match."""
    quality = observation.quality
    if quality.state == "machine_off" and observation.rpm != 0 and len(alarm_state.baseline_samples) == 1:
        # The only sample so far may be an isolated impact, against which the machine would always appear
        # stopped.
        return _add_baseline_sample(alarm_state, observation)
    if quality.state != "ok":
        return alarm_state
    if convert_baseline(alarm_state, len(quality.rms), observation.unit) is None:
        if alarm_state.baseline_ready and alarm_state.mismatch_count < _MAX_MISMATCH_COUNT:
            return replace(alarm_state, mismatch_count=alarm_state.mismatch_count + 1)
        alarm_state = replace(
            alarm_state,
            baseline_ready=False,
            baseline_rpm=None,
            unit=None,
            baseline_samples=(),
            unconnected_channels=quality.flat_channels,
        )
    if alarm_state.mismatch_count or (observation.unit and not alarm_state.unit):
        alarm_state = replace(alarm_state, mismatch_count=0, unit=alarm_state.unit or observation.unit)
    return alarm_state if alarm_state.baseline_ready else _add_baseline_sample(alarm_state, observation)


def _add_baseline_sample(alarm_state: AlarmState, observation: Observation) -> AlarmState:
    quality = observation.quality
    factor, max_rms = get_conversion_factor(observation.unit, alarm_state.unit), max(quality.rms)
    # A baseline must be positive. A flat channel that is connected later will resemble the other channels.
    channel_rms = tuple(
        factor * (max_rms if channel in quality.flat_channels else rms)
        for channel, rms in enumerate(quality.rms)
    )
    baseline_samples = (*alarm_state.baseline_samples, channel_rms)
    running_rms = min(sorted(map(max, baseline_samples))[-_MIN_RUNNING_CAPTURES:])
    baseline_samples = tuple(
        sample for sample in baseline_samples if max(sample) >= MACHINE_OFF_RMS_RATIO * running_rms
    )
    inlier_samples = [
        sample for sample in baseline_samples if MACHINE_OFF_RMS_RATIO * max(sample) <= running_rms
    ]
    is_ready = len(baseline_samples) >= (
        BASELINE_CAPTURE_COUNT if len(inlier_samples) == len(baseline_samples) else _MAX_BASELINE_CAPTURES
    )
    rpm = alarm_state.baseline_rpm or observation.rpm
    if rpm and observation.rpm:
        rpm += (observation.rpm - rpm) / len(baseline_samples)
    return replace(
        alarm_state,
        baseline=compute_baseline(inlier_samples),
        baseline_ready=is_ready,
        baseline_rpm=rpm,
        baseline_samples=() if is_ready else baseline_samples,
    )


def compute_rms_ratio(
    alarm_state: AlarmState, channel_rms: tuple[float, ...], unit: str | None, rpm: float | None
) -> float | None:
    """Return the maximum ratio of channel RMS to baseline, corrected for a running speed above the baseline's."""
    baseline = convert_baseline(alarm_state, len(channel_rms), unit)
    if baseline is None or not alarm_state.baseline_ready:
        return None
    ratio = max(rms / baseline_rms for rms, baseline_rms in zip(channel_rms, baseline, strict=True))
    if rpm and alarm_state.baseline_rpm and rpm > alarm_state.baseline_rpm:
        # Rotor forces grow with the square of the running speed.
        ratio *= (alarm_state.baseline_rpm / rpm) ** 2
    return ratio
