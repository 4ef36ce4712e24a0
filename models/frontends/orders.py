"""The front end of order models: one feature map per window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rotorwatch.models.compute.backend import Backend
from rotorwatch.models.frontends.base import EncodedWindows
from rotorwatch.models.orders.analysis import analyze_windows
from rotorwatch.models.orders.feature_map import FEATURE_MAP_SHAPE
from rotorwatch.models.orders.windowing import compute_window_length, validate_order_signal
from rotorwatch.models.signals.signal import Signal, Window


@dataclass(frozen=True)
class OrderFrontend:
    """Accepts any sample rate, unit, gain and channel count, so it needs no spec."""

    uses_order_features: ClassVar[bool] = True
    input_shape: ClassVar[tuple[int, int]] = FEATURE_MAP_SHAPE

    def preprocess_signal(self, signal: Signal) -> Signal:
        validate_order_signal(signal)
        return signal

    def get_window_length(self, signal: Signal) -> int:
        return compute_window_length(signal)

    def encode_windows(self, backend: Backend, windows: Sequence[Window]) -> Iterator[EncodedWindows]:
        return (EncodedWindows(*batch) for batch in analyze_windows(backend, windows))
