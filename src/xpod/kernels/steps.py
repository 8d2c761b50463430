"""Steps in plain Python that Numba compiles for the CPU and cupyx.jit for CUDA."""

from typing import Any


def rescaled(x: Any, center: Any, residual: Any, factor: Any, limit: Any) -> Any:
    """Scale a value or a vector as `kernels.scaling.rescale` does."""
    return min(max((x - center - residual) * factor, -limit), limit)


def mixed(word: Any) -> Any:
    """Spread each bit of an int32 over all the others. Only the low 32 bits of the result count."""
    word = (word ^ ((word >> 16) & 0xFFFF)) * 0x21F0AAAD
    word = (word ^ ((word >> 15) & 0x1FFFF)) * 0x735A2D97
    return word ^ ((word >> 15) & 0x1FFFF)


def bar(distance: Any, margin: Any, floor: Any) -> Any:
    """Return the bar of `kernels.sifting`. The constant covers squares that underflow."""
    return (distance + margin) * (distance + margin) + 2.0**-100 - floor
