"""Resource use stays bounded under poison messages, overload and repeated swaps."""

import re

import pytest

from rotorwatch.service.store import keys
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata, encode_capture
from rotorwatch.streams.redis import keys as stream_keys
from tests.support.chaos import overload, state, swaps
from tests.support.service import Service, wait_until

_BACKLOG_BYTES = 1 << 20


@pytest.fixture(scope="module")
def service(start_services, tmp_path_factory):
    limits = {"max_waiting": 16, "keep_versions": 4, "backlog_bytes": _BACKLOG_BYTES, "takeover_seconds": 1}
    return start_services(Service(tmp_path_factory.mktemp("bounds"), history_points=5, **limits))[0]


@pytest.fixture
def client(service):
    return service.create_redis_client()


def test_poison_message_is_dead_lettered_without_failing_batch(client):
    valid_capture = state.generate_capture(0, "poisoned")
    poison_messages = [
        b"not a capture",
        encode_capture(valid_capture)[:-1],
        encode_capture(Capture(valid_capture.metadata, valid_capture.samples * float("nan"))),
        encode_capture(state.generate_capture(1, "poisoned", model="unknown")),
        encode_capture(Capture(CaptureMetadata(sample_rate=-1), valid_capture.samples.repeat(10, axis=1))),
    ]
    pipeline = client.pipeline()
    for index, message in enumerate(poison_messages):
        pipeline.xadd(stream_keys.CAPTURE_STREAM, {stream_keys.CAPTURE_FIELD: message})
        pipeline.xadd(
            stream_keys.CAPTURE_STREAM,
            {stream_keys.CAPTURE_FIELD: encode_capture(state.generate_capture(index, "spared"))},
        )
    entry_ids = [
        entry_id.decode()
        for entry_id in pipeline.xadd(stream_keys.CAPTURE_STREAM, {"other": "field"}).execute()
    ]
    results = dict(state.wait_for_results(client))
    assert [results[entry_id]["alarm"] for entry_id in entry_ids[1::2]] == ["normal"] * len(poison_messages)
    dead_letters = {
        fields[b"id"].decode(): fields for _, fields in client.xrange(stream_keys.DEAD_LETTER_STREAM)
    }
    assert list(dead_letters) == entry_ids[::2]
    for entry_id, message in zip(entry_ids[::2], [*poison_messages, b""], strict=True):
        assert dead_letters[entry_id][b"detail"].decode() == results[entry_id]["detail"]
        assert dead_letters[entry_id][b"capture"] == message[:4096]


def test_capture_over_delivery_limit_is_abandoned(client):
    pipeline = client.pipeline()
    for index in range(2):
        pipeline.xadd(
            stream_keys.CAPTURE_STREAM,
            {stream_keys.CAPTURE_FIELD: encode_capture(state.generate_capture(index))},
            f"{10**13}-{index}",
        )
    poison_id, valid_id = f"{10**13}-0", f"{10**13}-1"
    pipeline.xreadgroup(stream_keys.CONSUMER_GROUP, "dead", {stream_keys.CAPTURE_STREAM: ">"})
    pipeline.xclaim(
        stream_keys.CAPTURE_STREAM,
        stream_keys.CONSUMER_GROUP,
        "dead",
        0,
        [poison_id],
        retrycount=5,
        justid=True,
    ).execute()
    results = dict(state.wait_for_results(client))
    assert "delivered 5 times" in results[poison_id]["detail"]
    assert results[valid_id]["diagnoses"][state.MODEL_NAME]["label"] == "healthy"


def test_backlog_over_byte_limit_is_trimmed_and_losses_counted(service, client):
    initial_result_count = len(state.wait_for_results(client))
    large_capture = state.generate_capture(0, "trimmed")
    large_capture = Capture(large_capture.metadata, large_capture.samples.repeat(20, axis=1))
    # Assign the entries to a dead consumer, so that they stay in the stream until the service checks its
    # size.
    pipeline = client.pipeline()
    for _ in range(100):
        pipeline.xadd(stream_keys.CAPTURE_STREAM, {stream_keys.CAPTURE_FIELD: encode_capture(large_capture)})
    entry_ids = pipeline.xreadgroup(
        stream_keys.CONSUMER_GROUP, "dead", {stream_keys.CAPTURE_STREAM: ">"}
    ).execute()[:-1]

    def is_backlog_trimmed():
        client.xclaim(
            stream_keys.CAPTURE_STREAM, stream_keys.CONSUMER_GROUP, "dead", 0, entry_ids[-30:], justid=True
        )
        return client.memory_usage(stream_keys.CAPTURE_STREAM, samples=0) < 1.1 * _BACKLOG_BYTES

    wait_until(is_backlog_trimmed)
    processed_count = len(state.wait_for_results(client)) - initial_result_count
    assert 0 < processed_count < 100
    wait_until(lambda: service.client.get_status().stream_lost == 100 - processed_count)
    metric_match = re.search(r"^rotorwatch_stream_lost_total (\S+)", service.http.get("/metrics").text, re.M)
    assert float(metric_match[1]) == 100 - processed_count


def test_history_and_events_retain_only_newest(service):
    for index in range(8):
        service.client.diagnose_capture(state.generate_capture(index, "frequent"))
    for _ in range(205):
        sensor = service.client.reset_sensor("frequent")
    assert [point.timestamp for point in sensor.history] == [3, 4, 5, 6, 7]
    assert len(sensor.events) == 200


def test_deleted_or_unknown_names_leave_no_metric_series(service):
    service.client.upload_model("transient", service.client.download_model(state.MODEL_NAME))
    service.client.diagnose_capture(state.generate_capture(0, "transient", model="transient"))
    assert 'model="transient"' in service.http.get("/metrics").text
    for method, path in (("DELETE", "/sensors"), ("DELETE", "/models"), ("GET", "/jobs"), ("PURGE", "")):
        service.http.request(method, f"{path}/transient")
    assert not re.search("transient|PURGE", service.http.get("/metrics").text)


def test_versions_share_tensors_and_pruning_retains_active_and_pinned(service, client):
    for seed in range(7):
        body = state.build_update_body("pruned", ("healthy", "chipped")[seed % 2], seed, budget=12)
        assert service.http.post("/update?wait=true", json=body).json()["promoted"]
        if seed == 1:
            service.client.register_sensor("pinning", {"models": ["pruned@2"]})
    assert service.http.get("/models/pruned").json()["versions"] == [2, 5, 6, 7]
    service.client.activate_version("pruned", 5)
    tensor_keys = set(client.hkeys(keys.get_tensors_key("pruned")))
    uploaded_model = service.client.upload_model("pruned", service.client.download_model("pruned"))
    assert uploaded_model.versions == [2, 5, 7, 8]
    assert set(client.hkeys(keys.get_tensors_key("pruned"))) <= tensor_keys
    response = service.client.diagnose_capture(state.generate_capture(0, "pinning", model=None))
    assert response.diagnoses["pruned"].version == 2
    assert state.check_versions(client)


def test_repeated_swaps_keep_memory_constant(service):
    before, after = swaps.run_scenario(service, 40)
    assert after.redis == pytest.approx(before.redis, rel=0.1)


def test_overload_is_shed_with_constant_memory(service):
    report = overload.run_scenario(service, 2, connection_count=64)
    assert report.status_counts.keys() == {200, 429}
