"""The rows of a Dask array or data frame. Work goes to the partitions, and samples come back."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends import backend_for
from xpod.backends.dask import DaskBackend
from xpod.data.in_memory import check_layout, wrap_rows
from xpod.data.partitions import map_partitions, partitions_of
from xpod.data.rows import BLOCKS_IN_A_RUN, Rows, sum_run


class DaskRows(Rows):
    """Rows in partitions. Until `count_rows` is called, their number may be NaN."""

    def __init__(self, X: Any, fitted_names: Sequence[Any] | None) -> None:
        check_layout(X.shape if isinstance(X, da.Array) else (0,) * X.ndim, is_complex=False)
        self.home, self._meta = DaskBackend.holding(X), X._meta
        self._layout = wrap_rows(X._meta, fitted_names)
        self.column_names = self._layout.column_names
        width = self._layout.shape[1]
        if isinstance(X, da.Array):
            X = X.copy().compute_chunk_sizes() if math.isnan(X.shape[1]) else X
            width = X.shape[1]
        self._parts, self._lengths = partitions_of(X)
        self.shape = sum(self._lengths), width
        self._expected = self._fetched = np.empty(0, np.int64)
        self._sample = np.empty(0)

    @property
    def is_float32(self) -> bool:
        return self._layout.is_float32

    def count_rows(self) -> None:
        if math.isnan(self.shape[0]):
            self._lengths = dask.compute(*(part.shape[0] for part in self._parts))
            self.shape = sum(self._lengths), self.shape[1]

    @property
    def _starts(self) -> HostArray:
        return np.cumsum((0, *self._lengths))

    def _task(self, work: Callable[..., Any]) -> Callable[..., Any]:
        return partial(_on_partition, work, self.column_names)

    def _compute(self, work: Callable[..., Any], wanted: dict[int, tuple[Any, ...]]) -> Any:
        """Return ``work(rows, *arguments)`` for the `wanted` partitions."""
        task, starts = dask.delayed(self._task(work), name="xpod-read"), self._starts
        return dask.compute(
            *(task(self._parts[at], at, starts[at], *arguments) for at, arguments in wanted.items())
        )

    def map_partitions(
        self, work: Callable[..., Array], value: Any, row_shape: tuple[int, ...], dtype: DType
    ) -> Array:
        meta = backend_for(self._meta).from_host(np.empty((0, *row_shape), dtype))
        return map_partitions(self._task(work), self._parts, self._lengths, value, meta)

    def prefetch(self, indices: HostArray) -> None:
        self._expected = np.union1d(self._expected, indices)

    def gather(self, indices: Array) -> Array:
        if not np.isin(indices, self._fetched).all():
            wanted, starts = np.union1d(self._expected, indices), self._starts
            shares = np.split(wanted, np.searchsorted(wanted, starts[1:-1]))
            own = {at: (share - starts[at],) for at, share in enumerate(shares) if len(share)}
            self._sample, self._fetched = np.concat(self._compute(Rows.take, own)), wanted
        return self._sample[np.searchsorted(self._fetched, indices)]

    def column_range(self) -> Array:
        filled = {at: () for at, length in enumerate(self._lengths) if length}
        return Rows(
            np.concat(self._compute(lambda rows: rows.column_range(), filled))
        ).column_range()

    def sum_blocks(self, summarise: Callable[[Array], Array], size: int) -> HostArray:
        def as_array(rows: Rows, _: None) -> Array:
            block = rows.float64_block(0, rows.shape[0])
            xp = backend_for(block).xp
            return rows.home.hold(xp.astype(block, xp.float64))

        def summarise_run(run: Array) -> HostArray:
            return sum_run(wrap_rows(run), summarise, size, 0)

        whole = self.map_partitions(as_array, None, self.shape[1:], np.float64)
        runs = whole.rechunk({0: size * BLOCKS_IN_A_RUN}).to_delayed().ravel()
        return sum(dask.compute(*map(dask.delayed(summarise_run), runs)))  # type: ignore[return-value]

    def aligned(self, scores: HostArray) -> Array:
        on_host = da.from_array(scores, chunks=(self._lengths,), name=False)
        meta = backend_for(self._meta).from_host(scores[:0])
        return on_host.map_blocks(lambda block: backend_for(meta).from_host(block), meta=meta)

    def not_finite_error(self) -> ValueError:
        try:
            self.column_range()
        except ValueError as error:
            return error
        return Rows(np.zeros((1, 1))).not_finite_error()


def _on_partition(
    work: Callable[..., Any],
    names: Sequence[Any] | None,
    part: Any,
    number: int,
    start: float,
    *arguments: Any,
) -> Any:
    rows = wrap_rows(part, names)
    if math.isnan(start):
        rows.partition_note = f" of partition {number}"
    else:
        rows.first_row = int(start)
    return work(rows, *arguments)
