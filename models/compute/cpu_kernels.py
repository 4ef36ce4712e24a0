"""Pairing a tensor primitive with a numba kernel that replaces it on the CPU."""

from collections.abc import Callable
from functools import update_wrapper
from operator import call
from typing import Any

import numpy as np
from numba import typeof


class Primitive:
    """Calls `cpu_kernel` if the first argument is a NumPy array, and `tensor_function` otherwise.

    `tensor_function` defines the result, and tests compare the kernel with it. The kernel is compiled once, for
    read-only contiguous arrays, so no later array layout can trigger a compilation. It is then called without numba's
    type dispatch, so every call must pass the same dtypes and numbers of axes.
    """

    def __init__(self, tensor_function: Callable[..., Any], cpu_kernel: Any) -> None:
        self.tensor_function, self._cpu_kernel = tensor_function, cpu_kernel
        self._entry_point: Callable[..., Any] | None = None
        self._converters: list[Callable[[Any], Any]] = []
        update_wrapper(self, tensor_function)

    def __call__(self, *arguments: Any) -> Any:
        if not isinstance(arguments[0], np.ndarray):
            return self.tensor_function(*arguments)
        entry_point = self._entry_point or self._compile_kernel(arguments)
        return entry_point(*map(call, self._converters, arguments))

    def _compile_kernel(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        signature = [typeof(argument) for argument in arguments]
        converters: list[Callable[[Any], Any]] = [*map(type, arguments)]
        for index, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                signature[index] = signature[index].copy(layout="C", readonly=True)
                converters[index] = np.ascontiguousarray
        self._converters = converters
        entry_point: Callable[..., Any] = self._cpu_kernel.compile(tuple(signature))
        self._entry_point = entry_point
        return entry_point


def with_cpu_kernel(cpu_kernel: Any) -> Callable[[Callable[..., Any]], Primitive]:
    """Decorate a torch function. `python -m benchmarks.primitives` measures the gain of each kernel."""
    return lambda tensor_function: Primitive(tensor_function, cpu_kernel)
