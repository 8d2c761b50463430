"""Ranks by binary search. A thread takes one row."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels import ranks as portable
from xpod.kernels.cuda.checking import CHECKED_ENTRIES, checked_against
from xpod.kernels.cuda.language import (
    bisect,
    device_rawkernel,
    index_type,
    rawkernel,
    start,
    thread_number,
    variable,
)
from xpod.kernels.cuda.tiles import flat_rows, scaled_value, units_of
from xpod.kernels.ranks import SortedColumns, TailRule
from xpod.kernels.scaling import Scaling


def _some_entries(scaling: Scaling, columns: SortedColumns, *rule: TailRule) -> tuple[Any, ...]:
    step = -(-columns.values.shape[1] // CHECKED_ENTRIES)
    return scaling, SortedColumns(columns.values[:, ::step]), *rule


@checked_against(portable.count_tails, cut=_some_entries)
def count_tails(X: Array, scaling: Scaling, columns: SortedColumns) -> tuple[Array, Array]:
    """Fused form of `kernels.ranks.count_tails`."""
    left, right = backend_for(X).xp.empty((2, X.size), dtype=columns.values.dtype)
    _run(_build(columns)[0], X, scaling, columns, left, right)
    return left.reshape(X.shape[1], -1), right.reshape(X.shape[1], -1)


@checked_against(portable.sum_surprisals, cut=_some_entries)
def sum_surprisals(X: Array, scaling: Scaling, columns: SortedColumns, rule: TailRule) -> Array:
    """Fused form of `kernels.ranks.sum_surprisals`."""
    scores = backend_for(X).xp.empty(X.shape[0], dtype=columns.values.dtype)
    _run(_build(columns)[1], X, scaling, columns, rule.both_tails, rule.itself.reshape(1), scores)
    return scores


def _run(built: Any, X: Array, scaling: Scaling, columns: SortedColumns, *more: Array) -> None:
    values = columns.values
    rows = flat_rows(X, values.dtype), np.int64(X.shape[0]), np.int32(X.shape[1]), units_of(scaling)
    start(built, X.shape[0], *rows, values.reshape(-1), index_type(values)(values.shape[1]), *more)


def _build(columns: SortedColumns) -> tuple[Any, Any]:
    return _build_for(columns.values.dtype.type)


@cache
def _build_for(real: Any) -> tuple[Any, Any]:
    scaled = scaled_value(real)

    @device_rawkernel
    def tails(z: Any, values: Array, column: Any, entries: Any) -> Any:
        first, end = column * entries, (column + 1) * entries
        below = bisect(values, first, end, z, False)
        # Few values have more than one equal, so a second search is seldom long.
        high = min(below + 2, end)
        high = end if values[high - 1] == z else high
        return real(bisect(values, below, high, z, True) - first), real(end - below)

    @rawkernel
    def count_ranks(
        X: Array,
        n_rows: Any,
        width: Any,
        units: Array,
        values: Array,
        entries: Any,
        lefts: Array,
        rights: Array,
    ) -> None:
        row, zero = thread_number(), variable(real(0))
        if row >= n_rows:
            return
        for column in range(width):
            zero += scaled(X[row * width + column], units, column, width)[1]
        for column in range(width):
            z, _ = scaled(X[row * width + column], units, column, width)
            left, right = tails(z, values, column, entries)
            lefts[column * n_rows + row], rights[column * n_rows + row] = left + zero, right + zero

    @rawkernel
    def sum_tails(
        X: Array,
        n_rows: Any,
        width: Any,
        units: Array,
        values: Array,
        entries: Any,
        both_tails: Array,
        itself: Array,
        scores: Array,
    ) -> None:
        row, score, total = thread_number(), variable(real(0)), real(entries) + itself[0]
        if row >= n_rows:
            return
        for column in range(width):
            z, zero = scaled(X[row * width + column], units, column, width)
            left, right = tails(z, values, column, entries)
            near = max(min(left, right) + itself[0], real(1))
            far = max(left, right) + itself[0] if both_tails[column] > 0 else total
            score += cupy.log((total / near) * (total / far)) + zero
        scores[row] = score

    return count_ranks, sum_tails
