"""Start the current service on a release's Redis data, repeat the release's steps, and compare the results.

Phases change the stored data, so one fixture runs them all in order, and each test checks one phase.
"""

import json

import pytest

from tests.compatibility.comparison import Comparison
from tests.compatibility.formats import decode_model_file
from tests.compatibility.interfaces import flatten_openapi
from tests.compatibility.runner import run_restored_service

# `silent` depends on the current time, and the others on the numerics of the order analysis.
RECOMPUTED_KEYS = frozenset({"silent", "evidence", "spectrum", "markers"})
MESSAGE_KEYS = frozenset({"detail", "reason", "refusal", "measured_on"})
# Trained weights differ between platforms, and encoded sizes grow with each added field.
TRAINING_KEYS = frozenset({"digest", "checksum", "input_bytes", "probabilities", "confidence", "unfamiliar"})
MAX_REPORTED_DIFFERENCES = 30


@pytest.fixture(scope="module")
def results(release, installation):
    """The current service's result for each step, by phase, and its OpenAPI document."""
    snapshot = release.read_json("redis.json")
    with run_restored_service(installation, snapshot, release.blobs, release.model_files) as runner:
        results = {"openapi": runner.http.get("/openapi.json").json()}
        for name, steps in release.phases.items():
            results[name] = [runner.run_step(step) for step in steps]
    return results


@pytest.fixture
def assert_phase_matches(release, results):
    def assert_matches(phase, unstable_keys=frozenset(), **tolerances):
        comparison = Comparison(RECOMPUTED_KEYS | unstable_keys, **tolerances)
        differences = [
            f"{phase}[{index}] {step['arguments'].get('path', step['action'])} {difference}"
            for index, (step, actual) in enumerate(zip(release.phases[phase], results[phase], strict=True))
            for difference in comparison.find_differences(step["result"], actual)
        ]
        assert not differences, "\n".join(differences[:MAX_REPORTED_DIFFERENCES])

    return assert_matches


def test_get_routes_released_data_return_released_responses(assert_phase_matches):
    assert_phase_matches("stored")


def test_stream_pending_captures_produce_released_results(assert_phase_matches):
    assert_phase_matches("stream", MESSAGE_KEYS | {"redis_url", "version"})


def test_stream_released_entries_are_retained(release, results):
    _, results_stream, dead_letters, *_ = results["stream"]
    for key, entries in (results_stream | dead_letters).items():
        stored_entries = release.read_json("redis.json")[key]["members"]
        for (_, stored), actual in zip(stored_entries, entries[: len(stored_entries)], strict=True):
            assert (actual["id"], actual.get("detail")) == (stored["id"], stored.get("detail"))


def test_stores_repeated_writes_return_released_responses(assert_phase_matches):
    assert_phase_matches("reencoded", frozenset({"detail", "refusal"}))


@pytest.mark.parametrize("key", ["rotorwatch:sensors", "rotorwatch:states", "rotorwatch:models"])
def test_stored_structs_reencoded_keep_exact_values(release, results, key):
    expected = {
        name: json.loads(text) for name, text in release.read_json("redis.json")[key]["members"].items()
    }
    if key == "rotorwatch:states":
        del expected["stream"]  # its pending captures have been processed since
    (actual,) = (result[key] for result in results["reencoded"] if key in result)
    comparison = Comparison(frozenset({"refusal"}), probability_tolerance=0, relative_tolerance=0)

    assert list(comparison.find_differences(expected, actual)) == []


def test_alarms_further_captures_continue_from_stored_state(assert_phase_matches):
    assert_phase_matches("alarms", MESSAGE_KEYS)


def test_jobs_queued_by_release_complete(assert_phase_matches):
    assert_phase_matches("jobs", MESSAGE_KEYS | TRAINING_KEYS)


def test_builtin_model_simulated_captures_gives_released_diagnoses(assert_phase_matches):
    assert_phase_matches("builtin_model", frozenset({"unfamiliar"}))


def test_stored_models_test_signals_give_released_probabilities(assert_phase_matches):
    assert_phase_matches("stored_models", probability_tolerance=1e-3)


def test_model_files_uploaded_give_released_probabilities_and_manifests(assert_phase_matches):
    # The version's digest and the file's checksum cover the header, which may gain keys.
    assert_phase_matches("model_files", frozenset({"checksum", "digest"}), probability_tolerance=1e-3)


@pytest.mark.parametrize("method", ["asbr", "asbr-ridge", "kacformer"])
def test_model_file_round_trip_keeps_header_and_tensors(release, results, method):
    paths = [step["arguments"].get("path") for step in release.phases["model_files"]]
    actual = results["model_files"][paths.index(f"/models/uploaded-{method}/file")]["body"]
    expected = decode_model_file(release.model_files[method])

    assert list(Comparison(frozenset({"checksum"}), 0, 0).find_differences(expected, actual)) == []


def test_models_stored_and_uploaded_learn_new_class(assert_phase_matches):
    assert_phase_matches("updates", MESSAGE_KEYS | TRAINING_KEYS)


def test_builtin_model_stored_by_release_accepts_update(assert_phase_matches):
    assert_phase_matches("builtin_update", MESSAGE_KEYS | TRAINING_KEYS | {"recall", "exemplar_bytes"})


def test_metrics_released_names_keep_types_and_labels(assert_phase_matches):
    assert_phase_matches("metrics")


def test_redis_released_keys_are_still_written(assert_phase_matches):
    assert_phase_matches("keys")


def test_openapi_released_operations_keep_their_schemas(release, results):
    missing = flatten_openapi(release.read_json("openapi.json")) - flatten_openapi(results["openapi"])

    assert not missing, "\n".join(sorted(missing)[:MAX_REPORTED_DIFFERENCES])
