"""The steps of the envelope analysis that touch every sample, in torch. Per-row parameters are float64."""

import math

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array
from rotorwatch.models.compute.cpu_kernels import with_cpu_kernel
from rotorwatch.models.orders import envelope_kernels as kernels


@with_cpu_kernel(kernels.normalize_windows)
def normalize_windows(samples: Array, lengths: Array, padded_length: int) -> Array:
    """Center, scale and taper `samples` (rows, channels, n), and zero-pad them to `padded_length`.

    Unit mean deviation prevents overflow. Without the taper, the step from the last sample to the first would be
    whitened into an impact.
    """
    centered = _pad_last(arrays.remove_mean(samples, lengths), padded_length)
    deviation_sums, lengths = centered.norm(1, -1, keepdim=True), lengths[:, None, None]
    scales = (lengths / deviation_sums).where(deviation_sums >= kernels.MIN_DEVIATION_SUM, 0).float()
    ramp_lengths = (kernels.TAPER_FRACTION * lengths).floor().clamp(min=kernels.MIN_TAPER_LENGTH)
    return centered.mul_(scales).mul_(_build_taper(padded_length, lengths, 0, ramp_lengths))


@with_cpu_kernel(kernels.normalize_by_noise_floor)
def normalize_by_noise_floor(
    spectra: Array,
    counts: Array,
    block_lengths: Array,
    min_level: float,
    axis_length: int,
    max_blocks: tuple[int, int],
) -> tuple[Array, Array]:
    """Divide the power of the first `counts[i]` bins of complex `spectra` (rows, bands, n) by its noise floor.

    The floor interpolates the noise levels of whole blocks. `max_blocks` bounds their number and length.
    Returns the ratios (rows, axis_length, bands), zero from `counts[i]` on, and the floor (rows, bands, axis_length).
    """
    xp, (row_count, band_count, _) = arrays.get_namespace(spectra), spectra.shape
    power = _compute_power(spectra[..., :axis_length])
    block_lengths, counts = block_lengths[:, None, None], counts[:, None, None]
    offsets = arrays.build_range(max_blocks[1], power)
    indices = (arrays.build_range(max_blocks[0], power)[:, None] * block_lengths.long() + offsets).flatten(1)
    blocks = power.gather(2, indices.clamp_(max=axis_length - 1)[:, None].expand(-1, band_count, -1))
    blocks = blocks.view(row_count, band_count, *max_blocks).mul_((offsets < block_lengths)[:, None])

    # The mean magnitude of Rayleigh noise, then two clipped means, which spectral lines barely move.
    weights = block_lengths.reciprocal().float()
    levels = (blocks.sqrt().sum(-1) * weights).square_() * (4 / math.pi)
    for _ in range(2):
        clipped_sums = xp.minimum(blocks, kernels.CLIP_RATIO * levels[..., None]).sum(-1)
        levels = clipped_sums * (weights / kernels.CLIPPED_MEAN_RATIO)
    levels = levels + min_level

    points, last_blocks = arrays.build_range(axis_length, power), counts // block_lengths - 1
    positions = xp.minimum(((points - block_lengths // 2) / block_lengths).clamp_(min=0), last_blocks)
    left, right = (
        levels.gather(2, block.long().expand(-1, band_count, -1)) for block in (positions, positions.ceil())
    )
    floors = left.lerp_(right, positions.frac().float())
    return power.div_(floors).mul_(points < counts).mT.contiguous(), floors


@with_cpu_kernel(kernels.extract_subbands)
def extract_subbands(
    spectra: Array, gains: Array, starts: Array, widths: Array, subband_length: int
) -> Array:
    """Cut `spectra` (rows, channels, n) times `gains` into subbands (rows, channels, subbands, subband_length).

    Subband j of row i holds `widths[i]` bins from `starts[i, j]`, followed by zeros.
    """
    offsets = arrays.build_range(subband_length, gains)
    indices = (starts.long()[..., None] + offsets).masked_fill_(offsets >= widths[:, None, None], -1)
    whitened = _pad_last(spectra * gains, spectra.shape[-1] + 1)
    rows, channels = (arrays.build_range(count, gains) for count in spectra.shape[:2])
    return whitened[rows[:, None, None, None], channels[:, None, None], indices[:, None]]


@with_cpu_kernel(kernels.compute_band_envelopes)
def compute_band_envelopes(subbands: Array, band_ranges: Array, lengths: Array, padded_length: int) -> Array:
    """Combine complex subband signals into (rows, channels, bands, padded_length) relative envelopes.

    The squared envelopes of subbands add up to that of a wider band. Taking the square root keeps one hard
    impact from masking many regular ones. The result is scaled so that its spectrum is in modulation depth.
    """
    subband_count, subband_length = subbands.shape[2:]
    indices = arrays.build_range(subband_count, subbands)
    is_member = (indices >= band_ranges[..., :1]) & (indices < band_ranges[..., 1:])
    envelopes = (is_member.float()[:, None] @ _compute_power(subbands)).sqrt_()
    lengths = lengths[:, None, None, None]
    margins = (kernels.TAPER_FRACTION * lengths).floor() + 1
    counts = lengths - 2 * margins
    taper = _build_taper(subband_length, counts, margins, counts // kernels.ENVELOPE_TAPER_DIVISOR)
    sums = envelopes @ (taper > 0).float().mT + kernels.MIN_ENVELOPE_SUM
    padded = envelopes.new_zeros((*envelopes.shape[:-1], padded_length))
    relative_envelopes = (-2 / counts).float().addcdiv(envelopes, sums, value=2)
    arrays.get_namespace(padded).mul(relative_envelopes, taper, out=padded[..., :subband_length])
    return padded


def _build_taper(axis_length: int, counts: Array, starts: Array, ramp_lengths: Array) -> Array:
    """Return a window over `counts` points from `starts`, with squared-sine ramps at both ends and 0 outside."""
    indices = arrays.build_range(axis_length, counts)
    half_counts = (counts / 2).float()
    edge_distances = half_counts - (indices - (starts + half_counts - 0.5).float()).abs_()
    ramps = edge_distances.div_(ramp_lengths.clamp(min=0.5).float()).clamp_(0, 1)
    return ramps.mul_(math.pi / 2).sin_().square_()


def _compute_power(spectra: Array) -> Array:
    return spectra.real.square().addcmul_(spectra.imag, spectra.imag)


def _pad_last(values: Array, length: int) -> Array:
    padding = length - values.shape[-1]
    return arrays.get_namespace(values).nn.functional.pad(values, (0, padding)) if padding else values
