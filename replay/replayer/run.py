"""Run one replay: register its sensors, send its captures, submit its updates and score the responses."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial

import redis

from rotorwatch.replay.replayer.clock import UNTHROTTLED, ReplayClock
from rotorwatch.replay.replayer.scores import ClassificationScore, ScoreTracker
from rotorwatch.replay.replayer.sender import CaptureSender, ResponseCallback
from rotorwatch.replay.replayer.timeline import (
    BearingReplacement,
    ScheduledCapture,
    ScheduledUpdate,
    Timeline,
)
from rotorwatch.streams.contract.client import ApiError, Client


@dataclass(frozen=True)
class TargetModel:
    """The model to score, and to train if the timeline has updates. `overrides` are /update request fields."""

    name: str
    exists: bool
    overrides: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class UpdateSummary:
    """`detail` is the reason a version was not promoted. `seconds` includes upload and queue time."""

    label: str
    recordings: int
    version: int
    promoted: bool
    detail: str | None
    seconds: float


@dataclass(frozen=True)
class ReplaySummary:
    """The `--json` output. docs/replaying.md describes each field."""

    source: str
    model: str
    finished: bool
    sensors: int
    seconds: float
    late_seconds: float
    sent: int
    before_model: int
    answered: int
    refused: int
    lost: int
    reasons: dict[str, int]
    unscored: dict[str, int]
    unfamiliar: int
    alarms: dict[str, str]
    updates: list[UpdateSummary]
    live: ClassificationScore | None
    held_out: ClassificationScore | None


class ReplayRunner:
    """At a finite `speed`, captures continue during an update. Unthrottled, they wait, so results are reproducible.

    `on_poll` is called many times per second, on the thread that calls `run`.
    """

    def __init__(
        self,
        timeline: Timeline,
        target: TargetModel,
        client: Client,
        redis_client: redis.Redis,
        speed: float = 1.0,
        on_poll: Callable[["ReplayRunner"], None] = lambda _: None,
    ) -> None:
        self.timeline, self._target, self._client = timeline, target, client
        self.sender = CaptureSender(
            redis_client, ReplayClock(speed, timeline.duration_seconds), partial(on_poll, self)
        )
        self.score_tracker = ScoreTracker(target.name)
        self.updates: list[UpdateSummary] = []
        self.training_label: str | None = None
        self._has_model, self._is_finished = target.exists, False
        self._pending_update: Future[UpdateSummary] | None = None
        self._start_time = time.monotonic()

    def run(self) -> None:
        for sensor in self.timeline.metadata_by_sensor:
            self._client.delete_sensor(sensor)
        self._register_sensors()
        self.sender.clock.resume_at(0.0)
        update_executor = ThreadPoolExecutor(1)
        try:
            for step in self.timeline.steps:
                if isinstance(step, ScheduledCapture):
                    self._send_capture(step)
                    continue
                # Earlier captures must be diagnosed before the model is updated or the sensor is reset.
                self.sender.wait_for_responses()
                if isinstance(step, BearingReplacement):
                    self._client.reset_sensor(step.sensor)
                else:
                    self._wait_for_update()
                    self.training_label = step.label
                    self._pending_update = update_executor.submit(self._run_update, step)
            self._wait_for_update()
            self.sender.wait_for_responses()
            self._is_finished = True
        finally:
            update_executor.shutdown(wait=False)

    def build_summary(self) -> ReplaySummary:
        score_tracker = self.score_tracker
        return ReplaySummary(
            source=self.timeline.title,
            model=self._target.name,
            finished=self._is_finished,
            sensors=len(self.timeline.metadata_by_sensor),
            seconds=time.monotonic() - self._start_time,
            late_seconds=self.sender.max_lag_seconds,
            sent=self.sender.sent_count,
            before_model=score_tracker.before_model_count,
            answered=score_tracker.diagnosed_count,
            refused=score_tracker.rejected_count,
            lost=score_tracker.lost_count,
            reasons=dict(score_tracker.rejection_counts),
            unscored=dict(score_tracker.unscored_counts),
            unfamiliar=score_tracker.novel_count,
            alarms=score_tracker.alarm_levels,
            updates=self.updates,
            live=score_tracker.live_score,
            held_out=score_tracker.held_out_score,
        )

    def _send_capture(self, scheduled_capture: ScheduledCapture) -> None:
        clock = self.sender.clock
        if self._pending_update and (
            self._pending_update.done() or scheduled_capture.is_held_out or clock.speed == UNTHROTTLED
        ):
            is_paused = not self._pending_update.done()
            self._wait_for_update()
            if is_paused:
                clock.resume_at(scheduled_capture.offset_seconds)
        on_response: ResponseCallback = self.score_tracker.record_response_before_model
        if self._has_model:
            on_response = partial(
                self.score_tracker.record_response, scheduled_capture.label, scheduled_capture.is_held_out
            )
        self.sender.send_capture(scheduled_capture.offset_seconds, scheduled_capture.capture, on_response)

    def _register_sensors(self) -> None:
        models = [self._target.name] if self._has_model else []
        for sensor, metadata in self.timeline.metadata_by_sensor.items():
            sensor_fields = {
                "rpm": metadata.rpm,
                "bearing": metadata.bearing,
                "unit": metadata.unit,
                "models": models,
            }
            self._client.register_sensor(sensor, sensor_fields)

    def _run_update(self, scheduled_update: ScheduledUpdate) -> UpdateSummary:
        start_time, overrides = time.monotonic(), self._target.overrides
        if not self._has_model:
            overrides = {**overrides, "sample_rate": self.timeline.min_sample_rate}
        recordings = [(scheduled_update.label, recording) for recording in scheduled_update.recordings]
        job = self._client.update_model(self._target.name, recordings, overrides)
        if job.state != "done" or job.version is None:
            raise ApiError(f"Training on {scheduled_update.label!r} failed. {job.detail}", None)
        duration_seconds = time.monotonic() - start_time
        return UpdateSummary(
            scheduled_update.label,
            len(scheduled_update.recordings),
            job.version,
            bool(job.promoted),
            job.detail,
            duration_seconds,
        )

    def _wait_for_update(self) -> None:
        if self._pending_update is None:
            return
        while wait([self._pending_update], timeout=0.05).not_done:
            self.sender.poll_responses()
        future, self._pending_update, self.training_label = self._pending_update, None, None
        self.updates.append(future.result())
        if not self._has_model:
            self.sender.wait_for_responses()
            self._has_model = True
            self._register_sensors()
