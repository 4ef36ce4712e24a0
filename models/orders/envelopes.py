"""Envelope spectra of several frequency bands per channel, each divided by its noise floor."""

from collections.abc import Sequence
from typing import NamedTuple

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array
from rotorwatch.models.compute.fft import compute_long_rfft, compute_rfft, compute_unscaled_ifft
from rotorwatch.models.orders import envelope_primitives as primitives
from rotorwatch.models.orders.outliers import replace_outliers
from rotorwatch.models.orders.planning import (
    POINTS_PER_BIN,
    EnvelopeShape,
    SearchShape,
    unpack_envelope_parameters,
)

# Whitening limits a tone to this multiple of the noise floor, because beating tones would resemble impacts.
_MAX_TONE_RATIO = 30.0
_RAW_FLOOR_BLOCK = 48
_MIN_RAW_FLOOR, _MIN_ENVELOPE_FLOOR = 1e-6, 1e-10


class EnvelopeSpectra(NamedTuple):
    """`power` (rows, points, bands) and `raw_power` (rows, bins, channels) are relative to their noise floors.

    Both are zero past each row's count, and in their last point. `noise_floor` (rows, bands, points) is in squared
    modulation depth.
    """

    power: Array
    noise_floor: Array
    raw_power: Array


def compute_envelope_spectra(shape: EnvelopeShape, samples: Array, parameter_rows: Array) -> EnvelopeSpectra:
    """Analyze `samples` (rows, channels, n), given the stacked rows of their `EnvelopePlan`.

    Spectral whitening removes the structure's and the sensor's response and the unit. The whitened spectrum is
    cut into overlapping subbands, so that one bank of short transforms serves narrow and wide resonances alike.
    """
    xp, parameters = arrays.get_namespace(samples), unpack_envelope_parameters(shape, parameter_rows)
    samples = replace_outliers(samples, parameters.length)
    spectra = compute_long_rfft(
        primitives.normalize_windows(samples, parameters.length, shape.length), shape.length
    )
    bin_count, zeros = spectra.shape[-1], 0 * parameters.length
    raw_power, raw_floor = primitives.normalize_by_noise_floor(
        spectra,
        zeros + bin_count,
        zeros + _RAW_FLOOR_BLOCK,
        _MIN_RAW_FLOOR,
        bin_count,
        (bin_count // _RAW_FLOOR_BLOCK, _RAW_FLOOR_BLOCK),
    )
    gains = 1 / xp.sqrt(raw_floor * arrays.clamp_min(raw_power.mT * (1 / _MAX_TONE_RATIO), 1))

    subbands = primitives.extract_subbands(
        spectra, gains, parameters.subband_starts, parameters.subband_width, shape.subband_length
    )
    envelopes = primitives.compute_band_envelopes(
        compute_unscaled_ifft(subbands),
        parameters.band_ranges,
        parameters.envelope_length,
        POINTS_PER_BIN * shape.subband_length,
    )
    power, noise_floor = primitives.normalize_by_noise_floor(
        compute_rfft(envelopes.reshape(len(samples), -1, envelopes.shape[-1])),
        parameters.point_count,
        parameters.floor_block,
        _MIN_ENVELOPE_FLOOR,
        arrays.get_axis_length(parameters.point_count, shape.max_point_count) + 1,
        shape.max_floor_blocks,
    )
    raw_length = arrays.get_axis_length(parameters.raw_bin_count, shape.max_raw_bin_count) + 1
    is_in_range = arrays.build_range(raw_length, samples) < parameters.raw_bin_count[:, None]
    return EnvelopeSpectra(power, noise_floor, raw_power[:, :raw_length] * is_in_range[..., None])


def merge_spectra(shape: SearchShape, parts: Sequence[EnvelopeSpectra]) -> EnvelopeSpectra:
    """Concatenate the rows of `parts`, padded with zeros to the lengths that the search of `shape` needs."""
    powers, noise_floors, raw_powers = zip(*parts, strict=True)
    return EnvelopeSpectra(
        _concatenate_padded(powers, 1, shape.max_point_count + 1),
        _concatenate_padded(noise_floors, 2, shape.max_point_count + 1),
        _concatenate_padded(raw_powers, 1, shape.max_raw_bin_count + 1),
    )


def _concatenate_padded(parts: Sequence[Array], axis: int, static_length: int) -> Array:
    first = parts[0]
    length = max(part.shape[axis] for part in parts) if arrays.is_numpy(first) else static_length
    if len(parts) == 1 and first.shape[axis] == length:
        return first
    shape = [sum(map(len, parts)), *first.shape[1:]]
    shape[axis] = length
    merged, start = arrays.get_namespace(first).zeros(shape, dtype=first.dtype, device=first.device), 0
    for part in parts:
        merged[start : start + len(part), : part.shape[1], : part.shape[2]] = part
        start += len(part)
    return merged
