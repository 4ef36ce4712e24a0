"""This replica's counters and histograms. `redis_collector` adds the metrics of the state stored in Redis."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from rotorwatch.models.condition.quality import SignalState
from rotorwatch.models.inference.pipeline import InferenceResult
from rotorwatch.service.store.versions import ModelRecord

MAX_CLASS_SERIES = 2_000
OTHER_CLASSES_LABEL = "(other)"

_DURATION_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_BATCH_SIZE_BUCKETS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_CONFIDENCE_BUCKETS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)


class Metrics:
    def __init__(self, device: str) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        device_info = Gauge(
            "rotorwatch_device_info", "The inference device.", ["device"], registry=self.registry
        )
        device_info.labels(device).set(1)
        self._requests = self._create_counter("requests", "HTTP requests.", "route", "method", "status")
        self._latency = self._create_histogram(
            "request_duration_seconds", "HTTP request latency.", _DURATION_BUCKETS, "route"
        )
        self._batch_sizes = self._create_histogram(
            "batch_size", "Captures per inference batch.", _BATCH_SIZE_BUCKETS
        )
        self._signals = self._create_counter("signals", "Captures by signal state.", "signal")
        self._diagnoses = self._create_counter("diagnoses", "Diagnoses by class.", "model", "label")
        self._novel_diagnoses = self._create_counter("unfamiliar", "Diagnoses flagged as anomalous.", "model")
        self._confidence = self._create_histogram(
            "confidence", "Confidence of diagnoses.", _CONFIDENCE_BUCKETS, "model"
        )
        self._swaps = self._create_counter("swaps", "Active version changes seen by this replica.", "model")
        self._stream_captures = self._create_counter(
            "stream_captures", "Stream captures processed by this replica.", "outcome"
        )
        self._stream_lag = self._create_histogram(
            "stream_lag_seconds",
            "Time from enqueuing a batch's oldest capture to publishing its results.",
            _DURATION_BUCKETS,
        )
        # Cache the series: a lookup by labels costs several times as much as an increment.
        self._series_by_request: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}
        self._counter_by_signal_state = {
            state: self._signals.labels(state) for state in get_args(SignalState)
        }
        self._counter_by_class: dict[tuple[str, str], Counter] = {}
        self._confidence_by_model: dict[str, Histogram] = {}
        self._create_request_series("/diagnose", "POST", 200)
        self.record_stream_batch(0, 0, None)

    def record_request(self, route: str, method: str, status: int, duration_seconds: float) -> None:
        series_key = (route, method, status)
        counter, latency = self._series_by_request.get(series_key) or self._create_request_series(*series_key)
        counter.inc()
        latency.observe(duration_seconds)

    def record_batch(self, results: Sequence[InferenceResult]) -> None:
        self._batch_sizes.observe(len(results))
        counts: dict[Counter, int] = defaultdict(int)  # each `inc` takes a lock
        for result in results:
            counts[self._counter_by_signal_state[result.quality.state]] += 1
            for model, diagnosis in result.diagnoses.items():
                confidence_histogram = self._confidence_by_model.get(model)
                if diagnosis is None or confidence_histogram is None:
                    continue
                class_counter = self._counter_by_class.get((model, diagnosis.label))
                counts[class_counter or self._counter_by_class[model, OTHER_CLASSES_LABEL]] += 1
                if diagnosis.confidence is not None:
                    confidence_histogram.observe(diagnosis.confidence)
                if diagnosis.is_novel:
                    self._novel_diagnoses.labels(model).inc()
        for series, count in counts.items():
            series.inc(count)

    def record_stream_batch(self, capture_count: int, rejected_count: int, lag_seconds: float | None) -> None:
        self._stream_captures.labels("answered").inc(capture_count - rejected_count)
        self._stream_captures.labels("dead_letter").inc(rejected_count)
        if lag_seconds is not None:
            self._stream_lag.observe(max(0.0, lag_seconds))

    def record_swaps(self, records: Mapping[str, ModelRecord], swapped_names: Collection[str]) -> None:
        """Count the swaps, initialize each model's and class's series at zero, and remove those of deleted ones."""
        for model in self._confidence_by_model.keys() - records.keys():
            for family in (self._novel_diagnoses, self._confidence, self._swaps):
                with suppress(KeyError):
                    family.remove(model)
        self._confidence_by_model = {model: self._confidence.labels(model) for model in records}
        for model in records:
            self._novel_diagnoses.labels(model)
            self._swaps.labels(model).inc(model in swapped_names)
        expected_series = {
            *list_class_series(records.values()),
            *((model, OTHER_CLASSES_LABEL) for model in records),
        }
        for series in self._counter_by_class.keys() - expected_series:
            self._diagnoses.remove(*series)
        self._counter_by_class = {series: self._diagnoses.labels(*series) for series in expected_series}

    def _create_request_series(self, route: str, method: str, status: int) -> tuple[Counter, Histogram]:
        series = self._requests.labels(route, method, status), self._latency.labels(route)
        self._series_by_request[route, method, status] = series
        return series

    def _create_counter(self, name: str, help_text: str, *label_names: str) -> Counter:
        return Counter(f"rotorwatch_{name}", help_text, label_names, registry=self.registry)

    def _create_histogram(
        self, name: str, help_text: str, buckets: Sequence[float], *label_names: str
    ) -> Histogram:
        return Histogram(
            f"rotorwatch_{name}", help_text, label_names, buckets=buckets, registry=self.registry
        )


def list_class_series(records: Iterable[ModelRecord]) -> list[tuple[str, str]]:
    """Return the (model, class) pairs that get their own series, capped to bound the label cardinality."""
    pairs = [(record.name, label) for record in records for label in record.get_version(None).classes]
    return pairs[:MAX_CLASS_SERIES]
