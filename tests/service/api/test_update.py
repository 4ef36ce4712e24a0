import numpy as np
import pytest

from tests.support.requests import (
    assert_error_response,
    build_bearing_body,
    build_recording_body,
    build_tone_body,
    request_diagnosis,
    run_update,
)
from tests.support.tones import SAMPLE_RATE, WINDOW_LENGTH


def predict_label(service, model, label):
    response = request_diagnosis(service, build_tone_body(label, seed=9, window_count=4), model=model)
    return response["diagnoses"][model]["label"]


@pytest.mark.parametrize("method", ["asbr-ridge", "asbr", "kacformer"])
def test_update_adds_classes_incrementally_within_budget(service, method):
    model, labels = f"growing-{method}", ["healthy", "chipped", "loose"]
    for version, label in enumerate(labels, 1):
        job = run_update(service, model, label, method=method, budget=30)
        assert (job["state"], job["version"], job["promoted"], job["progress"]) == ("done", version, True, 1)
        assert job["recall"][label]["before"] is None
        assert "never trained on" in job["measured_on"]
    assert [predict_label(service, model, label) for label in labels] == labels
    model_detail = service.http.get(f"/models/{model}").json()
    assert model_detail["method"] == method
    assert (model_detail["version"], model_detail["versions"]) == (3, [1, 2, 3])
    assert (model_detail["classes"], model_detail["budget"]) == (labels, 30)
    assert 3 <= model_detail["exemplars"] <= 30
    assert min(model_detail["validation"], model_detail["validation_bytes"], model_detail["state_bytes"]) > 0


def test_update_without_wait_returns_job_id(service):
    response = service.http.post(
        "/update", json={"model": "later", "recordings": [build_recording_body("healthy")]}
    )
    assert (response.status_code, list(response.json())) == (202, ["job"])
    job = service.client.wait_for_job(response.json()["job"])
    assert (job.state, job.version) == ("done", 1)
    assert job in service.client.list_jobs()
    assert service.http.get("/models/later").json()["window"] == 2048


def test_update_queued_after_model_creation_uses_its_spec(service):
    first = {"model": "queued", "window": WINDOW_LENGTH, "recordings": [build_recording_body("healthy")]}
    second = {
        "model": "queued",
        "recordings": [build_recording_body("chipped", seed=n, window_count=1) for n in range(10)],
    }
    jobs = [service.http.post("/update", json=body).json()["job"] for body in (first, second)]
    assert [service.client.wait_for_job(job).version for job in jobs] == [1, 2]


def test_update_multipart_form_trains_on_files(service):
    files = [
        ("file", ("a.csv", "\n".join(map(str, build_recording_body(n)["samples"]))))
        for n in ("healthy", "loose")
    ]
    form = {
        "model": "files",
        "label": ["healthy", "loose"],
        "sample_rate": SAMPLE_RATE,
        "window": WINDOW_LENGTH,
    }
    job = service.http.post("/update?wait=true", data={**form, "model_sample_rate": 7000}, files=files).json()
    assert job["promoted"], job
    assert service.http.get("/models/files").json()["sample_rate"] == 7000
    assert predict_label(service, "files", "loose") == "loose"
    assert assert_error_response(
        service.http.post("/update", data={**form, "label": list("abc")}, files=files), 422, "3 labels"
    )
    assert assert_error_response(
        service.http.post("/update", data={**form, "lable": "a"}, files=files), 422, "lable"
    )


def test_update_retry_with_idempotency_key_applies_once(service):
    body = {"model": "retried", "recordings": [build_recording_body("healthy")]}
    headers = {"Idempotency-Key": "k-1"}
    first, retry = (
        service.http.post("/update?wait=true", json=body, headers=headers).json() for _ in range(2)
    )
    assert first == retry
    assert service.http.get("/models/retried").json()["versions"] == [1]
    different_body = {**body, "recordings": [build_recording_body("healthy", seed=1)]}
    assert assert_error_response(
        service.http.post("/update", json=different_body, headers=headers), 409, "Idempotency-Key"
    )


def test_fork_leaves_source_model_unchanged(service):
    before = service.http.get("/models/gearbox").json()
    assert run_update(service, "forked", "loose", **{"from": "gearbox"})["version"] == 1
    assert run_update(service, "forked", "rubbing", **{"from": "gearbox"})["version"] == 2
    assert [predict_label(service, "forked", label) for label in ("chipped", "loose")] == ["chipped", "loose"]
    assert service.http.get("/models/gearbox").json() == before
    conflicting_body = {"model": "forked", "from": "fault", "recordings": [build_recording_body("loose")]}
    assert assert_error_response(service.http.post("/update", json=conflicting_body), 409, "exists")


def test_fork_of_builtin_model_adapts_and_retains_fault_classes(service):
    healthy = [{"label": "healthy", **build_bearing_body(seed=seed)} for seed in range(6)]
    assert run_update(service, "site", *healthy, window=None, **{"from": "fault"})["promoted"]
    for condition in ("healthy", "inner_race", "outer_race"):
        response = request_diagnosis(service, build_bearing_body(condition, 20), model="site")
        assert response["diagnoses"]["site"]["label"] == condition


def test_update_mislabeled_is_stored_but_not_promoted(service):
    run_update(service, "guarded", "healthy", "chipped")
    job = run_update(service, "guarded", build_recording_body("loose", signal_class="healthy", seed=1))
    assert (job["state"], job["version"], job["promoted"]) == ("done", 2, False)
    assert [regression["label"] for regression in job["regressions"]] == ["healthy"]
    assert "'healthy'" in job["detail"]
    model_detail = service.http.get("/models/guarded").json()
    assert (model_detail["version"], model_detail["versions"]) == (1, [1, 2])
    assert run_update(service, "guarded", "loose")["promoted"]
    assert predict_label(service, "guarded", "healthy") == "healthy"


def test_fork_not_promoted_serves_unmodified_copy(service):
    job = run_update(
        service,
        "bad-fork",
        build_recording_body("loose", signal_class="healthy", seed=1),
        **{"from": "gearbox"},
    )
    assert (job["version"], job["promoted"]) == (2, False)
    assert service.http.get("/models/bad-fork").json()["classes"] == ["healthy", "chipped"]


def test_remove_class_restores_previous_probabilities(service):
    def get_probabilities():
        response = request_diagnosis(service, build_tone_body("loose"), model="undone")
        return response["diagnoses"]["undone"]["probabilities"]

    run_update(service, "undone", "healthy", "chipped")
    before = get_probabilities()
    run_update(service, "undone", build_recording_body("a/b <i>", signal_class="loose"))
    assert service.client.remove_class("undone", "a/b <i>").version == 3
    assert get_probabilities() == pytest.approx(before, abs=1e-6)
    assert assert_error_response(service.http.delete("/models/undone/classes/other"), 422, "no class")


def test_update_with_bad_signal_requires_accept_field(service):
    clipped = {
        **build_recording_body("healthy"),
        "samples": np.clip(build_recording_body("healthy")["samples"], -2, 2).tolist(),
    }
    body = {"model": "clipped", "recordings": [build_recording_body("chipped"), clipped]}
    assert assert_error_response(
        service.http.post("/update", json=body), 422, "Recording 1", "clipped", "accept"
    )
    assert run_update(service, "clipped", clipped, accept=["clipped"])["promoted"]


@pytest.mark.parametrize(
    ("fields", "expected_status", "expected_detail"),
    [
        ({"recordings": []}, 422, "no recordings"),
        ({"recordings": [build_recording_body("loose", window_count=0.5)]}, 422, "too short"),
        ({"recordings": [{**build_recording_body("loose"), "label": " "}]}, 422, "label"),
        ({"recordings": [{**build_recording_body("loose"), "sample_rate": 1000}]}, 422, "too low"),
        ({"recordings": [{**build_recording_body("loose"), "color": 1}]}, 422, "color"),
        ({"recordings": [{"label": "loose", "samples": [1, 2]}]}, 422, "sample_rate"),
        ({"recordings": [{"label": "loose", "sensor": "unknown", "start": 0}]}, 422, "buffered"),
        ({"method": "asbr"}, 422, "fixed"),
        ({"model": "new", "method": "magic"}, 422, "kacformer"),
        ({"model": "new", "budget": 0}, 422, "budget"),
        ({"model": "new", "input": "orders"}, 422, "input"),
        (
            {
                "model": "new",
                "budget": 1,
                "recordings": [build_recording_body("loose"), build_recording_body("healthy")],
            },
            422,
            "budget",
        ),
        ({"model": "new", "from": "nothing"}, 404, "nothing"),
        ({"model": "../new"}, 422, "model name"),
    ],
)
def test_update_invalid_request_is_rejected_synchronously(service, fields, expected_status, expected_detail):
    body = {"model": "gearbox", "recordings": [build_recording_body("loose")], **fields}
    assert assert_error_response(service.http.post("/update", json=body), expected_status, expected_detail)
    assert service.http.get("/models/gearbox").json()["versions"] == [1]
    assert service.http.get("/models/new").status_code == 404


def test_update_order_model_accepts_repeated_settings(service):
    settings = {"method": "kacformer", "input": "orders", "sample_rate": 12_800, "window": None}
    jobs = [
        run_update(service, "rated", {"label": "healthy", **build_bearing_body(seed=n)}, **settings)
        for n in (0, 1)
    ]
    assert [job["version"] for job in jobs] == [1, 2]
