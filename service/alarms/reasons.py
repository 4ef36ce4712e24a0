"""The text that explains a sensor's alarm level."""

from collections.abc import Mapping, Sequence

from rotorwatch.models.condition.quality import MACHINE_OFF_RMS_RATIO
from rotorwatch.models.machines.faults import FAULT_TYPES
from rotorwatch.models.machines.labels import ClassMeaning, infer_class_meaning
from rotorwatch.service.alarms.indicators import (
    FAULT_INDICATOR,
    NOVELTY_INDICATOR,
    RMS_INDICATOR,
    SIGNAL_INDICATOR,
    ZONE_INDICATOR,
    is_near_baseline,
)
from rotorwatch.service.alarms.observation import ModelPrediction
from rotorwatch.service.alarms.state import LEVEL_BY_SEVERITY, IndicatorState

_INDICATOR_PRIORITY = (FAULT_INDICATOR, ZONE_INDICATOR, RMS_INDICATOR, NOVELTY_INDICATOR, SIGNAL_INDICATOR)
_MAX_SENTENCES = 4
_MIN_LABEL_WEIGHT = 4.0
_FAULT_DESCRIPTIONS = {
    fault.name: f"{'an' if fault.display_name[0] in 'aeiou' else 'a'} {fault.display_name}"
    for fault in FAULT_TYPES
}


def format_alarm_reason(
    indicators: dict[str, IndicatorState], predictions: Sequence[ModelPrediction]
) -> str | None:
    """Return one sentence per raised indicator. Faults come first, because they identify what to inspect."""
    active_indicators = [
        (*key.partition(":")[::2], indicator)
        for key, indicator in indicators.items()
        if indicator.level_index
    ]
    active_indicators.sort(key=lambda entry: (_INDICATOR_PRIORITY.index(entry[0]), -entry[2].level_index))
    has_fault = any(indicator_type == FAULT_INDICATOR for indicator_type, _, _ in active_indicators)
    sentences = (
        _format_indicator_reason(*entry, predictions, is_unexplained=not has_fault)
        for entry in active_indicators[:_MAX_SENTENCES]
    )
    return " ".join(sentences) or None


def _format_indicator_reason(
    indicator_type: str,
    model: str,
    indicator: IndicatorState,
    predictions: Sequence[ModelPrediction],
    is_unexplained: bool,
) -> str:
    if indicator_type == FAULT_INDICATOR:
        meanings = next((entry.class_meanings for entry in predictions if entry.model == model), {})
        label = _get_dominant_label(indicator, meanings)
        prefix = f"The model '{model}' found {_FAULT_DESCRIPTIONS.get(label) or repr(label)}"
        if fault_count := len(indicator.recent_levels) - indicator.recent_levels.count("0"):
            return f"{prefix}: {fault_count} of the last {len(indicator.recent_levels)} captures were faulty."
        return f"{prefix}. Its symptoms have faded, but the damage may remain."
    if indicator_type == ZONE_INDICATOR:
        return f"Velocity reached zone {indicator.detail} of ISO 20816-3."
    if indicator_type == RMS_INDICATOR:
        if is_near_baseline(float(indicator.detail)):
            return f"Vibration rose, but is back at {indicator.detail} times its baseline."
        sentence = f"Vibration has risen, and is now at {indicator.detail} times its baseline."
        if float(indicator.detail) * MACHINE_OFF_RMS_RATIO >= 1 and is_unexplained:
            sentence += " If the machine was stopped during baseline measurement, reset the sensor."
        return sentence
    if indicator_type == NOVELTY_INDICATOR:
        return f"The signal is anomalous: it is unlike the training data of the model '{model}'."
    return indicator.detail


def _get_dominant_label(indicator: IndicatorState, class_meanings: Mapping[str, ClassMeaning]) -> str:
    """Return the most frequent recent label, unless a more severe one raised the level."""

    def compute_rank(label: str) -> tuple[int, float]:
        # The class or its model may have been removed since the label was recorded.
        meaning = class_meanings.get(label) or infer_class_meaning(label)
        weight, level_index = indicator.label_weights[label], LEVEL_BY_SEVERITY[meaning.severity]
        return min(level_index, indicator.level_index) if weight >= _MIN_LABEL_WEIGHT else 0, weight

    return max(indicator.label_weights, key=compute_rank)
