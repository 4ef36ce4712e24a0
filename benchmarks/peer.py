"""The peer model: the same KACFormer, with the same weights, on convkan's KANLinear (efficient-kan's layer).

pip install --no-deps convkan
"""

import copy

import torch
from convkan import KANLinear  # type: ignore[import-untyped]
from torch import Tensor, nn
from torch.nn import functional

from rotorwatch.models.compute.array_types import Float32Array, StateDict
from rotorwatch.models.methods.kacformer.kan.layers import KaConv, replace_kan_layers
from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.kacformer.state import get_class_count, unpack_state
from rotorwatch.models.methods.kacformer.training import load_weights


class PeerLinear(nn.Module):
    def __init__(self, base: Tensor, spline: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.layer = KANLinear(*base.shape)
        with torch.no_grad():
            self.layer.base_weight.copy_(base.T)
            self.layer.spline_weight.copy_(spline.permute(2, 0, 1))
            self.layer.spline_scaler.copy_(scale.T)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.layer(x.reshape(1, -1, x.shape[-1]))
        return result.reshape(*x.shape[:-1], -1)


class PeerConv(nn.Module):
    """Applies KANLinear to every patch, as convkan's own convolution does."""

    def __init__(self, source_layer: KaConv) -> None:
        super().__init__()
        self.kernel = source_layer.frames_per_patch * source_layer.stride
        self.stride = source_layer.stride
        self.padding = source_layer.padding
        weights = source_layer.units.base, source_layer.units.spline, source_layer.units.scale
        self.units = PeerLinear(
            *(torch.cat(weight.chunk(source_layer.frames_per_patch, dim=-1)) for weight in weights)
        )

    def forward(self, x: Tensor) -> Tensor:
        patches = functional.pad(x, (0, 0, self.padding, self.padding)).unfold(1, self.kernel, self.stride)
        result: Tensor = self.units(patches.mT.flatten(2))
        return result


def build_peer_network(network: KacformerNetwork) -> nn.Module:
    """Return a copy of `network` with every KAN layer replaced by the peer's."""
    network_copy = copy.deepcopy(network)
    for name, module in network.named_modules():
        if isinstance(module, KaConv):
            network_copy.set_submodule(name, PeerConv(module))
    replace_kan_layers(network_copy, lambda layer: PeerLinear(layer.base, layer.spline, layer.scale))
    return network_copy


class PeerClassifier:
    """The peer's equivalent of `CpuClassifier`: maps inputs (n, channels, length) to probabilities."""

    def __init__(self, state: StateDict, input_shape: tuple[int, int], device: str = "cpu") -> None:
        unpacked_state = unpack_state(state, input_shape[0], get_class_count(state))
        network = KacformerNetwork(*input_shape, get_class_count(state))
        load_weights(network, unpacked_state.weights)
        self._network = build_peer_network(network).eval().to(device)
        self._gain = torch.tensor(unpacked_state.gain[:, None], device=device)
        self._temperature = unpacked_state.temperature

    def __call__(self, inputs: Float32Array) -> Float32Array:
        with torch.inference_mode():
            return self.compute_probabilities(torch.from_numpy(inputs).to(self._gain.device)).cpu().numpy()

    def compute_probabilities(self, inputs: Tensor) -> Tensor:
        return torch.softmax(self._network(inputs * self._gain) / self._temperature, dim=1)
