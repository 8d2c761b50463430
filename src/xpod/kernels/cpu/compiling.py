"""Compile a kernel once per installation and float type."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core import event

from xpod._typing import DType, HostArray
from xpod.kernels.cpu.caching import KernelCache
from xpod.kernels.fusion import ON_COMPILING

CACHE_LINE = 64
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {"forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        for notify in ON_COMPILING:
            notify()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and keep the result on disk if there is room."""
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        compiled._cache = KernelCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a piece of a kernel into its callers.

    It cannot allocate. In return it counts no references, which would cost calls in inner loops.
    """
    return numba.njit(function, _nrt=False, **_INLINED)


def readable(array: HostArray, dtype: DType) -> HostArray:
    """Return a read-only, C-ordered view or copy. Numba compiles anew for any other kind."""
    view = np.ascontiguousarray(array, dtype).view()
    if not view.flags.aligned:
        view = view.copy()
    view.setflags(False)  # type: ignore[call-arg]  # `write`, which is slow as a keyword
    return view


def padded(array: HostArray, width: int | None = None) -> HostArray:
    """Return a read-only copy for vector loads, its last axis filled with zeros to `width`.

    It starts on a cache line, and two more lines may be read past its end.
    """
    shape = (*array.shape[:-1], width or array.shape[-1])
    size, line = math.prod(shape), CACHE_LINE // array.itemsize
    memory = np.zeros(size + 3 * line, array.dtype)
    start = -memory.ctypes.data % CACHE_LINE // array.itemsize
    copy = memory[start : start + size].reshape(shape)
    copy[..., : array.shape[-1]] = array
    copy.setflags(write=False)
    return copy


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def scratch(size: int, like: HostArray) -> HostArray:
    """Return `size` uninitialised values of the dtype of `like`, starting on a cache line."""
    return _aligned(np.intp(size), like.dtype)  # type: ignore[no-any-return]


@numba.njit(**_INLINED)  # type: ignore[untyped-decorator]
def _aligned(size: int, dtype: DType) -> HostArray:
    """Do the work of `scratch`, compiled once for each dtype and not for each kind of array."""
    memory = np.empty(size + CACHE_LINE, dtype)
    return memory[(CACHE_LINE - np.intp(memory.ctypes.data) % CACHE_LINE) // memory.itemsize :]
