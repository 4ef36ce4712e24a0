"""A sensor's baseline RMS, estimated from its first captures. Shared by the service and the evaluations."""

from collections.abc import Sequence
from statistics import median

BASELINE_CAPTURE_COUNT = 20
"""Captures required before the baseline is final, in case the first ones are of a stopped machine."""

BASELINE_MEDIAN_CAPTURE_COUNT = 10
"""Only this many of the earliest captures enter the median, because a bearing may start to wear early."""


def compute_baseline(
    rms_history: Sequence[Sequence[float]], capture_count: int = BASELINE_MEDIAN_CAPTURE_COUNT
) -> tuple[float, ...]:
    """Return each channel's median RMS over the first `capture_count` rows of `rms_history`, oldest first."""
    return tuple(median(channel_rms) for channel_rms in zip(*rms_history[:capture_count], strict=True))
