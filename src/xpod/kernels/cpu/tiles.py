"""Bring a few rows into the cache, in the model's units, and hand their scores back."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels import steps
from xpod.kernels.cpu.compiling import inlined, padded, readable
from xpod.kernels.cpu.shuffles import transposed
from xpod.kernels.cpu.vectors import gather, lane_numbers, lanes, load, prefetch, registers, store
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling, value_limit

_TILE_BYTES = 2**18
rescaled = inlined(steps.rescaled)


@once_per_record
def units_of(scaling: Scaling) -> HostArray:
    """Return the arguments of `rescaled` after the first, as rows."""
    limit = value_limit(np.finfo(scaling.factor.dtype).max)
    return padded(np.stack([*scaling, np.full_like(scaling.factor, limit)]))


def run(X: HostArray, scaling: Scaling, kernel: Any, *model: Any) -> HostArray:
    """Call ``kernel(X, units, *model, scores)`` and return the scores."""
    units = units_of(scaling)
    scores = np.empty(X.shape[0], units.dtype)
    kernel(readable(X, units.dtype), units, *model, scores)
    return scores


@inlined
def load_columns(
    X: HostArray, first: int, count: int, units: HostArray, tile: HostArray, size: int, totals: Any
) -> None:
    """Fill `tile` (columns, size) with `count` rows, the last repeated, and reset `totals`.

    A total starts at 0, or at NaN for a row that is not finite.
    """
    like, width = registers(X, 1), X.shape[1]
    whole = width - width % lanes(like)
    for row in range(0, size, lanes(like)):
        start = min(row, count - 1)
        rows, corner = min(lane_numbers(like), count - 1 - start), (first + start) * width
        total = like
        for column in range(width):
            prefetch(X, corner + (width + column) * lanes(like))  # the rows that come next
            if column >= whole:
                x = gather(X, corner + column, rows * width)
            else:
                if column % lanes(like) == 0:
                    square = transposed(X, corner + column, rows, width)
                    for at in range(lanes(like)):
                        store(tile, (column + at) * size + row, square[at])
                x = load(tile, column * size + row, like)
            total = total + (x - x)
            z = rescaled(x, units[0, column], units[1, column], units[2, column], units[3, 0])
            store(tile, column * size + row, z)
        store(totals, row, total)


@inlined
def load_rows(
    X: HostArray, first: int, count: int, units: HostArray, tile: HostArray, width: int, totals: Any
) -> None:
    """Fill `tile` with `count` rows, each padded with zeros to `width`, and reset `totals`."""
    for row in range(count):
        is_finite = True
        for column in range(X.shape[1]):
            x = X[np.uintp(first + row), column]
            is_finite &= x - x == 0
            tile[np.uintp(row * width + column)] = rescaled(
                x, units[0, column], units[1, column], units[2, column], units[3, 0]
            )
        for column in range(X.shape[1], width):
            tile[np.uintp(row * width + column)] = 0
        totals[row] = 0 if is_finite else np.nan


@inlined
def tile_rows(X: HostArray, width: int, step: int, most: int) -> int:
    """Return how many rows of `width` values to hold in the cache: a multiple of `step`."""
    fitting = min(_TILE_BYTES // (width * X.itemsize), most, X.shape[0] + step - 1)
    return max(fitting // step, 1) * step


@inlined
def copy_out(totals: HostArray, scores: HostArray, first: int, count: int) -> None:
    """Write a tile's totals to its rows."""
    for row in range(count):
        scores[np.uintp(first + row)] = totals[row]
