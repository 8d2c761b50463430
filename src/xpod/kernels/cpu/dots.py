"""Exact dot products of small integers, of which two or four are packed into an int32."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from xpod.kernels.cpu.vectors import FEATURES, INT32, REGISTER_BYTES, Code, emits, operation

_HAS_BYTE_DOTS = {64: "+avx512vnni", 32: "+avxvnni"}.get(REGISTER_BYTES) in FEATURES
# The types whose products are faster than those of floats, the fastest first.
SMALL_INTEGERS = [np.int8] * _HAS_BYTE_DOTS + [np.int16] * (REGISTER_BYTES > 16)


@operation
def add_dots(_: Any, sums: Any, words: Any, word: Any, like: Any) -> Any:
    """Add to each lane of `sums` the dot product of that lane of `words` with `word`.

    The integers have the dtype of the array `like`. With bytes, those of `words` are unsigned.
    """

    def emit(code: Code) -> Any:
        builder, given = code.builder, (code.values[0], code.values[1], code.vector(2, sums))
        parts = zip(*(code.split(vector, REGISTER_BYTES // 4) for vector in given), strict=True)
        if like.dtype == types.int8:
            name = f"x86.avx512.vpdpbusd.{REGISTER_BYTES * 8}"
            return code.join([code.call(name, *part) for part in parts])

        def add(total: Any, *factors: Any) -> Any:  # LLVM makes one instruction of this
            halves = ir.VectorType(ir.IntType(16), REGISTER_BYTES // 2)
            wide = ir.VectorType(INT32, halves.count)
            terms = builder.mul(*(builder.sext(builder.bitcast(f, halves), wide) for f in factors))
            pairs = (code.shuffle(terms, terms, list(range(at, wide.count, 2))) for at in (0, 1))
            return builder.add(total, builder.add(*pairs))

        return code.join([add(*part) for part in parts])

    return emits(sums(sums, words, word, like), emit)
