"""The client's imports, and its decoding of responses."""

import subprocess
import sys

import httpx
import msgspec
import pytest

from rotorwatch.models.errors import InputError
from rotorwatch.streams.contract.client import ApiError, Client
from rotorwatch.streams.contract.sensors import SensorSummary


def create_mock_client(monkeypatch, body, **options):
    """Return a client that receives `body` with status 200 for every request."""
    monkeypatch.setattr(httpx.Client, "request", lambda *_, **__: httpx.Response(200, json=body))
    return Client("http://127.0.0.1", **options)


@pytest.mark.parametrize("module", ["rotorwatch", "rotorwatch.streams.contract.client"])
def test_import_loads_no_numerical_backend(module):
    script = f"import sys, {module}; print(*sys.modules)"
    imported_modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert module in imported_modules
    assert not imported_modules & {"numba", "scipy", "torch"}


def test_list_sensors_unknown_field_is_ignored(monkeypatch):
    sensor = {field.name: None for field in msgspec.structs.fields(SensorSummary) if field.required}
    sensor |= {
        "id": "pump",
        "alarm": "watch",
        "acknowledged": False,
        "silent": False,
        "baseline_ready": False,
    }
    (summary,) = create_mock_client(monkeypatch, {"sensors": [sensor | {"added_later": 1}]}).list_sensors()
    assert (summary.id, summary.alarm) == ("pump", "watch")


def test_get_status_foreign_response_raises_api_error(monkeypatch):
    with pytest.raises(ApiError, match="Is this a rotorwatch service"):
        create_mock_client(monkeypatch, {"status": "up"}).get_status()


def test_wait_for_job_unfinished_job_times_out(monkeypatch):
    client = create_mock_client(monkeypatch, {"job": "a", "model": "m", "created": 0}, job_timeout_seconds=0)
    with pytest.raises(InputError, match="did not finish"):
        client.wait_for_job("a")
