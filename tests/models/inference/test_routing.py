from dataclasses import replace

import pytest
import torch

from rotorwatch.models.compute import device
from rotorwatch.models.compute.tensor_backend import TensorBackend
from rotorwatch.models.errors import InputError
from rotorwatch.models.inference import routing
from rotorwatch.models.inference.device_selection import DeviceSelector
from rotorwatch.models.inference.pipeline import InferenceRequest, LoadedModel, diagnose_batch
from rotorwatch.models.inference.routing import DeviceRouter
from tests.support.pipeline import assert_results_match, generate_machine_signals, get_model, load_models


class FaultyBackend(TensorBackend):
    """Fails its next `failure_count` stages, and every reset if `is_lost`."""

    def __init__(self):
        super().__init__("cpu:0")
        self.failure_count, self.is_lost, self.batch_sizes = 0, False, []

    def reset_device(self):
        if self.is_lost:
            raise RuntimeError("CUDA error: unspecified launch failure")

    def _run_padded(self, stage, shape, inputs, batch_size, owner):
        if self.failure_count:
            self.failure_count -= 1
            raise torch.OutOfMemoryError("CUDA out of memory")
        self.batch_sizes.append(batch_size)
        return super()._run_padded(stage, shape, inputs, batch_size, owner)


@pytest.fixture
def backend():
    return FaultyBackend()


@pytest.fixture
def router(backend, monkeypatch):
    monkeypatch.setattr(routing, "_COOLDOWN_SECONDS", 0)
    return DeviceRouter("cuda", backend)


def build_fault_requests(predictor, count=2):
    return [
        InferenceRequest(signal, [LoadedModel("fault", 1, predictor)])
        for signal in generate_machine_signals()[:count]
    ]


def test_load_predictor_runs_every_batch_size_on_device(router, backend):
    router.load_predictor(get_model("fault"))
    assert sorted(set(backend.batch_sizes)) == [1, 4, 16, 32, 64, 128, 256]


@pytest.mark.parametrize("is_lost", [False, True])
def test_device_failure_gives_cpu_results_and_reports_health(router, backend, is_lost):
    requests = build_fault_requests(load_models(backend.name, ["fault"])["fault"].predictor)
    backend.failure_count, backend.is_lost = 1, is_lost
    assert_results_match(router.diagnose_batch(requests, use_device=True), diagnose_batch(requests))
    assert backend.failure_count == 0
    assert router.is_healthy == router.should_use_device(requests) == (not is_lost)


def test_repeated_device_failures_start_cooldown_then_report_unhealthy(router, backend, monkeypatch):
    monkeypatch.setattr(routing, "_COOLDOWN_SECONDS", 3600)
    requests, health = build_fault_requests(load_models(backend.name, ["fault"])["fault"].predictor), []
    backend.failure_count = 100
    for _ in range(6):
        router.diagnose_batch(requests, use_device=True)
        health.append(router.is_healthy)
        assert not router.should_use_device(requests)
    assert health == [True] * 5 + [False]


def test_device_failure_during_load_serves_model_on_cpu(router, backend):
    backend.failure_count = 1
    requests = build_fault_requests(router.load_predictor(get_model("fault")))
    assert not router.should_use_device(requests)
    assert all(result.diagnoses["fault"] for result in router.diagnose_batch(requests, use_device=False))


def test_wrong_device_result_during_load_serves_model_on_cpu(router, backend, monkeypatch):
    run_stage = backend.run_stage

    def reverse_scores(*arguments, owner=None):
        outputs = run_stage(*arguments, owner=owner)
        return outputs if owner is None else outputs.flip(1)

    assert router.load_predictor(get_model("fault")).device == backend.name
    monkeypatch.setattr(backend, "run_stage", reverse_scores)
    assert router.load_predictor(get_model("fault")).device == "cpu"


def test_evidence_request_in_device_batch_keeps_its_position(router, backend):
    requests = build_fault_requests(load_models(backend.name, ["fault"])["fault"].predictor, 3)
    requests[1] = replace(requests[1], include_evidence=True)
    results = router.diagnose_batch(requests, use_device=True)
    assert_results_match(results, diagnose_batch(requests))
    assert [result.evidence is not None for result in results] == [False, True, False]
    assert backend.batch_sizes


def simulate_selection(selector, requests, cpu_seconds, device_seconds, capture_probability=0):
    """Run 2,000 batches of modeled cost. Return the total time, and the fraction run on the device."""
    total_seconds, device_count = 0.0, 0
    for _ in range(2000):
        use_device = selector.should_use_device(requests)
        has_captured = use_device and (capture_probability or not device_count)
        seconds = (device_seconds + 0.1 * has_captured) if use_device else cpu_seconds
        selector.record_run(requests, use_device, seconds, bool(has_captured))
        total_seconds, device_count = total_seconds + seconds, device_count + use_device
    return total_seconds, device_count / 2000


def test_selector_picks_faster_device_for_each_workload():
    selector, request = DeviceSelector(), InferenceRequest(generate_machine_signals()[0], [])
    assert not selector.should_use_device([request] * 256)
    assert simulate_selection(selector, [request] * 256, 0.25, 0.008)[1] > 0.99
    assert simulate_selection(selector, [request], 0.0015, 0.003)[1] < 0.02
    assert simulate_selection(selector, [request] * 4, 0.0001, 0.003)[1] == 0


def test_selector_keeps_faster_device_while_another_workload_captures_graphs():
    selector, request = DeviceSelector(), InferenceRequest(generate_machine_signals()[0], [])
    simulate_selection(selector, [request] * 256, 0.25, 0.008)
    selector.record_run([request] * 8, False, 0.01, False)
    selector.record_run([request] * 8, True, 10.0, True)
    assert selector.should_use_device([request] * 256)
    assert not selector.should_use_device([request] * 8)


def test_selector_constant_graph_captures_cost_bounded_fraction():
    requests = [InferenceRequest(generate_machine_signals()[0], [])] * 8
    total_seconds, _ = simulate_selection(DeviceSelector(), requests, 0.01, 0.003, capture_probability=1)
    assert total_seconds < 1.11 * 2000 * 0.01


@pytest.fixture
def detected_gpu(monkeypatch):
    """A GPU that torch counts. Yields a list to which a test can add the error of its first operation."""
    errors, create_ones = [], torch.ones

    def run_operation(*shape, device):
        if errors:
            raise errors[0]
        return create_ones(*shape)

    monkeypatch.setattr(device, "version", lambda name: "2.11.0+cu130")
    monkeypatch.setattr(device, "_initialized_devices", set())
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", run_operation)
    device._probe_device.cache_clear()
    yield errors
    device._probe_device.cache_clear()


def test_resolve_device_old_driver_falls_back_or_reports_cause(detected_gpu):
    detected_gpu.append(RuntimeError("The NVIDIA driver on your system is too old.\nPlease update it."))
    assert device.resolve_device("auto") == "cpu"
    with pytest.raises(
        InputError, match=r"cuda is unavailable: The NVIDIA driver .* too old\. Use --device cpu"
    ):
        device.resolve_device("cuda")


def test_resolve_device_auto_weighs_saving_against_startup(detected_gpu):
    savings = (0.0, 1.0, 60.0, 1.0, 0.01)
    assert [device.resolve_device("auto", seconds) for seconds in savings] == [
        "cpu",
        "cpu",
        "cuda",
        "cuda",
        "cpu",
    ]
