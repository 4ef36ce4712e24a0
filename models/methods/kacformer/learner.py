"""The method `kacformer`."""

from dataclasses import asdict, replace
from typing import ClassVar

from rotorwatch.models.artifacts.spec import ModelSpec
from rotorwatch.models.compute.array_types import StateDict
from rotorwatch.models.errors import TrainingError
from rotorwatch.models.frontends.base import Frontend
from rotorwatch.models.frontends.orders import OrderFrontend
from rotorwatch.models.frontends.waveform import WaveformFrontend
from rotorwatch.models.methods.base import Classifier, FitResult, TrainingData
from rotorwatch.models.methods.kacformer.cpu_classifier import CpuClassifier
from rotorwatch.models.methods.kacformer.options import Options
from rotorwatch.models.methods.kacformer.shapes import MIN_LENGTH
from rotorwatch.models.methods.kacformer.state import remove_class


class Kacformer:
    default_window_length: ClassVar[int] = 1024
    training_overlap = 0.5

    def __init__(self, spec: ModelSpec, device: str) -> None:
        self.options = spec.parse_options(Options)
        self.spec = replace(spec, options=asdict(self.options))
        self._device = device
        if self.options.input == "orders":
            if spec.relative:
                raise TrainingError("input=orders is invariant to amplitude, so relative must be false.")
            self.spec = replace(self.spec, sample_rate=None, channels=None, unit=None)
            self.frontend: Frontend = OrderFrontend()
            self._input_shape = OrderFrontend.input_shape
        else:
            self.frontend = WaveformFrontend.from_spec(spec)
            self._input_shape = (self.frontend.channel_count, spec.window)
            if spec.window < MIN_LENGTH:
                raise TrainingError(
                    f"window is {spec.window}. KACFormer needs at least {MIN_LENGTH} samples."
                )

    def fit_increment(self, state: StateDict, training_data: TrainingData) -> FitResult:
        from rotorwatch.models.methods.kacformer import update  # imports torch

        return update.fit_increment(state, training_data, self.spec, self._device)

    def remove_class(self, state: StateDict, index: int) -> StateDict:
        return remove_class(state, index)

    def build_classifier(self, state: StateDict, class_count: int, device: str = "cpu") -> Classifier:
        if device == "cpu":
            return CpuClassifier(state, self._input_shape, class_count)
        from rotorwatch.models.methods.kacformer.cuda_classifier import TorchClassifier

        return TorchClassifier(state, self._input_shape, class_count, device)
