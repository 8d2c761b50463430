"""Vector operations in which each lane reads from its own place."""

from typing import Any

from numba import types
from numba.core import cgutils

from xpod.kernels.cpu.compiling import inlined
from xpod.kernels.cpu.vectors import (
    INT32,
    REGISTER_BYTES,
    Code,
    Vector,
    emits,
    gather,
    lanes,
    operation,
    where,
)

_WORDS = REGISTER_BYTES // 4
# Tables up to this size are shuffled in registers, which takes AVX2 or AVX-512.
PERMUTED_BYTES = {64: 1024, 32: 256, 16: 0}[REGISTER_BYTES]


@operation
def _permute(_: Any, table: Any, start: Any, indices: Any) -> Any:
    """Return ``table[start + i % (2 * lanes)]`` for each lane of one register of `indices`."""
    vector = Vector(table.dtype, indices.count)

    def emit(code: Code) -> Any:
        builder, index, words = code.builder, code.values[2], Vector(types.int32, _WORDS)
        if not PERMUTED_BYTES:
            return code.context.get_constant_null(vector)  # never reached
        # Named instructions, because LLVM takes the generic form apart inside a loop.
        if table.dtype.bitwidth == 64:
            twice = builder.add(index, index)
            odd = builder.or_(twice, code.repeat(INT32(1), vector.count))
            index = code.shuffle(twice, odd, [i // 2 + i % 2 * vector.count for i in range(_WORDS)])
        address = code.address(0)
        low, high = (
            code.load(builder.gep(address, [cgutils.intp_t(at)]), words) for at in (0, vector.count)
        )
        if REGISTER_BYTES == 64:
            picked = code.call("x86.avx512.vpermi2var.d.512", low, index, high)
        else:
            is_high = builder.icmp_signed(
                "<", builder.shl(index, code.repeat(INT32(28), 8)), index.type(None)
            )
            picked = builder.select(
                is_high, *(code.call("x86.avx2.permd", half, index) for half in (high, low))
            )
        return builder.bitcast(picked, code.context.get_value_type(vector))

    return emits(vector(table, start, indices), emit)


@inlined
def pick(table: Any, start: int, span: int, node: Any) -> Any:
    """Return ``table[start + node]`` for nodes from `span`, a power of two, to ``2 * span - 1``."""
    pair = 2 * lanes(node)
    if span * table.itemsize > PERMUTED_BYTES:
        return gather(table, start, node)
    picked, part = _permute(table, start + (span & -pair), node), pair
    while part < span:
        picked = where(node >= span + part, _permute(table, start + span + part, node), picked)
        part += pair
    return picked


@operation
def row_dots(
    _: Any,
    left: Any,
    left_start: Any,
    left_step: Any,
    right: Any,
    right_start: Any,
    picks: Any,
    at: Any,
    width: Any,
) -> Any:
    """Return in lane ``i`` the dot product of left row ``i`` and right row ``picks[at + i]``.

    Rows are `width` long, a whole number of registers. Left rows are `left_step` apart.
    """
    vector = Vector(left.dtype, REGISTER_BYTES * 8 // left.dtype.bitwidth)
    count = vector.count

    def emit(code: Code) -> Any:
        builder, index = code.builder, cgutils.intp_t
        step, length = code.scalar(2), code.scalar(7)
        left_base, right_base, picked = code.address(0), code.address(3), code.address(5)

        def operands(lane: int, column: Any) -> list[Any]:
            chosen = builder.zext(builder.load(builder.gep(picked, [index(lane)])), index)
            rows = (
                (left_base, builder.mul(index(lane), step)),
                (right_base, builder.mul(chosen, length)),
            )
            return [
                code.load(builder.gep(base, [builder.add(row, column)]), vector)
                for base, row in rows
            ]

        sums = []
        # Four rows at a time keep their addresses in registers.
        for first in range(0, count, 4):
            group = range(first, min(first + 4, count))
            slots = [
                cgutils.alloca_once_value(builder, builder.fmul(*operands(lane, index(0))))
                for lane in group
            ]
            with cgutils.for_range_slice(builder, index(count), length, index(count)) as (
                column,
                _,
            ):
                for lane, slot in zip(group, slots, strict=True):
                    total = code.math(
                        "fmuladd", vector, *operands(lane, column), builder.load(slot)
                    )
                    builder.store(total, slot)
            sums += [builder.load(slot) for slot in slots]

        # Add pairs of lanes while interleaving pairs of rows, until each row has one lane.
        stride = 1
        while len(sums) > 1:
            straight = [i + count * bool(i & stride) for i in range(count)]
            crossed = [(i ^ stride) + count * bool(i & stride) for i in range(count)]
            sums = [
                builder.fadd(code.shuffle(a, b, straight), code.shuffle(a, b, crossed))
                for a, b in zip(sums[::2], sums[1::2], strict=True)
            ]
            stride *= 2
        return sums[0]

    return emits(vector(left, left_start, left_step, right, right_start, picks, at, width), emit)
