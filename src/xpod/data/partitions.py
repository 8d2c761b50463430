"""Map a function over the partitions of a Dask array or data frame."""

import uuid
from collections.abc import Callable
from typing import Any

import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from xpod._typing import Array
from xpod.backends.dask import shared


def partitions_of(X: Any) -> tuple[list[Any], tuple[Any, ...]]:
    """Return the delayed partitions of an array or a frame, and their lengths or NaN."""
    if isinstance(X, dask.array.Array):
        X = X.rechunk({1: -1})
        return list(X.to_delayed().ravel()), X.chunks[0]
    parts = X.to_delayed()
    return parts, (np.nan,) * len(parts)


def map_partitions(
    task: Callable[..., Array], parts: list[Any], lengths: tuple[Any, ...], value: Any, meta: Array
) -> Array:
    """Return the array whose blocks are ``task(partition, its number, its first row, value)``.

    `meta` is a block without rows.
    """
    name, node, row_shape = f"xpod-score-{uuid.uuid4().hex}", shared(value), meta.shape[1:]
    layer = {
        (name, at, *[0] * len(row_shape)): (task, part.key, at, float(start), node.key)
        for at, (part, start) in enumerate(zip(parts, np.cumsum((0, *lengths)), strict=False))
    }
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[*parts, node])
    return dask.array.Array(graph, name, (lengths, *((size,) for size in row_shape)), meta=meta)
