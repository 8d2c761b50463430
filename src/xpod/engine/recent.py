"""Recognise a model by its values, where its arrays are new objects or may have been edited.

Kernels arrange a model once, which can take longer than scoring a small batch. So a private
copy is kept with its arrangement, and serves for as long as every value is the same.
"""

import math
import weakref
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.config import get_config
from xpod.engine.model import arrays_of, map_arrays

Prepared = TypeVar("Prepared")
# The models that are kept. On a device, each comparison makes the host wait.
_MOST_ON_THE_HOST, _MOST_ON_A_DEVICE = 64, 2


class _Entry(NamedTuple):
    outline: Any
    contents: list[Any]  # bytes on the host, which compare many times faster than arrays
    prepared: Any
    size: int  # in bytes, at most


class RecentModels(Generic[Prepared]):
    """What `prepare` has made of the last few models. Any thread may ask."""

    def __init__(self, prepare: Callable[[Any], Prepared]) -> None:
        self._prepare = prepare
        self._entries: list[_Entry] = []  # replaced, never edited

    def of(self, model: Any) -> Prepared:
        """Return `prepare` of a copy of the model."""
        outline, arrays, entries = outline_of(model), list(arrays_of(model)), self._entries
        for entry in entries:
            if entry.outline == outline and _holds(entry.contents, arrays):
                return entry.prepared  # type: ignore[no-any-return]
        contents = list(map(_copy, arrays))
        copies = map(_as_array, contents, arrays)
        prepared = self._prepare(map_arrays(lambda _: next(copies), model))
        entry = _Entry(outline, contents, prepared, 8 * sum(math.prod(a.shape) for a in arrays))
        most = _MOST_ON_THE_HOST if isinstance(contents[0], bytes) else _MOST_ON_A_DEVICE
        # The newest stays at any size.
        count = min(most, get_config().working_bytes // max(e.size for e in [entry, *entries]))
        self._entries = [entry, *entries][: max(1, count)]
        return prepared


class RecentByOwner(Generic[Prepared]):
    """`RecentModels` for a caller's own records, each kept only while its first array lives."""

    def __init__(self, prepare: Callable[[Any], Prepared]) -> None:
        self._prepare = prepare
        self._by_array: dict[int, RecentModels[Prepared]] = {}

    def of(self, model: Any) -> Prepared:
        """Return `prepare` of a copy of the model."""
        first = next(arrays_of(model))
        if (recent := self._by_array.get(id(first))) is None:
            recent = self._by_array[id(first)] = RecentModels(self._prepare)
            weakref.finalize(first, self._by_array.pop, id(first), None)
        return recent.of(map_arrays(_on_the_host_if_free, model))


def outline_of(record: Any) -> Any:
    """Return all that describes a record, except its values."""
    if isinstance(record, tuple):
        return type(record), *map(outline_of, record)
    return None if record is None else (type(record), record.shape, record.dtype, record.device)


def _on_the_host_if_free(array: Array) -> Array:
    backend = backend_for(array)
    return array if backend.host_view(array) is None else backend.to_host(array)


def _copy(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return array.tobytes()
    backend = backend_for(array)
    with backend.active():
        return backend.xp.asarray(backend.detach(array), copy=True)


def _as_array(content: Any, like: Array) -> Array:
    is_host = isinstance(content, bytes)
    return np.frombuffer(content, like.dtype).reshape(like.shape) if is_host else content


def _holds(contents: list[Any], arrays: list[Array]) -> bool:
    on_device = []
    for content, array in zip(contents, arrays, strict=True):
        if not isinstance(content, bytes):
            on_device.append((content, array))
        elif not content.startswith(array if array.flags.c_contiguous else array.tobytes()):
            return False
    if not on_device:
        return True
    backend = backend_for(on_device[0][0])
    xp = backend.xp
    with backend.active():
        return bool(xp.all(xp.stack([xp.all(kept == array) for kept, array in on_device])))
