"""The order analysis of any windows on a backend: batching by shape, and the two stages."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rotorwatch.models.compute.array_types import Array, Int64Array
from rotorwatch.models.compute.arrays import is_numpy
from rotorwatch.models.compute.backend import Backend
from rotorwatch.models.orders.comb_search import OrderAnalysis, estimate_shaft_rpm, search_combs
from rotorwatch.models.orders.envelopes import EnvelopeSpectra, compute_envelope_spectra, merge_spectra
from rotorwatch.models.orders.feature_map import build_feature_maps
from rotorwatch.models.orders.planning import SearchShape, WindowPlan, plan_window
from rotorwatch.models.signals.signal import Window


class OrderBatch(NamedTuple):
    """Row i of each array is of the window `indices[i]`. `analysis` is kept only on the CPU."""

    indices: Int64Array
    feature_maps: Array
    novelty_features: Array
    shaft_rpm: Array
    analysis: OrderAnalysis | None = None


def analyze_windows(backend: Backend, windows: Sequence[Window]) -> Iterator[OrderBatch]:
    """Analyze windows of signals that passed `validate_order_signal`."""
    plans = [plan_signal_window(window) for window in windows]
    shapes = [plan.envelopes.shape for plan in plans]
    order = sorted(range(len(plans)), key=shapes.__getitem__)
    for _, group_indices in groupby(order, lambda index: shapes[index].search_shape.group_key):
        indices = list(group_indices)
        for batch in backend.split_batches(
            indices, max(shape.size for shape in {shapes[i] for i in indices})
        ):
            parts = []
            for shape, group in groupby(batch, shapes.__getitem__):
                members = list(group)
                samples = backend.gather_spans([windows[index] for index in members], shape.length)
                rows = np.array([plans[index].envelopes.row for index in members])
                parts.append(
                    EnvelopeSpectra(*backend.run_stage(compute_envelope_spectra, shape, samples, rows))
                )
            search_shape = shape.search_shape  # the batch is sorted, so the last one is the largest
            rows = np.array([plans[index].search_row for index in batch])
            spectra = merge_spectra(search_shape, parts)
            yield OrderBatch(
                np.array(batch), *backend.run_stage(_build_model_inputs, search_shape, *spectra, rows)
            )


def plan_signal_window(window: Window) -> WindowPlan:
    signal = window.signal
    return plan_window(len(signal.samples), window.length, signal.sample_rate, signal.rpm, signal.bearing)


def _build_model_inputs(
    shape: SearchShape, power: Array, noise_floor: Array, raw_power: Array, parameter_rows: Array
) -> tuple[Array, ...]:
    analysis = search_combs(shape, EnvelopeSpectra(power, noise_floor, raw_power), parameter_rows)
    outputs = (*build_feature_maps(shape, analysis), estimate_shaft_rpm(analysis))
    return (*outputs, analysis) if is_numpy(power) else outputs
