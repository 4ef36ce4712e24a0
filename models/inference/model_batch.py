"""The model stages of a batch: each distinct front end once, then each model on the windows of its captures."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import cast

import numpy as np

from rotorwatch.models.compute.array_types import Array, Float64Array, Int64Array
from rotorwatch.models.compute.backend import CPU_BACKEND, Backend
from rotorwatch.models.frontends.base import EncodedWindows, Frontend, list_windows
from rotorwatch.models.frontends.orders import OrderFrontend
from rotorwatch.models.inference.predictor import Diagnosis, Predictor
from rotorwatch.models.orders.comb_search import OrderAnalysis
from rotorwatch.models.orders.evidence import select_candidate_windows
from rotorwatch.models.orders.window_analysis import WindowAnalysis
from rotorwatch.models.signals.signal import Signal, Window

_Rows = list[tuple[Int64Array, Array]]
"""Batches of per-window values on the device, each with the capture index of every row."""


@dataclass(slots=True)
class _FrontendWork:
    windows: list[Window] = field(default_factory=list)
    capture_indices: list[int] = field(default_factory=list)
    captures_by_predictor: dict[Predictor, set[int]] = field(default_factory=lambda: defaultdict(set))
    capture_count: int = 0


class ModelBatch:
    """Add captures, call `run_models`, then collect. Nothing waits for the device until collection."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._work: dict[Frontend, _FrontendWork] = defaultdict(_FrontendWork)
        self._evidence_windows: set[int] = set()
        self._scores: dict[Predictor, _Rows] = defaultdict(list)
        self._shaft_rpm: _Rows = []
        self.window_analyses: dict[int, list[WindowAnalysis]] = defaultdict(list)
        """By capture index, the candidate windows for evidence."""

    def add_capture(self, index: int, predictor: Predictor, windows: Sequence[Window]) -> None:
        """Add every model of a capture before the next capture."""
        self._add_windows(predictor.frontend, index, windows).captures_by_predictor[predictor].add(index)

    def request_evidence(self, index: int, signal: Signal) -> None:
        """Keep the analysis of the capture's candidate windows. Call it after adding its models, on the CPU."""
        frontend = OrderFrontend()
        windows = list_windows(frontend, signal)
        candidates = select_candidate_windows(len(windows))
        work = self._work[frontend]
        if work.capture_indices[-1:] != [index]:
            windows, candidates = [windows[i] for i in candidates], list(range(len(candidates)))
            self._add_windows(frontend, index, windows)
        self._evidence_windows.update(len(work.windows) - len(windows) + i for i in candidates)

    def run_models(self) -> None:
        for frontend, work in self._work.items():
            capture_indices = np.array(work.capture_indices)
            for encoded in frontend.encode_windows(self._backend, work.windows):
                row_captures = capture_indices[encoded.indices]
                for predictor, captures in work.captures_by_predictor.items():
                    self._run_predictor(
                        predictor,
                        encoded,
                        row_captures,
                        None if len(captures) == work.capture_count else captures,
                    )
                if encoded.shaft_rpm is not None:
                    self._shaft_rpm.append((row_captures, encoded.shaft_rpm))
                    self._keep_analyses(work, encoded)

    def collect_diagnoses(self) -> Iterator[tuple[Predictor, Iterator[tuple[int, Diagnosis]]]]:
        """Yield each predictor with its diagnoses by capture index."""
        for predictor, batches in self._scores.items():
            indices, scores = _average_by_capture(*self._download_rows(batches))
            yield predictor, zip(indices, predictor.build_diagnoses(scores), strict=True)

    def collect_shaft_rpm(self) -> dict[int, float]:
        """Return the mean estimated speed by capture index, over the windows in which it was detected."""
        if not self._shaft_rpm:
            return {}
        row_captures, rpm = self._download_rows(self._shaft_rpm)
        estimates = defaultdict(list)
        for index, value in zip(row_captures.tolist(), rpm.tolist(), strict=True):
            if not math.isnan(value):
                estimates[index].append(value)
        return {index: sum(values) / len(values) for index, values in estimates.items()}

    def _add_windows(self, frontend: Frontend, index: int, windows: Sequence[Window]) -> _FrontendWork:
        work = self._work[frontend]
        if not work.capture_indices or work.capture_indices[-1] != index:
            work.windows += windows
            work.capture_indices += [index] * len(windows)
            work.capture_count += 1
        return work

    def _run_predictor(
        self,
        predictor: Predictor,
        encoded: EncodedWindows,
        row_captures: Int64Array,
        captures: set[int] | None,
    ) -> None:
        inputs = [encoded.inputs, encoded.novelty_features]
        if captures is not None:
            if not len(rows := np.flatnonzero([owner in captures for owner in row_captures.tolist()])):
                return
            row_captures, inputs = (
                row_captures[rows],
                [self._backend.select_rows(array, rows) for array in inputs],
            )
        scores = self._backend.run_stage(predictor.score_windows, None, *inputs, owner=predictor)
        self._scores[predictor].append((row_captures, scores))

    def _keep_analyses(self, work: _FrontendWork, encoded: EncodedWindows) -> None:
        for row, window_index in enumerate(encoded.indices.tolist() if self._evidence_windows else ()):
            if window_index in self._evidence_windows:
                analysis = WindowAnalysis(
                    cast(OrderAnalysis, encoded.analysis), row, work.windows[window_index]
                )
                self.window_analyses[work.capture_indices[window_index]].append(analysis)

    def _download_rows(self, batches: _Rows) -> tuple[Int64Array, Array]:
        if len(batches) == 1:
            return batches[0][0], self._backend.to_numpy(batches[0][1])
        row_captures, arrays = zip(*batches, strict=True)
        return np.concatenate(row_captures), np.concatenate(
            [self._backend.to_numpy(array) for array in arrays]
        )


def predict_signals(predictor: Predictor, signals: Sequence[Signal]) -> list[Diagnosis]:
    """Run the model stages alone on the CPU, without the signal quality checks."""
    batch, frontend = ModelBatch(CPU_BACKEND), predictor.frontend
    for index, signal in enumerate(signals):
        batch.add_capture(index, predictor, list_windows(frontend, frontend.preprocess_signal(signal)))
    batch.run_models()
    diagnoses = dict(chain.from_iterable(pairs for _, pairs in batch.collect_diagnoses()))
    return [diagnoses[index] for index in range(len(signals))]


def _average_by_capture(row_captures: Int64Array, values: Array) -> tuple[list[int], Float64Array]:
    """Average the rows of each capture, which are adjacent because its windows have one shape."""
    indices = row_captures.tolist()
    if len(set(indices)) == len(indices):
        return indices, values
    starts = np.flatnonzero(np.diff(row_captures, prepend=-1))
    counts = np.diff(starts, append=len(row_captures))
    return row_captures[starts].tolist(), np.add.reduceat(values, starts, dtype=np.float64) / counts[:, None]
