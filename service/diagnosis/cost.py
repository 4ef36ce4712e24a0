"""The estimated CPU cost of a diagnosis, in samples times models, by which work is queued and batched."""

from rotorwatch.models.inference.pipeline import InferenceRequest

MAX_INLINE_COST = 1 << 18
"""This blocks the event loop for about 10 ms. Below it, a thread handoff would cost more than the inference."""

# Part of the order analysis is per window, so a second costs at least as much as it does at the higher rate.
_MIN_ORDER_SAMPLE_RATE, _BREAK_EVEN_SAMPLE_RATE = 2000, 12_000


def estimate_cost(sample_count: int, sample_rate: float, model_count: int) -> int:
    if _MIN_ORDER_SAMPLE_RATE <= sample_rate < _BREAK_EVEN_SAMPLE_RATE:
        sample_count = int(sample_count * _BREAK_EVEN_SAMPLE_RATE / sample_rate)
    return sample_count * model_count


def estimate_request_cost(request: InferenceRequest) -> int:
    return estimate_cost(request.signal.samples.size, request.signal.sample_rate, len(request.models))
