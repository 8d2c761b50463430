"""Apply a pipeline to the partitions of a Dask frame or array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpod._typing import Array, DType


def _tasks(work: Callable[[Any], Any], X: Any) -> list[Any]:
    import dask

    from xpod.backends.dask import shared

    parts = X.rechunk({1: -1}).to_delayed().ravel() if hasattr(X, "chunks") else X.to_delayed()
    node = shared(work)
    return [dask.delayed(_call)(node, part) for part in parts]


def _call(work: Callable[[Any], Any], part: Any) -> Any:
    return work(part)


def lazily(work: Callable[[Any], Any], X: Any, row_shape: tuple[int, ...], dtype: DType) -> Array:
    """Return the Dask array whose blocks will be `work` of each partition."""
    import dask.array as da

    tasks = _tasks(work, X)
    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(tasks)
    blocks = [
        da.from_delayed(task, (length, *row_shape), dtype)
        for task, length in zip(tasks, lengths, strict=True)
    ]
    return da.concatenate(blocks)


def eagerly(work: Callable[[Any], Any], X: Any) -> list[Any]:
    """Return `work` of each partition, computed where the partition is."""
    import dask

    return list(dask.compute(*_tasks(work, X)))
