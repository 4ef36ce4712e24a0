"""The train/validation split, made by time before windowing, and the size limit of the validation set."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rotorwatch.models.frontends.base import Frontend, split_windows
from rotorwatch.models.methods.exemplars.selection import split_quota
from rotorwatch.models.signals.signal import Recording, Signal

_MAX_WINDOWS_PER_CLASS = 32
_MAX_TOTAL_BYTES = 32 << 20
_HOLDOUT_INTERVAL = 5
_MIN_SPLITTABLE_WINDOWS = 3


def split_train_validation(
    frontend: Frontend, signal: Signal, overlap: float, recording_index: int
) -> tuple[list[Signal], list[Signal]]:
    """Return the training and validation windows of a preprocessed signal.

    `recording_index` counts the earlier recordings of the same class. The last fifth of a recording is held
    out. Of recordings too short to split, every fifth is held out entirely. Neither rule depends on the rest
    of the update, so the split is independent of how recordings are grouped into updates.
    """
    window_length = frontend.get_window_length(signal)
    window_count = signal.length // window_length
    if window_count < _MIN_SPLITTABLE_WINDOWS:
        is_held_out = recording_index % _HOLDOUT_INTERVAL == _HOLDOUT_INTERVAL // 2
        return (
            ([], split_windows(frontend, signal))
            if is_held_out
            else (split_windows(frontend, signal, overlap), [])
        )
    validation_count = min(_MAX_WINDOWS_PER_CLASS, max(1, window_count // _HOLDOUT_INTERVAL))
    split_index = signal.length - window_length * validation_count
    training_windows = split_windows(frontend, signal.slice_samples(0, split_index), overlap)
    return training_windows, split_windows(frontend, signal.slice_samples(split_index, signal.length))


def limit_validation_set(
    existing_windows: Sequence[Recording], new_windows: Sequence[Recording]
) -> tuple[Recording, ...]:
    """Subsample each class evenly over time. Existing windows keep at least half of its quota."""
    windows_by_class: dict[str, tuple[list[Recording], list[Recording]]] = defaultdict(lambda: ([], []))
    for group_index, windows in enumerate((existing_windows, new_windows)):
        for window in windows:
            windows_by_class[window.label][group_index].append(window)
    retained_windows: list[Recording] = []
    for existing_class_windows, new_class_windows in windows_by_class.values():
        max_window_bytes = max(
            window.signal.samples.nbytes for window in existing_class_windows + new_class_windows
        )
        quota = min(
            _MAX_WINDOWS_PER_CLASS, max(2, _MAX_TOTAL_BYTES // len(windows_by_class) // max_window_bytes)
        )
        existing_quota, new_quota = split_quota(quota, len(existing_class_windows), len(new_class_windows))
        retained_windows += _subsample_evenly(existing_class_windows, existing_quota)
        retained_windows += _subsample_evenly(new_class_windows, new_quota)
    return tuple(retained_windows)


def _subsample_evenly(windows: list[Recording], max_count: int) -> list[Recording]:
    if len(windows) <= max_count:
        return windows
    return [windows[index] for index in np.linspace(0, len(windows) - 1, max_count).round().astype(int)]
