"""Running batches on the CPU or on a GPU, whichever is faster, and recovering from GPU failures."""

import logging
import time
from collections.abc import Callable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.compute.backend import raise_malloc_trim_threshold
from rotorwatch.models.compute.device import resolve_device
from rotorwatch.models.frontends.base import encode_signals
from rotorwatch.models.inference.device_selection import DeviceSelector
from rotorwatch.models.inference.loading import warm_up_predictor
from rotorwatch.models.inference.pipeline import (
    InferenceRequest,
    InferenceResult,
    LoadedModel,
    diagnose_batch,
    diagnose_request,
)
from rotorwatch.models.inference.predictor import Predictor

if TYPE_CHECKING:
    from rotorwatch.models.compute.tensor_backend import TensorBackend

Result = TypeVar("Result")

log = logging.getLogger(__name__)

# After a failure, work stays on the CPU for this long, doubled for each further consecutive failure.
_COOLDOWN_SECONDS, _MAX_CONSECUTIVE_FAILURES = 1.0, 6
_MAX_PROBABILITY_DIFFERENCE = 0.05


class DeviceRouter:
    """Runs the pipeline for the setting `device_name`. With `auto`, it uses a GPU only for work that gains by it.

    A batch that fails on the GPU is run again on the CPU. `is_healthy` becomes false if the GPU does not recover.
    """

    def __init__(self, device_name: str, backend: "TensorBackend | None" = None) -> None:
        self.device = backend.name if backend else resolve_device(device_name)
        if backend is None and self.device != "cpu":
            from rotorwatch.models.compute.cuda_backend import CudaBackend  # imports torch

            backend = CudaBackend(self.device)
        self._backend = backend
        self._selector = DeviceSelector() if backend and device_name == "auto" else None
        self.is_healthy = True
        raise_malloc_trim_threshold()
        self._failure_count, self._cooldown_end = 0, 0.0

    @property
    def is_device_busy(self) -> bool:
        return self._backend is not None and self._backend.is_busy

    def load_predictor(self, model: Model) -> Predictor:
        """Build a predictor, compile its kernels and capture its graphs, so that no request waits for those."""
        backend, predictor = self._backend, None
        if backend and self.is_healthy:
            predictor = self._try_on_device(backend, lambda: self._load_on_device(backend, model))
        predictor = predictor or Predictor(model)
        warm_up_predictor(predictor, model)
        return predictor

    def should_use_device(self, requests: Sequence[InferenceRequest]) -> bool:
        """Choose the `use_device` of `diagnose_batch`. Work on the GPU must not run on an event loop."""
        if self._backend is None or not self.is_healthy or time.monotonic() < self._cooldown_end:
            return False
        if not any(map(self._supports_device, requests)):
            return False
        return self._selector is None or self._selector.should_use_device(requests)

    def diagnose_batch(
        self, requests: Sequence[InferenceRequest], use_device: bool
    ) -> list[InferenceResult | Exception]:
        if self._backend is None:
            return diagnose_batch(requests)
        start_time, graph_capture_count = time.perf_counter(), self._backend.graph_capture_count
        outcomes = (
            self._diagnose_on_device(self._backend, requests) if use_device else diagnose_batch(requests)
        )
        if self._selector:
            seconds, has_captured = (
                time.perf_counter() - start_time,
                self._backend.graph_capture_count > graph_capture_count,
            )
            self._selector.record_run(requests, use_device, seconds, has_captured)
        return outcomes

    def _diagnose_on_device(
        self, backend: "TensorBackend", requests: Sequence[InferenceRequest]
    ) -> list[InferenceResult | Exception]:
        is_supported = [self._supports_device(request) for request in requests]
        supported = list(compress(requests, is_supported))
        if (results := self._try_on_device(backend, lambda: _run_batch(backend, supported))) is None:
            return diagnose_batch(requests)
        device_outcomes = iter(results)
        others = [request for request, flag in zip(requests, is_supported, strict=True) if not flag]
        cpu_outcomes = iter(diagnose_batch(others))
        return [next(device_outcomes if flag else cpu_outcomes) for flag in is_supported]

    def _supports_device(self, request: InferenceRequest) -> bool:
        """Evidence reads whole spectra, which are cheaper to compute on the CPU than to transfer."""
        for model in request.models:
            if model.predictor.device != self.device:
                return False
        return not request.include_evidence

    def _load_on_device(self, backend: "TensorBackend", model: Model) -> Predictor:
        """Capture one graph at a time, so that requests run in between. Raise if a result differs from the CPU's."""
        predictor, example = Predictor(model, self.device), model.exemplars[0].signal
        rows = encode_signals(predictor.frontend, [example])
        request = InferenceRequest(example, [LoadedModel("", 0, predictor)])
        cpu_result = diagnose_request(request)
        for batch_size in backend.list_batch_sizes(rows[0].size):
            with backend.open_batch():
                inputs = (np.repeat(row, batch_size, axis=0) for row in rows)
                backend.to_numpy(backend.run_stage(predictor.score_windows, None, *inputs, owner=predictor))
            # The shapes of an order front end depend on each machine. One run still loads its CUDA kernels.
            if batch_size == 1 or not predictor.uses_order_features:
                _check_agreement(_run_batch(backend, [request] * batch_size)[-1], cpu_result)
        return predictor

    def _try_on_device(self, backend: "TensorBackend", function: Callable[[], Result]) -> Result | None:
        """Return None if `function` fails, after resetting the device."""
        try:
            result = function()
        except Exception:
            log.exception("The device %s failed. This work runs on the CPU.", self.device)
        else:
            self._failure_count = 0
            return result
        # Outside the handler, whose traceback would keep the failed batch's tensors allocated.
        self._cooldown_end = time.monotonic() + _COOLDOWN_SECONDS * 2**self._failure_count
        self._failure_count += 1
        try:
            backend.reset_device()
        except RuntimeError:
            self._failure_count = _MAX_CONSECUTIVE_FAILURES
        if self._failure_count >= _MAX_CONSECUTIVE_FAILURES:
            log.error("The device %s did not recover. Restart this replica to use it again.", self.device)
            self.is_healthy = False
        return None


def _run_batch(
    backend: "TensorBackend", requests: Sequence[InferenceRequest]
) -> list[InferenceResult | Exception]:
    with backend.open_batch():
        return diagnose_batch(requests, backend)


def _check_agreement(device_result: InferenceResult | Exception, cpu_result: InferenceResult) -> None:
    if isinstance(device_result, Exception):
        raise device_result
    device_probabilities, cpu_probabilities = (
        [diagnosis.probabilities for diagnosis in result.diagnoses.values() if diagnosis]
        for result in (device_result, cpu_result)
    )
    np.testing.assert_allclose(device_probabilities, cpu_probabilities, atol=_MAX_PROBABILITY_DIFFERENCE)
