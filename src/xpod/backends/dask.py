"""Dask: scores stay lazy, and each block is handled by the library that holds it."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, Self

import array_api_compat.dask.array as xp
import dask
import dask.array
import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends import backend_for, to_host
from xpod.backends.base import FLOAT64, Backend


def shared(value: Any) -> Any:
    """Return one node for a task graph, so that each worker is sent `value` once."""
    return dask.delayed(value, name=f"xpod-shared-{uuid.uuid4().hex}", traverse=False)


class DaskBackend(Backend):
    """Dask arrays, whose blocks may be on any device."""

    name = "dask"
    is_lazy = True

    @classmethod
    def holding(cls, array: Array) -> Self:
        return cls(xp, None)

    @property
    def widest_float(self) -> DType:
        return FLOAT64

    def from_host(self, array: HostArray) -> Array:
        return array  # a table that every block will be sent

    def to_host(self, array: Array) -> HostArray:
        computed = dask.compute(array)[0]
        return to_host(computed)

    def take(self, array: Array, indices: Array) -> Array:
        def take(block: Array, table: HostArray) -> Array:
            return backend_for(block).take(backend_for(block).from_host(table), block)

        return _map(take, indices, array.dtype, shared(array))

    def searchsorted(self, table: Array, values: Array, side: str) -> Array:
        def search(block: Array, table: HostArray) -> Array:
            return backend_for(block).searchsorted(backend_for(block).from_host(table), block, side)

        return _map(search, values, np.intp, shared(table))

    def side_by_side(self, columns: Sequence[Array]) -> Array:
        return dask.array.stack(columns, axis=1, allow_unknown_chunksizes=True)

    def erf(self, values: Array) -> Array:
        return _map(lambda block: backend_for(block).erf(block), values, values.dtype)

    def sort(self, values: Array) -> Array:
        return np.sort(self.to_host(values))


def _map(task: Callable[..., Array], values: Array, dtype: DType, *arguments: Any) -> Array:
    name = f"xpod-{uuid.uuid4().hex}"  # hashing the task would read every table
    return values.map_blocks(task, *arguments, name=name, meta=values._meta.astype(dtype))


BACKEND_CLASS = DaskBackend
