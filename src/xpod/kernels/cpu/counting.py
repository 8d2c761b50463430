"""Counting without gathering the samples, and by a counting sort where cells are few."""

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import HOST
from xpod.kernels import counting as portable
from xpod.kernels.cpu.compiling import kernel, readable
from xpod.kernels.cpu.tiles import rescaled, units_of
from xpod.kernels.cpu.vectors import lanes, load, registers, store
from xpod.kernels.scaling import Scaling

_MOST_CELLS = 2**20


def subspaces(
    X: HostArray, sampled: HostArray, priorities: HostArray, is_wanted: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """Fused form of `kernels.counting.subspaces`."""
    X, columns = readable(X, HOST.float_of(X)), np.zeros(is_wanted.shape, np.int32)
    low, high = np.zeros((2, *is_wanted.shape), X.dtype)
    given = readable(sampled, np.int32), readable(priorities, np.int32), is_wanted.sum(axis=1)
    work = np.empty(X.shape[1], np.int32), np.empty((2, X.shape[1]), X.dtype)
    _first_varying(X, *given, *work, columns, low, high)
    return columns, low, high


def count_cells(
    X: HostArray, scaling: Scaling, sampled: HostArray, grids: tuple[HostArray, ...]
) -> tuple[Array, ...]:
    """Fused form of `kernels.counting.count_cells`."""
    count, words, _ = grids[0].shape
    if words > 1 or grids[3].prod(axis=2).max() > _MOST_CELLS:
        return portable.count_cells.__wrapped__(X, scaling, sampled, grids)  # type: ignore[attr-defined, no-any-return]
    keys, counts, order = np.empty((3, *sampled.shape), np.int32)
    fields = (readable(field[:, 0], field.dtype) for field in grids)
    rows = readable(X, HOST.float_of(X)), units_of(scaling), readable(sampled, np.intp)
    _sort_by_counting(*rows, *fields, keys, counts, order)
    return keys.reshape(count, 1, -1), counts, order


def fill_table(places: HostArray, values: HostArray, length: int) -> HostArray:
    """Fused form of `kernels.counting.fill_table`."""
    table = np.zeros(length, values.dtype)
    table[places] = values
    return table


@kernel
def _first_varying(
    X: HostArray,
    sampled: HostArray,
    priorities: HostArray,
    wanted: HostArray,
    order: HostArray,
    box: HostArray,
    columns: HostArray,
    low: HostArray,
    high: HostArray,
) -> None:
    """Find the range of a column when its turn comes, with those of its neighbours."""
    like, width = registers(X, 1), X.shape[1]
    for grid in range(len(sampled)):
        for column in range(width):
            order[np.uint32(priorities[grid, column])], box[0, column] = column, np.nan
        axis = 0
        for column in order:
            if axis == wanted[grid]:
                break
            if np.isnan(box[0, column]) and width >= lanes(like):
                start = min(column - column % lanes(like), width - lanes(like))
                least = most = load(X, sampled[grid, 0] * width + start, like)
                for entry in range(sampled.shape[1]):
                    values = load(X, sampled[grid, entry] * width + start, like)
                    least, most = min(least, values), max(most, values)
                store(box, start, least)
                store(box, width + start, most)
            elif np.isnan(box[0, column]):
                lowest = highest = X[sampled[grid, 0], column]
                for entry in range(sampled.shape[1]):
                    x = X[np.uintp(sampled[grid, entry]), np.uint32(column)]
                    lowest, highest = x if x < lowest else lowest, x if x > highest else highest
                box[0, column], box[1, column] = lowest, highest
            if box[0, column] != box[1, column]:
                columns[grid, axis] = column
                low[grid, axis], high[grid, axis] = box[0, column], box[1, column]
                axis += 1


@kernel
def _sort_by_counting(
    X: HostArray,
    units: HostArray,
    sampled: HostArray,
    columns: HostArray,
    slopes: HostArray,
    intercepts: HostArray,
    radices: HostArray,
    keys: HostArray,
    counts: HostArray,
    order: HostArray,
) -> None:
    size = sampled.shape[1]
    key_of, values = np.empty(size, np.int32), np.empty(size, X.dtype)
    for grid in range(len(sampled)):
        key_of[:], cells = 0, 1
        for axis in range(columns.shape[1]):
            radix, column = radices[grid, axis], np.uintp(columns[grid, axis])
            if radix == 1:
                continue
            cells *= radix
            for entry in range(size):  # apart, so that the next loop is vectorised
                values[entry] = X[np.uintp(sampled[grid, entry]), column]
            center, residual, factor, limit = units[:, column]
            slope, intercept = slopes[grid, axis], intercepts[grid, axis]
            for entry in range(size):
                z = rescaled(values[entry], center, residual, factor, limit)
                position, key = z * slope + intercept, key_of[entry]
                is_inside = (position >= 0) & (position < radix) & (key >= 0)
                key_of[entry] = key * radix + np.int32(position) if is_inside else -1

        filled = np.zeros(cells + 1, np.int32)  # from key -1 on
        for entry in range(size):
            filled[np.uint32(key_of[entry] + 1)] += 1
        ends, total = np.empty(cells + 1, np.int32), 0
        for cell in range(cells + 1):  # np.cumsum is slow to compile
            ends[cell] = total = total + filled[cell]
        for entry in range(size):
            bucket = np.uint32(key_of[entry] + 1)
            ends[bucket] -= 1
            place = np.uintp(ends[bucket])
            keys[grid, place], order[grid, place] = key_of[entry], entry
            counts[grid, place] = filled[bucket]
