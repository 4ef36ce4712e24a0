"""Exclusion of low-quality signals from training."""

from collections import Counter
from collections.abc import Collection, Iterable

from rotorwatch.models.condition.quality import check_signal_quality
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.signals.signal import Recording, Signal, parse_label


def filter_by_signal_quality(
    label: str, signals: Iterable[Signal], accepted_states: Collection[str]
) -> tuple[list[Recording], Counter[str]]:
    """Return the signals whose state is `ok` or in `accepted_states`, and the rejected count by state.

    Raise `TrainingError` if every signal is rejected.
    """
    parse_label(label)
    accepted_recordings: list[Recording] = []
    rejected_counts: Counter[str] = Counter()
    for signal in signals:
        if (state := check_signal_quality(signal).state) == "ok" or state in accepted_states:
            accepted_recordings.append(Recording(label, signal))
        else:
            rejected_counts[state] += 1
    if not accepted_recordings:
        raise TrainingError(
            f"Its signal is {' or '.join(rejected_counts)}, so the model would learn that signal problem as "
            f"{label!r}. Record it again, or list {min(rejected_counts)} in `accept` to train on it anyway."
        )
    return accepted_recordings, rejected_counts
