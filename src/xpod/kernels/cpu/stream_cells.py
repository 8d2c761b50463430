"""RSHash for a stream: count a window in one pass, then look rows up one at a time.

The grids are those of `kernels.cells.Grids`, with keys of one word. Only a table of 16-bit
counts is built, which is small enough to stay in the cache between two events.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba.core import cgutils

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, readable, scratch
from xpod.kernels.cpu.fences import rank_row
from xpod.kernels.cpu.tiles import load_columns, rescaled, units_of
from xpod.kernels.cpu.vectors import (
    Code,
    emits,
    floor,
    gather,
    lane_sum,
    lanes,
    load,
    multiply_add,
    operation,
    registers,
    store,
    truncate,
    where,
    within,
)
from xpod.kernels.scaling import Scaling

MOST_COUNT = np.iinfo(np.uint16).max
_GROUP = 8  # the number of grids is padded to this, a multiple of the lanes of a register


class CountedGrids:
    """Grids with the rows of their samples counted, scoring as `algorithms.rshash` does.

    Parameters
    ----------
    X : array of shape (rows, columns)
        Finite float64.
    scaling : Scaling
        The units of the grids.
    sampled : array of shape (grids, entries)
        The rows that each grid counts, at most `MOST_COUNT`.
    grid : tuple of arrays
        The columns, slopes, intercepts and radices.

    Attributes
    ----------
    training_scores : array
        The score of each row of X, without itself in the counts.
    """

    def __init__(
        self, X: HostArray, scaling: Scaling, sampled: HostArray, grid: tuple[HostArray, ...]
    ) -> None:
        units, values = units_of(scaling), np.log2(1.0 + np.arange(sampled.shape[1] + 1))
        fields = [readable(field[:, 0], field.dtype) for field in grid]
        rows = readable(X, np.float64), units, readable(sampled, np.int32)
        self.training_scores, self._counts, starts = _count(*rows, *fields, values)
        # Each argument of a kernel takes time, so the fields share one array for each type.
        self._ints, lines = _side_by_side(*fields, starts, X.shape[1])
        self._floats = np.concat([lines, units.ravel(), values])

    def score(self, X: HostArray) -> HostArray:
        """Return the scores of finite rows."""
        return _score_rows(self._ints, self._floats, self._counts, readable(X, np.float64))  # type: ignore[no-any-return]

    def row_ranker(self, knots: HostArray, limits: HostArray) -> Callable[[bytes], float]:
        """Return `fences.rank_row` for a row and the two before it, packed as float64.

        For a row that is not finite, it gives NaN.
        """
        floats = np.concat([self._floats, np.zeros(limits.shape[1] + 2 * _GROUP), knots])
        arrays = self._ints, floats, self._counts, readable(limits, np.float64)
        return partial(_compiled_for_one_row(), *arrays, len(self._floats))


@cache
def _compiled_for_one_row() -> Any:
    """Return `_rank_packed` with the least overhead, which would otherwise exceed its work.

    It counts no references, keeps the GIL, and is not chosen anew by its arguments' types.
    """
    _rank_packed.targetoptions.update(nogil=False, _nrt=False)
    arrays = [np.zeros(1, dtype) for dtype in ("i4", "f8", "u2")]
    arguments = *arrays, readable(np.zeros((2, 2)), np.float64), 0, b""
    return _rank_packed.compile(tuple(map(numba.typeof, arguments)))


@inlined
def _add_digit(key: Any, z: Any, slope: Any, intercept: Any, radix: Any) -> Any:
    """Extend keys by one axis. Outside the grid a key turns negative, and stays so.

    Keys are floats, which takes half the time of integers.
    """
    position = multiply_add(z, slope, intercept)
    return where(within(position, radix), multiply_add(key, radix, floor(position)), -1.0)


@inlined
def _cells(key: Any, start: Any) -> Any:
    """Return the places of keys in the table. Place 0 stands for all that is outside."""
    return where(key < 0, 0, truncate(key) + start)


@kernel
def _count(
    X: HostArray,
    units: HostArray,
    sampled: HostArray,
    columns: HostArray,
    slopes: HostArray,
    intercepts: HostArray,
    radices: HostArray,
    values: HostArray,
) -> tuple[HostArray, HostArray, HostArray]:
    """Return each row's score without itself, the table of counts, and each grid's start in it."""
    like, one, n_rows = registers(X, 8), registers(X, 1), len(X)
    starts = np.ones(len(sampled) + 1, np.int32)
    for grid in range(len(sampled)):
        starts[grid + 1] = starts[grid] + radices[grid].prod()
    counts, size = np.zeros(starts[-1], np.uint16), -(-n_rows // lanes(like)) * lanes(like)
    tile, totals, cells = scratch(size * X.shape[1], X), scratch(size, X), scratch(size, starts)
    load_columns(X, 0, n_rows, units, tile, size, totals)
    for grid in range(len(sampled)):
        for row in range(0, size, lanes(like)):
            key = like
            for axis in range(columns.shape[1]):
                at = grid, axis
                if radices[at] == 1:  # this axis and the later ones are not in use
                    break
                z = load(tile, columns[at] * size + row, like)
                key = _add_digit(key, z, slopes[at], intercepts[at], radices[at])
            store(cells, row, _cells(key, starts[grid]))
        for entry in range(sampled.shape[1]):
            counts[np.uint32(cells[np.uintp(sampled[grid, entry])])] += 1
        counts[0] = 0
        for row in range(0, size, lanes(one)):
            value = gather(values, 0, gather(counts, 0, load(cells, row, one)))
            store(totals, row, load(totals, row, one) + value)
        # A grid without axes tells rows apart by nothing but the luck of being sampled.
        if radices[grid, 0] > 1 or sampled.shape[1] == n_rows:
            for entry in range(sampled.shape[1]):
                own = np.uintp(sampled[grid, entry])
                count = max(counts[np.uint32(cells[own])], np.uint16(1))
                totals[own] -= values[count] - values[np.uintp(count - 1)]
    return np.minimum(0.0 - totals[:n_rows] / len(sampled), 0.0), counts, starts


@kernel
def _side_by_side(
    columns: HostArray,
    slopes: HostArray,
    intercepts: HostArray,
    radices: HostArray,
    starts: HostArray,
    n_columns: int,
) -> tuple[HostArray, HostArray]:
    """Return the grids for `_score_row`: one in each lane, those with the most axes first.

    The integers are the starts, the numbers of axes, the columns, and four sizes. The floats
    are the slopes, the intercepts and the radices.
    """
    count, n_axes = columns.shape
    width, depths, lane = -(-count // _GROUP) * _GROUP, (radices > 1).sum(axis=1), 0
    ints, lines = np.zeros((2 + n_axes) * width + 4, np.int32), np.zeros((3, n_axes, width))
    ints[-4], ints[-3], ints[-2], ints[-1] = count, width, n_axes, n_columns
    for depth in range(n_axes, -1, -1):
        for grid in np.flatnonzero(depths == depth):
            ints[lane], ints[width + lane] = starts[grid], depth
            for axis in range(n_axes):
                ints[(2 + axis) * width + lane] = columns[grid, axis]
                lines[0, axis, lane] = slopes[grid, axis]
                lines[1, axis, lane] = intercepts[grid, axis]
                lines[2, axis, lane] = radices[grid, axis]
            lane += 1
    return ints, lines.ravel()


@operation
def _permute(_: Any, vector: Any, indices: Any) -> Any:
    """Return ``vector[i]`` for each lane ``i`` of `indices`."""

    def emit(code: Code) -> Any:
        return code.each_lane(code.values[1], partial(code.builder.extract_element, code.values[0]))

    return emits(vector(vector, indices), emit)


@inlined
def _pick(z: HostArray, columns: Any, n_columns: int, like: Any) -> Any:
    """Do `gather`. A row that fits in two registers is shuffled instead, in half the time."""
    if n_columns > 2 * lanes(like):
        return gather(z, 0, columns)
    lane = columns & (lanes(like) - 1)
    first, second = _permute(load(z, 0, like), lane), _permute(load(z, lanes(like), like), lane)
    return where(columns < lanes(like), first, second)


@inlined
def _score_row(
    ints: HostArray, floats: HostArray, counts: HostArray, row: HostArray, z: HostArray
) -> float:
    """Look one row up, with grids in the lanes. `z` has room for it and two registers."""
    count, width, n_axes, n_columns = ints[-4], ints[-3], ints[-2], ints[-1]
    field = n_axes * width
    units, values = floats[3 * field :], 3 * field + 4 * n_columns
    centers, residuals, factors = units, units[n_columns:], units[2 * n_columns :]
    for at in range(n_columns):
        z[at] = rescaled(row[at], centers[at], residuals[at], factors[at], units[3 * n_columns])
    like = total = registers(floats, 1)
    for grid in range(0, width, lanes(like)):
        key = like
        for at in range(grid, ints[width + grid] * width, width):
            value = _pick(z, load(ints, 2 * width + at, like), n_columns, like)
            slope, intercept = load(floats, at, like), load(floats, field + at, like)
            key = _add_digit(key, value, slope, intercept, load(floats, 2 * field + at, like))
        cells = _cells(key, load(ints, grid, like))
        total = total + gather(floats, values, gather(counts, 0, cells))
    return float(0.0 - lane_sum(total) / count)


@kernel
def _score_rows(ints: HostArray, floats: HostArray, counts: HostArray, X: HostArray) -> HostArray:
    if X.shape[1] != ints[-1]:
        raise ValueError("The rows do not have the model's number of columns.")
    scores, z = np.empty(len(X)), np.zeros(X.shape[1] + 2 * _GROUP)
    for at, row in enumerate(X):
        scores[at] = _score_row(ints, floats, counts, row, z)
    return scores


@operation
def _as_floats(_: Any, packed: Any) -> Any:
    """Do `numpy.frombuffer`, which Numba offers only where references are counted."""
    floats = numba.types.Array(numba.float64, 1, "C", readonly=True)

    def emit(code: Code) -> Any:
        context, builder, size = code.context, code.builder, cgutils.intp_t(8)
        source = context.make_array(packed)(context, builder, code.values[0])
        view = context.make_array(floats)(context, builder)
        data = builder.bitcast(source.data, view.data.type)
        shape = [builder.udiv(source.nitems, size)]
        context.populate_array(
            view, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None
        )
        return view._getvalue()

    return emits(floats(packed), emit)


@kernel
def _rank_packed(
    ints: HostArray,
    floats: HostArray,
    counts: HostArray,
    limits: HostArray,
    room: int,
    packed: bytes,
) -> float:
    """From `room` on, `floats` has room for `_score_row` to work in, and then the knots."""
    rows, width = _as_floats(packed), ints[-1]
    if len(rows) != 3 * width:
        raise ValueError("The rows do not have the model's number of columns.")
    row, last, before = rows[:width], rows[width : 2 * width], rows[2 * width :]
    is_finite = True
    for at in range(width):
        is_finite &= row[at] - row[at] == 0
    if not is_finite:
        return np.nan
    z, knots = floats[room:], floats[room + width + 2 * _GROUP :]
    score = _score_row(ints, floats, counts, row, z)
    return rank_row(knots, limits, score, row, last, before)  # type: ignore[no-any-return]
