"""Leakage detection: samples that a class was trained on must never count as validation data.

Two windows of equal length overlap only if one contains an end of the other. Both ends of each training
window are therefore hashed, and a validation window is searched for those hashes at every offset.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rotorwatch.models.artifacts.model import TRAINING_HASH_SUFFIX
from rotorwatch.models.compute.array_types import Float32Array, Int64Array, StateDict
from rotorwatch.models.signals.signal import Recording

MAX_HASHED_WINDOWS = 16_384
"""The limit per class. Above it the lowest hashes are kept, which still detects part of any repeat."""

_HASH_LENGTH = 32


def update_training_hashes(
    stored_hashes: StateDict, classes: Sequence[str], windows: Sequence[Recording]
) -> StateDict:
    """Merge the hashes of the new training `windows` into each class's sorted hashes."""
    end_segments: dict[str, list[Float32Array]] = defaultdict(list)
    for window in windows:
        samples = window.signal.samples
        end_segments[window.label] += [samples[:, :_HASH_LENGTH], samples[:, -_HASH_LENGTH:]]
    training_hashes = {}
    for index, label in enumerate(classes):
        hashes = stored_hashes.get(_format_key(index), np.empty(0, dtype=np.int64))
        if end_segments[label]:
            new_hashes = _hash_segments(
                np.array([_sum_sample_bits(segment) for segment in end_segments[label]])
            )
            hashes = np.union1d(hashes, new_hashes)[: 2 * MAX_HASHED_WINDOWS]
        training_hashes[_format_key(index)] = hashes
    return training_hashes


def remove_class_hashes(stored_hashes: StateDict, index: int) -> StateDict:
    retained_hashes = [stored_hashes[_format_key(i)] for i in range(len(stored_hashes)) if i != index]
    return {_format_key(i): hashes for i, hashes in enumerate(retained_hashes)}


def drop_leaked_windows(
    stored_hashes: StateDict,
    classes: Sequence[str],
    windows: Sequence[Recording],
    updated_classes: Collection[str],
) -> list[Recording]:
    """Drop the windows that overlap their class's training data. Only `updated_classes` need checking."""
    return [
        window
        for window in windows
        if window.label not in updated_classes
        or not _overlaps_training_data(
            window.signal.samples, stored_hashes[_format_key(classes.index(window.label))]
        )
    ]


def _format_key(class_index: int) -> str:
    return f"{class_index}{TRAINING_HASH_SUFFIX}"


def _overlaps_training_data(samples: Float32Array, hashes: Int64Array) -> bool:
    window_hashes = _hash_segments(sliding_window_view(_sum_sample_bits(samples), _HASH_LENGTH))
    return bool(
        len(hashes) and (hashes.take(hashes.searchsorted(window_hashes), mode="clip") == window_hashes).any()
    )


def _sum_sample_bits(samples: Float32Array) -> Int64Array:
    """Reduce (channels, length) to (length,) by summing the samples' bit patterns."""
    bits: Int64Array = samples.view(np.int32).sum(axis=0, dtype=np.int64)
    return bits


def _hash_segments(segments: Int64Array) -> Int64Array:
    """Map segments (n, 32) to polynomial hashes (n,), modulo 2^64."""
    return segments @ np.cumprod(np.full(_HASH_LENGTH, 0x5851F42D4C957F2D, dtype=np.int64))
