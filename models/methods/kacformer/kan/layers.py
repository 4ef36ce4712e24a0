"""The paper's Kanlinear layer and its 1D KAConv, in torch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from rotorwatch.models.methods.kacformer.kan import autograd
from rotorwatch.models.methods.kacformer.kan.grid import BASIS_COUNT, FIRST_CENTER, KNOT_SPACING

_SPLINE_INIT_BOUND = 0.01


def compute_basis_terms(x: Tensor) -> Tensor:
    """Map (...) to (..., TERM_COUNT): SiLU(x) (equation 7), then the B-spline bases in closed form.

    Uses few operations, because on CUDA each one is a kernel launch.
    """
    centers = torch.linspace(FIRST_CENTER, -FIRST_CENTER, BASIS_COUNT, dtype=x.dtype, device=x.device)
    outer = torch.rsub((x[..., None] - centers).abs(), 2, alpha=1 / KNOT_SPACING).relu()
    bases = torch.sub(outer**3, (outer - 1).relu() ** 3, alpha=4) / 6
    return torch.cat([functional.silu(x)[..., None], bases], dim=-1)


class KanLinear(nn.Module):
    """Equation 6, phi(x) = w_b SiLU(x) + w_s spline(x), with one unit per input and output.

    Maps (..., inputs) to (..., outputs). `base` is w_b and `scale` is w_s, both (inputs, outputs). `spline`
    holds the coefficients, (inputs, BASIS_COUNT, outputs).
    """

    def __init__(self, in_features: int, out_features: int, fan_in: int | None = None) -> None:
        super().__init__()
        bound = (fan_in or in_features) ** -0.5
        self.base = nn.Parameter(torch.empty(in_features, out_features).uniform_(-bound, bound))
        self.scale = nn.Parameter(torch.empty(in_features, out_features).uniform_(-bound, bound))
        self.spline = nn.Parameter(
            torch.empty(in_features, BASIS_COUNT, out_features).uniform_(
                -_SPLINE_INIT_BOUND, _SPLINE_INIT_BOUND
            )
        )

    def forward(self, x: Tensor) -> Tensor:
        if autograd.supports_cpu_kernel(x):
            return autograd.apply_kan_linear(x, self.base, self.spline, self.scale)
        return compute_basis_terms(x).flatten(-2) @ self.compute_term_weights().flatten(0, 1)

    def compute_term_weights(self) -> Tensor:
        """Return the weight of each term of `compute_basis_terms`, (inputs, TERM_COUNT, outputs)."""
        return torch.cat([self.base[:, None], self.spline * self.scale[:, None]], dim=1)


class FrozenKanLinear(nn.Module):
    """An inference-only `KanLinear` in plain torch, with precomputed term weights."""

    weights: Tensor

    def __init__(self, layer: KanLinear) -> None:
        super().__init__()
        self.register_buffer("weights", layer.compute_term_weights().detach().flatten(0, 1))

    def forward(self, x: Tensor) -> Tensor:
        return compute_basis_terms(x).flatten(-2) @ self.weights


def replace_kan_layers(network: nn.Module, create_replacement: Callable[[KanLinear], nn.Module]) -> None:
    """Replace every `KanLinear` in `network`, in place."""
    for name, module in list(network.named_modules()):
        if isinstance(module, KanLinear):
            network.set_submodule(name, create_replacement(module))


class KaConv(nn.Module):
    """Equations 8 and 9: maps (n, length, in_channels) to (n, positions, out_channels).

    `kernel_size` must be a multiple of `stride`. Patches overlap, so the signal is split into frames of one
    stride instead. Each frame passes through the units once and gives a partial sum for every patch that
    contains it. A patch's output is the total of its frames' partial sums.
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, stride: int, padding: int
    ) -> None:
        super().__init__()
        self.stride, self.padding, self.frames_per_patch = stride, padding, kernel_size // stride
        self.units = KanLinear(
            stride * in_channels, self.frames_per_patch * out_channels, fan_in=kernel_size * in_channels
        )

    def forward(self, x: Tensor) -> Tensor:
        frame_count = (x.shape[1] + 2 * self.padding) // self.stride
        padded = functional.pad(
            x, (0, 0, self.padding, frame_count * self.stride - x.shape[1] - self.padding)
        )
        partial_sums: Tensor = self.units(padded.reshape(x.shape[0], frame_count, -1))
        if self.frames_per_patch == 1:
            return partial_sums
        first_chunk, *remaining_chunks = partial_sums.chunk(self.frames_per_patch, dim=-1)
        position_count = frame_count - len(remaining_chunks)
        return sum(
            (partial_sum[:, i : i + position_count] for i, partial_sum in enumerate(remaining_chunks, 1)),
            first_chunk[:, :position_count],
        )
