"""Request bodies for tests of the HTTP API."""

from rotorwatch.replay.simulator import sample_machine, simulate_capture
from tests.support.tones import SAMPLE_RATE, WINDOW_LENGTH, generate_resonance_signal

BINARY_HEADERS = {"Content-Type": "application/octet-stream"}
CLASS_FREQUENCIES_HZ = {"healthy": 500, "chipped": 1500, "loose": 2500, "rubbing": 3300}
MACHINE_METADATA = {"sample_rate": 12_800, "rpm": 1500, "bearing": "6205"}


def build_tone_body(label, seed=0, window_count=1):
    """Return a capture body for `label`, a key of `CLASS_FREQUENCIES_HZ`."""
    samples = generate_resonance_signal(label, CLASS_FREQUENCIES_HZ[label], seed, window_count).signal.samples
    return {"samples": samples[0].tolist(), "sample_rate": SAMPLE_RATE}


def build_recording_body(label, signal_class=None, seed=0, window_count=40):
    return {"label": label, **build_tone_body(signal_class or label, seed, window_count)}


def run_update(service, model, *recordings, **fields):
    """Submit an update, assert status 200, and return the finished job. A recording may be given as its label."""
    recording_bodies = [
        build_recording_body(recording) if isinstance(recording, str) else recording
        for recording in recordings
    ]
    body = {"model": model, "window": WINDOW_LENGTH, "recordings": recording_bodies, **fields}
    response = service.http.post("/update?wait=true", json={k: v for k, v in body.items() if v is not None})
    assert response.status_code == 200, response.text
    return response.json()


def request_diagnosis(service, body, **fields):
    response = service.http.post("/diagnose", json={**body, **fields})
    assert response.status_code == 200, response.text
    return response.json()


def simulate_bearing_samples(condition="healthy", seed=0):
    """Return one simulated second of the machine in `MACHINE_METADATA`, with shape (1, length)."""
    machine = sample_machine(3, channel_count=1, **MACHINE_METADATA)
    return simulate_capture(machine, condition, severity=0.7, seed=seed).samples


def build_bearing_body(condition="healthy", seed=0):
    return {"samples": simulate_bearing_samples(condition, seed)[0].tolist(), **MACHINE_METADATA}


def assert_error_response(response, expected_status, *expected_substrings):
    """Assert that `response` has `expected_status`, and that its detail contains `expected_substrings`."""
    assert response.status_code == expected_status, response.text
    detail = response.json()["detail"]
    assert all(substring in detail for substring in expected_substrings), detail
    return True
