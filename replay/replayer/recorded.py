"""Timelines of recordings: chronological, or class-incremental as in the papers' protocols."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, cycle, islice, pairwise
from operator import attrgetter

import msgspec
import numpy as np

from rotorwatch.replay.datasets.dataset_file import DatasetError, DatasetFile, WarningCallback
from rotorwatch.replay.datasets.discovery import RecordingSource, Segment
from rotorwatch.replay.datasets.stages import STAGES
from rotorwatch.replay.replayer.timeline import (
    BearingReplacement,
    ScheduledCapture,
    ScheduledUpdate,
    Timeline,
    TimelineStep,
    build_sensor_name,
)
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata

_TRAINING_FRACTION, _HELD_OUT_FRACTION = 0.6, 0.2
_MIN_FILES_FOR_FILE_SPLIT = 3
_MAX_UPDATE_FILES, _MAX_UPDATE_BYTES = 500, 128 << 20


@dataclass(frozen=True)
class PlaybackOptions:
    """Files are split into captures of about `capture_seconds`.

    If `sensor_count` exceeds the number of groups, the additional sensors replay the same groups.
    """

    capture_seconds: float | None = None
    sensor_count: int | None = None


@dataclass(frozen=True)
class _ScheduledSegment:
    offset_seconds: float
    sensor: str
    segment: Segment


@dataclass(frozen=True)
class _Phase:
    """One capture schedule per sensor, and the timeline offset at which the phase ends."""

    sensor_schedules: list[list[_ScheduledSegment]]
    end_seconds: float


def build_chronological_timeline(
    source: RecordingSource, playback_options: PlaybackOptions, repeat_forever: bool = False
) -> Timeline:
    """Replay all sensors concurrently, each with its files in chronological order."""
    group_by_sensor = _assign_sensors(source, playback_options)
    phase = _schedule_phase(source.segments, group_by_sensor, playback_options, 0.0)

    def generate_repeated_steps() -> Iterator[TimelineStep]:
        for repetition_index in count():
            yield from _generate_scheduled_captures(phase, delay_seconds=repetition_index * phase.end_seconds)
            if source.has_stage_labels:
                yield from (BearingReplacement(sensor) for sensor in group_by_sensor)

    if repeat_forever:
        timeline = _build_timeline(source, generate_repeated_steps(), [phase])
        return replace(timeline, capture_count=None, duration_seconds=None)
    return _build_timeline(source, _generate_scheduled_captures(phase), [phase])


def build_class_incremental_timeline(
    source: RecordingSource, playback_options: PlaybackOptions, warn: WarningCallback
) -> Timeline:
    """For each label, send the first 60%, train on it, and send the next 20%.

    The last 20% of every label is held out, and sent after the last update.
    """
    group_by_sensor = _assign_sensors(source, playback_options)
    selected_segments = [
        segment for segment in source.segments if segment.dataset_file.group in group_by_sensor.values()
    ]
    series_by_label: dict[str, dict[tuple[str, str], list[Segment]]] = defaultdict(lambda: defaultdict(list))
    for segment in selected_segments:
        dataset_file = segment.dataset_file
        if dataset_file.label is None:
            raise DatasetError(
                f"{dataset_file.path} has no label. Move it to a subdirectory named after its class."
            )
        series_by_label[dataset_file.label][dataset_file.group, dataset_file.condition].append(segment)
    phases: list[_Phase] = []

    def add_phase(segments: list[Segment]) -> _Phase:
        start_seconds = phases[-1].end_seconds if phases else 0.0
        phases.append(_schedule_phase(segments, group_by_sensor, playback_options, start_seconds))
        return phases[-1]

    label_phases, held_out_segments = [], []
    for label in sorted(series_by_label, key=STAGES.index) if source.has_stage_labels else series_by_label:
        training_segments, live_test_segments, final_test_segments = (
            [*chain(*split_segments)]
            for split_segments in zip(*map(_split_series, series_by_label[label].values()), strict=True)
        )
        training_phase = add_phase(training_segments)
        update_segments = _limit_update_size(training_segments, warn)
        label_phases.append((training_phase, label, update_segments, add_phase(live_test_segments)))
        held_out_segments += final_test_segments
    test_phase = add_phase(held_out_segments)
    sensor_by_group = {group: sensor for sensor, group in reversed(group_by_sensor.items())}

    def load_recording(segment: Segment) -> Capture:
        sensor = sensor_by_group[segment.dataset_file.group]
        return _slice_capture(segment.dataset_file.load_capture(), segment, sensor)

    def generate_steps() -> Iterator[TimelineStep]:
        for training_phase, label, update_segments, live_test_phase in label_phases:
            yield from _generate_scheduled_captures(training_phase)
            yield ScheduledUpdate(label, [load_recording(segment) for segment in update_segments])
            yield from _generate_scheduled_captures(live_test_phase)
        yield from _generate_scheduled_captures(test_phase, is_held_out=True)

    return _build_timeline(source, generate_steps(), phases)


def _build_timeline(
    source: RecordingSource, steps: Iterable[TimelineStep], phases: Sequence[_Phase]
) -> Timeline:
    capture_count = sum(
        len(sensor_schedule) for phase in phases for sensor_schedule in phase.sensor_schedules
    )
    min_sample_rate = min(segment.metadata.sample_rate for segment in source.segments)
    metadata_by_sensor: dict[str, CaptureMetadata] = {}
    for phase in phases:
        metadata_by_sensor = {
            sensor_schedule[0].sensor: sensor_schedule[0].segment.metadata
            for sensor_schedule in phase.sensor_schedules
        } | metadata_by_sensor
    return Timeline(
        source.title,
        metadata_by_sensor,
        steps,
        capture_count,
        phases[-1].end_seconds,
        min_sample_rate,
        source.has_stage_labels,
    )


def _assign_sensors(source: RecordingSource, playback_options: PlaybackOptions) -> dict[str, str]:
    """Map each sensor name to the group that it replays."""
    groups = list(dict.fromkeys(segment.dataset_file.group for segment in source.segments))
    group_by_sensor: dict[str, str] = {}
    for group in islice(cycle(groups), playback_options.sensor_count or len(groups)):
        name = build_sensor_name(group)
        group_by_sensor[f"{name}~{len(group_by_sensor)}" if name in group_by_sensor else name] = group
    return group_by_sensor


def _split_series(files: list[Segment]) -> tuple[list[Segment], list[Segment], list[Segment]]:
    """Split chronologically into training, live test and held-out segments.

    With fewer than `_MIN_FILES_FOR_FILE_SPLIT` files, split each file instead of the list.
    """
    if len(files) >= _MIN_FILES_FOR_FILE_SPLIT:
        training_end = round(_TRAINING_FRACTION * len(files))
        held_out_start = len(files) - max(1, round(_HELD_OUT_FRACTION * len(files)))
        return files[:training_end], files[training_end:held_out_start], files[held_out_start:]
    training_segments, live_test_segments, final_test_segments = (
        [
            replace(file, start=int(start_fraction * file.stop), stop=int(stop_fraction * file.stop))
            for file in files
        ]
        for start_fraction, stop_fraction in pairwise((0, _TRAINING_FRACTION, 1 - _HELD_OUT_FRACTION, 1))
    )
    return training_segments, live_test_segments, final_test_segments


def _limit_update_size(segments: list[Segment], warn: WarningCallback) -> list[Segment]:
    """Subsample `segments` evenly over time, to fit the file and byte limits of one update."""
    total_bytes = sum(
        4 * (segment.metadata.channels or 1) * (segment.stop - segment.start) for segment in segments
    )
    max_segment_count = max(
        1, min(len(segments), _MAX_UPDATE_FILES, len(segments) * _MAX_UPDATE_BYTES // max(1, total_bytes))
    )
    if max_segment_count < len(segments):
        warn(
            f"Training on {max_segment_count} of the {len(segments)} files of {segments[0].dataset_file.label}, "
            "to fit the size limit of one update."
        )
    indices = np.linspace(0, len(segments) - 1, max_segment_count).round().astype(int)
    return [segments[index] for index in indices]


def _schedule_phase(
    segments: list[Segment],
    group_by_sensor: dict[str, str],
    playback_options: PlaybackOptions,
    start_seconds: float,
) -> _Phase:
    """Schedule `segments`, staggering the sensors over one capture duration: real sensors are not synchronized."""
    segments_by_group = defaultdict(list)
    for segment in segments:
        segments_by_group[segment.dataset_file.group].append(segment)
    segments_by_sensor = {
        sensor: segments_by_group[group]
        for sensor, group in group_by_sensor.items()
        if group in segments_by_group
    }
    sensor_schedules, end_seconds = [], start_seconds
    for sensor_index, (sensor, files) in enumerate(segments_by_sensor.items()):
        first_capture = _split_into_captures(files[0], playback_options.capture_seconds)[0]
        stagger_fraction = sensor_index / len(segments_by_sensor)
        offset_seconds = start_seconds + stagger_fraction * first_capture.duration_seconds
        sensor_schedule = []
        for file, next_file in zip(files, [*files[1:], None], strict=True):
            for capture_segment in _split_into_captures(file, playback_options.capture_seconds):
                file_offset_seconds = (capture_segment.start - file.start) / file.metadata.sample_rate
                sensor_schedule.append(
                    _ScheduledSegment(offset_seconds + file_offset_seconds, sensor, capture_segment)
                )
            offset_seconds += _compute_file_interval(file, next_file)
        sensor_schedules.append(sensor_schedule)
        end_seconds = max(end_seconds, offset_seconds)
    return _Phase(sensor_schedules, end_seconds)


def _compute_file_interval(file: Segment, next_file: Segment | None) -> float:
    """Return the seconds until `next_file`. Snapshots of a run keep their spacing; other files are contiguous."""
    if (
        next_file is None
        or file.dataset_file.start_seconds is None
        or next_file.dataset_file.start_seconds is None
    ):
        return file.duration_seconds
    return max(file.duration_seconds, next_file.dataset_file.start_seconds - file.dataset_file.start_seconds)


def _split_into_captures(file: Segment, capture_seconds: float | None) -> list[Segment]:
    """Split all of `file` into equal captures of at least `capture_seconds`. By default, keep a snapshot whole."""
    if capture_seconds is None and file.dataset_file.start_seconds is not None:
        return [file]
    min_sample_count = max(1, round((capture_seconds or 1.0) * file.metadata.sample_rate))
    capture_count = max(1, (file.stop - file.start) // min_sample_count)
    boundaries = np.linspace(file.start, file.stop, capture_count + 1).astype(int).tolist()
    return [replace(file, start=start, stop=stop) for start, stop in pairwise(boundaries)]


def _generate_scheduled_captures(
    phase: _Phase, delay_seconds: float = 0.0, is_held_out: bool = False
) -> Iterator[ScheduledCapture]:
    """Yield captures in time order, caching only the current file of each group."""
    file_cache: dict[str, tuple[DatasetFile, Capture]] = {}
    for scheduled in heapq.merge(*phase.sensor_schedules, key=attrgetter("offset_seconds")):
        dataset_file = scheduled.segment.dataset_file
        if dataset_file.group not in file_cache or file_cache[dataset_file.group][0] is not dataset_file:
            file_cache[dataset_file.group] = dataset_file, dataset_file.load_capture()
        capture = _slice_capture(file_cache[dataset_file.group][1], scheduled.segment, scheduled.sensor)
        yield ScheduledCapture(
            scheduled.offset_seconds + delay_seconds, capture, dataset_file.label, is_held_out
        )


def _slice_capture(file_capture: Capture, segment: Segment, sensor: str) -> Capture:
    return Capture(
        msgspec.structs.replace(file_capture.metadata, sensor=sensor),
        file_capture.samples[:, segment.start : segment.stop],
    )
