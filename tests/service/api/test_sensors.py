import time
from dataclasses import replace
from itertools import count
from urllib.parse import quote

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from rotorwatch.models.artifacts.serialization import serialize_model
from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.machines.labels import ClassOverride
from rotorwatch.service.store import keys
from tests.support.requests import (
    MACHINE_METADATA,
    assert_error_response,
    build_bearing_body,
    build_recording_body,
    build_tone_body,
    request_diagnosis,
    run_update,
)

START_TIMESTAMP = 1_000_000_000


def send_captures(service, sensor, condition, minutes):
    """Send one capture at each of `minutes`, and return the alarm level after each."""
    return [
        request_diagnosis(
            service,
            build_bearing_body(condition, minute),
            sensor=sensor,
            timestamp=START_TIMESTAMP + 60 * minute,
        )["alarm"]
        for minute in minutes
    ]


def get_sensor_detail(service, sensor):
    return service.http.get(f"/sensors/{quote(sensor, safe='')}").json()


def test_sensor_config_supplies_missing_capture_metadata(service):
    service.client.register_sensor("registered", {"rpm": 1500, "bearing": "6205"})
    minimal_body = {
        "samples": build_bearing_body("inner_race")["samples"],
        "sample_rate": MACHINE_METADATA["sample_rate"],
    }
    response = request_diagnosis(service, minimal_body, sensor="registered")
    assert (response["sensor"], response["alarm"]) == ("registered", "normal")
    assert response["diagnoses"] == request_diagnosis(service, build_bearing_body("inner_race"))["diagnoses"]
    assert request_diagnosis(service, minimal_body, sensor="registered", rpm=0)["signal"] == "machine_off"


def test_alarm_on_fault_is_raised_acknowledged_and_cleared_by_reset(service):
    assert set(send_captures(service, "pump", "healthy", range(22))) == {"normal"}
    levels = send_captures(service, "pump", "outer_race", range(22, 34))
    assert levels[0] == "normal"
    assert levels[-1] in ("alarm", "danger")
    pump = get_sensor_detail(service, "pump")
    assert "outer race" in pump["reason"]
    assert pump["baseline_ready"]
    assert [point["timestamp"] for point in pump["history"]] == [START_TIMESTAMP + 60 * m for m in range(34)]
    summaries = service.client.list_sensors()
    assert "normal" not in [sensor.alarm for sensor in summaries[: [s.id for s in summaries].index("pump")]]

    for minute in range(34, 64):
        flat_body = {
            **MACHINE_METADATA,
            "samples": [0.0] * MACHINE_METADATA["sample_rate"],
            "timestamp": START_TIMESTAMP + 60 * minute,
        }
        assert request_diagnosis(service, flat_body, sensor="pump")["alarm"] == levels[-1]
    acknowledged = service.http.post("/sensors/pump/acknowledge").json()
    assert (acknowledged["alarm"], acknowledged["acknowledged"]) == (levels[-1], True)

    reset = service.client.reset_sensor("pump")
    assert (reset.alarm, reset.baseline, len(reset.history)) == ("normal", None, 64)
    assert [event.event for event in reset.events][-3:] == ["level", "acknowledged", "reset"]
    assert set(send_captures(service, "pump", "outer_race", range(22, 34))) == {"normal"}, (
        "late captures of the replaced bearing must be ignored"
    )


def test_alarm_duplicate_and_late_captures_leave_level_unchanged(service):
    send_captures(service, "repeats", "healthy", [10, 11, 12])
    assert set(send_captures(service, "repeats", "outer_race", [13] * 10 + [1, 2, 3, 4, 5, 6])) == {"normal"}
    sensor = get_sensor_detail(service, "repeats")
    minutes = [(point["timestamp"] - START_TIMESTAMP) / 60 for point in sensor["history"]]
    assert minutes == [1, 2, 3, 4, 5, 6, 10, 11, 12, 13]
    assert sensor["latest"]["timestamp"] == START_TIMESTAMP + 13 * 60


@pytest.mark.parametrize(
    "iso_timestamp", ["2001-09-09T01:46:40Z", "2001-09-09 03:46:40+02:00", "2001-09-09T01:46:40"]
)
def test_timestamp_in_iso_8601_is_parsed(service, iso_timestamp):
    request_diagnosis(
        service, build_tone_body("healthy"), model="gearbox", sensor=iso_timestamp, timestamp=iso_timestamp
    )
    assert get_sensor_detail(service, iso_timestamp)["latest"]["timestamp"] == START_TIMESTAMP


def test_sensor_after_clock_correction_resumes_processing(service):
    now = time.time()
    for minute in range(12):
        request_diagnosis(
            service, build_bearing_body("healthy", minute), sensor="ahead", timestamp=now + 7200 + 60 * minute
        )
    levels = [
        request_diagnosis(service, build_bearing_body("outer_race", n), sensor="ahead")["alarm"]
        for n in range(8)
    ]
    assert levels[-1] == "alarm"
    sensor = get_sensor_detail(service, "ahead")
    for points in (sensor["history"], sensor["buffered"]):
        assert [point["timestamp"] < now + 3600 for point in points] == [True] * 8


def test_sensor_with_repeated_late_captures_reports_clock_error(service):
    send_captures(service, "behind", "healthy", [100, 101, *range(7)])
    assert get_sensor_detail(service, "behind")["refusal"] is None
    send_captures(service, "behind", "healthy", [7])
    assert "clock" in get_sensor_detail(service, "behind")["refusal"]
    send_captures(service, "behind", "healthy", [102])
    assert get_sensor_detail(service, "behind")["refusal"] is None


def test_rejected_capture_is_reported_without_creating_sensor(service):
    send_captures(service, "slowed", "healthy", [0])
    for sensor in ("slowed", "unknown"):
        assert assert_error_response(
            service.http.post("/diagnose", json={**build_bearing_body(), "rpm": 60, "sensor": sensor}), 422
        )
    assert "too short" in get_sensor_detail(service, "slowed")["refusal"]
    assert service.http.get("/sensors/unknown").status_code == 404


def test_update_from_time_range_counts_evicted_captures(service):
    send_captures(service, "evicted", "healthy", range(4))
    service.create_redis_client().hdel(keys.BUFFER, f"recent:evicted|{float(START_TIMESTAMP)!r}")
    job = run_update(
        service, "from-range", {"label": "healthy", "sensor": "evicted", "start": START_TIMESTAMP}
    )
    assert job["skipped"] == {"not_buffered": 1}


def test_history_duplicate_timestamp_keeps_first_capture(service):
    for condition in ("healthy", "outer_race"):
        send_captures(service, "twice", condition, [0])
    history = get_sensor_detail(service, "twice")["history"]
    assert [point["diagnoses"]["fault"]["label"] for point in history] == ["healthy"]


def test_iso_zone_requires_unit_and_machine_group(service):
    times = np.arange(16_000) / 8000
    samples = 3.5e-3 * 2**0.5 * 2 * np.pi * 50 * np.sin(2 * np.pi * 50 * times)
    body = {"samples": samples.tolist(), "sample_rate": 8000, "model": "gearbox", "sensor": "zoned"}
    assert request_diagnosis(service, body)["condition"]["velocity"] is None
    assert request_diagnosis(service, body, unit="m/s2")["condition"]["zone"] is None
    service.client.register_sensor("zoned", {"unit": "m/s2", "machine_group": 2, "support": "rigid"})
    condition = request_diagnosis(service, body)["condition"]
    assert (condition["velocity"], condition["zone"]) == (pytest.approx(3.5, rel=0.02), "C")


def test_class_stored_as_healthy_raises_no_alarm(service):
    run_update(service, "idle-inferred", "healthy", build_recording_body("idle", signal_class="chipped"))
    model = load_model(service.client.download_model("idle-inferred"))
    model = replace(model, class_overrides={"idle": ClassOverride(is_healthy=True)})
    service.client.upload_model("idle-stored", serialize_model(model))
    for name in ("idle-inferred", "idle-stored"):
        for index in range(10):
            body = build_tone_body("chipped", index + 1, 8)
            response = request_diagnosis(
                service, body, sensor=name, model=name, timestamp=START_TIMESTAMP + index
            )
            assert response["diagnoses"][name]["label"] == "idle"

    inferred, stored = map(service.client.get_sensor, ("idle-inferred", "idle-stored"))
    assert (inferred.alarm, inferred.healthy_labels) == ("alarm", [])
    assert (stored.alarm, stored.events, stored.healthy_labels) == ("normal", [], ["idle"])


def test_rms_ratio_is_corrected_for_unit_and_running_speed(service):
    body, timestamps = build_tone_body("healthy"), count(START_TIMESTAMP)

    def get_rms_ratio_after(gain, unit="g", rpm=1500):
        samples = [gain * sample for sample in body["samples"]]
        fields = {
            "sensor": "ratio",
            "model": "gearbox",
            "timestamp": next(timestamps),
            "unit": unit,
            "rpm": rpm,
        }
        request_diagnosis(service, body, samples=samples, **fields)
        return service.client.get_sensor("ratio", history_count=0).rms_ratio

    assert [get_rms_ratio_after(1) for _ in range(20)] == [None] * 19 + [pytest.approx(1)]
    assert get_rms_ratio_after(3) == pytest.approx(3)
    assert get_rms_ratio_after(3 * 9.80665, unit="m/s2") == pytest.approx(3)
    assert get_rms_ratio_after(3, rpm=3000) == pytest.approx(3 / 4)
    assert service.client.reset_sensor("ratio").rms_ratio is None


def test_update_from_buffer_learns_novel_time_range(service):
    run_update(service, "trained-live", "healthy", "chipped")
    service.client.register_sensor("fan", {"models": ["trained-live"]})

    def diagnose_at_offset(offset_seconds, body):
        response = request_diagnosis(service, body, sensor="fan", timestamp=START_TIMESTAMP + offset_seconds)
        return response["diagnoses"]["trained-live"]

    assert not any(
        diagnose_at_offset(n, build_tone_body("healthy", n + 1, 8))["unfamiliar"] for n in range(5)
    )
    assert all(diagnose_at_offset(n, build_tone_body("loose", n, 8))["unfamiliar"] for n in range(5, 12))
    diagnose_at_offset(12, {**build_tone_body("loose"), "samples": [0.0] * 4096})
    buffered = get_sensor_detail(service, "fan")["buffered"]
    assert [entry["unfamiliar"] for entry in buffered] == [False] * 5 + [True] * 7 + [False]
    job = service.client.update_from_buffer(
        "trained-live", "loose", "fan", START_TIMESTAMP + 5, START_TIMESTAMP + 12
    )
    assert (job.promoted, job.skipped) == (True, {"flat": 1})
    diagnosis = diagnose_at_offset(13, build_tone_body("loose", 13, 8))
    assert (diagnosis["label"], diagnosis["unfamiliar"]) == ("loose", False)
    charts = service.http.get("/sensors/fan/charts", params={"timestamp": START_TIMESTAMP + 6.2}).json()
    assert charts["timestamp"] == START_TIMESTAMP + 6


def test_relative_model_normalizes_by_each_sensor_baseline(service):
    def scale_samples(body, gain):
        return {**body, "samples": [gain * sample for sample in body["samples"]]}

    healthy = build_recording_body("healthy")
    baseline = {"baseline": [float(np.std(healthy["samples"]))]}
    worn = scale_samples(build_recording_body("worn", signal_class="healthy", seed=1), 4)
    run_update(service, "relative", {**healthy, **baseline}, {**worn, **baseline}, relative=True)
    for sensor, gain in (("quiet", 0.01), ("loud", 100)):
        bodies = [
            scale_samples(build_tone_body("healthy", n, 2), gain * (1 if n < 22 else 4)) for n in range(24)
        ]
        responses = [request_diagnosis(service, body, model="relative", sensor=sensor) for body in bodies]
        labels = [response["diagnoses"]["relative"]["label"] for response in responses]
        assert labels == ["healthy"] * 22 + ["worn"] * 2
    assert assert_error_response(
        service.http.post("/diagnose", json={**build_tone_body("healthy"), "model": "relative"}),
        422,
        "baseline",
    )


def test_sensor_name_with_special_characters_round_trips_until_deleted(service):
    name = 'Pümpe "7" <b>{x}|*:\\?#%'
    request_diagnosis(service, build_tone_body("healthy"), model="gearbox", sensor=name)
    detail = get_sensor_detail(service, name)
    assert (detail["id"], len(detail["buffered"])) == (name, 1)
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    assert name in {sample.labels.get("sensor") for family in families for sample in family.samples}
    assert service.http.delete(f"/sensors/{quote(name, safe='')}").status_code == 204
    assert assert_error_response(service.http.get(f"/sensors/{quote(name, safe='')}"), 404, "no sensor")
    assert not [key for key in service.create_redis_client().scan_iter() if name.encode() in key]


@pytest.mark.parametrize(
    ("fields", "expected_detail"),
    [
        ({"models": ["nothing"]}, "nothing"),
        ({"models": ["gearbox@9"]}, "version 9"),
        ({"models": ["gearbox", "gearbox@1"]}, "twice"),
        ({"bearing": {"bpfi": 3}}, "bpfo"),
        ({"machine_group": 2}, "support"),
        ({"speed": 1}, "speed"),
    ],
)
def test_register_sensor_invalid_config_returns_422_and_creates_nothing(service, fields, expected_detail):
    assert assert_error_response(service.http.put("/sensors/unregistered", json=fields), 422, expected_detail)
    assert service.http.get("/sensors/unregistered").status_code == 404
