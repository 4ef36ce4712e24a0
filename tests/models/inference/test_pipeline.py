"""The batched pipeline on NumPy and on torch tensors, which covers the GPU's code apart from its graphs."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from rotorwatch.models.compute.backend import Backend
from rotorwatch.models.compute.tensor_backend import TensorBackend
from rotorwatch.models.inference import pipeline
from rotorwatch.models.inference.pipeline import InferenceRequest, LoadedModel, diagnose_batch
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.orders.evidence import analyze_best_window, build_evidence
from tests.support.capture_check import assert_capturable
from tests.support.pipeline import (
    assert_results_match,
    build_requests,
    generate_machine_signals,
    get_model,
    load_models,
    record_primitive_calls,
)

TENSOR_DEVICE = "cpu:0"  # torch tensors on the CPU, where `cpu` means NumPy


class RecordingBackend(TensorBackend):
    def __init__(self):
        super().__init__(TENSOR_DEVICE)
        self.stage_calls, self.upload_count = [], 0

    def _run_padded(self, stage, shape, inputs, batch_size, owner):
        self.stage_calls.append((stage, shape, inputs, owner))
        return super()._run_padded(stage, shape, inputs, batch_size, owner)

    def _copy_samples(self, captures, destination):
        self.upload_count += 1
        super()._copy_samples(captures, destination)


@pytest.fixture(scope="module")
def models():
    return load_models(TENSOR_DEVICE)


@pytest.fixture(scope="module")
def requests(models):
    return build_requests(models)


@pytest.fixture(scope="module")
def single_results(requests):
    return [diagnose_batch([request])[0] for request in requests]


@pytest.fixture(scope="module")
def tensor_run(requests):
    backend = RecordingBackend()
    with backend.open_batch():
        return backend, diagnose_batch(requests, backend)


def test_requests_cover_every_signal_state_and_fault(single_results):
    results = [result for result in single_results if not isinstance(result, Exception)]
    assert len(single_results) - len(results) == 1
    assert {result.quality.state for result in results} == {
        "ok",
        "flat",
        "clipped",
        "ski_slope",
        "machine_off",
    }
    diagnoses = [diagnosis for result in results if (diagnosis := result.diagnoses.get("fault"))]
    assert {diagnosis.label for diagnosis in diagnoses} == set(get_model("fault").classes)
    assert {diagnosis.is_novel for diagnosis in diagnoses} == {False, True}


def test_batched_results_match_single_results(requests, single_results):
    assert_results_match(diagnose_batch(requests), single_results, probability_tolerance=1e-4)


def test_padded_tensor_results_match_single_results(tensor_run, single_results):
    backend, results = tensor_run
    assert_results_match(results, single_results)
    assert backend.upload_count == 1


def test_every_stage_is_capturable_on_meta_device(tensor_run, models):
    meta_predictors = {model.predictor: Predictor(get_model(name), "meta") for name, model in models.items()}
    checked_keys = set()
    for stage, shape, inputs, owner in tensor_run[0].stage_calls:
        # The operations of a stage vary only with the model, the feature set and the channel count.
        key = (
            stage.__name__,
            owner,
            shape if stage.__name__ == "_encode_samples" else inputs[0].shape[1] == 1,
        )
        if key not in checked_keys:
            checked_keys.add(key)
            assert_capturable(
                partial(meta_predictors[owner].score_windows if owner else stage, shape), *inputs
            )
    assert len({key[0] for key in checked_keys}) == 6


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x[[0, 1]],
        lambda x: x + torch.tensor([1.0], device=x.device),
        lambda x: x.histc(4),
    ],
)
def test_capture_check_synchronizing_function_fails(function):
    with pytest.raises((AssertionError, RuntimeError, NotImplementedError)):
        assert_capturable(function, torch.ones(3))


def test_cpu_kernels_match_tensor_definitions(requests):
    calls = record_primitive_calls(requests)
    for primitive, arguments, tensors in calls:
        outputs = primitive(*arguments), primitive.tensor_function(*tensors)
        for actual, expected in zip(*outputs, strict=True) if isinstance(outputs[0], tuple) else [outputs]:
            actual, expected = 1.0 * actual, 1.0 * expected.numpy()
            # Float32 cumulative sums lose precision in proportion to the strongest line.
            tolerance = 2e-3 * np.abs(expected) + 2e-4 * np.abs(expected[expected.real > -1e29]).max()
            assert (np.abs(actual - expected) <= tolerance).all(), primitive.__name__
    assert len({primitive for primitive, *_ in calls}) == 14


def test_several_models_and_evidence_analyze_each_window_once(models, monkeypatch):
    row_counts = Counter()

    def count_rows(backend, stage, shape, *inputs, owner=None):
        row_counts[stage.__name__] += len(inputs[0])
        return stage(shape, *inputs)

    signal = max(generate_machine_signals(), key=lambda signal: signal.duration_seconds)
    expected_evidence = build_evidence(analyze_best_window(signal))
    window_count = signal.length // models["fault"].predictor.frontend.get_window_length(signal)
    monkeypatch.setattr(Backend, "run_stage", count_rows)
    copy = LoadedModel("copy", 1, Predictor(get_model("fault")))
    (result,) = diagnose_batch([InferenceRequest(signal, [models["fault"], copy], include_evidence=True)])
    assert result.evidence == expected_evidence
    assert result.diagnoses["copy"] == result.diagnoses["fault"]
    assert row_counts["compute_envelope_spectra"] == row_counts["_build_model_inputs"] == window_count > 1
    assert row_counts["score_windows"] == 2 * window_count


def test_speed_stated_three_percent_high_is_estimated(models):
    signal = generate_machine_signals()[-3]
    results = diagnose_batch(
        [InferenceRequest(replace(signal, rpm=rpm), [models["fault"]]) for rpm in (1545.0, 0.0)]
    )
    assert [result.speed for result in results] == [
        (1545, pytest.approx(1500, rel=0.005), False),
        (0, None, True),
    ]


def test_unexpected_error_fails_only_its_request(requests, single_results, monkeypatch):
    build_result = pipeline._build_result

    def fail_second_request(request, *arguments):
        if request is requests[1]:
            raise ZeroDivisionError
        return build_result(request, *arguments)

    monkeypatch.setattr(pipeline, "_build_result", fail_second_request)
    assert_results_match(
        diagnose_batch(requests[:3]), [single_results[0], ZeroDivisionError(), single_results[2]]
    )
