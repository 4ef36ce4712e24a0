import subprocess
import sys

import httpx
import pytest

from tests.support.requests import assert_error_response, build_bearing_body
from tests.support.service import RedisServer, Service

TOKENS = {"token": "all-s3cret", "diagnose_token": "ask-s3cret", "read_token": "see-s3cret"}
REQUESTS_BY_PERMISSION = {
    "read": [("GET", "/models", None), ("GET", "/metrics", None), ("GET", "/models/fault/file", None)],
    "diagnose": [("POST", "/diagnose", build_bearing_body())],
    "change": [("PUT", "/sensors/a", {}), ("POST", "/models/fault/activate", {"version": 1})],
}


@pytest.fixture(scope="module")
def token_service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("authorization")
    with RedisServer(directory / "redis", "--requirepass", "redis-s3cret") as server:
        url = server.url.replace("//", "//:redis-s3cret@")
        with Service(directory, redis_url=url, **TOKENS) as running_service:
            yield running_service


@pytest.mark.parametrize(
    ("token", "permissions", "denied_status"),
    [
        (None, [], 401),
        ("wrong", [], 401),
        ("see-s3cret", ["read"], 403),
        ("ask-s3cret", ["diagnose"], 403),
        ("all-s3cret", ["read", "diagnose", "change"], None),
    ],
)
def test_token_grants_only_its_permissions(token_service, token, permissions, denied_status):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with httpx.Client(base_url=token_service.url, headers=headers) as http:
        for permission, requests in REQUESTS_BY_PERMISSION.items():
            expected_status = 200 if permission in permissions else denied_status
            for method, path, body in requests:
                assert http.request(method, path, json=body).status_code == expected_status
        assert [http.get(path).status_code for path in ("/healthz", "/readyz", "/", "/docs")] == [200] * 4


def test_secrets_are_absent_from_logs_and_responses(token_service):
    token_service.http.get("/models", headers={"Authorization": "Bearer near-s3cret"})
    response_texts = [token_service.http.get(path).text for path in ("/status", "/metrics", "/readyz")]
    assert "redis://127.0.0.1" in response_texts[0]
    assert "s3cret" not in "".join([*response_texts, token_service.log])


def test_serve_on_non_loopback_host_requires_token(tmp_path):
    command = [sys.executable, "-m", "rotorwatch", "serve", "--host", "0.0.0.0", "--port", "0"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert "ROTORWATCH_TOKEN" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:1", "null"])
def test_cross_origin_write_returns_403(service, origin):
    headers = {"Origin": origin, "Content-Type": "text/plain"}
    assert assert_error_response(
        service.http.post("/models/fault/activate", content='{"version":1}', headers=headers),
        403,
        "Cross-origin",
    )
    assert assert_error_response(
        service.http.post("/diagnose", json={**build_bearing_body(), "sensor": "x"}, headers=headers),
        403,
        "Cross-origin",
    )
    assert "access-control-allow-origin" not in service.http.get("/models", headers=headers).headers


def test_same_origin_write_succeeds(service):
    assert service.http.put("/sensors/own-page", json={}, headers={"Origin": service.url}).status_code == 200


@pytest.mark.parametrize(
    ("host", "expected_status"),
    [("other.example:8000", 403), ("localhost:8000", 200), ("rotorwatch", 200), ("[::1]:8000", 200)],
)
def test_host_header_with_public_domain_returns_403(service, host, expected_status):
    assert service.http.get("/models", headers={"Host": host}).status_code == expected_status
