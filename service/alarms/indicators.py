"""Evaluation of each alarm indicator on a single capture, before debouncing."""

from bisect import bisect_right

from msgspec.structs import replace

from rotorwatch.models.condition.quality import DIAGNOSABLE_STATES
from rotorwatch.service.alarms.baseline import compute_rms_ratio
from rotorwatch.service.alarms.debounce import IndicatorSample
from rotorwatch.service.alarms.observation import ModelPrediction, Observation
from rotorwatch.service.alarms.state import ALARM, DANGER, LEVEL_BY_SEVERITY, NORMAL, WATCH, AlarmState
from rotorwatch.streams.contract.diagnoses import SIGNAL_STATE_MESSAGES

# Ratios of RMS to baseline for watch, alarm and danger. With a healthy prediction a load change is the more
# likely cause, so the thresholds are higher.
RMS_RATIO_THRESHOLDS = (2.0, 4.0, 10.0)
HEALTHY_RMS_RATIO_THRESHOLDS = (3.0, 8.0, 16.0)
FAULT_ESCALATION_RMS_RATIO = 4.0
HYSTERESIS_FRACTION = 0.7
MIN_CONFIDENCE = 0.8
"""The minimum probability at which a prediction counts for or against a fault."""

FAULT_INDICATOR = "fault"
NOVELTY_INDICATOR = "unfamiliar"
RMS_INDICATOR = "level"
ZONE_INDICATOR = "zone"
SIGNAL_INDICATOR = "signal"

_NORMAL_SAMPLE = IndicatorSample(NORMAL, NORMAL)
_NOVEL_SAMPLE = IndicatorSample(WATCH, WATCH)
_LEVEL_BY_ZONE = {"C": ALARM, "D": DANGER}


def evaluate_indicators(alarm_state: AlarmState, observation: Observation) -> dict[str, IndicatorSample]:
    """Return the samples keyed by `type` or `type:model`. An indicator without a sample stays unchanged."""
    quality = observation.quality
    if quality.state == "machine_off":
        return {}
    samples = {SIGNAL_INDICATOR: _evaluate_signal_indicator(alarm_state, observation)}
    if quality.state not in DIAGNOSABLE_STATES:
        return samples
    # Clipping and a flat channel hide evidence, so such a capture may raise a level but not lower one.
    is_complete = samples[SIGNAL_INDICATOR] is _NORMAL_SAMPLE
    rms_ratio = compute_rms_ratio(alarm_state, quality.rms, observation.unit, observation.rpm)
    has_healthy_prediction = has_fault_prediction = False
    for prediction in observation.predictions:
        fault_sample = _evaluate_fault_indicator(prediction, rms_ratio or 1.0)
        samples[f"{FAULT_INDICATOR}:{prediction.model}"] = fault_sample
        samples[f"{NOVELTY_INDICATOR}:{prediction.model}"] = (
            _NOVEL_SAMPLE if prediction.is_novel else _NORMAL_SAMPLE
        )
        has_fault_prediction = has_fault_prediction or fault_sample.raise_level > NORMAL
        has_healthy_prediction = has_healthy_prediction or _is_healthy_prediction(prediction)
    is_predicted_healthy = has_healthy_prediction and not has_fault_prediction
    if rms_ratio is not None:
        thresholds = HEALTHY_RMS_RATIO_THRESHOLDS if is_predicted_healthy else RMS_RATIO_THRESHOLDS
        samples[RMS_INDICATOR] = _evaluate_rms_indicator(rms_ratio, thresholds)
    if observation.zone is not None:
        level_index = _LEVEL_BY_ZONE.get(observation.zone, NORMAL)
        samples[ZONE_INDICATOR] = (
            IndicatorSample(level_index, level_index, detail=observation.zone)
            if level_index
            else _NORMAL_SAMPLE
        )
    if is_predicted_healthy and is_near_baseline(rms_ratio or 1.0):
        # Let the indicators of a model that was removed from the sensor clear too.
        samples = dict.fromkeys(alarm_state.indicators, _NORMAL_SAMPLE) | samples
    if is_complete:
        return samples
    return {key: replace(sample, counts_toward_clear=False) for key, sample in samples.items()}


def _evaluate_signal_indicator(alarm_state: AlarmState, observation: Observation) -> IndicatorSample:
    quality = observation.quality
    if quality.state in SIGNAL_STATE_MESSAGES:
        return IndicatorSample(WATCH, WATCH, detail=SIGNAL_STATE_MESSAGES[quality.state])
    for channel in quality.flat_channels:
        if channel not in alarm_state.unconnected_channels:
            return IndicatorSample(
                WATCH, WATCH, detail=f"Channel {channel} has gone flat. Check its sensor and cable."
            )
    return _NORMAL_SAMPLE


def _is_healthy_prediction(prediction: ModelPrediction) -> bool:
    label = prediction.label
    return label is not None and not prediction.is_novel and prediction.class_meanings[label].is_healthy


def is_near_baseline(rms_ratio: float) -> bool:
    return rms_ratio < HYSTERESIS_FRACTION * RMS_RATIO_THRESHOLDS[0]


def _evaluate_fault_indicator(prediction: ModelPrediction, rms_ratio: float) -> IndicatorSample:
    label, meanings = prediction.label, prediction.class_meanings
    # While the RMS stays above the baseline, the machine has not recovered, even if its fault lines
    # disappear.
    if rms_ratio >= HYSTERESIS_FRACTION * FAULT_ESCALATION_RMS_RATIO:
        hold_level = DANGER
    else:
        hold_level = NORMAL if is_near_baseline(rms_ratio) else ALARM
    # A model of raw windows is unreliable at a load outside its training data.
    if label is None or (
        prediction.is_novel and (meanings[label].is_healthy or not prediction.uses_order_features)
    ):
        return IndicatorSample(NORMAL, hold_level, counts_toward_clear=False)
    healthy_probabilities = [
        probability
        for class_label, probability in prediction.probabilities.items()
        if meanings[class_label].is_healthy
    ]
    if meanings[label].is_healthy or sum(healthy_probabilities) > 1 - MIN_CONFIDENCE:
        return IndicatorSample(
            NORMAL, hold_level, counts_toward_clear=sum(healthy_probabilities) >= MIN_CONFIDENCE
        )
    if healthy_probabilities:
        severity_level = LEVEL_BY_SEVERITY[meanings[label].severity]
        raise_level = min(DANGER, severity_level + (rms_ratio >= FAULT_ESCALATION_RMS_RATIO))
    elif meanings[label].is_fault:
        # A model without a healthy class cannot rule out a healthy machine.
        raise_level = WATCH
    else:
        return _NORMAL_SAMPLE
    return IndicatorSample(raise_level, max(raise_level, hold_level), label=label)


def _evaluate_rms_indicator(rms_ratio: float, thresholds: tuple[float, ...]) -> IndicatorSample:
    return IndicatorSample(
        bisect_right(thresholds, rms_ratio),
        bisect_right(thresholds, rms_ratio / HYSTERESIS_FRACTION),
        detail=f"{rms_ratio:.1f}",
    )
