"""Compile a kernel once per installation and float type."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from xpod._typing import DType, HostArray
from xpod.kernels.cpu.caching import KernelCache

_CACHE_LINE = 64


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and keep the result on disk if there is room."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        compiled._cache = KernelCache(function)
    return compiled


def borrowing(function: Callable[..., Any]) -> Any:
    """Compile a piece that allocates nothing, so that its views count no references."""
    return numba.njit(
        function, error_model="numpy", forceinline=True, no_cpython_wrapper=True, _nrt=False
    )


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a piece of a kernel into its callers."""
    return numba.njit(function, error_model="numpy", forceinline=True, no_cpython_wrapper=True)


def readable(array: HostArray, dtype: DType) -> HostArray:
    """Return a read-only, C-ordered view or copy. Numba compiles anew for any other kind."""
    view = np.ascontiguousarray(array, dtype=dtype).view()
    if not view.flags.aligned:
        view = view.copy()
    view.setflags(write=False)
    return view


def padded(array: HostArray, width: int | None = None) -> HostArray:
    """Return a read-only copy for vector loads, its last axis filled with zeros to `width`.

    It starts on a cache line, and two more lines may be read past its end.
    """
    shape = (*array.shape[:-1], width or array.shape[-1])
    size, line = int(np.prod(shape)), _CACHE_LINE // array.itemsize
    memory = np.zeros(size + 3 * line, array.dtype)
    start = -memory.ctypes.data % _CACHE_LINE // array.itemsize
    copy = memory[start : start + size].reshape(shape)
    copy[..., : array.shape[-1]] = array
    copy.setflags(write=False)
    return copy


@inlined
def scratch(size: int, like: HostArray) -> HostArray:
    """Return `size` uninitialised values of the dtype of `like`, starting on a cache line."""
    memory = np.empty(size + _CACHE_LINE, like.dtype)
    return memory[(_CACHE_LINE - np.intp(memory.ctypes.data) % _CACHE_LINE) // like.itemsize :]
