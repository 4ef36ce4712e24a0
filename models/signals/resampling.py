"""Downsampling with an anti-aliasing filter."""

from fractions import Fraction

import numpy as np

from rotorwatch.models.compute.array_types import Float32Array


def downsample_signal(
    samples: Float32Array, source_sample_rate: float, target_sample_rate: float
) -> Float32Array:
    """Resample `samples` (channels, length) with a polyphase anti-aliasing filter. Rates are in Hz."""
    from scipy.signal import resample_poly  # half a second to import, and most captures never need it

    ratio = Fraction(source_sample_rate / target_sample_rate).limit_denominator(256)
    # Padding with the mean prevents a DC offset from causing edge transients.
    resampled = resample_poly(samples, ratio.denominator, ratio.numerator, axis=1, padtype="mean")
    return np.ascontiguousarray(resampled, dtype=np.float32)
