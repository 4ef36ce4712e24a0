"""Metrics of the state stored in Redis, read at each scrape. Every replica reports the same values."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from rotorwatch.service.alarms.sensor_transitions import has_sensor_timed_out
from rotorwatch.service.alarms.state import ALARM_LEVELS, SensorState
from rotorwatch.service.observability.metrics import list_class_series
from rotorwatch.service.store.versions import ModelRecord
from rotorwatch.streams.contract.jobs import Job
from rotorwatch.streams.redis.consumer import Backlog

GaugeSamples = Iterable[tuple[Sequence[str], float | None]]
GaugeDefinition = tuple[str, str, Callable[..., float | None]]


@dataclass(frozen=True)
class RedisSnapshot:
    backlog: Backlog
    outcome_counts: Mapping[str, int]
    jobs: Sequence[Job]
    states: Mapping[str, SensorState]


@dataclass(frozen=True)
class RedisStateCollector:
    """A Prometheus collector. `snapshot` is None while Redis is unavailable."""

    components: Mapping[str, bool]
    records: Mapping[str, ModelRecord]
    snapshot: RedisSnapshot | None

    def collect(self) -> Iterator[Metric]:
        component_samples = (([name], float(is_up)) for name, is_up in self.components.items())
        yield _build_gauge(
            "component_up", "1 if the component of this replica is healthy.", ["component"], component_samples
        )
        yield from _collect_model_metrics(self.records)
        if self.snapshot is not None:
            yield from _collect_stream_metrics(self.snapshot.backlog)
            yield from _collect_update_metrics(self.snapshot.outcome_counts, self.snapshot.jobs)
            yield from _collect_sensor_metrics(self.snapshot.states)


def _collect_model_metrics(records: Mapping[str, ModelRecord]) -> Iterator[Metric]:
    active_versions = {name: record.get_version(None) for name, record in records.items()}
    definitions: tuple[GaugeDefinition, ...] = (
        ("active_version", "Number of the active model version.", lambda version: version.version),
        ("exemplars", "Exemplar count of the active version.", lambda version: version.exemplars),
        (
            "exemplar_budget",
            "Maximum exemplar count of the active version.",
            lambda version: version.spec.budget,
        ),
        (
            "validation_windows",
            "Validation window count of the active version.",
            lambda version: version.validation,
        ),
        (
            "state_bytes",
            "Size of the active version's weights or statistics.",
            lambda version: version.state_bytes,
        ),
    )
    for name, help_text, get_value in definitions:
        yield _build_gauge(
            name,
            help_text,
            ["model"],
            (([model], get_value(version)) for model, version in active_versions.items()),
        )
    recalls = (
        (pair, active_versions[pair[0]].recall.get(pair[1])) for pair in list_class_series(records.values())
    )
    samples = ((pair, recall.after) for pair, recall in recalls if recall)
    yield _build_gauge(
        "class_recall", "Recall of the active version on its validation set.", ["model", "label"], samples
    )


def _collect_stream_metrics(backlog: Backlog) -> Iterator[Metric]:
    yield _build_gauge(
        "stream_backlog", "Captures in the stream that have no result yet.", [], [([], backlog.capture_count)]
    )
    yield _build_gauge(
        "stream_oldest_timestamp_seconds",
        "Enqueue time of the oldest capture in the backlog.",
        [],
        [([], backlog.oldest_enqueue_time)],
    )
    yield CounterMetricFamily(
        "rotorwatch_stream_lost", "Captures trimmed from the stream before processing.", backlog.lost_count
    )


def _collect_update_metrics(outcome_counts: Mapping[str, int], jobs: Sequence[Job]) -> Iterator[Metric]:
    update_counter = CounterMetricFamily("rotorwatch_updates", "Finished update jobs.", labels=["outcome"])
    for outcome, count in outcome_counts.items():
        update_counter.add_metric([outcome], count)
    yield update_counter
    unfinished_samples = (
        ([state], sum(job.state == state for job in jobs)) for state in ("queued", "running")
    )
    yield _build_gauge("jobs", "Update jobs that have not finished.", ["state"], unfinished_samples)
    last_durations = {
        job.model: job.finished - job.started for job in reversed(jobs) if job.finished and job.started
    }
    samples = (([model], duration_seconds) for model, duration_seconds in last_durations.items())
    yield _build_gauge(
        "update_duration_seconds", "Duration of the last job of a recently updated model.", ["model"], samples
    )


def _collect_sensor_metrics(states: Mapping[str, SensorState]) -> Iterator[Metric]:
    now = time.time()
    reporting_sensors = [
        (sensor_id, state, state.latest_point) for sensor_id, state in states.items() if state.latest_point
    ]
    definitions: tuple[GaugeDefinition, ...] = (
        (
            "alarm_level",
            "Alarm level: 0 normal, 1 watch, 2 alarm, 3 danger.",
            lambda state, point: ALARM_LEVELS.index(state.alarm_state.level),
        ),
        (
            "acknowledged",
            "1 if the current alarm level is acknowledged.",
            lambda state, point: state.alarm_state.acknowledged,
        ),
        (
            "silent",
            "1 if the sensor's captures have stopped arriving.",
            lambda state, point: has_sensor_timed_out(state, now),
        ),
        (
            "last_seen_timestamp_seconds",
            "Arrival time of the sensor's latest capture.",
            lambda state, point: state.last_arrival_time,
        ),
        (
            "unfamiliar",
            "1 if the latest capture was flagged as anomalous.",
            lambda state, point: any(diagnosis.unfamiliar for diagnosis in point.diagnoses.values()),
        ),
        (
            "rms",
            "Maximum channel RMS of the latest capture, in its unit.",
            lambda state, point: max(point.condition.rms),
        ),
        (
            "crest_factor",
            "Crest factor (peak / RMS) of the latest capture.",
            lambda state, point: point.condition.crest,
        ),
        (
            "kurtosis",
            "Kurtosis of the latest capture (3 for Gaussian noise).",
            lambda state, point: point.condition.kurtosis,
        ),
        (
            "velocity_meters_per_second",
            "Velocity RMS of the latest capture.",
            lambda state, point: point.condition.velocity and point.condition.velocity / 1e3,
        ),
    )
    for name, help_text, get_value in definitions:
        samples = (([sensor_id], get_value(state, point)) for sensor_id, state, point in reporting_sensors)
        yield _build_gauge(f"sensor_{name}", help_text, ["sensor"], samples)
    signal_samples = (([sensor_id, point.signal], 1.0) for sensor_id, _, point in reporting_sensors)
    yield _build_gauge(
        "sensor_signal", "1 for the signal state of the latest capture.", ["sensor", "signal"], signal_samples
    )


def _build_gauge(name: str, help_text: str, label_names: Sequence[str], samples: GaugeSamples) -> Metric:
    family = GaugeMetricFamily(f"rotorwatch_{name}", help_text, labels=label_names)
    for label_values, value in samples:
        if value is not None:
            family.add_metric(label_values, float(value))
    return family
