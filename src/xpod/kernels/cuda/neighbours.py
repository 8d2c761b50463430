"""Exact neighbours. Keys come from a matrix product, or for many narrow rows from registers."""

from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array, HostArray
from xpod.backends import backend_for
from xpod.backends.base import FLOAT32
from xpod.kernels import neighbours as portable
from xpod.kernels.cuda.checking import CHECKED_ENTRIES, checked_against
from xpod.kernels.cuda.language import rawkernel, start, thread_number, variable
from xpod.kernels.cuda.sifting import empty_lists, offer, sift_in_parts, sift_steps
from xpod.kernels.cuda.tiles import Tile, tile_steps
from xpod.kernels.distances import root, shrunk_rows, squares_to
from xpod.kernels.fusion import once_per_record
from xpod.kernels.neighbours import Reference
from xpod.kernels.scaling import Scaling
from xpod.kernels.sifting import Coarse, coarse

# Up to this width, storing a product takes longer than computing it. But a thread then scans
# all the points, so it takes many rows to fill a card.
_MOST_SCANNED_COLUMNS, _MANY_ROWS = 64, 2**14
_BUSY_WARPS = 4096  # with fewer rows, the points are cut into parts
_MOST_PARTS, _FEWEST_POINTS = 256, 256  # in a part


def neighbours(X: Array, scaling: Scaling, reference: Reference, k: int) -> tuple[Array, Array]:
    """Fused form of `kernels.neighbours.neighbours`."""
    is_scanned = X.shape[1] <= _MOST_SCANNED_COLUMNS and X.shape[0] >= _MANY_ROWS
    return (_scan if is_scanned else _sift)(X, scaling, reference, k)  # type: ignore[no-any-return]


def _first_points(scaling: Scaling, reference: Reference, k: int) -> tuple[Any, ...]:
    return scaling, Reference(reference.points[: max(k, CHECKED_ENTRIES)]), k


def _by_distances(
    results: tuple[HostArray, ...], X: HostArray, scaling: Scaling, reference: Reference, _: int
) -> tuple[HostArray, HostArray]:
    """Judge positions by how far away they are, since rounding orders near ties."""
    z = shrunk_rows(X, scaling)[0]
    return results[0], root(squares_to(z, reference.points[results[1]]))


_checked = checked_against(portable.neighbours, cut=_first_points, judged=_by_distances)


@_checked
def _sift(X: Array, scaling: Scaling, reference: Reference, k: int) -> tuple[Array, Array]:
    (z, zeros, shrink), n_rows, points = shrunk_rows(X, scaling), X.shape[0], reference.points
    tile = max(_FEWEST_POINTS, backend_for(X).scratch_bytes // (8 * n_rows))
    most = min(tile, points.shape[0]) // _FEWEST_POINTS
    parts = max(1, min(_BUSY_WARPS // n_rows, most, _MOST_PARTS))
    squares, found = sift_in_parts(z, points, _coarse_points(reference), k, parts, tile)
    if parts > 1:
        sizes = np.int64(n_rows), np.int32(parts), np.int32(k)
        start(merge_lists, n_rows, *sizes, squares.reshape(-1), found.reshape(-1))
    return _distances(squares[:, 0], zeros, shrink), found[:, 0]


@_checked
def _scan(X: Array, scaling: Scaling, reference: Reference, k: int) -> tuple[Array, Array]:
    (z, zeros, shrink), (n_rows, width) = shrunk_rows(X, scaling), X.shape
    layout, rows = Tile.of(FLOAT32, width, shares_loads=True), coarse(z)
    squares, found = empty_lists(z, k)
    arrays = *rows, _staged_points(reference, layout), z, reference.points, squares, found
    sizes = np.int64(n_rows), np.int32(reference.points.shape[0]), np.int32(k)
    arguments = *sizes, *(array.reshape(-1) for array in arrays)
    _build(layout, z.dtype.type)((-(-n_rows // layout.rows),), (layout.threads,), arguments)
    return _distances(squares, zeros, shrink), found


def _distances(squares: Array, zeros: Array, shrink: Array) -> Array:
    return backend_for(squares).xp.sqrt(squares) * (shrink + zeros)[:, None]


@once_per_record
def _coarse_points(reference: Reference) -> Coarse:
    return coarse(reference.points)


@once_per_record
def _staged_points(reference: Reference, layout: Tile) -> Array:
    """Return each point's values, times -2, and its floor. NaN fills the last chunk up."""
    (values, floors), (chunk, stride) = coarse(reference.points), layout.staging(layout.width + 1)
    count, width = values.shape
    terms = backend_for(values).xp.full((count + -count % chunk, stride), np.nan, dtype=FLOAT32)
    terms[:count, :width], terms[:count, width] = -2 * values, floors
    return terms


@rawkernel
def merge_lists(n_rows: Any, parts: Any, k: Any, squares: Array, found: Array) -> None:
    """Merge the lists of each row into its first."""
    first = thread_number() * parts * k
    if thread_number() >= n_rows:
        return
    for part in range(1, parts):
        for at in range(first + part * k, first + (part + 1) * k):
            if offer(squares, found, first, k, squares[at], found[at]) < squares[at]:
                break


@cache
def _build(layout: Tile, real: Any) -> Any:
    steps, (_, width, _, rows, _) = tile_steps(layout), layout
    (square_of, bar_of), (chunk, stride) = sift_steps(real, width, 1), layout.staging(width + 1)
    largest = np.finfo(np.float32).max

    @rawkernel
    def scan_points(
        n_rows: Any,
        n_points: Any,
        k: Any,
        values: Array,
        floors: Array,
        terms: Array,
        z: Array,
        points: Array,
        squares: Array,
        found: Array,
    ) -> None:
        tile, bars = (
            jit.shared_memory(np.float32, width * rows),
            jit.shared_memory(np.float32, rows),
        )
        staged = jit.shared_memory(np.float32, chunk * stride, alignment=16)
        for own in range(steps.each):
            slot = steps.slot_of(own)
            row = steps.row_of(slot)
            for column in range(width):
                tile[column * rows + slot] = values[min(row, n_rows - 1) * width + column]
            bars[slot] = largest if row < n_rows else -largest
        for first in range(0, n_points, chunk):
            steps.stage(terms, np.int64(first) * stride, chunk * stride, staged)
            for at in jit.range(chunk, unroll=3):
                passed = variable(0)  # a bit for each of the thread's rows
                for own in jit.range(steps.each, unroll=True):
                    slot, key = steps.slot_of(own), staged[at * stride + width]
                    for column in jit.range(width, unroll=True):
                        key += tile[column * rows + slot] * staged[at * stride + column]
                    passed |= np.int32(key <= bars[slot]) << own
                if passed:
                    for own in jit.range(steps.each, unroll=False):
                        if passed >> own & 1:
                            row = steps.row_of(steps.slot_of(own))
                            square = square_of(z, row, points, first + at, 0)
                            last = offer(squares, found, row * k, k, square, first + at)
                            bars[steps.slot_of(own)] = np.float32(bar_of(last, floors[row]))

    return scan_points
