"""Wear stage labels for a complete run to failure, computed from its RMS (ASBR-CL, section 4.1).

The labels depend on the end of the run, so they must never be a model input.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from rotorwatch.models.compute.array_types import Float32Array, Float64Array

STAGES = ("Normal", "Slight", "Moderate", "Severe")

_STAGE_THRESHOLDS = (0.2, 0.5, 0.8)
_SMOOTHING_WINDOW = 5


def compute_pooled_rms(samples: Float32Array) -> float:
    """Return the RMS over all channels, because the paper does not specify a channel."""
    return float(np.sqrt(np.mean(np.square(samples), dtype=np.float64)))


def compute_health_indicator(rms: ArrayLike) -> Float64Array:
    """Return the nondecreasing health indicator (HI) per file: 0 at the initial RMS, 1 at the final."""
    rms_values = np.asarray(rms, dtype=np.float64)
    half_width = _SMOOTHING_WINDOW // 2
    padded_rms = np.pad(rms_values, half_width, constant_values=np.nan)
    smoothed_rms = np.nanmean(sliding_window_view(padded_rms, _SMOOTHING_WINDOW), axis=1)
    baseline = np.median(smoothed_rms[: max(1, len(smoothed_rms) // 10)])
    failure_rms = np.percentile(smoothed_rms[-max(1, len(smoothed_rms) // 20) :], 95)
    if failure_rms <= baseline:
        return np.zeros(len(rms_values))
    return np.maximum.accumulate(np.clip((smoothed_rms - baseline) / (failure_rms - baseline), 0, 1))


def compute_stage_labels(rms: ArrayLike) -> list[str]:
    """Return one of `STAGES` for each file of a run. `rms` is in acquisition order."""
    return [
        STAGES[stage_index] for stage_index in np.digitize(compute_health_indicator(rms), _STAGE_THRESHOLDS)
    ]
