"""A service whose Redis is down, hung, full, flushed or in a newer storage format."""

import signal
from contextlib import contextmanager

import pytest

from rotorwatch.service.store import keys
from rotorwatch.streams.redis import keys as stream_keys
from rotorwatch.streams.redis.producer import Producer
from tests.support.chaos import processes, state
from tests.support.requests import assert_error_response, build_bearing_body, request_diagnosis, run_update
from tests.support.service import Service, wait_until

# Shorter than the 30 s Redis socket timeout, so that only the circuit breaker can end a request in time.
_REQUEST_TIMEOUT_SECONDS = 25


@pytest.fixture(scope="module")
def service(redis_server, start_services, tmp_path_factory):
    (running_service,) = start_services(
        Service(tmp_path_factory.mktemp("outages"), redis_url=redis_server.url, takeover_seconds=1)
    )
    running_service.client.register_sensor("pump", {"models": [state.MODEL_NAME]})
    return running_service


@contextmanager
def stop_redis(redis_server):
    redis_server.stop(signal.SIGKILL)
    try:
        yield
    finally:
        redis_server.start()


def suspend_redis(redis_server):
    return processes.suspend_process(redis_server.process.pid)


@contextmanager
def exhaust_redis_memory(redis_server):
    redis_server.client.config_set("maxmemory", 1)
    try:
        yield
    finally:
        redis_server.client.config_set("maxmemory", 0)


@contextmanager
def set_newer_format(redis_server):
    redis_server.client.set(keys.FORMAT, 2)
    try:
        yield
    finally:
        redis_server.client.set(keys.FORMAT, 1)


def check_diagnoses(service):
    """Assert that captures are diagnosed correctly, and return the alarm level of the sensor's response."""
    builtin_response = request_diagnosis(service, build_bearing_body("outer_race"))
    assert builtin_response["diagnoses"]["fault"]["label"] == "outer_race"
    for capture in (state.generate_capture(30), state.generate_capture(30, "pump", model=None)):
        response = service.client.diagnose_capture(capture)
        assert response.diagnoses[state.MODEL_NAME].label == "chipped"
    return response.alarm


def check_writes_rejected(service, model_bytes, expected_detail):
    writes = [
        ("PUT", "/sensors/new", {"json": {}}),
        ("POST", "/update", {"json": state.build_update_body("new", "healthy")}),
        ("PUT", "/models/new", {"content": model_bytes}),
        ("POST", f"/models/{state.MODEL_NAME}/activate", {"json": {"version": 1}}),
    ]
    for method, path, request_options in writes:
        response = service.http.request(method, path, timeout=_REQUEST_TIMEOUT_SECONDS, **request_options)
        assert assert_error_response(response, 503, expected_detail)
        assert response.headers["Retry-After"]


def check_recovery(service, redis_server, name):
    wait_until(lambda: service.is_endpoint_ok("/readyz"), description="recovery")
    assert run_update(service, name, "healthy")["state"] == "done"
    (entry_id,) = Producer(redis_server.client).send_captures([state.generate_capture(1, name, model=name)])
    assert dict(state.wait_for_results(redis_server.client))[entry_id]["alarm"] == "normal"
    assert service.http.get("/models/new").status_code == service.http.get("/sensors/new").status_code == 404


@pytest.mark.parametrize("outage", [stop_redis, suspend_redis, exhaust_redis_memory])
def test_redis_outage_allows_diagnosis_rejects_writes_and_recovers(service, redis_server, outage):
    model_bytes = service.client.download_model(state.MODEL_NAME)
    is_redis_responsive = outage is exhaust_redis_memory
    with outage(redis_server):
        check_writes_rejected(service, model_bytes, "full" if is_redis_responsive else "not available")
        assert check_diagnoses(service) == ("normal" if is_redis_responsive else None)
        readiness = service.http.get("/readyz", timeout=_REQUEST_TIMEOUT_SECONDS)
        assert assert_error_response(readiness, 503, "redis_writes")
        assert readiness.json()["components"]["redis"] is is_redis_responsive
        assert service.is_endpoint_ok("/healthz")
        assert 'rotorwatch_component_up{component="redis_writes"} 0' in service.http.get("/metrics").text
    check_recovery(service, redis_server, outage.__name__)


def test_full_redis_completes_accepted_work_and_allows_deletion(service, redis_server):
    with processes.suspend_process(processes.wait_for_trainer(service).pid):
        job_id = state.submit_update(service, state.build_update_body("accepted", "healthy"))
        with processes.suspend_process(service.process.pid):
            entry_ids = Producer(redis_server.client).send_captures(
                [state.generate_capture(index, "accepted") for index in range(50)]
            )
            redis_server.client.config_set("maxmemory", 1)
    with exhaust_redis_memory(redis_server):
        assert state.wait_for_job_state(service, job_id, "done", "failed")["state"] == "done"
        result_ids = [entry_id for entry_id, _ in state.wait_for_results(redis_server.client)]
        assert result_ids[-len(entry_ids) :] == entry_ids
        assert all(map(service.is_endpoint_ok, ("/sensors", "/models", "/jobs", "/status")))
        assert "rotorwatch_stream_backlog 0" in service.http.get("/metrics").text
        for path in ("/models/accepted", "/sensors/accepted"):
            assert service.http.delete(path).status_code == 204


def test_consumer_read_failure_is_reported_in_health(service, redis_server):
    redis_server.client.set(stream_keys.CAPTURE_STREAM, "not a stream")
    wait_until(lambda: not service.http.get("/healthz").json()["components"]["consumer"])
    assert assert_error_response(service.http.get("/readyz"), 503, "consumer")
    redis_server.client.delete(stream_keys.CAPTURE_STREAM, stream_keys.HANDLED_COUNTER)
    check_recovery(service, redis_server, "stream-restored")


def test_newer_storage_format_is_left_unmodified(service, redis_server, tmp_path):
    model_bytes = service.client.download_model(state.MODEL_NAME)
    with set_newer_format(redis_server):
        wait_until(lambda: not service.http.get("/readyz").json()["components"]["redis"])
        Producer(redis_server.client).send_captures([state.generate_capture(2, "pump")])
        change_count = redis_server.client.info("persistence")["rdb_changes_since_last_save"]
        check_writes_rejected(service, model_bytes, "not available")
        assert check_diagnoses(service) is None
        assert "format 2" in service.log
        with pytest.raises(AssertionError, match=r"format 2, and this release reads 1\. Upgrade"):
            Service(tmp_path, redis_url=redis_server.url).start()
        assert redis_server.client.info("persistence")["rdb_changes_since_last_save"] == change_count
    check_recovery(service, redis_server, "format-restored")


def test_flushed_redis_is_reinitialized_and_loaded_models_still_serve(service, redis_server):
    redis_server.client.flushall()
    wait_until(lambda: "Redis was flushed or replaced" in service.log)
    assert [model.name for model in service.client.list_models()] == ["fault"]
    assert check_diagnoses(service) == "normal"
    check_recovery(service, redis_server, "flushed")
    run_update(service, state.MODEL_NAME, "loose")
    response = service.client.diagnose_capture(state.generate_capture(30))
    assert response.diagnoses[state.MODEL_NAME].label == "loose"
    service.client.delete_model(state.MODEL_NAME)
    assert assert_error_response(
        service.http.post("/diagnose", json={**build_bearing_body(), "model": state.MODEL_NAME}), 404
    )
