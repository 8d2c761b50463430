"""The dispatcher: which library holds an array, and which one computes."""

import importlib
import sys
from functools import cache
from typing import Any

import array_api_compat as compat
import numpy as np

from xpod._typing import HostArray
from xpod.backends.base import Backend
from xpod.backends.numpy import HOST

__all__ = [
    "BACKEND_NAMES",
    "HOST",
    "Backend",
    "backend_for",
    "choose_backend",
    "is_array",
    "is_compiling",
    "is_dask",
    "named_backend",
    "to_host",
]

BACKEND_NAMES = ("numpy", "cupy", "jax", "torch")
_NUMPY = np.ndarray, np.generic
_EXTRAS = {"cupy": '".[cuda12]" (or ".[cuda13]")', "jax": '".[jax]"', "torch": "torch"}


def backend_for(array: Any) -> Backend:
    """Return the library and device that hold `array`. What is no array is on the host."""
    if isinstance(array, _NUMPY):
        return HOST
    if (jax := sys.modules.get("jax")) and isinstance(array, jax.Array):
        return _backend_class("jax").holding(array)
    if compat.is_cupy_array(array):
        return _backend_class("cupy").holding(array)
    if compat.is_torch_array(array):
        return _backend_class("torch").holding(array)
    if compat.is_dask_array(array):
        return _backend_class("dask").holding(array)
    if compat.is_ndonnx_array(array):
        return _backend_class("ndonnx").holding(array)
    return Backend.holding(array) if compat.is_array_api_obj(array) else HOST


def is_array(value: Any) -> bool:
    """Return whether `value` is an array of any library."""
    return isinstance(value, _NUMPY) or backend_for(value) is not HOST


def to_host(array: Any) -> HostArray:
    """Return an array of any library, or a list, as NumPy."""
    return backend_for(array).to_host(array)


def is_dask(data: Any) -> bool:
    """Return whether `data` is a Dask array or data frame."""
    return hasattr(type(data), "__dask_graph__")


def is_compiling() -> bool:
    """Return whether this code is being traced once, to run many times as a compiled function."""
    return "jax" in sys.modules and _backend_class("jax").is_compiling()


def named_backend(name: str) -> Backend:
    """Return the named library on its current device, or say why it cannot be used."""
    return HOST if name == "numpy" else _backend_class(name).current()


def choose_backend(name: str | None, home: Backend) -> Backend:
    """Return the backend that computes on input held by `home`."""
    if name is None or name == home.name:
        return home
    if name != "auto" and name not in BACKEND_NAMES:
        raise ValueError(f"backend must be None, 'auto' or one of {BACKEND_NAMES}, got {name!r}.")
    if home.is_lazy:
        return home  # each worker chooses for its own partition
    if name == "auto":
        gpu = None if home.is_accelerator or home.is_tracing else _working_gpu()
        return home if gpu is None else named_backend(gpu)
    if home.is_tracing:
        raise ValueError(f"backend={name!r} cannot run inside a JAX transformation; use None.")
    return named_backend(name)


@cache
def _backend_class(name: str) -> type[Backend]:
    try:
        importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"backend={name!r} needs the {name} package, which cannot be imported. "
            f"In xpod's folder, run: pip install {_EXTRAS[name]}"
        ) from error
    backend_class: type[Backend] = importlib.import_module(f"xpod.backends.{name}").BACKEND_CLASS
    return backend_class


@cache
def _working_gpu() -> str | None:
    for name in ("cupy", "jax"):
        try:
            if named_backend(name).is_accelerator:
                return name
        except (ImportError, RuntimeError):
            continue
    return None
