"""Vector operations that move values between lanes."""

from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils

from xpod.kernels.cpu.vectors import INT32, REGISTER_BYTES, Code, Vector, emits, operation

# Named instructions, because LLVM takes the generic form apart inside a loop.
_PERMUTE = {64: "x86.avx512.permvar.si.512", 32: "x86.avx2.permd"}.get(REGISTER_BYTES, "")
CAN_PERMUTE = bool(_PERMUTE)
_WORDS = REGISTER_BYTES // 4


@operation
def permute(_: Any, table: Any, start: Any, indices: Any) -> Any:
    """Return ``table[start + i % n]`` for each lane ``i``, where `n` values fill a register.

    It needs `CAN_PERMUTE`.
    """
    vector, words = Vector(table.dtype, indices.count), table.dtype.bitwidth // 32

    def emit(code: Code) -> Any:
        builder, index, count = code.builder, code.values[2], indices.count
        if words == 2:
            twice = builder.add(index, index)
            odd = builder.or_(twice, code.repeat(INT32(1), count))
            index = code.shuffle(twice, odd, [i // 2 + i % 2 * count for i in range(2 * count)])
        held = code.load(code.address(0), Vector(types.int32, _WORDS))
        parts = [code.call(_PERMUTE, held, part) for part in code.split(index, _WORDS)]
        return builder.bitcast(code.join(parts), code.context.get_value_type(vector))

    return emits(vector(table, start, indices), emit)


def _transpose(code: Code, square: list[Any]) -> list[Any]:
    """Return the columns of as many registers as each has lanes."""
    count = len(square)
    in_part = count // (REGISTER_BYTES // 16)
    # Interleave the lanes within each 128 bits, and then those parts: each is one instruction.
    for unit, span in (1, in_part), (in_part, count):
        half = span // 2
        sources = [
            (i // unit % 2, i // span * span + i % span // (2 * unit) * unit + i % unit)
            for i in range(count)
        ]
        for _ in range((span // unit).bit_length() - 1):
            halves = [[at + side * count + up * half for side, at in sources] for up in (0, 1)]
            square = [code.shuffle(square[at], square[at + half], halves[up]) for up, at in sources]
    return square


@operation
def transposed(_: Any, array: Any, start: Any, rows: Any, width: Any) -> Any:
    """Read a register at ``start + row * width`` for each lane of `rows`. Return the columns."""
    vector = Vector(array.dtype, rows.count)

    def emit(code: Code) -> Any:
        builder, base, step = code.builder, code.address(0), code.scalar(3)
        square = []
        for lane in map(INT32, range(rows.count)):
            row = builder.zext(builder.extract_element(code.values[2], lane), cgutils.intp_t)
            square.append(code.load(builder.gep(base, [builder.mul(row, step)]), vector))
        return code.context.make_tuple(builder, code.result, _transpose(code, square))

    return emits(types.UniTuple(vector, rows.count)(array, start, rows, width), emit)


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
    Each lane of a register sums its own terms, and these sums are added in order.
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

        return reduce(builder.fadd, _transpose(code, sums))

    return emits(vector(left, left_start, left_step, right, right_start, picks, at, width), emit)
