import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np
import pytest
import torch

from rotorwatch.models.compute import cuda_backend
from rotorwatch.models.compute.cuda_backend import CudaBackend
from rotorwatch.models.inference.pipeline import InferenceRequest, LoadedModel, diagnose_batch
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.inference.routing import DeviceRouter
from tests.support.pipeline import (
    assert_results_match,
    build_requests,
    generate_machine_signals,
    get_model,
    load_models,
)


@pytest.fixture
def backend(cuda_device):
    return CudaBackend(cuda_device)


@pytest.fixture
def router(backend):
    return DeviceRouter(backend.name, backend)


def run_on_device(backend, requests):
    """Bypass the router, whose fallback to the CPU would hide a failure."""
    with backend.open_batch():
        return diagnose_batch(requests, backend)


def build_fault_requests(predictor, count):
    signal, model = generate_machine_signals()[-3], LoadedModel("fault", 1, predictor)
    return [
        InferenceRequest(replace(signal, samples=signal.samples * (1 + i)), [model]) for i in range(count)
    ]


def test_graph_results_match_cpu_in_any_batch(backend):
    requests = build_requests(load_models(backend.name))
    expected = diagnose_batch(requests)
    assert_results_match(run_on_device(backend, requests), expected)
    graph_capture_count = backend.graph_capture_count
    assert_results_match(run_on_device(backend, requests[::-1]), expected[::-1])
    assert backend.graph_capture_count == graph_capture_count
    # The padding rows of these batches hold the previous batch's values.
    assert_results_match([run_on_device(backend, [request])[0] for request in requests], expected)


def test_batch_larger_than_largest_graph_matches_cpu(backend):
    requests = build_fault_requests(Predictor(get_model("fault"), backend.name), 300)
    assert_results_match(run_on_device(backend, requests), diagnose_batch(requests))


def test_matrix_products_do_not_use_tf32(backend):
    with backend.open_batch():
        values = torch.full((256, 256), 1 + 2.0**-20, device=backend.name)
        assert torch.equal(values @ torch.eye(256, device=backend.name), values)


def test_hot_swaps_under_load_capture_nothing_for_requests_and_keep_memory_flat(router, backend):
    predictor, stopped = router.load_predictor(get_model("fault")), Event()
    expected = diagnose_batch(build_fault_requests(predictor, 3))
    run_on_device(backend, build_fault_requests(predictor, 3))

    def send_requests():
        while not stopped.is_set():
            assert_results_match(run_on_device(backend, build_fault_requests(predictor, 3)), expected)

    graph_capture_count, allocated_bytes = backend.graph_capture_count, []
    with ThreadPoolExecutor(2) as pool:
        senders = [pool.submit(send_requests) for _ in range(2)]
        try:
            for _ in range(12):
                predictor = router.load_predictor(get_model("fault"))
                gc.collect()
                allocated_bytes.append(torch.cuda.memory_allocated())
        finally:
            stopped.set()
    for sender in senders:
        sender.result()
    assert backend.graph_capture_count - graph_capture_count == 12 * len(backend.list_batch_sizes(1))
    assert min(allocated_bytes[-4:]) <= max(allocated_bytes[:4])


def test_released_model_frees_no_memory_that_other_graphs_use(router, backend):
    requests = build_fault_requests(router.load_predictor(get_model("fault")), 64)
    router.load_predictor(get_model("fault"))
    gc.collect()
    run_on_device(backend, requests)
    assert len(backend._owned_graphs) == 1
    torch.cuda.empty_cache()
    sentinels = [torch.ones(8 << 20, device=backend.name) for _ in range(8)]
    torch.cuda.synchronize()
    assert_results_match(run_on_device(backend, requests), diagnose_batch(requests))
    assert all(sentinel.eq(1).all() for sentinel in sentinels)


def test_capture_too_long_for_graph_matches_cpu(backend):
    (request,) = build_fault_requests(Predictor(get_model("fault"), backend.name), 1)
    samples = np.tile(request.signal.samples, 1 + (1 << 23) // request.signal.samples.size)
    requests = [replace(request, signal=replace(request.signal, samples=samples))]
    assert_results_match(run_on_device(backend, requests), diagnose_batch(requests))


def test_graph_cache_over_limit_evicts_and_recaptures(backend, monkeypatch):
    monkeypatch.setattr(cuda_backend, "MAX_SHARED_GRAPHS", 3)
    requests = build_requests(load_models(backend.name, ["fault"]))[:6]
    for _ in range(2):
        assert_results_match(run_on_device(backend, requests), diagnose_batch(requests))
    assert len(backend._shared_graphs) == 3


def test_out_of_memory_gives_cpu_results_then_recovers(router, backend, caplog):
    requests = build_fault_requests(router.load_predictor(get_model("fault")), 200)
    expected = diagnose_batch(requests)
    torch.cuda.empty_cache()
    limit_bytes = torch.cuda.memory_reserved() + (40 << 20)
    torch.cuda.set_per_process_memory_fraction(limit_bytes / torch.cuda.mem_get_info()[1])
    try:
        assert_results_match(router.diagnose_batch(requests, use_device=True), expected)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "out of memory" in caplog.text
    assert router.is_healthy
    assert_results_match(run_on_device(backend, requests), expected)


def test_failed_capture_gives_cpu_results_then_recovers(router, backend, caplog, monkeypatch):
    predictor = Predictor(get_model("fault"), backend.name)
    requests, score_windows = build_fault_requests(predictor, 2), predictor.score_windows
    expected = diagnose_batch(requests)
    with monkeypatch.context() as patch:
        patch.setattr(
            predictor, "score_windows", lambda *inputs: score_windows(*inputs) + 0 * float(inputs[1].sum())
        )
        assert_results_match(router.diagnose_batch(requests, use_device=True), expected)
    assert "failed" in caplog.text
    assert router.is_healthy
    assert_results_match(run_on_device(backend, requests), expected)
    assert backend._shared_graphs
