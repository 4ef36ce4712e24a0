"""Debouncing: how many captures it takes to raise or clear an indicator."""

from msgspec import Struct

from rotorwatch.service.alarms.state import ALARM, DANGER, NORMAL, WATCH, IndicatorState

SHORT_HISTORY_LENGTH = 8
WATCH_THRESHOLD_COUNT = 3
RAISE_THRESHOLD_COUNT = 5
# Intermittent fault lines: one third of the long history also raises the level.
LONG_HISTORY_LENGTH = 48
INTERMITTENT_THRESHOLD_COUNT = 16
# A real fault keeps its label, while an uncertain model alternates. Mixed labels need more captures.
MIXED_LABEL_THRESHOLD_COUNT = 7
_MIN_LABEL_AGREEMENT = 0.8
# The number of clean captures needed to clear a level: the minimum per level, and the overall maximum.
MIN_CLEAR_COUNTDOWN = (0, 12, 36, 36)
MAX_CLEAR_COUNTDOWN = 144
_LABEL_WEIGHT_DECAY = 0.98
_MAX_TRACKED_LABELS = 4


class IndicatorSample(Struct, frozen=True):
    """One capture's contribution to one indicator.

    It votes for level index `raise_level` and keeps levels up to `hold_level` from clearing. It counts toward
    clearing higher levels only if `counts_toward_clear`.
    """

    raise_level: int
    hold_level: int
    counts_toward_clear: bool = True
    label: str | None = None
    detail: str = ""


def debounce_indicator(indicator: IndicatorState, sample: IndicatorSample) -> IndicatorState | None:
    """Return `indicator` updated with `sample`, or None if its level and its whole history are normal."""
    level_index, clear_countdown = indicator.level_index, indicator.clear_countdown
    recent_levels = (indicator.recent_levels + str(sample.raise_level))[-LONG_HISTORY_LENGTH:]
    label_weights = (
        indicator.label_weights
        if sample.label is None
        else _update_label_weights(indicator.label_weights, sample.label)
    )
    debounced_level = _compute_debounced_level(recent_levels, label_weights) if sample.raise_level else NORMAL
    if debounced_level > level_index:
        level_index = debounced_level
        clear_countdown = max(clear_countdown, MIN_CLEAR_COUNTDOWN[debounced_level])
    elif level_index and sample.raise_level >= level_index:
        # The longer an indicator is raised, the longer it takes to clear: symptoms can fade while damage
        # remains.
        clear_countdown = min(MAX_CLEAR_COUNTDOWN, clear_countdown + 1)
    elif sample.hold_level < level_index and sample.counts_toward_clear:
        clear_countdown -= 1
        if clear_countdown <= 0:
            level_index = max(
                sample.hold_level,
                min(level_index - 1, _compute_debounced_level(recent_levels[-SHORT_HISTORY_LENGTH:], {})),
            )
            clear_countdown = MIN_CLEAR_COUNTDOWN[level_index]
    if not level_index and not recent_levels.strip("0"):
        return None
    return IndicatorState(
        level_index, recent_levels, clear_countdown, label_weights, sample.detail or indicator.detail
    )


def _compute_debounced_level(recent_levels: str, label_weights: dict[str, float]) -> int:
    weights = label_weights.values()
    labels_agree = not weights or max(weights) >= _MIN_LABEL_AGREEMENT * sum(weights)
    raise_threshold_count = RAISE_THRESHOLD_COUNT if labels_agree else MIXED_LABEL_THRESHOLD_COUNT
    short_history_count = long_history_count = 0
    for level_index in (DANGER, ALARM, WATCH):
        short_history_count += recent_levels.count(str(level_index), -SHORT_HISTORY_LENGTH)
        long_history_count += recent_levels.count(str(level_index))
        required_count = WATCH_THRESHOLD_COUNT if level_index == WATCH else raise_threshold_count
        if short_history_count >= required_count or (
            long_history_count >= INTERMITTENT_THRESHOLD_COUNT and (labels_agree or level_index == WATCH)
        ):
            return level_index
    return NORMAL


def _update_label_weights(label_weights: dict[str, float], label: str) -> dict[str, float]:
    updated_weights = {
        tracked_label: round(weight * _LABEL_WEIGHT_DECAY, 3)
        for tracked_label, weight in label_weights.items()
    }
    if label not in updated_weights and len(updated_weights) >= _MAX_TRACKED_LABELS:
        del updated_weights[min(updated_weights, key=updated_weights.__getitem__)]
    updated_weights[label] = updated_weights.get(label, 0.0) + 1
    return updated_weights
