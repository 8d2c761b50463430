"""Steps in plain Python that Numba compiles for the CPU and cupyx.jit for CUDA."""

from typing import Any


def rescaled(x: Any, center: Any, residual: Any, factor: Any, limit: Any) -> Any:
    """Scale a value or a vector as `kernels.scaling.rescale` does."""
    return min(max((x - center - residual) * factor, -limit), limit)
