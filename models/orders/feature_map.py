"""The layout of an order analysis as the network's input.

Each of the two views has two rows, and each of its combs 64 columns, the width of the first convolution. The first
row holds 16 readings of the envelope spectrum around each of four harmonics. The second holds the raw spectrum's
harmonics, signs that the lines belong to another comb, and scores. Nothing depends on gain or unit, and no column
stands for a frequency in Hz.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array, Float64Array
from rotorwatch.models.orders import comb_primitives as primitives
from rotorwatch.models.orders.comb_kernels import MIN_SCORE
from rotorwatch.models.orders.comb_search import (
    COMBS_PER_VIEW,
    FAULT_COUNT,
    SHAFT_INDEX,
    VIEW_SLICES,
    OrderAnalysis,
)
from rotorwatch.models.orders.comb_weights import (
    FAULT_FREQUENCY_TOLERANCE,
    HARMONIC_COUNT,
    RAW_HARMONIC_COUNT,
)
from rotorwatch.models.orders.impact_score import (
    measure_distance_to_multiple,
    score_impacts,
)
from rotorwatch.models.orders.planning import BANDS_PER_CHANNEL, POINTS_PER_BIN, SearchShape

_SECTION_WIDTH = 64
# With this left margin, the first convolution aligns with each section and reads up to the last column.
_MARGIN = 15
# A change of layout or meaning needs a new FEATURE_MAP_VERSION.
FEATURE_MAP_SHAPE = (4, _MARGIN + COMBS_PER_VIEW * _SECTION_WIDTH)

# Log levels run from 0 to about 6, and the network's splines from -1 to 1.
_SCALE, _SHIFT, _LIMIT = 1 / 3, -0.6, 1.5
# Scores and depths are compressed logarithmically above these knees.
_SCORE_GAIN, _SCORE_KNEE = 1.6, 1.5
_DEPTH_GAIN, _DEPTH_KNEE = 1.4, 0.04
_MAX_PROBE_WIDTH_FRACTION = 0.045
_SCORE_QUANTILE_TWELFTHS = np.array([9, 4])
_IS_IMPACT_COMB = np.arange(COMBS_PER_VIEW) == FAULT_COUNT

Probe = tuple[float, float, float, float]
"""Multiples of the comb's frequency and of its two sideband spacings, and a relative tolerance."""


def _build_probe_table(slots: Sequence[Iterable[Probe]]) -> Float64Array:
    return np.array(
        [(slot, *probe) for slot, probes in enumerate(slots) for probe in probes], dtype=np.float64
    )


def _build_harmonic_slots(k: int) -> list[list[Probe]]:
    """Probe harmonic `k`: the half harmonic, sidebands and skirts on both sides, the line, and three summaries."""
    below = [
        (k, -2, 0, 0.002),
        (k, -1, 0, 0.002),
        (k, -0.5, 0, 0.002),
        (k, 0, -1, 0.002),
        (0.975 * k, 0, 0, 0.006),
    ]
    above = [
        (2 * k - multiple, -first, -second, tolerance)
        for multiple, first, second, tolerance in reversed(below)
    ]
    singles: list[Probe] = [(k - 0.5, 0, 0, 0.004), *below, (k, 0, 0, 0), (k, 0, 0, 0.006), *above]
    spread: list[Probe] = [(k * (1 + 0.005 * i), 0, 0, 0) for i in range(-4, 5)]
    return [*([probe] for probe in singles), spread, [(k, -3, 0, 0.002), (k, 3, 0, 0.002)], [(0, k, 0, 0.01)]]


def _build_subharmonic_probes(divisor: int, harmonic_count: int) -> list[Probe]:
    """Probe the lines that a comb `divisor` times as dense would add."""
    return [(j / divisor, 0, 0, 0.001) for j in range(1, divisor * harmonic_count) if j % divisor]


_HARMONIC_GROUPS = [range(start, start + 4) for start in range(1, RAW_HARMONIC_COUNT, 4)]
_ENVELOPE_SLOTS: list[list[Probe]] = [
    *(slot for k in range(1, 5) for slot in _build_harmonic_slots(k)),
    *(_build_subharmonic_probes(divisor, 2) for divisor in range(2, 10)),
    [(5, 0, 0, 0.003)],
    [(0, 0, 1, 0.01)],
]
_RAW_SLOTS: list[Sequence[Probe]] = [
    *([(k, 0, 0, 0.0005)] for k in range(1, RAW_HARMONIC_COUNT + 1)),
    *([(k, 0, 0, 0.0005) for k in group] for group in _HARMONIC_GROUPS),
    *([(k, side, 0, 0.0005) for k in group for side in (-1, 1)] for group in _HARMONIC_GROUPS),
    *(_build_subharmonic_probes(divisor, RAW_HARMONIC_COUNT // divisor) for divisor in (2, 3, 4, 5)),
]
_ENVELOPE_PROBES, _RAW_PROBES = _build_probe_table(_ENVELOPE_SLOTS), _build_probe_table(_RAW_SLOTS)


def build_feature_maps(shape: SearchShape, analysis: OrderAnalysis) -> tuple[Array, Array]:
    """Return the feature maps (rows, *FEATURE_MAP_SHAPE) and the novelty features (rows, 3), both float32.

    The novelty features are the score of unexplained impacts, their log order, and the strength of any impacts.
    """
    xp, row_count = arrays.get_namespace(analysis.depths), len(analysis.depths)
    envelope_levels, raw_levels = _sample_spectra(shape, analysis)
    unexplained_scores, impact_strengths = score_impacts(analysis)
    log_orders = 1.5 * xp.log1p(analysis.templates[..., 0])
    is_impact_comb = arrays.get_constant(_IS_IMPACT_COMB, log_orders)
    scalars = [
        *_compute_strength_features(shape, analysis),
        *_compute_coincidence_features(shape, analysis),
        *_compute_context_features(shape, analysis),
        log_orders[..., None],
        (unexplained_scores[..., None] * is_impact_comb).reshape(row_count, -1, 1),
    ]
    sections = [envelope_levels[..., :_SECTION_WIDTH], raw_levels, envelope_levels[..., _SECTION_WIDTH:]]
    values = xp.concatenate([*sections, arrays.to_float32(xp.concatenate(scalars, -1))], -1)
    feature_maps = xp.zeros((row_count, *FEATURE_MAP_SHAPE), dtype=xp.float32, device=values.device)
    by_row = values.reshape(row_count, 2, COMBS_PER_VIEW, 2, _SECTION_WIDTH).swapaxes(2, 3)
    feature_maps[..., _MARGIN:] = by_row.reshape(row_count, FEATURE_MAP_SHAPE[0], -1)

    max_scores = arrays.reduce_max(unexplained_scores)
    impact_orders = xp.where(
        unexplained_scores[:, 0] == max_scores, log_orders[:, SHAFT_INDEX], log_orders[:, -1]
    )
    novelty_features = [
        max_scores,
        arrays.clamp_max(max_scores, 1) * impact_orders,
        impact_strengths,
    ]
    feature_maps = arrays.clamp_max(arrays.clamp_min(feature_maps * _SCALE + _SHIFT, -_LIMIT), _LIMIT)
    return feature_maps, arrays.to_float32(arrays.stack_last(novelty_features))


def _sample_spectra(shape: SearchShape, analysis: OrderAnalysis) -> tuple[Array, Array]:
    xp, combs, parameters = arrays.get_namespace(analysis.depths), analysis.combs, analysis.parameters
    spacings = analysis.templates[..., :3] * (combs.frequency / analysis.templates[..., 0])[..., None]
    spacings[..., 0] = combs.frequency
    max_width = int(_MAX_PROBE_WIDTH_FRACTION * shape.max_point_count) + 3

    def sample_views(
        views: Sequence[Array], counts: Array, bands: Array, spacings: Array, probes: Float64Array
    ) -> Array:
        table, slot_count = arrays.get_constant(probes, spacings), int(probes[-1, 0]) + 1
        levels = [
            primitives.sample_spectrum(
                power, counts, bands[:, view], spacings[:, view], table, slot_count, max_width
            )
            for power, view in zip(views, VIEW_SLICES, strict=True)
        ]
        return xp.concatenate(levels, 1)

    return (
        sample_views(analysis.power, parameters.point_count, combs.band, spacings, _ENVELOPE_PROBES),
        sample_views(
            analysis.raw_power,
            parameters.raw_bin_count,
            combs.channel,
            spacings / POINTS_PER_BIN,
            _RAW_PROBES,
        ),
    )


# The functions below return arrays (rows, combs, n), scaled to about the range of a log level.


def _compute_strength_features(shape: SearchShape, analysis: OrderAnalysis) -> list[Array]:
    """Return the highest, upper-quartile, lower-tercile and raw scores, the depths, and the noise's depth."""
    xp, combs, parameters = arrays.get_namespace(analysis.depths), analysis.combs, analysis.parameters
    band_indices = arrays.build_range(combs.band_scores.shape[-1], combs.band) % BANDS_PER_CHANNEL
    band_counts = arrays.to_int64(parameters.band_count)[:, None, None]
    ascending = arrays.sort_last(xp.where(band_indices < band_counts, combs.band_scores, -MIN_SCORE))
    twelfths = arrays.get_constant(_SCORE_QUANTILE_TWELFTHS, band_counts)
    ranks = band_counts * (shape.channel_count * twelfths) // 12 + 0 * combs.band[..., None]
    scores = xp.concatenate(
        [combs.score[..., None], arrays.gather_last(ascending, ranks), combs.raw_score[..., None]], -1
    )

    points = arrays.to_int64(xp.minimum(combs.frequency, parameters.point_count[:, None] - 1))
    noise_floor = analysis.noise_floor[arrays.build_range(len(points), points)[:, None], combs.band, points]
    depths = xp.concatenate([analysis.depths, 3 * xp.sqrt(noise_floor)[..., None]], -1)
    return [_compress_scores(scores), _DEPTH_GAIN * xp.log1p(depths / _DEPTH_KNEE)]


def _compute_coincidence_features(shape: SearchShape, analysis: OrderAnalysis) -> list[Array]:
    """Return how closely each comb matches its expected frequency and the harmonics of the shaft and the mains."""
    xp, combs = arrays.get_namespace(analysis.depths), analysis.combs
    frequency, orders = combs.frequency[..., None], analysis.templates[..., :1]
    nominal_shaft = analysis.parameters.nominal_shaft[:, None] + 0 * combs.frequency
    shaft = frequency[:, SHAFT_INDEX, None]
    # A strong line at the shaft's rate gives the speed far more precisely than one bin.
    line_positions, line_powers = primitives.find_peaks(
        analysis.power[0],
        analysis.parameters.point_count,
        combs.band,
        nominal_shaft,
        FAULT_FREQUENCY_TOLERANCE * nominal_shaft + 1,
        int(2 * FAULT_FREQUENCY_TOLERANCE * shape.max_shaft_points) + 4,
    )
    line_positions, line_powers = line_positions[..., None], line_powers[..., None]
    line_offsets = measure_distance_to_multiple(frequency, line_positions)
    line_offsets = line_offsets / (arrays.clamp_min((frequency / line_positions).round(), 1) * POINTS_PER_BIN)
    offsets = measure_distance_to_multiple(
        xp.concatenate([frequency, 2 * frequency, frequency], -1),
        xp.concatenate([shaft, shaft, analysis.mains.frequency[:, None, None] / 2], -1),
    )
    return [
        60 * abs(frequency / (orders * nominal_shaft[..., None]) - 1),
        2 + 2.5 * xp.tanh(25 * (frequency / (orders * shaft) - 1)),
        4 / (1 + 3 / POINTS_PER_BIN * offsets),
        4 / (1 + 15 * line_offsets),
        1.5 * xp.log1p(line_offsets * xp.sqrt(line_powers)),
        xp.log1p(line_powers),
    ]


def _compute_context_features(shape: SearchShape, analysis: OrderAnalysis) -> list[Array]:
    """Return the shaft's and the mains' scores in each comb's band, and the window's resolution and range."""
    xp, combs, parameters = arrays.get_namespace(analysis.depths), analysis.combs, analysis.parameters
    zeros = 0 * combs.raw_score
    reference_scores = [
        arrays.gather_last(combs.band_scores[:, SHAFT_INDEX], combs.band),
        combs.raw_score[:, SHAFT_INDEX, None] + zeros,
        arrays.gather_last(analysis.mains.band_scores, combs.band),
        analysis.mains.raw_score[:, None] + zeros,
    ]
    revolutions = parameters.nominal_shaft / POINTS_PER_BIN
    window_features = arrays.stack_last(
        [1.5 * xp.log(revolutions / 7), xp.log(parameters.band_count * shape.channel_count)]
    )
    orders = analysis.templates[..., :1]
    return [
        _compress_scores(arrays.stack_last(reference_scores)),
        window_features[:, None] + zeros[..., None],
        0.8 * arrays.clamp_max(parameters.point_count[:, None] / combs.frequency, HARMONIC_COUNT)[..., None],
        8 * abs(orders - orders.round()),
    ]


def _compress_scores(scores: Array) -> Array:
    return _SCORE_GAIN * arrays.get_namespace(scores).asinh(scores / _SCORE_KNEE)
