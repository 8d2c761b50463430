"""NumPy on the host."""

import os

import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends.base import FLOAT64, Backend
from xpod.backends.threads import thread_count

_CACHE_BYTES = 2**23


class NumpyBackend(Backend):
    """The host."""

    name = "numpy"
    # The kernels name vector instructions, so they cannot run as plain Python.
    kernels = "cpu" if os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0") else None

    def devices(self) -> list[str]:
        return [f"CPU, {thread_count(None)} threads"]

    @property
    def widest_float(self) -> DType:
        return FLOAT64

    @property
    def index_dtype(self) -> DType:
        return np.intp

    @property
    def scratch_bytes(self) -> int:
        return min(_CACHE_BYTES, super().scratch_bytes // thread_count(None))

    def from_host(self, array: HostArray) -> Array:
        return array

    def hold(self, array: Array) -> Array:
        return array

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(array)

    def host_view(self, array: Array) -> HostArray:
        return np.asarray(array)

    def take(self, array: Array, indices: Array) -> Array:
        return array.take(indices, axis=0, mode="wrap")  # the mode with the cheapest check

    def dot(self, left: Array, right: Array) -> Array:
        if right.shape[-2] == 1 and left.shape[-2] > 4:  # BLAS is twice as fast
            return (left @ right.mT)[..., 0]
        return np.einsum("...i,...i->...", left, right)


HOST = NumpyBackend(np, "cpu")
