import json
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest
from scipy.signal import resample_poly

from rotorwatch.streams.contract.capture import MEDIA_TYPE, Capture, CaptureMetadata, encode_capture
from tests.support.requests import (
    BINARY_HEADERS,
    MACHINE_METADATA,
    assert_error_response,
    build_bearing_body,
    build_recording_body,
    build_tone_body,
    request_diagnosis,
    run_update,
    simulate_bearing_samples,
)
from tests.support.tones import SAMPLE_RATE


def test_diagnose_without_model_uses_builtin_model(service):
    response = request_diagnosis(service, build_bearing_body("outer_race"))
    assert (response["sensor"], response["signal"], response["alarm"]) == (None, "ok", None)
    fault = response["diagnoses"]["fault"]
    assert (fault["version"], fault["label"], fault["unfamiliar"]) == (1, "outer_race", False)
    assert set(fault["probabilities"]) == {"healthy", "inner_race", "outer_race", "ball"}
    assert fault["confidence"] == max(fault["probabilities"].values())
    assert sum(fault["probabilities"].values()) == pytest.approx(1, abs=1e-4)
    assert "evidence" not in response


def test_diagnose_all_request_encodings_return_same_response(service):
    samples = simulate_bearing_samples("inner_race")
    csv_text = "\n".join(map(repr, samples[0].tolist()))
    expected = request_diagnosis(service, build_bearing_body("inner_race"))
    post = service.http.post
    response = post("/diagnose", params=MACHINE_METADATA, content=samples.tobytes(), headers=BINARY_HEADERS)
    assert response.json() == expected
    assert post("/diagnose", data=MACHINE_METADATA, files={"file": ("a.csv", csv_text)}).json() == expected
    assert post("/diagnose", params=MACHINE_METADATA, files={"file": ("a.csv", csv_text)}).json() == expected
    assert request_diagnosis(service, MACHINE_METADATA, samples=samples.tolist()) == expected
    client_response = service.client.diagnose_capture(Capture(CaptureMetadata(**MACHINE_METADATA), samples))
    assert json.loads(msgspec.json.encode(client_response)) == expected
    curl_default_headers = {"Content-Type": "application/x-www-form-urlencoded"}
    json_text = json.dumps(build_bearing_body("inner_race"))
    assert post("/diagnose", content=json_text, headers=curl_default_headers).json() == expected


def test_diagnose_binary_body_is_read_channel_major(service):
    samples = np.vstack([simulate_bearing_samples(), 3 * simulate_bearing_samples(seed=1)])
    orders = json.dumps({"bpfi": 5.415, "bpfo": 3.585})
    query = {**MACHINE_METADATA, "channels": 2, "bearing": orders, "timestamp": "2026-03-01T08:00:00Z"}
    response = service.http.post(
        "/diagnose", params=query, content=samples.tobytes(), headers=BINARY_HEADERS
    ).json()
    assert response["condition"]["rms"] == pytest.approx(samples.std(axis=1), rel=1e-4)


def test_diagnose_long_json_capture_is_parsed_completely(service):
    body = build_tone_body("chipped", window_count=300)
    response = request_diagnosis(service, body, model="gearbox")
    assert response["condition"]["rms"] == pytest.approx([np.std(body["samples"])], rel=1e-5)
    assert response["diagnoses"]["gearbox"]["label"] == "chipped"


def test_diagnose_with_evidence_flag_returns_evidence(service):
    response = request_diagnosis(service, build_bearing_body("outer_race"), evidence=True)
    top_fault = response["evidence"]["faults"][0]
    assert top_fault["fault"] == "outer_race"
    assert top_fault["expected_hz"] == pytest.approx(3.5848 * 25, rel=0.05)
    assert top_fault["lines_found"] >= 3


def test_diagnose_higher_sample_rate_is_resampled(service):
    upsampled = resample_poly(build_tone_body("chipped", window_count=3)["samples"], 4, 1)
    response = request_diagnosis(
        service, {"samples": upsampled.tolist(), "sample_rate": 4 * SAMPLE_RATE}, model="gearbox"
    )
    assert response["diagnoses"]["gearbox"]["label"] == "chipped"


def test_diagnose_converts_units_and_flags_wrong_scale_as_novel(service):
    run_update(
        service,
        "in-g",
        {**build_recording_body("healthy"), "unit": "g"},
        {**build_recording_body("chipped"), "unit": "g"},
    )
    body = {**build_tone_body("chipped", seed=5, window_count=4), "model": "in-g"}
    samples_mg = [1000 * sample for sample in body["samples"]]
    unconverted = request_diagnosis(service, body, unit="g")["diagnoses"]["in-g"]
    converted = request_diagnosis(service, body, samples=samples_mg, unit="mg")["diagnoses"]["in-g"]
    assert converted["probabilities"] == pytest.approx(unconverted["probabilities"], abs=1e-3)
    assert not converted["unfamiliar"]
    assert request_diagnosis(service, body, samples=samples_mg, unit="g")["diagnoses"]["in-g"]["unfamiliar"]
    assert assert_error_response(
        service.http.post("/diagnose", json={**body, "unit": "mm/s"}), 422, "velocity"
    )


def test_diagnose_single_class_model_returns_null_confidence(service):
    run_update(service, "only-one", "healthy")
    response = request_diagnosis(service, build_tone_body("healthy", seed=1), model="only-one")
    diagnosis = response["diagnoses"]["only-one"]
    assert (diagnosis["label"], diagnosis["confidence"]) == ("healthy", None)


def test_diagnose_batched_requests_get_matching_responses(service):
    def check_request(index):
        label = ("healthy", "chipped")[index % 2]
        body = build_tone_body(label, seed=index, window_count=1 + index % 3)
        sensor = f"batched-{index}" if index % 4 < 2 else None
        if index % 10 == 9:
            return assert_error_response(
                service.http.post("/diagnose", json={**body, "sensor": sensor}), 422, "fault"
            )
        response = request_diagnosis(service, body, model="gearbox", sensor=sensor)
        rms_matches = response["condition"]["rms"] == pytest.approx([np.std(body["samples"])], rel=1e-4)
        predicted_label = response["diagnoses"]["gearbox"]["label"]
        return rms_matches and (response["sensor"], predicted_label) == (sensor, label)

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(check_request, range(120)))


@pytest.mark.parametrize(
    ("corrupt_samples", "fields", "expected_state"),
    [
        (lambda x: 0 * x + 2.5, {}, "flat"),
        (lambda x: x + 200 * x.std() * np.exp(-np.linspace(0, 3, x.size)), {}, "ski_slope"),
        (lambda x: np.clip(x, *np.quantile(x, [0.1, 0.9])), {}, "clipped"),
        (lambda x: x, {"rpm": 0}, "machine_off"),
    ],
)
def test_diagnose_bad_signal_is_never_labeled_healthy(service, corrupt_samples, fields, expected_state):
    assert request_diagnosis(service, build_bearing_body())["diagnoses"]["fault"]["label"] == "healthy"
    response = request_diagnosis(
        service, MACHINE_METADATA, samples=corrupt_samples(simulate_bearing_samples()[0]).tolist(), **fields
    )
    assert response["signal"] == expected_state
    empty_diagnosis = {
        "version": 1,
        "label": None,
        "confidence": None,
        "probabilities": None,
        "unfamiliar": None,
    }
    assert response["diagnoses"] == {"fault": empty_diagnosis}


def test_diagnose_clipped_signal_still_reports_fault(service):
    samples = simulate_bearing_samples("outer_race")[0]
    response = request_diagnosis(
        service, MACHINE_METADATA, samples=np.clip(samples, *np.quantile(samples, [0.02, 0.98])).tolist()
    )
    assert (response["signal"], response["diagnoses"]["fault"]["label"]) == ("clipped", "outer_race")


def test_diagnose_form_fields_override_uploaded_message(service):
    message = encode_capture(Capture(CaptureMetadata(**MACHINE_METADATA), simulate_bearing_samples()))
    files = {"file": ("capture", message, MEDIA_TYPE)}
    assert service.http.post("/diagnose", files=files, data={"rpm": 0}).json()["signal"] == "machine_off"
    assert assert_error_response(
        service.http.post("/diagnose", files=files, data={"channel": 7}), 422, "channel"
    )
