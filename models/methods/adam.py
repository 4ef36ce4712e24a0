"""torch's functional Adam, without the `Optimizer` class, whose first use imports torch's compiler.

That import takes a second or more in each new trainer process; see `benchmarks.kernels`.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Adam, or AdamW if `decoupled` is true."""

    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float, decoupled: bool = False
    ) -> None:
        self._parameters = list(parameters)
        # A CUDA graph would fix a Python number at its value during the capture.
        first = self._parameters[0]
        self._learning_rate = (
            learning_rate if first.is_cpu else torch.full((), learning_rate, device=first.device)
        )
        self._weight_decay, self._decoupled = weight_decay, decoupled
        self._first_moments, self._second_moments = (
            [torch.zeros_like(p) for p in self._parameters] for _ in range(2)
        )
        self._step_counts = [torch.zeros((), device=p.device) for p in self._parameters]

    def set_learning_rate(self, learning_rate: float) -> None:
        if isinstance(self._learning_rate, Tensor):
            self._learning_rate.fill_(learning_rate)
        else:
            self._learning_rate = learning_rate

    def apply_gradient_step(self, loss: Tensor) -> None:
        # The fused step ignores strides, so each gradient must have its parameter's memory layout.
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self._parameters)]
        with torch.no_grad():
            adam(
                self._parameters, gradients, self._first_moments, self._second_moments, [], self._step_counts,
                fused=True, capturable=isinstance(self._learning_rate, Tensor),
                amsgrad=False, beta1=0.9, beta2=0.999, eps=1e-8, maximize=False,
                lr=self._learning_rate, weight_decay=self._weight_decay, decoupled_weight_decay=self._decoupled,
            )  # fmt: skip
