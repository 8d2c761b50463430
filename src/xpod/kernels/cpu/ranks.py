"""Binary searches with rows in vector lanes, so that they wait for memory together."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, padded, readable, scratch
from xpod.kernels.cpu.tiles import copy_out, load_columns, run, tile_rows
from xpod.kernels.cpu.vectors import gather, lane_bits, lanes, load, registers, store, where
from xpod.kernels.fusion import once_per_record
from xpod.kernels.ranks import SortedColumns
from xpod.kernels.scaling import Scaling

_MOST_ROWS = 512
_MARK_STEP = 32  # a search runs through every such value first, and these stay in the cache
_INDICES = np.empty(0, np.int32)


def count_tails(
    X: HostArray, scaling: Scaling, columns: SortedColumns
) -> tuple[HostArray, HostArray]:
    """Fused form of `kernels.ranks.count_tails`."""
    values = readable(columns.values, columns.values.dtype)
    at_most, at_least = np.empty((2, *X.shape[::-1]), values.dtype)
    run(X, scaling, _count_tails, values, _marks(columns), at_most, at_least)
    return at_most, at_least


@once_per_record
def _marks(columns: SortedColumns) -> HostArray:
    return padded(columns.values[:, _MARK_STEP - 1 :: _MARK_STEP])


@inlined
def _is_passed(stored: Any, z: Any, or_equal: bool) -> Any:
    return z >= stored if or_equal else z > stored


@inlined
def _narrow(values: HostArray, span: int, z: HostArray, or_equal: bool, at: HostArray) -> None:
    """Move `at` past the values below `z`, of which there are at most `span` more."""
    like, last = registers(z, 1), len(values) - 1
    while span > 0:
        step = max(span // 2, 1)
        for row in range(0, len(z), lanes(like)):
            entry = load(at, row, like)
            stored = gather(values, 0, min(entry + span // 2, last))
            passed = _is_passed(stored, load(z, row, like), or_equal)
            store(at, row, where(passed, min(entry + step, last + 1), entry))
        span -= step


@inlined
def _count_below(
    values: HostArray, marks: HostArray, z: HostArray, or_equal: bool, at: HostArray
) -> None:
    at[:] = 0
    _narrow(marks, len(marks), z, or_equal, at)
    for row in range(len(at)):
        at[row] *= _MARK_STEP
    _narrow(values, _MARK_STEP - 1, z, or_equal, at)


@inlined
def _step_over_ties(values: HostArray, z: HostArray, rows: int, at: HostArray) -> bool:
    """Turn counts below into counts up to, unless a value is stored more than once."""
    like, last = registers(z, 1), len(values) - 1
    for row in range(0, rows, lanes(like)):
        entry, value = load(at, row, like), load(z, row, like)
        entry = where(gather(values, 0, min(entry, last)) == value, entry + 1, entry)
        if lane_bits((gather(values, 0, min(entry, last)) == value) & (entry < last + 1)):
            return False
        store(at, row, entry)
    return True


@kernel
def _count_tails(
    X: HostArray,
    units: HostArray,
    values: HostArray,
    marks: HostArray,
    at_most: HostArray,
    at_least: HostArray,
    zeros: HostArray,
) -> None:
    size = tile_rows(X, X.shape[1], lanes(registers(X, 1)), _MOST_ROWS)
    tile, totals, at = scratch(size * X.shape[1], X), scratch(size, X), scratch(size, _INDICES)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        copy_out(totals, zeros, first, count)
        for column in range(X.shape[1]):
            stored, z = values[column], tile[column * size : column * size + count]
            _count_below(stored, marks[column], z, False, at)
            for row in range(count):
                at_least[column, np.uintp(first + row)] = len(stored) - at[row] + totals[row]
            if not _step_over_ties(stored, z, count, at):
                _count_below(stored, marks[column], z, True, at)
            for row in range(count):
                at_most[column, np.uintp(first + row)] = at[row] + totals[row]
