"""Portable vector operations for Numba kernels.

LLVM lowers them to whatever the processor has. Loops left to the auto-vectoriser ran several
times slower. Vectors take the usual operators; a comparison gives a vector of booleans.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# A wide vector has a lane for each bit of an integer, and a narrow one for each bit of a byte.
WIDE, NARROW = 64, 8
_WIDE_TYPES = (types.float32, types.int32, types.int8, types.uint8)

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector in it straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def vector_of(dtype: Any) -> Vector:
    return Vector(dtype, WIDE if dtype in _WIDE_TYPES else NARROW)


def pick(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    order = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, order)


def spread(builder: Any, number: Any, width: int) -> Any:
    blank = ir.Constant(ir.VectorType(number.type, width), ir.Undefined)
    return pick(builder, builder.insert_element(blank, number, _INT32(0)), [0] * width)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _vector_address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    vector = context.get_value_type(vector_of(array_type.dtype))
    return builder.bitcast(
        address(context, builder, array_type, array, offset), vector.as_pointer()
    )


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at `array.flat[offset]`, with no bounds check."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_address(context, builder, array, *args), align=1)

    return vector_of(array.dtype)(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, vector_of(array.dtype)), emit


@intrinsic
def get(typing: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, with no bounds check and no arithmetic on strides."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, array, *args))

    return array.dtype(array, types.intp), emit


@intrinsic
def put(typing: Any, array: Any, offset: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, array, *args[:2]))

    return types.void(array, types.intp, array.dtype), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start loading `array.flat[offset]` into the cache. Any offset is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = builder.bitcast(address(context, builder, array, *args), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), target, *map(_INT32, (0, 3, 1)))

    return types.void(array, types.intp), emit


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    """A vector with this number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return spread(builder, args[0], signature.return_type.width)

    return vector_of(scalar)(scalar), emit


@intrinsic
def where(typing: Any, flags: Any, chosen: Any, other: Any) -> Any:
    return chosen(flags, chosen, chosen), lambda context, builder, _, args: builder.select(*args)


@intrinsic
def choose(typing: Any, flag: Any, chosen: Any, other: Any) -> Any:
    """`chosen if flag else other` for scalars, with no branch for the processor to mispredict."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return chosen(types.boolean, chosen, chosen), emit


@intrinsic
def to_bits(typing: Any, flags: Any) -> Any:
    """A vector of booleans as an integer, with one bit per lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(flags.width))
        return bits if flags.width == WIDE else builder.zext(bits, _INT64)

    return types.int64(flags), emit


@intrinsic
def from_bits(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return Vector(types.boolean, WIDE)(types.int64), emit


@intrinsic
def at_most(typing: Any, bits: Any, limits: Any) -> Any:
    """The lesser of each lane and its limit, without sign. So the bits of NaN give the limit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.icmp_unsigned("<", *args), *args)

    return bits(bits, bits), emit


@intrinsic
def as_integers(typing: Any, floats: Any) -> Any:
    """The bits of float lanes. They have the floats' signs, and sort as positive floats do."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return vector_of(types.Integer.from_bitwidth(floats.dtype.bitwidth))(floats), emit


@intrinsic
def as_floats(typing: Any, integers: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return vector_of(types.float64)(vector_of(types.int64)), emit


@intrinsic
def count_bits(typing: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit


@intrinsic
def lowest_bit(typing: Any, number: Any) -> Any:
    """The place of the lowest set bit of a number that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


def _define(python_operator: Any, on_integers: Any, on_floats: Any, flags: bool = False) -> None:
    def result_type(left: Any, right: Any) -> Vector | None:
        if not (isinstance(left, Vector) and left == right):
            return None
        return Vector(types.boolean, left.width) if flags else left

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_float = isinstance(signature.args[0].dtype, types.Float)
        return (on_floats if is_float else on_integers)(builder, *args)

    type_callable(python_operator)(lambda context: result_type)
    lower_builtin(python_operator, Vector, Vector)(emit)


def _define_comparison(python_operator: Any, sign: str) -> None:
    _define(
        python_operator,
        lambda builder, a, b: builder.icmp_signed(sign, a, b),
        lambda builder, a, b: builder.fcmp_ordered(sign, a, b),
        flags=True,
    )


_define(operator.add, ir.IRBuilder.add, partial(ir.IRBuilder.fadd, flags=["contract"]))
_define(operator.mul, None, partial(ir.IRBuilder.fmul, flags=["contract"]))
_define(operator.sub, ir.IRBuilder.sub, ir.IRBuilder.fsub)
_define(operator.truediv, None, ir.IRBuilder.fdiv)
_define(operator.and_, ir.IRBuilder.and_, None)
_define(operator.or_, ir.IRBuilder.or_, None)
_define(operator.xor, ir.IRBuilder.xor, None)
_define_comparison(operator.gt, ">")
_define_comparison(operator.eq, "==")
