"""Primitives on spectra that are relative to their noise floor, in torch.

A spectrum is (rows, points, bands), zero from point `counts[i]` of row i on, and always in its last point.
Frequencies are float64, in points of the spectrum they refer to.
"""

from functools import lru_cache

import numpy as np

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array, Float64Array, Int64Array
from rotorwatch.models.compute.cpu_kernels import with_cpu_kernel
from rotorwatch.models.orders import comb_kernels as kernels


def convert_to_prominence(power: Array, max_prominence: float) -> Array:
    """Map relative power to about 0 for noise. The fourth root lets several harmonics outweigh one stray line."""
    xp = arrays.get_namespace(power)
    return arrays.clamp_max(xp.sqrt(xp.sqrt(power + 1)) - kernels.NOISE_PROMINENCE, max_prominence)


@with_cpu_kernel(kernels.compute_line_prominence)
def compute_line_prominence(power: Array, counts: Array, spreads: tuple[float, ...]) -> Array:
    """Return (rows, spreads, points, bands): the prominence of a sharp line or of one spread by that fraction."""
    point_count = power.shape[1]
    block_starts, lower, upper, scales, offsets = (
        arrays.get_constant(table, power) for table in _build_spread_windows(point_count, spreads)
    )
    end_points = (
        counts[:, None, None] * arrays.get_constant(_get_spread_complements(spreads), power)
    ).floor()
    is_spread = block_starts < end_points - (kernels.SPREAD_BLOCK + 1)
    cumulative = power.mT.cumsum(-1).mT.contiguous()
    window_sums = cumulative[:, upper].sub_(cumulative[:, lower])
    spread_power = (offsets * is_spread)[..., None].addcmul(window_sums, (scales * is_spread)[..., None])
    prominence = spread_power.clamp_(min=power[:, None]).add_(1).rsqrt_().rsqrt_()
    is_valid = (arrays.build_range(point_count, power) < counts[:, None, None]).float()[..., None]
    return prominence.sub_(kernels.NOISE_PROMINENCE).clamp_(max=kernels.MAX_PROMINENCE).mul_(is_valid)


@with_cpu_kernel(kernels.score_comb_grid)
def score_comb_grid(
    prominence: Array,
    layers: Array,
    starts: Array,
    step: float,
    counts: Array,
    weights: Array,
    axis_length: int,
) -> Array:
    """Return (rows, combs, axis_length): the best band's score at `starts`, `starts` + `step` and so on.

    Scores past `counts` (rows, combs) are `MIN_SCORE`. The other arguments are those of `score_combs`.
    """
    indices = arrays.build_range(axis_length, prominence)
    scores = _sum_lines(prominence, layers, starts[..., None].add(indices, alpha=step), weights)
    best_scores = scores.amax(-1) if scores.shape[-1] > 1 else scores[..., 0]
    return best_scores.masked_fill_(indices >= counts[..., None], kernels.MIN_SCORE)


@with_cpu_kernel(kernels.score_combs)
def score_combs(prominence: Array, layers: Array, frequencies: Array, weights: Array) -> Array:
    """Return (rows, combs, bands): the weighted prominence under combs of `frequencies` (rows, combs).

    Comb j reads `prominence[:, layers[j]]`. `weights` is (rows or 1, combs or 1, lines, 2).
    """
    return _sum_lines(prominence, layers, frequencies[..., None], weights)[:, :, 0]


@with_cpu_kernel(kernels.apply_notch_filter)
def apply_notch_filter(
    power: Array, counts: Array, spacings: Array, points_per_bin: int, tolerance: float
) -> Array:
    """Attenuate every multiple of each of `spacings` (rows, series) in turn to the noise floor, with its skirts.

    `tolerance` is the relative error of a spacing.
    """
    points, spacings = arrays.build_range(power.shape[1], power), spacings[..., None]
    half_widths = (spacings / 2).clamp_(max=kernels.NOTCH_HALF_WIDTH_BINS * points_per_bin).floor_()
    multiples = (points / spacings + 0.5).floor_()
    centers = multiples * spacings
    is_notched = (multiples >= 1) & (centers <= counts[:, None, None] - half_widths - 2)
    is_notched &= (points - (centers + 0.5).floor_()).abs_() <= half_widths
    distances = (points - centers).abs_().sub_(centers, alpha=tolerance).float()
    skirts = is_notched / distances.mul_(kernels.NOTCH_SKIRT_SLOPE / points_per_bin).clamp_(min=1).square_()
    lower_indices = (
        centers.long().clamp_(max=power.shape[1] - 2)[..., None].expand(-1, -1, -1, power.shape[2])
    )
    for series in range(spacings.shape[1]):
        pair_peaks = power[:, 1:].maximum(power[:, :-1]).clamp_(min=kernels.NOTCH_LEVEL)
        skirt = skirts[:, series, :, None]
        peaks = pair_peaks.gather(1, lower_indices[:, series])
        power = power / (1 - skirt).addcmul(peaks, skirt, value=1 / kernels.NOTCH_LEVEL)
    return power


@with_cpu_kernel(kernels.find_peaks)
def find_peaks(
    power: Array, counts: Array, bands: Array, centers: Array, tolerances: Array, max_width: int
) -> tuple[Array, Array]:
    """Return the interpolated position and the power of the highest point within `tolerances` of `centers`.

    `bands`, `centers` and `tolerances` are (rows, peaks). Out of range, the result is the center and 0.
    """
    lows = (centers - tolerances + 0.5).long().clamp_(min=1)
    highs = (centers + tolerances + 0.5).minimum(counts[:, None] - 2).long()
    points = (lows[..., None] + arrays.build_range(max_width, power)).minimum(highs[..., None]).clamp_(min=1)
    best = arrays.select_last(points, _read_points(power, bands, points).argmax(-1))
    neighborhoods = _read_points(power, bands, best[..., None] + (arrays.build_range(3, power) - 1))
    left, top, right = neighborhoods.sqrt().unbind(-1)
    shifts = (0.5 * (right - left) / (2 * top - left - right)).where(top > left.maximum(right), 0)
    is_in_range = lows <= highs
    return (best + shifts.double()).where(is_in_range, centers), (
        neighborhoods[..., 1] * is_in_range
    ).double()


@with_cpu_kernel(kernels.sample_spectrum)
def sample_spectrum(
    power: Array, counts: Array, bands: Array, spacings: Array, probes: Array, slot_count: int, max_width: int
) -> Array:
    """Return (rows, combs, slot_count): the mean log peak over each slot's probes, or that of noise if out of range.

    `spacings` (rows, combs, 3) holds a comb's frequency and its two sideband spacings. Each row of `probes` is a
    slot, a multiple of each of the three, and a relative tolerance. A slot's probes are adjacent.
    """
    offsets = (spacings[..., 1:2] * probes[:, 2]).addcmul_(spacings[..., 2:], probes[:, 3])
    centers = offsets.addcmul(spacings[..., :1], probes[:, 1]).abs_()
    tolerances = (centers * probes[:, 4]).add_(offsets.abs(), alpha=kernels.SIDEBAND_TOLERANCE)
    lows, highs = (centers - tolerances).long().clamp_(min=0), (centers + tolerances + 1).long()
    is_in_range = highs < counts[:, None, None]
    lows, highs = lows * is_in_range, highs.minimum(lows + (max_width - 1)) * is_in_range

    # A range maximum is the larger of two overlapping maxima over a power-of-two width.
    spectra = power.mT.gather(1, bands[..., None].expand(-1, -1, power.shape[1]))
    level_count = max_width.bit_length()
    maxima = spectra.new_zeros((*bands.shape, level_count, power.shape[1]))
    maxima[:, :, 0] = spectra
    for level in range(1, level_count):
        previous, shift = maxima[:, :, level - 1], 1 << (level - 1)
        arrays.get_namespace(power).maximum(
            previous[..., shift:], previous[..., :-shift], out=maxima[:, :, level, :-shift]
        )
    levels = (highs - lows + 1.5).log2_().long()
    starts, maxima = levels * power.shape[1], maxima.flatten(2)
    peaks = maxima.gather(2, starts + lows).maximum(maxima.gather(2, starts + highs + 1 - (1 << levels)))

    membership = (probes[:, :1] == arrays.build_range(slot_count, power)).float()
    sums, used_counts = peaks.log1p_().mul_(is_in_range) @ membership, is_in_range.float() @ membership
    return (sums / used_counts).where(used_counts > 0, kernels.NOISE_LOG_LEVEL)


@with_cpu_kernel(kernels.measure_harmonic_power)
def measure_harmonic_power(
    power: Array,
    noise_floor: Array,
    counts: Array,
    bands: Array,
    frequencies: Array,
    spreads: Array,
    harmonic_count: int,
) -> Array:
    """Return (rows, combs, harmonics): each harmonic's squared modulation depth above the noise, 0 out of range."""
    positions = frequencies[..., None] * (arrays.build_range(harmonic_count, power) + 1)
    centers, half_widths = (positions + 0.5).long(), (spreads[..., None] * positions).long() + 2
    is_in_range = (half_widths <= centers) & (centers + half_widths < counts[:, None, None])
    band_indices = bands[..., None].expand(-1, -1, power.shape[1])
    excess = power.mT.gather(1, band_indices).sub_(1).mul_(noise_floor.gather(1, band_indices))
    cumulative = arrays.get_namespace(power).nn.functional.pad(excess, (1, 0)).cumsum(-1, dtype=counts.dtype)
    ends, starts = (centers + half_widths + 1) * is_in_range, (centers - half_widths) * is_in_range
    return (cumulative.gather(2, ends) - cumulative.gather(2, starts)) / 2


def _sum_lines(prominence: Array, layers: Array, frequencies: Array, weights: Array) -> Array:
    """Score `frequencies` (rows, combs, candidates) in every band, without materializing each line's values."""
    xp, (row_count, layer_count, point_count, band_count) = arrays.get_namespace(prominence), prominence.shape
    multiples, line_weights = weights[:, :, None].unbind(-1)
    first_points = (arrays.build_range(row_count, layers)[:, None] * layer_count + layers) * point_count
    first_points = first_points[..., None, None]
    points = xp.addcmul(first_points.double() + 0.5, frequencies[..., None], multiples).int()
    points.clamp_(first_points.int(), first_points.int() + (point_count - 1))
    line_weights = (line_weights * (multiples > kernels.MIN_MULTIPLE)).float().expand(points.shape)
    scores = xp.nn.functional.embedding_bag(
        points.flatten(0, 2),
        prominence.flatten(0, 2),
        mode="sum",
        per_sample_weights=line_weights.flatten(0, 2),
    )
    return scores.view(*frequencies.shape, band_count)


def _read_points(power: Array, bands: Array, points: Array) -> Array:
    return power[arrays.build_range(len(power), power)[:, None, None], points, bands[..., None]]


@lru_cache(maxsize=64)
def _get_spread_complements(spreads: tuple[float, ...]) -> Float64Array:
    return np.array([[1 - spread] for spread in spreads])


@lru_cache(maxsize=64)
def _build_spread_windows(point_count: int, spreads: tuple[float, ...]) -> tuple[Int64Array, ...]:
    """Return (spreads, points) tables of the moving sum, whose width is constant over blocks of points.

    They are the block's first point, the two indices into an inclusive cumulative sum, and the scale and offset
    that give the sum of noise the mean and variance of one point.
    """
    points, fractions = np.arange(point_count), np.array(spreads)[:, None]
    first_points = (1.5 / fractions).astype(np.int64)
    block_starts = points - (points - first_points) % kernels.SPREAD_BLOCK
    half_widths = np.maximum(block_starts * fractions, 0).astype(np.int64)
    scales = 1 / np.sqrt(4 * half_widths + 2)
    return (
        np.where(points >= first_points, block_starts, point_count),
        (points - half_widths - 1).clip(0),
        (points + half_widths).clip(max=point_count - 1),
        scales.astype(np.float32),
        (1 - (2 * half_widths + 1) * scales).astype(np.float32),
    )
