"""The exponential and the logarithm of vectors. LLVM would call libm for each lane."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from xpod.kernels.cpu.compiling import inlined
from xpod.kernels.cpu.vectors import Code, emits, full, multiply_add, operation

_LOG_2 = math.log(2)
_LOWEST_POWER = -80.0  # whose exponential is a normal float32
# The highest power comes first. Each series reaches float64's precision on its interval.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(1 / power for power in range(19, 0, -2))


def _layout(code: Code) -> tuple[Any, int, int]:
    """Return the integer vector as wide as the result, its mantissa's bits and its bias."""
    info = np.finfo(code.result.dtype.name)
    return ir.VectorType(ir.IntType(info.bits), code.result.count), info.nmant, info.maxexp - 1


@operation
def _nearest_integer(_: Any, vector: Any) -> Any:
    return emits(vector(vector), lambda code: code.math("rint", vector, code.values[0]))


@operation
def _power_of_two(_: Any, exponent: Any) -> Any:
    """Return ``2 ** exponent`` for whole exponents of normal floats."""

    def emit(code: Code) -> Any:
        builder, (words, mantissa, bias) = code.builder, _layout(code)
        biased = builder.add(builder.fptosi(code.values[0], words), words(bias))
        return builder.bitcast(builder.shl(biased, words(mantissa)), code.values[0].type)

    return emits(exponent(exponent), emit)


@operation
def _exponent(_: Any, vector: Any) -> Any:
    """Return ``floor(log2(vector))`` for positive, normal floats."""

    def emit(code: Code) -> Any:
        builder, (words, mantissa, bias) = code.builder, _layout(code)
        biased = builder.lshr(builder.bitcast(code.values[0], words), words(mantissa))
        return builder.sitofp(builder.sub(biased, words(bias)), code.values[0].type)

    return emits(vector(vector), emit)


@inlined
def _polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    total = full(x, 0)
    for coefficient in coefficients:
        total = multiply_add(total, x, coefficient)
    return total


@inlined
def exp(x: Any) -> Any:
    """Return the exponential of values up to 0. Those below -80 count as -80."""
    x = max(x, _LOWEST_POWER)
    whole = _nearest_integer(x * (1 / _LOG_2))
    return _polynomial(multiply_add(whole, -_LOG_2, x), _EXP_SERIES) * _power_of_two(whole)


@inlined
def log(x: Any) -> Any:
    """Return the logarithm of finite values of at least 1."""
    whole = _exponent(x * math.sqrt(0.5))
    near_2 = x * _power_of_two(full(x, 1) - whole) * 0.5  # in two steps, to stay normal
    ratio = (near_2 - 2) / (near_2 + 2)
    return multiply_add(whole + 1, _LOG_2, ratio * 2 * _polynomial(ratio * ratio, _ATANH_SERIES))
