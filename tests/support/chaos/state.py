"""Captures and updates with countable effects, and checks of those effects in Redis."""

import json
from functools import cache

import numpy as np

from rotorwatch.models.artifacts.checksum import compute_tensor_digest
from rotorwatch.models.inference.loading import load_model
from rotorwatch.service.store import keys
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata
from rotorwatch.streams.redis import keys as stream_keys
from tests.support.requests import CLASS_FREQUENCIES_HZ, build_recording_body
from tests.support.service import wait_until
from tests.support.tones import SAMPLE_RATE, WINDOW_LENGTH, generate_resonance_signal

MODEL_NAME = "gearbox"
_FAULT_PERIOD, _FAULT_INDICES = 90, range(30, 37)


@cache
def _generate_samples(label, seed):
    return generate_resonance_signal(label, CLASS_FREQUENCIES_HZ[label], seed, 1).signal.samples


def generate_capture(index, sensor=None, model=MODEL_NAME):
    """Return a healthy capture except in short periodic bursts, so that a loss or duplicate shifts an alarm."""
    label = "chipped" if index % _FAULT_PERIOD in _FAULT_INDICES else "healthy"
    metadata = CaptureMetadata(sample_rate=SAMPLE_RATE, sensor=sensor, timestamp=float(index), model=model)
    return Capture(metadata, _generate_samples(label, 100 + index % 10))


def build_update_body(model, label, seed=0, **fields):
    return {
        "model": model,
        "window": WINDOW_LENGTH,
        "recordings": [build_recording_body(label, seed=seed, window_count=10)],
        **fields,
    }


def submit_update(service, body):
    response = service.http.post("/update", json=body)
    assert response.status_code == 202, response.text
    return response.json()["job"]


def wait_for_job_state(service, job_id, *states):
    def get_job_if_in_state():
        job = service.http.get(f"/jobs/{job_id}").json()
        return job.get("state") in states and job

    return wait_until(get_job_if_in_state, 180, f"a job to be {states}")


def get_recording_counts(service, model):
    """Return the number of training recordings per class of the active version."""
    active_model = load_model(service.client.download_model(model))
    return dict(zip(active_model.classes, active_model.recording_counts, strict=True))


def wait_for_results(client):
    """Wait until the capture stream is empty, then return every (capture entry ID, result)."""
    wait_until(lambda: not client.xlen(stream_keys.CAPTURE_STREAM), 180, "the capture stream to drain")
    entries = client.xrange(stream_keys.RESULT_STREAM)
    return [(fields[b"id"].decode(), json.loads(fields[b"result"])) for _, fields in entries]


def check_alarms(service, sensor, responses):
    """Check a sensor's alarms and events against a reference sensor sent the same captures serially over HTTP."""
    sensor_detail = service.http.get(f"/sensors/{sensor}?history=100000").json()
    capture_indices = [int(point["timestamp"]) for point in sensor_detail["history"]]
    expected = [
        service.client.diagnose_capture(generate_capture(index, f"{sensor}-reference")).alarm
        for index in capture_indices
    ]
    assert [response["alarm"] for response in responses] == expected
    reference_detail = service.http.get(f"/sensors/{sensor}-reference").json()
    for key in ("events", "baseline"):
        assert sensor_detail[key] == reference_detail[key], key
    return expected


def check_versions(client):
    """Check that every version is intact and within budget, with no orphaned data. Return the version count."""
    version_count = 0
    for name, record_json in client.hgetall(keys.MODELS).items():
        record = json.loads(record_json)
        stored_manifests = client.hgetall(keys.get_manifests_key(name.decode()))
        manifests = {int(version): json.loads(manifest) for version, manifest in stored_manifests.items()}
        stored_tensors = client.hgetall(keys.get_tensors_key(name.decode()))
        blobs = {key.decode(): blob for key, blob in stored_tensors.items()}
        assert sorted(manifests) == [version["version"] for version in record["versions"]]
        assert record["active"] in manifests
        entries = {
            key: (dtype, shape) for m in manifests.values() for dtype, shape, key in m["tensors"].values()
        }
        assert entries.keys() == blobs.keys()
        for key, (dtype, shape) in entries.items():
            assert compute_tensor_digest(np.frombuffer(blobs[key], dtype).reshape(shape)) == key
        for manifest in manifests.values():
            exemplar_count = sum(tensor.startswith("exemplars/") for tensor in manifest["tensors"])
            assert 0 < exemplar_count <= int(manifest["header"]["budget"])
        version_count += len(manifests)
    return version_count
