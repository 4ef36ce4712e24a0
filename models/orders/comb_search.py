"""The search for the harmonic combs of the shaft, the mains and each bearing fault in a batch of windows.

The search reads two views of the spectra: unfiltered, and with the shaft and mains harmonics notched out. A fault
that coincides with those harmonics shows only in the first, and one that they mask only in the second.
"""

from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from rotorwatch.models.compute import arrays
from rotorwatch.models.compute.array_types import Array
from rotorwatch.models.machines.bearings import BEARING_CATALOG
from rotorwatch.models.machines.faults import FAULT_TYPES, LINE_SPREAD, CombTemplate
from rotorwatch.models.orders import comb_primitives as primitives
from rotorwatch.models.orders.comb_weights import (
    FAULT_FREQUENCY_TOLERANCE,
    HARMONIC_COUNT,
    HARMONIC_WEIGHTS,
    RAW_HARMONIC_WEIGHTS,
    SPEED_TOLERANCE,
    SYNCHRONOUS_TOLERANCE,
    build_subharmonic_weights,
)
from rotorwatch.models.orders.envelopes import EnvelopeSpectra
from rotorwatch.models.orders.planning import (
    POINTS_PER_BIN,
    SearchParameters,
    SearchShape,
    unpack_search_parameters,
)

FAULT_COUNT = len(FAULT_TYPES)
COMBS_PER_VIEW = FAULT_COUNT + 1
SHAFT_INDEX, UNKNOWN_INDEX = FAULT_COUNT, COMBS_PER_VIEW + FAULT_COUNT
VIEW_SLICES = (slice(COMBS_PER_VIEW), slice(COMBS_PER_VIEW, None))

# A fault's spread does not depend on the bearing, so any bearing gives it.
_FAULT_SPREADS = [
    fault.build_comb_template(BEARING_CATALOG["6205"].compute_fault_orders()).spread for fault in FAULT_TYPES
]
_SPREADS = tuple(dict.fromkeys([LINE_SPREAD, *_FAULT_SPREADS]))
FAULT_LAYERS = np.array([_SPREADS.index(spread) for spread in _FAULT_SPREADS])

_GRID_STEP = 0.25
# The raw spectrum is read at four times as many harmonics, so its grid is four times as fine.
_RAW_GRID_RATIO = 4
_MAX_RAW_PROMINENCE = 2.5
_MAINS_FREQUENCIES_HZ, _MAINS_TOLERANCE = np.array([100.0, 120.0]), 0.002
_REFERENCE_TOLERANCES = np.array([SPEED_TOLERANCE, _MAINS_TOLERANCE, _MAINS_TOLERANCE])
# A line of this power is located to within this many points.
_STRONG_LINE_POWER, _STRONG_LINE_TOLERANCE = 25.0, 0.5
# In a very short window, notches this dense would leave nothing between them.
_MIN_NOTCH_SPACING = 6 * POINTS_PER_BIN
_DISABLED_NOTCH_SPACING = 1e9
_ENVELOPE_NOTCH_TOLERANCE, _RAW_NOTCH_TOLERANCE = 0.001, 0.0005
_MIN_UNKNOWN_ORDER, _MAX_UNKNOWN_BPFI_RATIO, _UNKNOWN_GRID_STEP = 0.55, 1.5, 0.5
_MIN_SUBHARMONIC_SCORE, _MIN_SUBHARMONIC_RATIO = 2.0, 0.7
_DIVISORS = np.arange(2.0, 10.0)
_SUBHARMONIC_WEIGHTS = np.array([[build_subharmonic_weights(int(divisor)) for divisor in _DIVISORS]])
_ENVELOPE_WEIGHTS, _RAW_WEIGHTS = HARMONIC_WEIGHTS[None, None], RAW_HARMONIC_WEIGHTS[None, None]
_FIRST_LAYERS = [np.zeros(count, np.int64) for count in range(max(FAULT_COUNT, len(_DIVISORS)) + 1)]
_UNKNOWN_ORDERS = np.array(astuple(CombTemplate(1.0))[:3])
_MIN_SHAFT_SCORE = 2.5


class Combs(NamedTuple):
    """Best-fitting combs, each field (rows, combs). `band_scores` has a further axis of bands.

    `frequency` is in points. `band` and `channel` are those with the highest envelope and raw score.
    """

    frequency: Array
    band: Array
    score: Array
    band_scores: Array
    channel: Array
    raw_score: Array


class Mains(NamedTuple):
    """The comb at twice the mains frequency, with the fields of `Combs` for one comb per row."""

    frequency: Array
    band_scores: Array
    raw_score: Array


class OrderAnalysis(NamedTuple):
    """The comb search of a batch.

    `combs` holds the faults and the shaft in the unfiltered view, then the faults and the best comb of unknown order
    in the filtered view. `templates` (rows, combs, 6) and `depths` (rows, combs, 3) follow that order.
    `power`, `raw_power` and `prominence` hold one array per view.
    """

    parameters: SearchParameters
    power: tuple[Array, Array]
    raw_power: tuple[Array, Array]
    noise_floor: Array
    prominence: tuple[Array, Array]
    combs: Combs
    templates: Array
    mains: Mains
    depths: Array


def search_combs(shape: SearchShape, spectra: EnvelopeSpectra, parameter_rows: Array) -> OrderAnalysis:
    """Search `spectra`, given the stacked `WindowPlan.search_row` of their windows."""
    xp, parameters = arrays.get_namespace(parameter_rows), unpack_search_parameters(parameter_rows)
    prominence = primitives.compute_line_prominence(spectra.power, parameters.point_count, _SPREADS)
    raw_bins = arrays.build_range(spectra.raw_power.shape[1], parameter_rows)[:, None]
    raw_mask = arrays.to_float32(raw_bins < parameters.raw_bin_count[:, None, None])
    raw_prominence = _compute_raw_prominence(spectra.raw_power, raw_mask)
    shaft, mains = _find_references(shape, spectra, prominence, raw_prominence, parameters)

    spacings = xp.concatenate([shaft.frequency, mains.frequency[:, None] / 2], 1)
    spacings = xp.where(spacings < _MIN_NOTCH_SPACING, _DISABLED_NOTCH_SPACING, spacings)
    power = primitives.apply_notch_filter(
        spectra.power, parameters.point_count, spacings, POINTS_PER_BIN, _ENVELOPE_NOTCH_TOLERANCE
    )
    raw_power = primitives.apply_notch_filter(
        spectra.raw_power, parameters.raw_bin_count, spacings / POINTS_PER_BIN, 1, _RAW_NOTCH_TOLERANCE
    )
    views = (prominence, primitives.compute_line_prominence(power, parameters.point_count, _SPREADS))
    # Shaft tones in the raw spectrum would pull a comb off the envelope's lines, so both views use the filtered one.
    raw_prominence = _compute_raw_prominence(raw_power, raw_mask)

    centers = parameters.templates[:, :FAULT_COUNT, 0] * parameters.nominal_shaft[:, None]
    faults, filtered_faults = _find_best_combs(
        views,
        raw_prominence,
        _Grid(
            centers, FAULT_FREQUENCY_TOLERANCE * centers, FAULT_FREQUENCY_TOLERANCE * shape.max_fault_points
        ),
        parameters.fault_weights,
        arrays.get_constant(_RAW_WEIGHTS, parameter_rows),
        FAULT_LAYERS,
    )
    unknown, unknown_center = _find_unknown_comb(shape, views[1], raw_prominence, shaft, parameters)
    combs = Combs(
        *(xp.concatenate(parts, 1) for parts in zip(faults, shaft, filtered_faults, unknown, strict=True))
    )
    templates = xp.concatenate([parameters.templates, parameters.templates], 1)
    templates[:, UNKNOWN_INDEX, :3] = arrays.get_constant(_UNKNOWN_ORDERS, parameter_rows)
    templates[:, UNKNOWN_INDEX, 0] = unknown_center[:, 0] / parameters.nominal_shaft
    harmonic_power = [
        primitives.measure_harmonic_power(
            view_power,
            spectra.noise_floor,
            parameters.point_count,
            combs.band[:, view],
            combs.frequency[:, view],
            templates[:, view, 5],
            HARMONIC_COUNT,
        )
        for view_power, view in zip((spectra.power, power), VIEW_SLICES, strict=True)
    ]
    return OrderAnalysis(
        parameters,
        (spectra.power, power),
        (spectra.raw_power, raw_power),
        spectra.noise_floor,
        views,
        combs,
        templates,
        mains,
        compute_modulation_depths(xp.concatenate(harmonic_power, 1)),
    )


def compute_modulation_depths(harmonic_power: Array) -> Array:
    """Return (..., 3): the modulation depth of the first harmonic, of the others and of all.

    Unlike a line's height, it does not grow with the window's length or the band's width.
    """
    xp = arrays.get_namespace(harmonic_power)
    first, others = (
        arrays.clamp_min(harmonic_power[..., :1], 0),
        harmonic_power[..., 1:].sum(-1, keepdims=True),
    )
    return xp.sqrt(arrays.clamp_min(xp.concatenate([first, others, first + others], -1), 0))


def estimate_shaft_rpm(analysis: OrderAnalysis) -> Array:
    """Return (rows,): the speed of the shaft comb, or NaN where the shaft shows no lines."""
    xp, combs = arrays.get_namespace(analysis.templates), analysis.combs
    scores = combs.score[:, SHAFT_INDEX] + combs.raw_score[:, SHAFT_INDEX]
    rpm = 60 * combs.frequency[:, SHAFT_INDEX] / analysis.parameters.points_per_hz
    return xp.where(scores >= _MIN_SHAFT_SCORE, rpm, np.nan)


class _Grid(NamedTuple):
    """Frequencies within `radii` of `centers`, both (rows, combs). `max_radius` bounds them, or replaces None."""

    centers: Array
    radii: Array | None
    max_radius: float


def _find_best_combs(
    views: Sequence[Array],
    raw_prominence: Array,
    grid: _Grid,
    weights: Array,
    raw_weights: Array,
    envelope_layers: Array | None = None,
) -> list[Combs]:
    """For each view, find the frequencies at which the best band and the best raw channel score most together."""
    row_count, comb_count = grid.centers.shape
    raw_layers = arrays.get_constant(_FIRST_LAYERS[comb_count], raw_prominence)
    layers = raw_layers if envelope_layers is None else arrays.get_constant(envelope_layers, raw_prominence)
    max_half_count = int(grid.max_radius / _GRID_STEP)
    if grid.radii is None:
        half_counts = 0 * grid.centers + max_half_count
    else:
        half_counts = arrays.clamp_max(grid.radii // _GRID_STEP, max_half_count)
    counts, starts = 2 * half_counts + 1, grid.centers - _GRID_STEP * half_counts
    axis_length = arrays.get_axis_length(counts, 2 * max_half_count + 1)
    fine_step = _GRID_STEP / _RAW_GRID_RATIO
    fine_starts = starts - fine_step * (_RAW_GRID_RATIO - 1) / 2
    raw_scores = primitives.score_comb_grid(
        raw_prominence,
        raw_layers,
        fine_starts / POINTS_PER_BIN,
        fine_step / POINTS_PER_BIN,
        _RAW_GRID_RATIO * counts,
        raw_weights,
        _RAW_GRID_RATIO * axis_length,
    )
    best_combs = []
    for prominence in views:
        scores = primitives.score_comb_grid(
            prominence, layers, starts, _GRID_STEP, counts, weights, axis_length
        )
        totals = raw_scores.reshape(row_count, comb_count, axis_length, -1) + scores[..., None]
        best = totals.reshape(row_count, comb_count, -1).argmax(-1)
        steps = arrays.to_float64(best)
        frequencies, coarse_frequencies = (
            fine_starts + fine_step * steps,
            starts + _GRID_STEP * (steps // _RAW_GRID_RATIO),
        )
        band_scores = primitives.score_combs(prominence, layers, coarse_frequencies, weights)
        if raw_prominence.shape[-1] == 1:
            channels = best * 0
        else:
            raw_frequencies = frequencies / POINTS_PER_BIN
            channels = primitives.score_combs(
                raw_prominence, raw_layers, raw_frequencies, raw_weights
            ).argmax(-1)
        raw_score = arrays.select_last(raw_scores, best)
        best_combs.append(
            Combs(
                frequencies,
                band_scores.argmax(-1),
                arrays.reduce_max(band_scores),
                band_scores,
                channels,
                raw_score,
            )
        )
    return best_combs


def _find_references(
    shape: SearchShape,
    spectra: EnvelopeSpectra,
    prominence: Array,
    raw_prominence: Array,
    parameters: SearchParameters,
) -> tuple[Combs, Mains]:
    """Find the shaft comb, and the stronger of the combs at twice 50 and twice 60 Hz."""
    xp = arrays.get_namespace(prominence)
    mains_centers = parameters.points_per_hz[:, None] * arrays.get_constant(_MAINS_FREQUENCIES_HZ, prominence)
    centers = xp.concatenate([parameters.nominal_shaft[:, None], mains_centers], 1)
    radii = centers * arrays.get_constant(_REFERENCE_TOLERANCES, prominence)
    grid = _Grid(centers, radii, SPEED_TOLERANCE * shape.max_shaft_points)
    weights, raw_weights = parameters.reference_weights, parameters.raw_reference_weights
    (references,) = _find_best_combs([prominence], raw_prominence, grid, weights, raw_weights)
    shaft = Combs(*[field[:, :1] for field in references])
    mains_index = (
        arrays.build_range(len(centers), centers),
        (references.score + references.raw_score)[:, 1:].argmax(-1) + 1,
    )
    mains = Mains(
        references.frequency[mains_index],
        references.band_scores[mains_index],
        references.raw_score[mains_index],
    )

    # A modulated fault near an integer order can imitate the shaft comb. A strong first line settles the speed.
    tolerances = 0 * shaft.frequency + POINTS_PER_BIN
    positions, powers = primitives.find_peaks(
        spectra.power, parameters.point_count, shaft.band, shaft.frequency, tolerances, 2 * POINTS_PER_BIN + 1
    )
    is_displaced = (powers >= _STRONG_LINE_POWER) & (
        abs(positions - shaft.frequency) >= _STRONG_LINE_TOLERANCE
    )
    if arrays.can_skip(is_displaced):
        return shaft, mains
    grid = _Grid(positions, None, _STRONG_LINE_TOLERANCE)
    (refined,) = _find_best_combs([prominence], raw_prominence, grid, weights[:, :1], raw_weights[:, :1])
    return _select_combs(is_displaced, refined, shaft), mains


def _find_unknown_comb(
    shape: SearchShape, prominence: Array, raw_prominence: Array, shaft: Combs, parameters: SearchParameters
) -> tuple[Combs, Array]:
    """Find the best comb of any order. Also returns the center of its final search."""
    xp = arrays.get_namespace(prominence)
    weights, raw_weights = (
        arrays.get_constant(table, prominence) for table in (_ENVELOPE_WEIGHTS, _RAW_WEIGHTS)
    )
    nominal_shaft = parameters.nominal_shaft[:, None]
    lows = _MIN_UNKNOWN_ORDER * nominal_shaft
    highs = _MAX_UNKNOWN_BPFI_RATIO * parameters.bpfi[:, None] * nominal_shaft
    counts = xp.floor((highs - lows) / _UNKNOWN_GRID_STEP)
    max_count = int(_MAX_UNKNOWN_BPFI_RATIO * shape.max_bpfi_points / _UNKNOWN_GRID_STEP)
    layers = arrays.get_constant(_FIRST_LAYERS[1], prominence)
    scores = primitives.score_comb_grid(
        prominence,
        layers,
        lows,
        _UNKNOWN_GRID_STEP,
        counts,
        weights,
        arrays.get_axis_length(counts, max_count),
    )
    centers = lows + _UNKNOWN_GRID_STEP * arrays.to_float64(scores.argmax(-1))
    grid = _Grid(centers, None, _UNKNOWN_GRID_STEP)
    (comb,) = _find_best_combs([prominence], raw_prominence, grid, weights, raw_weights)

    # Sharp impacts have harmonics as strong as their fundamental, so the best comb may be a multiple of theirs.
    score = comb.score
    divisors = arrays.get_constant(_DIVISORS, prominence)
    is_candidate = (score > _MIN_SUBHARMONIC_SCORE) & (divisors <= comb.frequency / lows)
    if arrays.can_skip(is_candidate):
        return comb, centers
    subharmonic_scores = primitives.score_combs(
        prominence,
        arrays.get_constant(_FIRST_LAYERS[len(_DIVISORS)], prominence),
        comb.frequency + 0 * divisors,
        arrays.get_constant(_SUBHARMONIC_WEIGHTS, prominence),
    )
    bands = comb.band + arrays.get_constant(_FIRST_LAYERS[len(_DIVISORS)], prominence)
    is_candidate &= arrays.select_last(subharmonic_scores, bands) > _MIN_SUBHARMONIC_RATIO * score
    # Lines about one order apart are sidebands, since the shaft's harmonics are filtered out.
    is_candidate &= abs(comb.frequency / divisors / shaft.frequency - 1) > SYNCHRONOUS_TOLERANCE
    if arrays.can_skip(is_candidate):
        return comb, centers
    divisor = xp.amax(xp.where(is_candidate, divisors, 1.0), -1)[:, None]
    grid = _Grid(comb.frequency / divisor, None, 0.0)
    (fundamental,) = _find_best_combs([prominence], raw_prominence, grid, weights, raw_weights)
    return _select_combs(divisor > 1, fundamental, comb), xp.where(divisor > 1, grid.centers, centers)


def _select_combs(condition: Array, if_true: Combs, if_false: Combs) -> Combs:
    xp = arrays.get_namespace(condition)
    return Combs(
        *(
            xp.where(condition if first.ndim == 2 else condition[..., None], first, second)
            for first, second in zip(if_true, if_false, strict=True)
        )
    )


def _compute_raw_prominence(raw_power: Array, mask: Array) -> Array:
    return (primitives.convert_to_prominence(raw_power, _MAX_RAW_PROMINENCE) * mask)[:, None]
