"""Apply a pipeline to the partitions of a Dask frame or array."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xpod._typing import Array, DType


def lazily(work: Callable[[Any], Any], X: Any, row_shape: tuple[int, ...], dtype: DType) -> Array:
    """Return the Dask array whose blocks will be `work` of each partition."""
    from xpod.data.partitions import map_partitions, partitions_of

    meta = np.empty((0, *row_shape), dtype)
    return map_partitions(lambda part, _, __, work: work(part), *partitions_of(X), work, meta)


def eagerly(work: Callable[[Any], Any], X: Any) -> list[Any]:
    """Return `work` of each partition, computed where the partition is."""
    import dask

    from xpod.backends.dask import shared
    from xpod.data.partitions import partitions_of

    call, node = dask.delayed(operator.call), shared(work)
    return list(dask.compute(*(call(node, part) for part in partitions_of(X)[0])))
