"""Dask: scores stay lazy, and each block is handled by the library that holds it."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import array_api_compat.dask.array as xp
import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from xpod._typing import Array, DType, HostArray
from xpod.backends import holder
from xpod.backends.base import FLOAT64, Backend


def shared(value: Any) -> Any:
    """Return one node for a task graph, so that each worker is sent `value` once."""
    return dask.delayed(value, name=f"xpod-shared-{uuid.uuid4().hex}", traverse=False)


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


def _each_block(task: Callable[..., Any], scores: Array, *arguments: Any) -> tuple[Any, ...]:
    """Compute `task` on each block, brought to its worker's host."""

    def on_host(block: Array) -> Any:
        return task(holder(block).to_host(block), *arguments)

    return dask.compute(*map(dask.delayed(on_host), scores.to_delayed().ravel()))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class DaskBackend(Backend):
    """Dask arrays. `device` is the ``backend`` parameter that the workers follow."""

    name = "dask"
    is_lazy = True

    @classmethod
    def holding(cls, array: Array) -> Self:
        return cls(xp, None)

    def on_workers(self, name: str | None) -> Self:
        return replace(self, device=name)

    @property
    def widest_float(self) -> DType:
        return FLOAT64

    def from_host(self, array: HostArray) -> Array:
        return array  # a table that every block will be sent

    def to_host(self, array: Array) -> HostArray:
        computed = dask.compute(array)[0]
        return holder(computed).to_host(computed)

    def keep(self, scores: Array) -> Array:
        return scores.persist()

    def take(self, array: Array, indices: Array) -> Array:
        def take(block: Array, table: HostArray) -> Array:
            return holder(block).take(holder(block).from_host(table), block)

        return _map(take, indices, array.dtype, shared(array))

    def searchsorted(self, table: Array, values: Array, side: str) -> Array:
        def search(block: Array, table: HostArray) -> Array:
            return holder(block).searchsorted(holder(block).from_host(table), block, side)

        return _map(search, values, np.intp, shared(table))

    def side_by_side(self, columns: Sequence[Array]) -> Array:
        return dask.array.stack(columns, axis=1, allow_unknown_chunksizes=True)

    def erf(self, values: Array) -> Array:
        return _map(lambda block: holder(block).erf(block), values, values.dtype)

    def update(
        self, scores: Array, indices: HostArray, change: Callable[[HostArray], HostArray]
    ) -> Array:
        starts = np.cumsum((0, *scores.chunks[0]))

        def update(block: Array, edit: tuple[Any, ...], block_id: tuple[int]) -> Array:
            indices, change = edit
            first, last = np.searchsorted(indices, starts[block_id[0] : block_id[0] + 2])

            def change_own(own: HostArray) -> HostArray:
                return change(np.pad(own, (first, len(indices) - last)))[first:last]  # type: ignore[no-any-return]

            own = indices[first:last] - starts[block_id[0]]
            return holder(block).update(block.copy(), own, change_own)

        return _map(update, scores, scores.dtype, shared((indices, change)))

    def sort(self, scores: Array) -> Array:
        return np.sort(self.to_host(scores))

    def extremes(self, scores: Array) -> tuple[float, float]:
        ends = np.array(
            _each_block(lambda s: (s.min(initial=np.inf), s.max(initial=-np.inf)), scores)
        )
        return float(ends[:, 0].min()), float(ends[:, 1].max())

    def total(self, term: Callable[[Array], Array], scores: Array) -> float:
        return math.fsum(_each_block(lambda block: holder(block).total(term, block), scores))

    def order_statistics(self, scores: Array, ranks: tuple[int, int]) -> HostArray:
        """Bracket the ranks with every step-th score of each block, then fetch the bracket."""
        blocks = scores.numblocks[0]
        step = max(1, math.isqrt(scores.shape[0] // blocks))
        marks = np.sort(np.concat(_each_block(lambda s: np.sort(s)[step - 1 :: step], scores)))
        # Fewer than (p + blocks) * step scores lie below mark p, and (p + 1) * step up to it.
        first, last = ranks[0] // step - blocks, ranks[1] // step
        low = marks[first] if first >= 0 else -np.inf
        high = marks[last] if last < len(marks) else np.inf
        counts, inside = zip(
            *_each_block(lambda s: (np.sum(s <= low), s[(s > low) & (s < high)]), scores),
            strict=True,
        )
        bracket = np.concat([[low], np.sort(np.concat(inside)), [high]]).astype(scores.dtype)
        return bracket.take(np.array(ranks) - sum(counts) + 1, mode="clip")  # type: ignore[no-any-return]


def _map(task: Callable[..., Array], values: Array, dtype: DType, *arguments: Any) -> Array:
    name = f"xpod-{uuid.uuid4().hex}"  # hashing the task would read every table
    return values.map_blocks(task, *arguments, name=name, meta=values._meta.astype(dtype))


BACKEND_CLASS = DaskBackend
