"""Tests of the public data set layouts, mostly on small generated files."""

import csv

import numpy as np
import pytest

from rotorwatch.replay.datasets import cwru, hit_sm, mfpt, paderborn, seu, xjtu
from rotorwatch.replay.datasets.dataset_file import DatasetError, load_signals
from rotorwatch.replay.datasets.stages import compute_health_indicator, compute_stage_labels
from rotorwatch.streams.files.cwru import FILES
from tests.support import files
from tests.support.files import assert_samples_equal, build_mat_file, generate_noise


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def test_cwru_file_table_matches_published_table(data_directory):
    published_rows = list(csv.DictReader((data_directory / "cwru" / "files.csv").read_text().splitlines()))
    assert len(published_rows) == len(FILES)
    for row in published_rows:
        file = FILES[int(row["file"])]
        assert file.end == {"drive": "DE", "fan": "FE", "": None}[row["faulty_end"]]
        assert (file.fault, file.load, file.rpm) == (row["fault"], int(row["load_hp"]), int(row["rpm"]))
        assert (file.diameter_mils or 0) / 1000 == float(row["diameter_in"] or 0)
        assert str(file.clock_position or "") == row["position_oclock"]
        assert file.sample_rate == int(row["sample_rate"])


def test_cwru_drive_end_classes_use_same_bearings_at_both_loads(data_directory):
    no_load_files, loaded_files = (
        cwru.list_drive_end_files(data_directory / "cwru", load) for load in (0, 2)
    )
    assert len({file.label for file in no_load_files}) == 14
    assert [(file.label, file.group) for file in no_load_files] == [
        (file.label, file.group) for file in loaded_files
    ]
    assert [file.condition for file in loaded_files] == ["0hp"] + ["2hp"] * 13


def test_cwru_task_2_reads_drive_end_and_fan_end(tmp_path):
    for number in (97, 105, 130, 278):
        write_file(tmp_path / "12k" / f"{number}.mat", build_mat_file(files.build_cwru_variables(number)))
    with pytest.raises(DatasetError, match=r"294\.mat.*rotorwatch download"):
        cwru.list_task_2_files(tmp_path)
    write_file(tmp_path / "294.MAT", build_mat_file(files.build_cwru_variables(294)))
    for end_index, dataset_files in enumerate(cwru.list_task_2_files(tmp_path)):
        assert [file.label for file in dataset_files] == ["healthy", "inner_race", "outer_race"]
        for file in dataset_files:
            assert_samples_equal(file.load_capture(), generate_noise(400, 2, int(file.path.stem))[end_index])
            assert file.load_capture().metadata.bearing == ("6205", "6203")[end_index]


def test_stage_labels_step_input_match_hand_calculation():
    rms = [1.0] * 20 + [11.0] * 20
    # A centered five-point moving average rises by 0.2 per file, starting two files before the step.
    np.testing.assert_allclose(compute_health_indicator(rms)[17:23], [0, 0.2, 0.4, 0.6, 0.8, 1])
    assert compute_stage_labels(rms)[17:23] == ["Normal", "Slight", "Slight", "Moderate", "Severe", "Severe"]


def test_stage_labels_are_monotonic_and_constant_rms_is_normal():
    assert compute_stage_labels([1] * 20 + [7] * 5 + [1] * 10 + [11] * 9)[30] == "Moderate"
    assert compute_stage_labels([2.0] * 9) == ["Normal"] * 9


def test_xjtu_files_sort_numerically_and_corrupt_file_warns(tmp_path):
    run_directory = tmp_path / "37.5Hz11kN" / "Bearing2_1"
    for minute in range(1, 22):
        write_file(
            run_directory / f"{minute}.csv",
            files.build_xjtu_file(generate_noise(channels=2) * (1 if minute < 12 else 9)),
        )
    write_file(run_directory / "3.csv", files.build_xjtu_file(generate_noise(channels=2))[:2007])
    warnings = []
    dataset_files = xjtu.list_files(tmp_path, warnings.append)
    assert [file.start_seconds for file in dataset_files] == [60 * n for n in range(21) if n != 2]
    assert (dataset_files[0].label, dataset_files[-1].label) == ("Normal", "Severe")
    assert dataset_files[0].load_signal().rpm == 2250
    assert len(warnings) == 1
    assert "3.csv" in warnings[0]


def test_seu_labels_come_from_file_names_with_healthy_file_per_subset(tmp_path):
    samples = generate_noise(channels=8)
    for name in (
        "gearset/Root_30_2",
        "gearset/Health_20_0",
        "bearingset/health_20_0",
        "bearingset/ball_20_0",
    ):
        write_file(tmp_path / f"{name}.csv", files.build_seu_file(samples))
    gear_files = seu.list_files(tmp_path)
    assert [(file.label, file.path.parent.name, file.load_signal().rpm) for file in gear_files] == [
        ("Health", "gearset", 1200),
        ("Root", "gearset", 1800),
    ]
    assert_samples_equal(gear_files[0].load_capture(), samples[1:4])
    assert [file.label for file in seu.list_files(tmp_path / "bearingset")] == ["health", "ball"]


def test_paderborn_corrupt_file_is_skipped_with_warning(tmp_path):
    names = ["N15_M01_F10_KA08_10", "N15_M01_F10_KA08_2", "N15_M01_F10_KA08_3", "N09_M07_F10_K001_1"]
    for name in names:
        content = files.build_paderborn_file(name, generate_noise()[0])
        write_file(
            tmp_path / name.split("_")[3] / f"{name}.mat", content[:-900] if name == names[1] else content
        )
    warnings = []
    loaded_signals = list(load_signals(paderborn.list_files(tmp_path), warnings.append))
    assert [(file.path.stem, file.label, file.group, signal.rpm) for file, signal in loaded_signals] == [
        (names[3], "healthy", "K001", 900),
        (names[2], "outer_race", "KA08", 1500),
        (names[0], "outer_race", "KA08", 1500),
    ]
    assert len(warnings) == 1
    assert f"{names[1]}.mat" in warnings[0]
    with pytest.raises(DatasetError, match="K002, K003"):
        paderborn.list_task_1_files(tmp_path)


def test_mfpt_and_hit_sm_files_have_published_labels_and_metadata(data_directory):
    dataset_files = mfpt.list_files(data_directory / "mfpt")
    expected_labels = ["healthy"] * 3 + ["inner_race"] * 7 + ["outer_race"] * 7
    assert [file.label for file in dataset_files] == expected_labels
    for file in (dataset_files[0], dataset_files[-1]):
        signal = file.load_signal()
        assert (signal.sample_rate, signal.rpm, signal.bearing.bpfo) == (48828, 1500, 3.245)
    dataset_files = hit_sm.list_files(data_directory / "hit-sm")
    assert (len(dataset_files), len({file.group for file in dataset_files})) == (21, 7)
    signal = next(file for file in dataset_files if file.path.stem == "OR5_900").load_signal()
    assert (signal.sample_rate, signal.rpm, signal.length) == (51200, 900, 262144)
