"""Crash recovery of one service with a private Redis, in a data directory too long for a Unix socket path."""

import shutil
import socket
import subprocess
import sys

import pytest

from rotorwatch.streams.contract.capture import MEDIA_TYPE, encode_capture
from rotorwatch.streams.redis.producer import Producer
from tests.support.chaos import crashes, processes, state
from tests.support.requests import run_update
from tests.support.service import Service, wait_until


@pytest.fixture(scope="module")
def service(start_services, tmp_path_factory):
    directory = tmp_path_factory.mktemp("crashes") / ("pump house 'Süd' 100% " * 5)
    return start_services(Service(directory, trainer_idle_seconds=1, **crashes.SETTINGS))[0]


def test_sigkill_causes_no_loss_or_duplication(service):
    service.client.register_sensor("registered", {"rpm": 1480})
    report = crashes.run_scenario([service], None, crashes.KILL_TARGETS, seed=1)
    assert report.update_count > report.failed_count
    assert report.capture_count
    assert service.http.get("/sensors/registered").json()["rpm"] == 1480


def test_second_instance_on_same_data_directory_is_rejected(service):
    command = [sys.executable, "-m", "rotorwatch", "serve", "--port", "0", "--data-dir"]
    second_instance = subprocess.run(
        [*command, service.settings["data_dir"]], capture_output=True, text=True, timeout=120
    )
    assert second_instance.returncode == 1
    assert "Another rotorwatch is running" in second_instance.stderr
    assert service.is_endpoint_ok("/readyz")


def test_idle_trainer_is_replaced_by_fresh_process(service):
    run_update(service, "idle", "healthy")
    assert processes.wait_for_fresh_trainer(service)
    assert service.is_endpoint_ok("/healthz")


def test_job_resumes_after_trainer_is_killed(service):
    pid = processes.wait_for_fresh_trainer(service).pid
    with processes.suspend_process(pid):
        job_id = state.submit_update(service, state.build_update_body("resumed", "healthy"))
        state.wait_for_job_state(service, job_id, "running")
        processes.kill_process(pid)
    finished_job = state.wait_for_job_state(service, job_id, "done", "failed")
    assert (finished_job["state"], finished_job["attempts"]) == ("done", 2)


def test_killed_trainer_is_reported_in_health_until_restarted(service):
    def kill_trainer_and_get_health():
        processes.kill_process(processes.wait_for_trainer(service).pid)
        return (health := service.http.get("/healthz")).status_code == 503 and health.json()

    assert wait_until(kill_trainer_and_get_health)["components"]["trainer"] is False
    wait_until(lambda: service.is_endpoint_ok("/healthz"))


def test_sigterm_drains_requests_and_restart_resumes_work(service):
    body, client = encode_capture(state.generate_capture(0)), service.create_redis_client()
    headers = (
        "POST /diagnose HTTP/1.1\r\nHost: 127.0.0.1\r\nExpect: 100-continue\r\nContent-Type: "
        f"{MEDIA_TYPE}\r\n"
    )
    descendant_pids = processes.list_descendant_pids(service)
    with (
        processes.suspend_process(processes.wait_for_fresh_trainer(service).pid),
        socket.create_connection(("127.0.0.1", service.settings["port"]), 60) as connection,
    ):
        job_id = state.submit_update(service, state.build_update_body("drained", "healthy"))
        state.wait_for_job_state(service, job_id, "running")
        entry_ids = Producer(client).send_captures(
            [state.generate_capture(index, "drained") for index in range(300)]
        )
        connection.sendall(f"{headers}Content-Length: {len(body)}\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 100")
        service.process.terminate()
        wait_until(
            lambda: not service.is_endpoint_ok("/healthz"), description="the service to stop listening"
        )
        connection.sendall(body)
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        assert service.process.wait(60) == 0
        processes.wait_for_exit(descendant_pids)
    service.start()
    finished_job = state.wait_for_job_state(service, job_id, "done", "failed")
    assert (finished_job["state"], finished_job["attempts"]) == ("done", 1)
    assert [entry_id for entry_id, _ in state.wait_for_results(client)][-len(entry_ids) :] == entry_ids


def test_backup_restores_into_new_data_directory(service, tmp_path):
    """Run the backup and restore commands from docs/operations.md."""
    if not shutil.which("redis-cli"):
        pytest.skip("needs redis-cli")
    backup_path, restored_service = tmp_path / "backup.rdb", Service(tmp_path / "restored")
    service.client.register_sensor("backed-up", {"models": [state.MODEL_NAME]})
    original_response = service.client.diagnose_capture(state.generate_capture(30, "backed-up", model=None))
    subprocess.run(
        ["redis-cli", "-s", "redis.sock", "--rdb", backup_path], cwd=service.settings["data_dir"], check=True
    )
    restored_service.settings["data_dir"].mkdir()
    shutil.copy(backup_path, restored_service.settings["data_dir"] / "appendonly.aof")
    with restored_service:
        assert restored_service.client.list_models() == service.client.list_models()
        capture = state.generate_capture(30, "backed-up", model=None)
        assert restored_service.client.diagnose_capture(capture) == original_response
        assert state.check_versions(restored_service.create_redis_client())
