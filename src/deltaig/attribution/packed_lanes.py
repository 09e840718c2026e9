"""Two vector operations that LLVM does not find by itself in AVX-512.

Each has a portable form, which gives the same result on other processors.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from deltaig.attribution.lanes import NARROW, WIDE, address, call, pick, spread, vector_of

_INT16, _INT64 = ir.IntType(16), ir.IntType(64)


@intrinsic
def compare(typing: Any, left: Any, right: Any) -> Any:
    """`left - right` for int32 lanes, clipped to bytes, which are quicker to test."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow = _pack_bytes if _has(context, "avx512bw") else _clip_to_bytes
        return narrow(builder, builder.sub(*args), context.get_value_type(signature.return_type))

    return vector_of(types.int8)(vector_of(types.int32), vector_of(types.int32)), emit


@intrinsic
def append_lanes(typing: Any, array: Any, end: Any, mask: Any, first: Any) -> Any:
    """List `first + lane` for each lane of the mask from `array[end]` on, and return the new end.

    The array is uint16, and needs room for `WIDE` more.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items, end, mask, first = args
        step, select = (32, _compress) if _has(context, "avx512vbmi2") else (NARROW, _look_up)
        firsts = spread(builder, builder.trunc(first, _INT16), step)
        for lane in range(0, WIDE, step):
            bits = builder.trunc(builder.lshr(mask, _INT64(lane)), ir.IntType(step))
            found = builder.add(
                select(context, builder, bits), builder.add(firsts, firsts.type(lane))
            )
            target = address(context, builder, array, items, end)
            builder.store(found, builder.bitcast(target, found.type.as_pointer()), align=1)
            end = builder.add(end, builder.ctpop(builder.zext(bits, _INT64)))
        return end

    return types.int64(array, types.int64, types.int64, types.int64), emit


def _has(context: Any, feature: str) -> bool:
    """Whether the processor compiled for has a feature. Numba keys its cache on the same list."""
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def _clip_to_bytes(builder: Any, numbers: Any, result: Any) -> Any:
    for sign, limit in (("<", numbers.type(127)), (">", numbers.type(-128))):
        numbers = builder.select(builder.icmp_signed(sign, numbers, limit), numbers, limit)
    return builder.trunc(numbers, result)


def _pack_bytes(builder: Any, numbers: Any, result: Any) -> Any:
    quarters = [pick(builder, numbers, range(at, at + 16)) for at in range(0, WIDE, 16)]
    halves = [
        call(builder, "llvm.x86.avx512.packssdw.512", ir.VectorType(_INT16, 32), *pair)
        for pair in (quarters[:2], quarters[2:])
    ]
    packed = call(builder, "llvm.x86.avx512.packsswb.512", result, *halves)
    # Packing takes four lanes from each quarter in turn.
    return pick(builder, packed, [at // 16 * 4 + at // 4 % 4 * 16 + at % 4 for at in range(WIDE)])


def _look_up(context: Any, builder: Any, byte: Any) -> Any:
    row = ir.VectorType(_INT16, NARROW)
    rows = [row(sorted(range(NARROW), key=lambda lane: ~bits >> lane & 1)) for bits in range(256)]
    table = context.insert_unique_const(builder.module, "set_bits", ir.ArrayType(row, 256)(rows))
    return builder.load(builder.gep(table, [_INT64(0), builder.zext(byte, _INT64)]))


def _compress(context: Any, builder: Any, bits: Any) -> Any:
    lanes = ir.VectorType(_INT16, 32)(list(range(32)))
    flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), 32))
    return call(builder, "llvm.x86.avx512.mask.compress.v32i16", lanes.type, lanes, lanes, flags)
