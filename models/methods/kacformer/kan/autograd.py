"""The CPU kernels as one differentiable torch operation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from rotorwatch.models.compute.simd import LANES, allocate_aligned
from rotorwatch.models.methods.kacformer.kan import gradients, kernels


def supports_cpu_kernel(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32 and x.numel() >= LANES


def apply_kan_linear(x: Tensor, base: Tensor, spline: Tensor, scale: Tensor) -> Tensor:
    """Compute the output of `KanLinear`. `x` must satisfy `supports_cpu_kernel`."""
    input_count, output_count = base.shape
    if x.shape[-1] != input_count:
        raise ValueError(f"the layer takes {input_count} inputs, not {x.shape[-1]}")
    padding = -output_count % LANES
    weights = [functional.pad(w, (0, padding)) if padding else w for w in (base, spline, scale)]
    result: Tensor = _KanLinearFunction.apply(x, *weights)  # type: ignore[no-untyped-call]
    return result[..., :output_count] if padding else result


class _KanLinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, base: Tensor, spline: Tensor, scale: Tensor) -> Tensor:
        ctx.save_for_backward(x, spline, scale)
        ctx.packed_weights = kernels.pack_weights(
            *(weights.detach().numpy() for weights in (base, spline, scale))
        )
        ctx.terms, ctx.basis_offsets = kernels.allocate_term_buffers(x.numel())
        kernels.expand_terms(x.detach().numpy().ravel(), x.numel(), ctx.terms, ctx.basis_offsets)
        output = x.new_empty((*x.shape[:-1], base.shape[1]))
        kernels.apply_layer(
            ctx.terms, ctx.basis_offsets, x.numel() // len(base), ctx.packed_weights, output.numpy().ravel()
        )
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        x, spline, scale = (np.ascontiguousarray(saved.detach().numpy()) for saved in ctx.saved_tensors)
        output_gradient = grad_output.contiguous().numpy().reshape(-1, scale.shape[1])
        input_gradient = None
        if ctx.needs_input_grad[0]:
            flat_gradient = gradients.compute_input_gradient(
                x.ravel(), ctx.basis_offsets, ctx.packed_weights, output_gradient
            )
            input_gradient = torch.from_numpy(flat_gradient.reshape(x.shape))
        if not any(ctx.needs_input_grad[1:]):
            return input_gradient, None, None, None
        packed_gradient = allocate_aligned(*ctx.packed_weights.shape)
        gradients.compute_packed_weight_gradient(
            ctx.terms, ctx.basis_offsets, output_gradient, packed_gradient
        )
        return input_gradient, *map(
            torch.from_numpy, gradients.compute_parameter_gradients(packed_gradient, spline, scale)
        )
