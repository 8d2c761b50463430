"""Nearest matches with one owner's rows in vector lanes, two stored windows at a time."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, readable, scratch
from xpod.kernels.cpu.distances import two_squares
from xpod.kernels.cpu.tiles import copy_out
from xpod.kernels.cpu.vectors import full, lanes, load, registers, sqrt, store, where
from xpod.kernels.matches import StoredWindows


def mean_nearest(
    rows: HostArray, owners: HostArray, starts: HostArray, stored: StoredWindows
) -> HostArray:
    """Fused form of `kernels.matches.mean_nearest`."""
    floats = (readable(array, rows.dtype) for array in (rows, starts, *stored))
    means = np.empty(len(rows), rows.dtype)
    _mean_nearest(readable(owners, np.dtype(np.int32)), *floats, np.finfo(rows.dtype).max, means)
    return means


@inlined
def _unless_near(squares: Any, steps: Any, apart: Any, largest: Any) -> Any:
    return where(steps * steps < apart * apart, largest, squares)


@kernel
def _mean_nearest(
    owners: HostArray,
    rows: HostArray,
    starts: HostArray,
    apart: HostArray,
    origins: HostArray,
    points: HostArray,
    largest: Any,
    means: HostArray,
) -> None:
    like = registers(rows, 4)
    size, (_, sets, stored, width) = lanes(like), points.shape
    tile, spare = scratch(size * width, rows), scratch(size, rows)
    first = 0
    while first < len(rows):
        owner, count = owners[first], 1
        while count < size and first + count < len(rows) and owners[first + count] == owner:
            count += 1
        earliest = latest = starts[first]
        for lane in range(size):
            row = np.uintp(first + min(lane, count - 1))
            spare[lane] = starts[row]
            earliest, latest = min(earliest, starts[row]), max(latest, starts[row])
            for column in range(width):
                tile[np.uintp(column * size + lane)] = rows[row, np.uintp(column)]
        own_starts, reach, total = load(spare, 0, like), apart[owner], like
        low, high = earliest - reach, latest + reach
        for member in range(sets):
            best, own, at = full(like, largest), points[owner, member], origins[owner, member]
            for point in range(0, stored, 2):
                one, other = two_squares(tile, own, point)
                this, following = at[np.uintp(point)], at[np.uintp(min(point + 1, stored - 1))]
                if low < this < high or low < following < high:
                    one = _unless_near(one, own_starts - this, reach, largest)
                    other = _unless_near(other, own_starts - following, reach, largest)
                best = min(min(one, other), best)
            total = total + sqrt(where(best < largest, best, 0))
        store(spare, 0, total / sets)
        copy_out(spare, means, first, count)
        first += count
