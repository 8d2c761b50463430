"""The dispatcher: which library holds an array, and which one computes."""

import importlib
import sys
from functools import cache
from typing import Any

import array_api_compat as compat
import numpy as np

from xpod.backends.base import Backend
from xpod.backends.numpy import HOST

__all__ = [
    "BACKEND_NAMES",
    "HOST",
    "Backend",
    "backend_of",
    "choose_backend",
    "holder",
    "is_dask",
    "named_backend",
]

BACKEND_NAMES = ("numpy", "cupy", "jax")
_EXTRAS = {"cupy": '".[cuda12]" (or ".[cuda13]")', "jax": '".[jax]"'}


def backend_of(array: Any) -> Backend | None:
    """Return the library and device that hold `array`, or None if it is no array."""
    if isinstance(array, np.ndarray | np.generic):
        return HOST
    if (jax := sys.modules.get("jax")) and isinstance(array, jax.Array):
        return _backend_class("jax").holding(array)
    if compat.is_cupy_array(array):
        return _backend_class("cupy").holding(array)
    if compat.is_dask_array(array):
        return _backend_class("dask").holding(array)
    if compat.is_array_api_obj(array):
        return Backend.holding(array)
    return None


def is_dask(data: Any) -> bool:
    """Return whether `data` is a Dask array or data frame."""
    return hasattr(type(data), "__dask_graph__")


def holder(array: Any) -> Backend:
    """Return the library and device that hold `array`; plain numbers are on the host."""
    return backend_of(array) or HOST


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
        return home.on_workers(name)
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
