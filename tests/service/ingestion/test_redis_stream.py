import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from msgspec import structs

from rotorwatch.streams.contract.capture import Capture, CaptureMetadata, encode_capture
from rotorwatch.streams.redis import keys
from rotorwatch.streams.redis.producer import Producer, ResultReader
from tests.support.requests import build_recording_body, build_tone_body, request_diagnosis, run_update
from tests.support.service import wait_until


def diagnose_via_stream(service, bodies):
    client, results = service.create_redis_client(), {}
    reader = ResultReader(client)
    captures = [
        Capture(
            CaptureMetadata(**{k: v for k, v in body.items() if k != "samples"}),
            np.float32([body["samples"]]),
        )
        for body in bodies
    ]
    entry_ids = Producer(client).send_captures(captures)
    wait_until(lambda: results.update(reader.read_results(0.1)) or len(results) == len(entry_ids))
    return json.loads(msgspec.json.encode([results[entry_id] for entry_id in entry_ids]))


def test_stream_results_match_http_responses(service):
    bodies = [{**build_tone_body(("healthy", "chipped")[n % 2], n), "model": "gearbox"} for n in range(300)]
    results = diagnose_via_stream(service, bodies)
    assert [result["diagnoses"]["gearbox"]["label"] for result in results] == ["healthy", "chipped"] * 150
    http_response = request_diagnosis(service, bodies[-1])
    assert results[-1]["condition"] == http_response["condition"]
    confidences = [
        response["diagnoses"]["gearbox"]["confidence"] for response in (results[-1], http_response)
    ]
    assert confidences[0] == pytest.approx(confidences[1], abs=1e-4)
    assert service.client.get_status().stream_backlog == 0


def test_sensor_state_is_independent_of_batching(service):
    bodies = [
        {**build_tone_body("healthy" if n < 25 else "chipped", n), "model": "gearbox", "timestamp": 100.0 + n}
        for n in range(45)
    ]
    streamed = diagnose_via_stream(service, [{**body, "sensor": "streamed"} for body in bodies])
    posted = [request_diagnosis(service, body, sensor="posted") for body in bodies]
    assert [result["alarm"] for result in streamed] == [response["alarm"] for response in posted]
    assert posted[-1]["alarm"] == "alarm"
    streamed_detail, posted_detail = (
        service.http.get(f"/sensors/{name}").json() for name in ("streamed", "posted")
    )
    assert (streamed_detail["baseline"], streamed_detail["events"]) == (
        posted_detail["baseline"],
        posted_detail["events"],
    )


def test_sensor_reports_rejection_until_next_valid_capture(service):
    body = {**build_tone_body("healthy"), "sensor": "no-rpm"}
    (result,) = diagnose_via_stream(service, [body])
    assert "rpm" in result["detail"]
    assert service.http.get("/sensors/no-rpm").json()["refusal"] == result["detail"]
    diagnose_via_stream(service, [body, {**body, "model": "gearbox"}])
    assert service.http.get("/sensors/no-rpm").json()["refusal"] is None


@pytest.mark.parametrize("model", ["gearbox", "relative-stream"])
def test_baseline_learned_within_batch_applies_to_its_later_captures(service, model):
    def scale_body(body, gain):
        return {**body, "samples": [gain * value for value in body["samples"]]}

    if model != "gearbox":
        healthy = build_recording_body("healthy")
        healthy["baseline"] = [float(np.std(healthy["samples"]))]
        run_update(service, model, healthy, {**scale_body(healthy, 4), "label": "worn"}, relative=True)
    gains = (1, 1, 1, 0.01, 4, 1, 0.01, 4)
    bodies = [
        {**scale_body(build_tone_body("healthy", n), gain), "model": model, "timestamp": 100.0 + n}
        for n, gain in enumerate(gains)
    ]
    diagnose_via_stream(service, bodies[:1])  # the next read takes a whole batch
    streamed = diagnose_via_stream(service, [{**body, "sensor": f"batched-{model}"} for body in bodies])
    posted = [request_diagnosis(service, body, sensor=f"single-{model}") for body in bodies]
    assert [result["signal"] == "machine_off" for result in streamed] == [gain < 1 for gain in gains]
    streamed_labels, posted_labels = (
        [result["diagnoses"][model]["label"] for result in results] for results in (streamed, posted)
    )
    assert streamed_labels == posted_labels
    assert model == "gearbox" or streamed_labels[-1] == "worn"


def test_pending_capture_delays_only_its_own_sensor(service):
    client, body = service.create_redis_client(), {**build_tone_body("healthy"), "model": "gearbox"}
    capture = Capture(
        CaptureMetadata(sample_rate=body["sample_rate"], model="gearbox", sensor="busy"),
        np.float32([body["samples"]]),
    )
    pipeline = client.pipeline().xadd(keys.CAPTURE_STREAM, {keys.CAPTURE_FIELD: encode_capture(capture)})
    pending_id = (
        pipeline.xreadgroup(keys.CONSUMER_GROUP, "other", {keys.CAPTURE_STREAM: ">"}).execute()[0].decode()
    )
    client.set(keys.BATCH_PREFIX + pending_id, json.dumps([pending_id, ["busy"]]))
    reader, results = ResultReader(client), {}

    def renew_claim_and_read(entry_id):
        client.xclaim(keys.CAPTURE_STREAM, keys.CONSUMER_GROUP, "other", 0, [pending_id], justid=True)
        return results.update(reader.read_results(0.1)) or entry_id in results

    (blocked_id,) = Producer(client).send_captures([capture])
    wait_until(lambda: client.exists(keys.BATCH_PREFIX + blocked_id))
    (free_id,) = Producer(client).send_captures(
        [replace(capture, metadata=structs.replace(capture.metadata, sensor="free"))]
    )
    wait_until(lambda: renew_claim_and_read(free_id))
    assert list(results) == [free_id]
    client.xclaim(
        keys.CAPTURE_STREAM, keys.CONSUMER_GROUP, "other", 0, [pending_id], idle=60_000, justid=True
    )
    wait_until(lambda: results.update(reader.read_results(0.1)) or len(results) == 3)
    assert list(results) == [free_id, pending_id, blocked_id]
    assert not client.keys(keys.BATCH_PREFIX + "*")
