"""The CUDA classifier, in plain torch."""

import torch
from torch import Tensor

from rotorwatch.models.compute.array_types import StateDict
from rotorwatch.models.methods.kacformer.kan.layers import FrozenKanLinear, replace_kan_layers
from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.kacformer.shapes import MAX_INPUT_MAGNITUDE
from rotorwatch.models.methods.kacformer.state import unpack_state
from rotorwatch.models.methods.kacformer.training import load_weights


class TorchClassifier:
    """Maps inputs (n, channels, length) to probabilities (n, classes), on `device`."""

    def __init__(self, state: StateDict, input_shape: tuple[int, int], class_count: int, device: str) -> None:
        parameters = unpack_state(state, input_shape[0], class_count)
        self._network = KacformerNetwork(*input_shape, class_count).eval().requires_grad_(False)
        load_weights(self._network, parameters.weights)
        for weights in self._network.output.parameters():
            weights.div_(parameters.temperature)
        replace_kan_layers(self._network, FrozenKanLinear)
        self._network.to(device)
        self._gain = torch.tensor(parameters.gain[:, None], device=device)

    def __call__(self, inputs: Tensor) -> Tensor:
        x = (inputs * self._gain).clamp_(-MAX_INPUT_MAGNITUDE, MAX_INPUT_MAGNITUDE)
        return torch.softmax(self._network(x), dim=1)
