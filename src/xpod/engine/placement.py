"""Move model records and results between the host and devices."""

from typing import Any, Generic

import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends import HOST, Backend, backend_for
from xpod.engine.model import Record, arrays_of, map_arrays


@np.errstate(over="ignore")
def to_device(record: Record, backend: Backend, dtype: DType) -> Record:
    """Return the record on the backend's device, with floats of NumPy's `dtype`."""
    largest = float(np.finfo(dtype).max)

    def move(array: Array) -> Array:
        source = backend_for(array)
        if source.name != backend.name or source is HOST or not backend.reads(source):
            return backend.hold(_on_host(source.to_host(array), dtype, largest))
        xp = source.xp
        target = getattr(xp, dtype.name)
        if array.dtype != target and xp.isdtype(array.dtype, "real floating"):
            array = xp.asarray(xp.clip(xp.astype(array, target), -largest, largest))
        return backend.hold(array)

    moved = map_arrays(move, record)
    backend.synchronize()  # other streams may read it
    return moved


def _on_host(array: HostArray, dtype: DType, largest: float) -> HostArray:
    if array.dtype == dtype or array.dtype.kind != "f":
        return array.view()
    array = array.astype(dtype)
    return array if np.isfinite(array).all() else np.asarray(array.clip(-largest, largest))


class DeviceCopies(Generic[Record]):
    """An array or a record, with its copy on each device where it has been used."""

    def __init__(self, original: Record) -> None:
        self._original = original
        self._copies: dict[tuple[Backend, DType], Record] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._original,)

    def on(self, backend: Backend, dtype: DType) -> Record:
        if (copy := self._copies.get((backend, dtype))) is None:
            copy = to_device(self._original, backend, dtype)
            # What is computed during a trace must not outlive it.
            if backend is HOST or not any(
                backend_for(array).is_tracing for array in arrays_of(copy)
            ):
                self._copies[backend, dtype] = copy
        return copy


def deliver(result: Array, home: Backend) -> Array:
    """Return a result in the library and on the device of the input."""
    return home.rows_from_host(result) if isinstance(result, np.ndarray) else result
