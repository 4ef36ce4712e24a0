from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
import safetensors.numpy

from tests.support.requests import (
    assert_error_response,
    build_bearing_body,
    build_recording_body,
    build_tone_body,
    request_diagnosis,
    run_update,
)
from tests.support.service import wait_until


def test_model_downloaded_and_uploaded_remains_trainable(service):
    uploaded = service.client.upload_model("copied", service.client.download_model("gearbox"))
    assert (uploaded.version, uploaded.classes) == (1, ("healthy", "chipped"))
    assert run_update(service, "copied", "loose")["recall"]["chipped"]["after"] == 1
    copied, source = (
        service.http.get(f"/models/{name}").json()["history"][0] for name in ("copied", "gearbox")
    )
    assert copied["digest"] == source["digest"]


def test_rollback_restores_exemplars(service):
    run_update(service, "rolled", "healthy", budget=20)
    initial_exemplars = service.http.get("/models/rolled/exemplars").json()
    run_update(service, "rolled", "chipped")
    assert service.http.get("/models/rolled/exemplars").json() != initial_exemplars
    assert service.client.activate_version("rolled", 1).classes == ("healthy",)
    assert service.http.get("/models/rolled/exemplars").json() == initial_exemplars
    response = request_diagnosis(service, build_tone_body("chipped"), model="rolled")
    assert response["diagnoses"]["rolled"]["version"] == 1
    assert assert_error_response(
        service.http.post("/models/rolled/activate", json={"version": 7}), 404, "1, 2"
    )


def test_diagnose_during_swaps_succeeds_and_reports_version(service):
    run_update(service, "busy", "healthy")
    run_update(service, "busy", "chipped")
    two_class_file, body = service.client.download_model("busy"), build_tone_body("chipped")
    stop_event, observed_versions = Event(), set()

    def send_requests():
        while not stop_event.is_set():
            diagnosis = request_diagnosis(service, body, model="busy")["diagnoses"]["busy"]
            assert diagnosis["label"] == ("healthy" if diagnosis["version"] == 1 else "chipped")
            observed_versions.add(diagnosis["version"])

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(send_requests) for _ in range(4)]
        try:
            for version in (1, 2, 1, 3, 4):
                observed_versions.clear()
                if version < 3:
                    service.client.activate_version("busy", version)
                else:
                    service.client.upload_model("busy", two_class_file)
                wait_until(
                    lambda expected_version=version: (
                        expected_version in observed_versions or any(future.done() for future in futures)
                    )
                )
        finally:
            stop_event.set()
        for future in futures:
            future.result()
    assert 'rotorwatch_swaps_total{model="busy"} 6.0' in service.http.get("/metrics").text


def test_sensor_assignment_switches_model_and_pin_survives_pruning(service):
    model_bytes = service.client.download_model("gearbox")
    service.client.upload_model("pinned", model_bytes)
    service.client.register_sensor("pinning", {"models": ["pinned@1", "gearbox"]})
    for _ in range(5):
        model_detail = service.client.upload_model("pinned", model_bytes)
    assert model_detail.versions == [1, 4, 5, 6]
    diagnoses = request_diagnosis(service, build_tone_body("chipped"), sensor="pinning")["diagnoses"]
    versions = {name: diagnosis["version"] for name, diagnosis in diagnoses.items()}
    assert versions == {"pinned": 1, "gearbox": 1}
    assert assert_error_response(service.http.delete("/models/pinned"), 409, "pinning")
    service.client.register_sensor("pinning", {"models": ["pinned"]})
    response = request_diagnosis(service, build_tone_body("chipped"), sensor="pinning")
    assert response["diagnoses"]["pinned"]["version"] == 6


def test_deleted_model_is_absent_from_responses_and_metrics(service):
    service.client.upload_model("to-delete", service.client.download_model("gearbox"))
    request_diagnosis(service, build_tone_body("chipped"), model="to-delete")
    service.client.delete_model("to-delete")
    assert assert_error_response(
        service.http.post("/diagnose", json={**build_tone_body("chipped"), "model": "to-delete"}),
        404,
        "to-delete",
    )
    assert "to-delete" not in service.http.get("/metrics").text
    assert assert_error_response(service.http.delete("/models/fault"), 409, "built in")


def test_delete_model_with_queued_job_returns_409(service):
    service.client.upload_model("needed", service.client.download_model("gearbox"))
    slow_fields = {"model": "slow", "method": "kacformer", "epochs": 500}
    bodies = (
        {**slow_fields, "recordings": [build_recording_body("healthy"), build_recording_body("loose")]},
        {"model": "needed", "recordings": [build_recording_body("loose")]},
    )
    jobs = [service.http.post("/update", json=body).json()["job"] for body in bodies]
    assert assert_error_response(service.http.delete("/models/needed"), 409, jobs[1])
    for job in reversed(jobs):
        service.http.delete(f"/jobs/{job}").raise_for_status()
    assert service.http.delete("/models/needed").status_code == 204


def test_diagnose_accepts_active_version_by_number(service):
    response = request_diagnosis(service, build_bearing_body(), model="fault@1")
    assert response["diagnoses"]["fault"]["version"] == 1


@pytest.mark.parametrize(
    ("corrupt_file", "expected_detail"),
    [
        (lambda model_bytes: model_bytes[:-100], "whole"),
        (lambda model_bytes: model_bytes[:-1] + bytes([model_bytes[-1] ^ 1]), "damaged"),
        (lambda model_bytes: model_bytes.replace(b"chipped", b"cracked"), "damaged"),
        (
            lambda model_bytes: model_bytes.replace(b'"format_version":"1"', b'"format_version":"9"'),
            "Upgrade",
        ),
        (lambda model_bytes: safetensors.numpy.save({"weight": np.ones(3)}), "not a rotorwatch model"),
        (lambda model_bytes: b"\x80\x04K\x01.", "safetensors"),
        (lambda model_bytes: b"", "safetensors"),
    ],
)
def test_upload_corrupt_or_foreign_file_is_rejected_before_swap(service, corrupt_file, expected_detail):
    assert assert_error_response(
        service.http.put("/models/gearbox", content=corrupt_file(service.client.download_model("gearbox"))),
        422,
        expected_detail,
    )
    assert service.http.get("/models/gearbox").json()["versions"] == [1]
