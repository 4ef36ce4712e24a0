"""The graph cache on the CPU, with a substitute for CUDA graphs that keeps their static input buffers."""

import gc
from contextlib import nullcontext
from types import SimpleNamespace
from weakref import WeakMethod

import pytest
import torch

from rotorwatch.models.compute import cuda_backend
from rotorwatch.models.compute.cuda_backend import CudaBackend
from rotorwatch.models.compute.tensor_backend import TensorBackend
from rotorwatch.models.inference.pipeline import diagnose_batch
from rotorwatch.models.inference.routing import DeviceRouter
from tests.support.pipeline import assert_results_match, build_requests, get_model, load_models


class EagerGraph:
    def __init__(self, function, inputs, pool):
        self._inputs, self.buffer_bytes = inputs, sum(tensor.nbytes for tensor in inputs)
        stage, shape = function.func, function.args[0]
        # Like a graph, hold no reference to the predictor that owns the stage.
        get_stage = WeakMethod(stage) if hasattr(stage, "__self__") else lambda: stage
        self._run_stage = lambda: get_stage()(shape, *inputs)

    def replay(self, inputs):
        for static_input, values in zip(self._inputs, inputs, strict=True):
            static_input[: len(values)].copy_(values)
        return self._run_stage()


class EagerGraphBackend(CudaBackend):
    _copy_samples, _to_host_tensor = TensorBackend._copy_samples, TensorBackend._to_host_tensor

    def _limit_fft_plans(self):
        pass


@pytest.fixture
def backend(monkeypatch):
    monkeypatch.setattr(cuda_backend, "Graph", EagerGraph)
    monkeypatch.setattr(cuda_backend, "GraphPool", lambda device: SimpleNamespace(handle=None))
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: SimpleNamespace(synchronize=lambda: None))
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: nullcontext())
    return EagerGraphBackend("cpu:0")


@pytest.mark.parametrize("max_graph_count", [3, 1024])
def test_reused_and_evicted_buffers_give_cpu_results(backend, monkeypatch, max_graph_count):
    monkeypatch.setattr(cuda_backend, "MAX_SHARED_GRAPHS", max_graph_count)
    requests = build_requests(load_models(backend.name, ["fault"]))[-6:]
    for batch in (requests, requests[::-1][:4], requests[1:3]):
        with backend.open_batch():
            assert_results_match(diagnose_batch(batch, backend), diagnose_batch(batch))
    assert 0 < len(backend._shared_graphs) <= max_graph_count


def test_graphs_of_released_model_are_destroyed_by_next_batch(backend):
    predictor = DeviceRouter(backend.name, backend).load_predictor(get_model("fault"))
    assert predictor.device == backend.name
    del predictor
    gc.collect()
    assert len(backend._owned_graphs) == 1
    with backend.open_batch():
        assert not backend._owned_graphs
