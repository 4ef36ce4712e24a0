"""The host-side plan of one window: static shapes for batching, and rows of parameters for the device.

Envelope spectra are computed together for windows with equal transform lengths. The comb search then runs on
windows of any rate, speed and bearing at once. Frequencies are in points of the envelope spectrum, of which a bin
of the raw spectrum holds `POINTS_PER_BIN`.
"""

import math
from dataclasses import astuple, fields
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from rotorwatch.models.compute.array_types import Array, Float64Array, Int64Array
from rotorwatch.models.compute.backend import round_up_to_bucket
from rotorwatch.models.machines.bearings import FaultOrders
from rotorwatch.models.machines.faults import FAULT_TYPES, CombTemplate
from rotorwatch.models.orders import comb_weights
from rotorwatch.models.orders.comb_weights import FAULT_FREQUENCY_TOLERANCE, HARMONIC_COUNT

POINTS_PER_BIN = 2
BANDS_PER_CHANNEL = 16
"""A window with fewer bands repeats its last one."""

_CELL_COUNT = 8
_MAX_SUBBAND_COUNT = 48
_SUBBAND_HOP = 0.55
# A subband must be wider than the highest envelope line, which is a difference between two of its frequencies.
_SUBBAND_WIDTH_RATIO = 1.35
_MAX_SUBBAND_FRACTION = 0.6
_MAX_ENVELOPE_FRACTION = 0.9
_RAW_RANGE_RATIO = 3.2
_BALL_HARMONIC_COUNT = 3
_MIN_BPFI = 1.25  # the lowest that `parse_bearing` accepts
_MIN_FLOOR_BLOCK, _FLOOR_BLOCK_COUNT = 32 * POINTS_PER_BIN, 10


class SearchShape(NamedTuple):
    """Bounds on the comb search of windows whose highest frequency of interest is at most `range_bins`."""

    channel_count: int
    range_bins: int

    @property
    def group_key(self) -> tuple[int, int]:
        """Shapes with equal keys are searched together, padded to the largest."""
        return self.channel_count, (self.range_bins - 1).bit_length()

    @property
    def max_point_count(self) -> int:
        return POINTS_PER_BIN * self.range_bins

    @property
    def max_raw_bin_count(self) -> int:
        return int(_RAW_RANGE_RATIO * self.range_bins)

    @property
    def max_fault_points(self) -> float:
        return self.max_point_count / (_BALL_HARMONIC_COUNT * (1 + FAULT_FREQUENCY_TOLERANCE))

    @property
    def max_bpfi_points(self) -> float:
        return self.max_fault_points * _BALL_HARMONIC_COUNT / HARMONIC_COUNT

    @property
    def max_shaft_points(self) -> float:
        return self.max_bpfi_points / _MIN_BPFI


class EnvelopeShape(NamedTuple):
    """The transform lengths of the envelope analysis."""

    search_shape: SearchShape
    length: int
    subband_length: int
    subband_count: int

    @property
    def size(self) -> int:
        """The number of values in one window's largest array of samples or of spectra."""
        spectrum_size = BANDS_PER_CHANNEL * self.search_shape.max_point_count
        return self.search_shape.channel_count * max(self.length, spectrum_size)

    @property
    def max_point_count(self) -> int:
        return min(self.search_shape.max_point_count, self.subband_length)

    @property
    def max_raw_bin_count(self) -> int:
        return min(self.search_shape.max_raw_bin_count, self.length // 2)

    @property
    def max_floor_blocks(self) -> tuple[int, int]:
        """The largest block count and block length of the envelope spectrum's noise floor."""
        return _FLOOR_BLOCK_COUNT, max(_MIN_FLOOR_BLOCK, self.max_point_count // _FLOOR_BLOCK_COUNT)


class EnvelopeParameters(NamedTuple):
    """Float64 arrays, one row per window. `band_ranges` holds each band's first subband and its last plus one."""

    point_count: Array
    raw_bin_count: Array
    band_count: Array
    length: Array
    envelope_length: Array
    floor_block: Array
    subband_width: Array
    subband_starts: Array
    band_ranges: Array


class SearchParameters(NamedTuple):
    """Float64 arrays, one row per window.

    `templates` holds the fields of `CombTemplate` for each fault and then for the shaft. The reference combs are
    the shaft's and the two candidates for the mains'.
    """

    point_count: Array
    raw_bin_count: Array
    band_count: Array
    nominal_shaft: Array
    points_per_hz: Array
    bpfi: Array
    templates: Array
    fault_weights: Array
    reference_weights: Array
    raw_reference_weights: Array


_SEARCH_FIELD_SHAPES = (
    *[()] * 6,
    (len(FAULT_TYPES) + 1, len(fields(CombTemplate))),
    (len(FAULT_TYPES), comb_weights.FAULT_LINE_COUNT, 2),
    (3, comb_weights.SHAFT_HARMONIC_COUNT, 2),
    (3, comb_weights.RAW_SHAFT_HARMONIC_COUNT, 2),
)


class EnvelopePlan(NamedTuple):
    shape: EnvelopeShape
    row: Float64Array

    @property
    def point_count(self) -> int:
        return int(self.row[0])

    def get_band_edges(self, band: int) -> tuple[int, int, int]:
        """Return the channel, the first raw bin and the last raw bin of `band`."""
        parameters = unpack_envelope_parameters(self.shape, self.row[None])
        channel, index = divmod(band, BANDS_PER_CHANNEL)
        first_subband, end_subband = map(int, parameters.band_ranges[0, index])
        (starts,), (width,) = parameters.subband_starts, parameters.subband_width
        return channel, int(starts[first_subband]), int(starts[end_subband - 1] + width)


class WindowPlan(NamedTuple):
    envelopes: EnvelopePlan
    search_row: Float64Array


@lru_cache(maxsize=4096)
def plan_window(
    channel_count: int, length: int, sample_rate: float, rpm: float, bearing: FaultOrders
) -> WindowPlan:
    nominal_shaft_hz = rpm / 60
    max_order = max(HARMONIC_COUNT * bearing.bpfi, _BALL_HARMONIC_COUNT * 2 * bearing.bsf) + 1
    max_frequency_hz = max_order * (1 + FAULT_FREQUENCY_TOLERANCE) * nominal_shaft_hz
    envelopes = plan_envelopes(channel_count, length, sample_rate, max_frequency_hz)
    points_per_hz = POINTS_PER_BIN * envelopes.shape.length / sample_rate
    speeds = (nominal_shaft_hz * points_per_hz, points_per_hz)
    return WindowPlan(envelopes, np.concatenate([envelopes.row[:3], speeds, _plan_combs(bearing)]))


def plan_envelopes(
    channel_count: int, length: int, sample_rate: float, max_frequency_hz: float
) -> EnvelopePlan:
    """Plan envelope spectra up to `max_frequency_hz`, or as far as `sample_rate` allows."""
    padded_length = int(next_fast_len(length, real=True))
    bin_count, range_bins = padded_length // 2, max_frequency_hz / (sample_rate / padded_length)
    min_width = max(_SUBBAND_WIDTH_RATIO * range_bins, 2 * bin_count / _MAX_SUBBAND_COUNT)
    width = int(min(min_width, _MAX_SUBBAND_FRACTION * bin_count))
    envelope_bin_count = int(min(range_bins, _MAX_ENVELOPE_FRACTION * width))
    subband_length = int(next_fast_len(width + envelope_bin_count, real=True))
    subband_count, band_count, band_row = _plan_bands(bin_count, width)
    point_count = POINTS_PER_BIN * envelope_bin_count
    counts = (
        point_count,
        min(bin_count, int(_RAW_RANGE_RATIO * range_bins)),
        band_count,
        length,
        round(subband_length * length / padded_length),
        min(point_count, max(_MIN_FLOOR_BLOCK, point_count // _FLOOR_BLOCK_COUNT)),
        width,
    )
    search_shape = SearchShape(channel_count, round_up_to_bucket(math.ceil(range_bins)))
    shape = EnvelopeShape(search_shape, padded_length, subband_length, subband_count)
    return EnvelopePlan(shape, np.concatenate([counts, band_row]))


def unpack_envelope_parameters(shape: EnvelopeShape, rows: Array) -> EnvelopeParameters:
    return EnvelopeParameters(
        *_split_columns(rows, (*[()] * 7, (shape.subband_count,), (BANDS_PER_CHANNEL, 2)))
    )


def unpack_search_parameters(rows: Array) -> SearchParameters:
    return SearchParameters(*_split_columns(rows, _SEARCH_FIELD_SHAPES))


def _split_columns(rows: Array, shapes: tuple[tuple[int, ...], ...]) -> list[Array]:
    return [rows[index].reshape(shape) if shape else rows[index] for index, shape in _locate_columns(shapes)]


@lru_cache
def _locate_columns(
    shapes: tuple[tuple[int, ...], ...],
) -> list[tuple[tuple[slice, slice | int], tuple[int, ...]]]:
    starts = accumulate(map(math.prod, shapes), initial=0)
    return [
        ((slice(None), slice(start, start + math.prod(shape)) if shape else start), shape and (-1, *shape))
        for start, shape in zip(starts, shapes, strict=False)
    ]


@lru_cache(maxsize=4096)
def _plan_bands(bin_count: int, width: int) -> tuple[int, int, Float64Array]:
    first_bin = min(width // 6, bin_count // 20)
    subband_count = round((bin_count - first_bin - width) / (_SUBBAND_HOP * width)) + 1
    starts = np.linspace(first_bin, bin_count - width, subband_count).astype(np.int64)
    band_count, band_ranges = _group_subbands(subband_count)
    return subband_count, band_count, np.concatenate([starts, band_ranges.ravel()], dtype=np.float64)


@lru_cache
def _group_subbands(subband_count: int) -> tuple[int, Int64Array]:
    """Group subbands into cells that widen with frequency, as resonances do, and cells into overlapping bands."""
    cell_count = min(_CELL_COUNT, subband_count)
    extra_subbands = np.round((subband_count - cell_count) * np.linspace(0, 1, cell_count + 1) ** 2.2)
    cell_edges = np.arange(cell_count + 1) + extra_subbands.astype(np.int64)
    cell_ranges = {(cell, cell + 1) for cell in range(cell_count)} | {(0, cell_count)}
    for span in (2, 4):
        cell_ranges |= {(cell, min(cell_count, cell + span)) for cell in range(0, cell_count - span + 2, 2)}
    band_ranges = cell_edges[np.array(sorted(cell_ranges))]
    return len(band_ranges), np.pad(band_ranges, ((0, BANDS_PER_CHANNEL - len(band_ranges)), (0, 0)), "edge")


@lru_cache(maxsize=1024)
def _plan_combs(bearing: FaultOrders) -> Float64Array:
    fault_templates = [fault_type.build_comb_template(bearing) for fault_type in FAULT_TYPES]
    tables = (
        [bearing.bpfi],
        [astuple(template) for template in (*fault_templates, CombTemplate(1.0, 0.5, bearing.ftf))],
        [comb_weights.build_fault_weights(template) for template in fault_templates],
        *comb_weights.build_reference_weights(bearing),
    )
    return np.concatenate([np.ravel(table) for table in tables])
