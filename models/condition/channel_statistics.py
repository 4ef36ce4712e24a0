"""The per-channel statistics behind the signal quality checks, in torch."""

import math

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array
from rotorwatch.models.compute.cpu_kernels import with_cpu_kernel
from rotorwatch.models.condition import quality_kernels as kernels


@with_cpu_kernel(kernels.compute_channel_statistics)
def compute_channel_statistics(
    samples: Array, lengths: Array, min_clipped_counts: Array, block_count: int
) -> Array:
    """Return float64 (rows, channels, 6 + `block_count`) for the first `lengths[i]` samples of row i.

    The columns are: RMS, crest factor, kurtosis, clipped sample count (0 unless `min_clipped_counts[i]` samples
    lie near the extremes), the longest constant run as a fraction of the length, the fraction of the variance that
    is in the block means, and then the means of equal-length blocks.
    """
    xp, lengths = arrays.get_namespace(samples), lengths[:, None, None]
    block_lows, block_highs, block_sums, block_lengths = _reduce_blocks(samples, lengths.long(), block_count)
    low, high = block_lows.amin(-1, keepdim=True), block_highs.amax(-1, keepdim=True)
    mean, span = block_sums.sum(-1, keepdim=True) / lengths, high.double() - low
    is_valid = arrays.build_range(samples.shape[-1], samples) < lengths

    # Subtracting the mean in two float32 parts keeps the precision of a small signal on a large offset.
    squares = (
        (samples - mean.float())
        .sub_((mean - mean.float()).float())
        .mul_(is_valid)
        .div_(span.float())
        .square_()
    )
    second_moment = squares.sum(-1, keepdim=True) / lengths
    kurtosis = squares.square_().sum(-1, keepdim=True) / lengths / second_moment.square()
    rms = span * second_moment.sqrt()

    # The axes are (rows, channels, limits, samples), with the upper limit first.
    limits = xp.stack([high, low], 2)
    distances = (samples.where(is_valid, math.inf)[:, :, None] - limits).abs_()
    limit_distances = (limits - mean[:, :, None]).abs_()
    clipped_counts, near_counts = _count_clipped_samples(
        distances, span[..., None], limit_distances - rms[..., None] / 2
    )

    # A flickering last bit, of float32 or of the converter, is a flat line. A square wave is not.
    nearest = distances.amin(2)
    is_intermediate = (nearest > 0) & (nearest < (span * (0.5 - kernels.MIDPOINT_TOLERANCE)).float())
    is_square_wave = (low < 0) & (high > 0) & (kurtosis < kernels.MAX_SQUARE_WAVE_KURTOSIS)
    is_flat = (span <= kernels.FLOAT32_TOLERANCE * mean.abs()) | ~(
        is_intermediate.any(-1, keepdim=True) | is_square_wave
    )

    blocks = arrays.build_range(block_count, samples)
    last_varying_blocks = blocks.where(block_lows != block_highs, -1).cummax(-1).values
    flat_fraction = (blocks - last_varying_blocks).amax(-1, keepdim=True).double() / block_count
    block_means = block_sums / block_lengths
    columns = [
        rms,
        limit_distances.amax(2) / rms,
        kurtosis,
        clipped_counts * (~is_flat & (near_counts >= min_clipped_counts[:, None, None])),
        flat_fraction.where(~is_flat, 1),
        block_means.var(-1, correction=0, keepdim=True) / rms.square(),
    ]
    return xp.cat([xp.cat(columns, -1).nan_to_num_(0, 0, 0), block_means], -1)


def _reduce_blocks(samples: Array, lengths: Array, block_count: int) -> tuple[Array, ...]:
    """Return the minimum, maximum, float64 sum and length of each block. A short block repeats its last sample."""
    edges = arrays.build_range(block_count + 1, samples) * lengths // block_count
    max_block_length = -(-samples.shape[-1] // block_count)
    indices = edges[..., :-1, None] + arrays.build_range(max_block_length, samples)
    indices = indices.clamp_(max=edges[..., 1:, None] - 1).flatten(2).expand(-1, samples.shape[1], -1)
    blocks, block_lengths = samples.gather(2, indices).unflatten(2, (block_count, -1)), edges.diff().double()
    sums = blocks.sum(-1, dtype=block_lengths.dtype).addcmul_(
        blocks[..., -1], block_lengths - max_block_length
    )
    return *blocks.aminmax(dim=-1), sums, block_lengths


def _count_clipped_samples(distances: Array, span: Array, max_widths: Array) -> tuple[Array, Array]:
    """Return the clipped samples at both limits by the first criterion that holds, and those in the widest band."""
    xp, scratch = arrays.get_namespace(distances), distances.new_empty(distances.shape)
    clipped_counts: Array = 0
    near_counts: Array = None
    for width, inner_width, min_count_ratio in reversed(kernels.CLIPPING_CRITERIA):
        counts = xp.le(distances, (width * span).float(), out=scratch).sum(-1, keepdim=True)
        gaps = distances.add(scratch, alpha=1e30).amin(-1, keepdim=True).clamp(max=span)
        inner_counts = (
            xp.le(distances, (gaps + inner_width * span).float(), out=scratch).sum(-1, keepdim=True) - counts
        )
        is_clipped = (counts > min_count_ratio * inner_counts + 2) | (gaps > kernels.MIN_TWO_LEVEL_GAP * span)
        is_clipped &= (counts > min_count_ratio) & (width * span < max_widths)
        clipped_counts = counts.where(is_clipped, clipped_counts)
        near_counts = counts if near_counts is None else near_counts
    return clipped_counts.sum(2), near_counts.sum(2)
