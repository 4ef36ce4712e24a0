import json
import socket

import numpy as np
import pytest

from tests.support.requests import BINARY_HEADERS, assert_error_response, build_bearing_body, build_tone_body

VALID_BODY = {**build_tone_body("healthy"), "model": "gearbox"}
SAMPLES = VALID_BODY["samples"]


@pytest.mark.parametrize(
    ("fields", "expected_status", "expected_detail"),
    [
        ({"samples": SAMPLES[:100]}, 422, "too short"),
        ({"samples": []}, 422, "non-empty"),
        ({"samples": [[]]}, 422, "non-empty"),
        ({"samples": None}, 422, "list of finite numbers"),
        ({"samples": "1,2"}, 422, "list of finite numbers"),
        ({"samples": [*SAMPLES, None]}, 422, "null"),
        ({"samples": [*SAMPLES, True]}, 422, "bool"),
        ({"samples": [*SAMPLES, [1.0]]}, 422, "array"),
        ({"samples": [SAMPLES, 1.0]}, 422, "per channel"),
        ({"samples": [[SAMPLES]]}, 422, "array"),
        ({"samples": [*SAMPLES, 1e39]}, 422, "float32"),
        ({"samples": [*SAMPLES, 3e38]}, 422, "float32"),
        ({"samples": [*SAMPLES, 10**400]}, 422, "finite"),
        ({"samples": [*SAMPLES, float("nan")]}, 422, "finite"),
        ({"samples": [*SAMPLES, float("-inf")]}, 422, "finite"),
        ({"samples": [SAMPLES, SAMPLES[1:]]}, 422, "differ in length"),
        ({"samples": [[x, x] for x in SAMPLES]}, 422, "not one per time step"),
        ({"samples": [SAMPLES, SAMPLES]}, 422, "2 channels"),
        ({"channels": 2}, 422, "channels=2"),
        ({"sample_rate": 4000}, 422, "too low"),
        ({"sample_rate": 0}, 422, "sample_rate"),
        ({"sample_rate": 1e30}, 422, "sample_rate"),
        ({"sample_rate": "fast"}, 422, "sample_rate"),
        ({"rpm": -1}, 422, "rpm"),
        ({"unit": "furlong"}, 422, "m/s2"),
        ({"bearing": "9999"}, 422, "bpfi"),
        ({"timestamp": "yesterday"}, 422, "ISO 8601"),
        ({"timestamp": "nan"}, 422, "out of range"),
        ({"timestamp": 1.8e12}, 422, "milliseconds"),
        ({"sensor": ""}, 422, "sensor name"),
        ({"sensor": "a/b"}, 422, "slash"),
        ({"sensor": "x" * 81}, 422, "80"),
        ({"samplerate": 1}, 422, "samplerate"),
        ({"model": "nothing"}, 404, "nothing"),
        ({"model": "gearbox@9"}, 404, "pin"),
        ({"model": "a b"}, 422, "model name"),
    ],
)
def test_diagnose_invalid_json_field_is_named_in_error(service, fields, expected_status, expected_detail):
    assert assert_error_response(
        service.http.post("/diagnose", content=json.dumps({**VALID_BODY, **fields})),
        expected_status,
        expected_detail,
    )


@pytest.mark.parametrize("missing_field", ["rpm", "bearing", "sample_rate", "samples"])
def test_diagnose_builtin_model_reports_missing_field(service, missing_field):
    body = {name: value for name, value in build_bearing_body().items() if name != missing_field}
    assert assert_error_response(service.http.post("/diagnose", json=body), 422, missing_field)


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff\xfe", b'{"samples":' + b"[" * 100_000, b'{"unit":"\xff"}']
)
@pytest.mark.parametrize("path", ["/diagnose", "/update", "/charts"])
def test_post_body_not_json_object_returns_422(service, path, body):
    assert service.http.post(path, content=body).status_code == 422


@pytest.mark.parametrize(
    ("query", "body", "expected_detail"),
    [
        ("", np.float32(SAMPLES).tobytes(), "sample_rate"),
        ("sample_rate=nan", np.float32(SAMPLES).tobytes(), "sample_rate"),
        ("sample_rate=8000&rate=1", np.float32(SAMPLES).tobytes(), "rate"),
        ("sample_rate=8000&sample_rate=9000", np.float32(SAMPLES).tobytes(), "twice"),
        ("sample_rate=8000&channels=0", np.float32(SAMPLES).tobytes(), "channels"),
        ("sample_rate=8000&channels=3", np.float32(SAMPLES).tobytes(), "3 equal channels"),
        ("sample_rate=8000", np.float32(SAMPLES).tobytes()[:-1], "float32"),
        ("sample_rate=8000", np.float32([*SAMPLES, np.nan]).tobytes(), "Sample 512"),
        ("sample_rate=8000", b"", "0 bytes"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_diagnose_invalid_binary_request_reports_cause(service, query, body, expected_detail):
    assert assert_error_response(
        service.http.post(f"/diagnose?model=gearbox&{query}", content=body, headers=BINARY_HEADERS),
        422,
        expected_detail,
    )


def test_diagnose_invalid_form_reports_cause(service):
    post, csv_text = service.http.post, "\n".join(map(str, SAMPLES))
    assert assert_error_response(
        post("/diagnose", files={"file": ("pump.csv", csv_text)}), 422, "pump.csv", "sample rate"
    )
    assert assert_error_response(post("/diagnose", files={"rpm": (None, "1")}), 422, "no file")
    assert assert_error_response(
        post("/diagnose", files=[("file", ("a", csv_text)), ("file", ("b", csv_text))]), 422, "files"
    )
    assert assert_error_response(
        post("/diagnose", content=b"x", headers={"Content-Type": "multipart/form-data"}), 422, "form"
    )
    assert assert_error_response(post("/diagnose?model=gearbox", json=VALID_BODY), 422, "JSON")


def test_diagnose_too_many_samples_is_rejected_before_parsing(service):
    body = b'{"sample_rate":8000,"samples":[' + b"0," * 40_000_000 + b"0]}"
    assert assert_error_response(service.http.post("/diagnose", content=body), 422, "40,000,000")


@pytest.mark.parametrize(
    ("request_line", "content_length"), [("POST /diagnose", 1 << 30), ("PUT /sensors/big", 1 << 20)]
)
def test_content_length_over_limit_returns_413_before_body(service, request_line, content_length):
    with socket.create_connection(("127.0.0.1", service.settings["port"]), 60) as connection:
        connection.sendall(
            f"{request_line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {content_length}\r\n\r\n".encode()
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_chunked_body_over_limit_returns_413(service):
    assert assert_error_response(
        service.http.put("/sensors/big", content=iter([b" " * 50_000] * 4)), 413, "limit"
    )


def test_unknown_route_or_query_field_returns_json_error(service):
    assert assert_error_response(service.http.get("/nowhere"), 404, "/docs")
    assert assert_error_response(service.http.get("/diagnose"), 405, "/docs")
    assert assert_error_response(service.http.get("/jobs?limt=1"), 422, "limt", "limit")
    assert assert_error_response(service.http.get("/jobs?limit=many"), 422, "limit")


def test_metrics_label_error_responses_by_route_template(service):
    service.http.get("/models/no-such-model")
    service.http.post("/diagnose", content=b"{")
    metrics_text = service.http.get("/metrics").text
    assert 'rotorwatch_requests_total{method="GET",route="/models/{name}",status="404"}' in metrics_text
    assert 'rotorwatch_requests_total{method="POST",route="/diagnose",status="422"}' in metrics_text
    assert "no-such-model" not in metrics_text
