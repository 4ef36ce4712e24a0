"""Fourier transforms of the last axis. On the CPU they use SciPy, which keeps float32 and vectorizes across rows."""

from functools import lru_cache

import numpy as np
from numba import njit
from scipy import fft

from rotorwatch.models.compute.array_types import Array, Complex64Array
from rotorwatch.models.compute.arrays import get_namespace, is_numpy

_PHASE_COUNT = 4
_MAX_CACHED_BIN_COUNT = 1 << 16  # the twiddle factors take 8 bytes per bin


def compute_rfft(samples: Array) -> Array:
    return fft.rfft(samples) if is_numpy(samples) else get_namespace(samples).fft.rfft(samples)


def compute_unscaled_ifft(spectra: Array) -> Array:
    """Invert without dividing by the length. May overwrite `spectra`."""
    if is_numpy(spectra):
        return fft.ifft(spectra, norm="forward", overwrite_x=True)
    return get_namespace(spectra).fft.ifft(spectra, norm="forward")


def compute_long_rfft(samples: Array, max_bin_count: int) -> Array:
    """Return up to `max_bin_count` bins of `compute_rfft` for a few long rows (rows, channels, n).

    SciPy cannot vectorize one row, so the CPU transforms four decimated phases together, in under half the time.
    """
    length = samples.shape[-1]
    if not is_numpy(samples) or length % _PHASE_COUNT:
        return compute_rfft(samples)[..., :max_bin_count]
    bin_count = min(max_bin_count, length // 2 + 1)
    build_factors = (
        _build_twiddle_factors if bin_count <= _MAX_CACHED_BIN_COUNT else _build_twiddle_factors.__wrapped__
    )
    phases = fft.rfft(samples.reshape(*samples.shape[:2], -1, _PHASE_COUNT), axis=2)
    return _combine_phases(phases, build_factors(length, bin_count), length // _PHASE_COUNT)


@lru_cache(maxsize=16)
def _build_twiddle_factors(length: int, bin_count: int) -> Complex64Array:
    return np.asarray(np.exp(-2j * np.pi / length * np.arange(bin_count)), np.complex64)


@njit(cache=True, nogil=True, fastmath=True)
def _combine_phases(phases: Complex64Array, factors: Complex64Array, period: int) -> Complex64Array:
    """Bin k is a polynomial in `factors[k]` of the phases' spectra, which are periodic and conjugate symmetric."""
    spectra = np.empty((*phases.shape[:2], len(factors)), np.complex64)
    for row, channel in np.ndindex(phases.shape[:2]):
        source, target = phases[row, channel], spectra[row, channel]
        for start in range(0, len(factors), period):
            for i in range(min(len(source), len(factors) - start)):
                w = factors[np.uintp(start + i)]
                target[np.uintp(start + i)] = source[i, 0] + w * (
                    source[i, 1] + w * (source[i, 2] + w * source[i, 3])
                )
            for i in range(len(source), min(period, len(factors) - start)):
                w, j = factors[np.uintp(start + i)].conjugate(), np.uintp(period - i)
                value = source[j, 0] + w * (source[j, 1] + w * (source[j, 2] + w * source[j, 3]))
                target[np.uintp(start + i)] = value.conjugate()
    return spectra
