"""Diagnosis through the served pipeline, for evaluations that report on served behavior."""

from functools import cache

from rotorwatch.models.inference.pipeline import InferenceRequest, LoadedModel
from rotorwatch.models.inference.predictor import Diagnosis, Predictor
from rotorwatch.models.inference.routing import DeviceRouter
from rotorwatch.models.signals.signal import Signal

WITHHELD = "withheld"
"""The predicted label of a capture whose signal quality permits no diagnosis. It counts as a miss."""

_get_router = cache(DeviceRouter)


def diagnose_signal(predictor: Predictor, signal: Signal) -> Diagnosis | None:
    """Return the diagnosis that the service would give, or None if it would withhold one."""
    model = LoadedModel("evaluated", 1, predictor)
    requests, router = [InferenceRequest(signal, [model])], _get_router(predictor.device)
    (result,) = router.diagnose_batch(requests, router.should_use_device(requests))
    if isinstance(result, Exception):
        raise result
    return result.diagnoses[model.name]


def get_predicted_label(diagnosis: Diagnosis | None) -> str:
    return WITHHELD if diagnosis is None else diagnosis.label
