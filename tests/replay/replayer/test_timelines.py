from itertools import islice

import numpy as np
import pytest

from rotorwatch.replay.datasets.dataset_file import DatasetError
from rotorwatch.replay.datasets.discovery import open_source
from rotorwatch.replay.replayer.recorded import (
    PlaybackOptions,
    build_chronological_timeline,
    build_class_incremental_timeline,
)
from rotorwatch.replay.replayer.simulated import SimulationOptions, build_simulated_timeline
from rotorwatch.replay.replayer.timeline import (
    BearingReplacement,
    ScheduledCapture,
    ScheduledUpdate,
    insert_updates,
)
from rotorwatch.streams.files.read_options import ReadOptions
from tests.support import files
from tests.support.files import build_mat_file, generate_noise


def create_source(directory, contents, warn=print):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            np.save(directory / name, content)
        else:
            (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_source(directory, ReadOptions(sample_rate=1000), ("healthy",), warn)


def concatenate_samples(captures):
    return np.concatenate([capture.samples for capture in captures], axis=1)


def test_recorded_timeline_interleaves_sensors_and_includes_all_samples(tmp_path):
    a, b = generate_noise(2500, seed=1), generate_noise(2000, seed=2)
    source = create_source(tmp_path, {"ok/a/1.npy": a, "bad/b/1.npy": b})
    timeline = build_chronological_timeline(source, PlaybackOptions(sensor_count=4))
    steps = list(timeline.steps)
    assert len(steps) == timeline.capture_count == 8
    offsets = [step.offset_seconds for step in steps]
    assert offsets == sorted(offsets)
    for sensor, samples, label in (("replay-a", a, "ok"), ("replay-b", b, "bad"), ("replay-a~2", a, "ok")):
        sensor_steps = [step for step in steps if step.capture.metadata.sensor == sensor]
        np.testing.assert_allclose(
            concatenate_samples(step.capture for step in sensor_steps), samples, rtol=1e-6
        )
        assert sensor_steps[1].offset_seconds - sensor_steps[0].offset_seconds == samples.size / 2000
        assert {step.label for step in sensor_steps} == {label}


def test_recorded_timeline_preserves_offsets_and_replaces_bearing_on_repeat(tmp_path):
    run_files = {
        f"Bearing1_1/{minute}.csv": files.build_xjtu_file(generate_noise(channels=2)) for minute in (1, 2, 10)
    }
    source = create_source(tmp_path, run_files)
    timeline = build_chronological_timeline(source, PlaybackOptions(), repeat_forever=True)
    steps = list(islice(timeline.steps, 5))
    assert [step.offset_seconds for step in steps[:3]] == [0, 60, 540]
    assert steps[3] == BearingReplacement("replay-Bearing1_1")
    assert steps[4].offset_seconds > 540


@pytest.mark.parametrize("file_count", [1, 5])
def test_incremental_timeline_sends_training_data_first_and_never_tests_it(tmp_path, file_count):
    samples_by_label = {
        "a": generate_noise(10_000, seed=1).astype("f4"),
        "b": generate_noise(10_000, seed=2).astype("f4"),
    }
    contents = {
        f"{label}/{number}.npy": part
        for label, samples in samples_by_label.items()
        for number, part in enumerate(np.split(samples, file_count, axis=1))
    }
    source = create_source(tmp_path, contents)
    steps = list(build_class_incremental_timeline(source, PlaybackOptions(), print).steps)
    updates = [step for step in steps if isinstance(step, ScheduledUpdate)]
    assert [update.label for update in updates] == ["a", "b"]
    for update in updates:
        samples, update_index = samples_by_label[update.label], steps.index(update)
        sent_captures = [
            step.capture
            for step in steps[:update_index]
            if isinstance(step, ScheduledCapture) and step.label == update.label
        ]
        test_captures = [
            step.capture for step in steps[-4:] if step.is_held_out and step.label == update.label
        ]
        np.testing.assert_array_equal(concatenate_samples(update.recordings), samples[:, :6000])
        np.testing.assert_array_equal(concatenate_samples(sent_captures), samples[:, :6000])
        np.testing.assert_array_equal(concatenate_samples(test_captures), samples[:, 8000:])


def test_incremental_timeline_unlabeled_source_raises(tmp_path):
    with pytest.raises(DatasetError, match="no label"):
        build_class_incremental_timeline(
            create_source(tmp_path, {"a.npy": generate_noise()}), PlaybackOptions(), print
        )


def test_update_is_scheduled_once_per_label_after_its_captures():
    scheduled_captures = [ScheduledCapture(index, index, label) for index, label in enumerate("aabaac")]
    steps = list(insert_updates(scheduled_captures, captures_per_update=3))
    updates = [
        (index, step.label, step.recordings)
        for index, step in enumerate(steps)
        if isinstance(step, ScheduledUpdate)
    ]
    assert updates == [(4, "a", [0, 1, 3]), (7, "b", [2]), (8, "c", [5])]


def test_open_source_detects_dataset_from_directory_layout(tmp_path):
    cwru_source = create_source(tmp_path / "x", {"118.mat": build_mat_file(files.build_cwru_variables(118))})
    assert cwru_source.title == "CWRU"
    user_source = create_source(
        tmp_path / "y", {f"worn/{number}.mat": build_mat_file({"x": generate_noise()}) for number in (1, 105)}
    )
    assert [segment.dataset_file.label for segment in user_source.segments] == ["worn", "worn"]
    with pytest.raises(DatasetError, match="several data sets: SEU, CWRU"):
        create_source(tmp_path, {"Root_30_2.csv": files.build_seu_file(generate_noise(channels=8))})


def test_open_source_cwru_files_in_label_directories_use_directory_labels(tmp_path):
    create_source(
        tmp_path,
        {
            "good/97.mat": build_mat_file(files.build_cwru_variables(97)),
            "bad/105.mat": build_mat_file(files.build_cwru_variables(105)),
        },
    )
    source = open_source(tmp_path, ReadOptions(), None, print)
    assert [segment.dataset_file.label for segment in source.segments] == ["bad", "good"]


def test_open_source_corrupt_file_is_skipped_with_warning(tmp_path):
    warnings = []
    source = create_source(tmp_path, {"1.npy": generate_noise(), "2.csv": "x,y\n"}, warnings.append)
    assert len(source.segments) == 1
    assert "2.csv" in warnings[0]


def test_simulated_timeline_degrades_and_replaces_bearings():
    options = SimulationOptions(sensor_count=4, capture_seconds=0.05, captures_per_life=10)
    steps = list(islice(build_simulated_timeline(options, repeat_forever=True).steps, 48))
    assert [step.label for step in steps[:4] + steps[44:]] == ["healthy"] * 8
    assert [step.label for step in steps[36:40]] == ["inner_race", "outer_race", "ball", "healthy"]
    assert all(isinstance(step, BearingReplacement) for step in steps[40:44])
    repeated_steps = list(build_simulated_timeline(options).steps)
    np.testing.assert_array_equal(
        concatenate_samples(step.capture for step in repeated_steps),
        concatenate_samples(step.capture for step in steps[:40]),
    )
