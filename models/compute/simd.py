"""A numba vector type of 32 float32 lanes, which LLVM lowers to AVX-512, AVX2 or NEON.

numba's auto-vectorizer keeps no accumulators in registers across an outer loop, and has no vector exp.
Arithmetic operators work per lane, and scalars are broadcast. Arrays must be C-contiguous and are addressed
by flat index with no bounds check, so callers must validate shapes first.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from rotorwatch.models.compute.array_types import Float32Array

LANES = 32
Vector: TypeAlias = Any
Emitter: TypeAlias = Callable[..., Any]

_CACHE_LINE_BYTES = 64
_FLOAT_VECTOR_TYPE = ir.VectorType(ir.FloatType(), LANES)
_INTEGER_VECTOR_TYPE = ir.VectorType(ir.IntType(32), LANES)
_FASTMATH_FLAGS = ("contract",)


class _VectorType(types.Type):
    """The numba type of a vector."""


_VECTOR = _VectorType("float32x32")
register_model(_VectorType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOAT_VECTOR_TYPE)
)


def allocate_aligned(*shape: int) -> Float32Array:
    """Allocate an uninitialized, cache-line-aligned array. A load across two lines runs at half speed."""
    byte_count = 4 * math.prod(shape)
    memory = np.empty(byte_count + _CACHE_LINE_BYTES, dtype=np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    return memory[start : start + byte_count].view(np.float32).reshape(shape)


@njit(nogil=True)
def allocate_aligned_zeros(element_count: int) -> Float32Array:
    """Allocate a flat, cache-line-aligned array of zeros, from numba code."""
    memory = np.zeros(element_count + _CACHE_LINE_BYTES // 4, np.float32)
    start = -np.intp(memory.ctypes.data) % _CACHE_LINE_BYTES // 4
    return memory[start : start + element_count]


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    single_lane_vector = builder.insert_element(_FLOAT_VECTOR_TYPE(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(single_lane_vector, single_lane_vector, _INTEGER_VECTOR_TYPE(None))


def _convert_operand(context: Any, builder: Any, value: Any, value_type: Any, expected_type: Any) -> Any:
    if expected_type is types.Array:
        return context.make_array(value_type)(context, builder, value).data
    if expected_type is _VECTOR and value_type != _VECTOR:
        return _emit_broadcast(builder, context.cast(builder, value, value_type, types.float32))
    return context.cast(builder, value, value_type, expected_type)


def _register_intrinsic(
    function: Any, emit: Emitter, return_type: Any, expected_types: tuple[Any, ...]
) -> None:
    """Register `function` with numba, so that a call compiles to the instructions that `emit` builds."""
    is_operator = function is not emit

    class TypingTemplate(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, argument_types: Any, keywords: Any) -> Any:
            is_supported = (
                _VECTOR in argument_types
                if is_operator
                else all(getattr(k, "layout", "C") == "C" for k in argument_types)
            )
            return return_type(*argument_types) if is_supported else None

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, expected_types, strict=True)
        emitted_value = emit(builder, *(_convert_operand(context, builder, *operand) for operand in operands))
        return context.get_dummy_value() if return_type is types.none else emitted_value

    infer_global(function, types.Function(TypingTemplate))
    operator_signatures = [(_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)]
    for operand_types in operator_signatures if is_operator else [(types.Any,) * len(expected_types)]:
        lower_builtin(function, *operand_types)(lower_call)


def _define_instruction(return_type: Any, *expected_types: Any) -> Callable[[Emitter], Emitter]:
    """Return a decorator that registers an intrinsic. numba code calls it without the `builder` argument."""

    def register_emitter(emit: Emitter) -> Emitter:
        _register_intrinsic(emit, emit, return_type, expected_types)
        return emit

    return register_emitter


def _register_operator(builder_method: str, *functions: Any) -> None:
    for function in functions:
        _register_intrinsic(
            function,
            lambda b, x, y: getattr(b, builder_method)(x, y, flags=_FASTMATH_FLAGS),
            _VECTOR,
            (_VECTOR, _VECTOR),
        )


_register_operator("fadd", operator.add, operator.iadd)
_register_operator("fsub", operator.sub)
_register_operator("fmul", operator.mul)
_register_operator("fdiv", operator.truediv)


def _call_llvm_intrinsic(
    builder: Any, name: str, return_type: Any, *operands: Any, flags: tuple[str, ...] = ()
) -> Any:
    function_type = ir.FunctionType(return_type, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, operands, fastmath=flags)


def _get_element_pointer(builder: Any, data: Any, offset: Any, pointee_type: Any = _FLOAT_VECTOR_TYPE) -> Any:
    return builder.bitcast(builder.gep(data, [offset], inbounds=True), pointee_type.as_pointer())


@_define_instruction(_VECTOR, _VECTOR)
def broadcast_scalar(builder: Any, scalar: Any) -> Any:
    return scalar


@_define_instruction(_VECTOR, types.Array, types.intp)
def load_vector(builder: Any, data: Any, offset: Any) -> Any:
    return builder.load(_get_element_pointer(builder, data, offset), align=4)


@_define_instruction(types.float32, types.Array, types.intp)
def load_scalar(builder: Any, data: Any, offset: Any) -> Any:
    """Load one element, skipping numba's check for a negative index."""
    return builder.load(builder.gep(data, [offset], inbounds=True))


@_define_instruction(types.none, types.Array, types.intp, _VECTOR)
def store_vector(builder: Any, data: Any, offset: Any, vector: Any) -> None:
    builder.store(vector, _get_element_pointer(builder, data, offset), align=4)


@_define_instruction(types.none, types.Array, types.intp, _VECTOR)
def store_integers(builder: Any, data: Any, offset: Any, vector: Any) -> None:
    builder.store(
        builder.fptosi(vector, _INTEGER_VECTOR_TYPE),
        _get_element_pointer(builder, data, offset, _INTEGER_VECTOR_TYPE),
        align=4,
    )


@_define_instruction(_VECTOR, _VECTOR, _VECTOR)
def maximum(builder: Any, first: Any, second: Any) -> Any:
    """Return the maximum per lane. NaN in `first` gives `second`, so a clamped index is always in range."""
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@_define_instruction(_VECTOR, _VECTOR, _VECTOR)
def minimum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


@_define_instruction(_VECTOR, _VECTOR, _VECTOR)
def copysign(builder: Any, magnitude: Any, sign: Any) -> Any:
    return _call_llvm_intrinsic(builder, "copysign", _FLOAT_VECTOR_TYPE, magnitude, sign)


@_define_instruction(_VECTOR, _VECTOR)
def floor(builder: Any, vector: Any) -> Any:
    return _call_llvm_intrinsic(builder, "floor", _FLOAT_VECTOR_TYPE, vector)


@_define_instruction(_VECTOR, _VECTOR)
def sqrt(builder: Any, vector: Any) -> Any:
    return _call_llvm_intrinsic(builder, "sqrt", _FLOAT_VECTOR_TYPE, vector)


@_define_instruction(types.float32, _VECTOR)
def sum_lanes(builder: Any, vector: Any) -> Any:
    zero = ir.FloatType()(-0.0)
    return _call_llvm_intrinsic(
        builder, "vector.reduce.fadd", ir.FloatType(), zero, vector, flags=("reassoc",)
    )


@_define_instruction(_VECTOR, _VECTOR)
def _compute_power_of_two(builder: Any, exponent: Any) -> Any:
    biased = builder.add(builder.fptosi(exponent, _INTEGER_VECTOR_TYPE), _INTEGER_VECTOR_TYPE([127] * LANES))
    return builder.bitcast(builder.shl(biased, _INTEGER_VECTOR_TYPE([23] * LANES)), _FLOAT_VECTOR_TYPE)


@njit(forceinline=True)
def exp(x: Vector) -> Vector:
    """Compute e^x to float32 precision. `x` is clamped to [-60, 60] to avoid slow subnormal numbers."""
    x = minimum(maximum(x, -60.0), 60.0)
    exponent = floor(x * (1 / math.log(2)) + 0.5)
    r = x - exponent * math.log(2)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _compute_power_of_two(exponent)
