"""Exact neighbours. Keys come from a matrix product, or for many narrow rows from registers."""

from typing import Any

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import backend_for
from xpod.kernels import neighbours as portable
from xpod.kernels.cuda.checking import CHECKED_ENTRIES, checked_against
from xpod.kernels.cuda.language import rawkernel, start, thread_number
from xpod.kernels.cuda.scanning import scan
from xpod.kernels.cuda.sifting import offer, sift_in_parts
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
    z, zeros, shrink = shrunk_rows(X, scaling)
    squares, found = scan(z, reference, k)
    return _distances(squares, zeros, shrink), found


def _distances(squares: Array, zeros: Array, shrink: Array) -> Array:
    return backend_for(squares).xp.sqrt(squares) * (shrink + zeros)[:, None]


@once_per_record
def _coarse_points(reference: Reference) -> Coarse:
    return coarse(reference.points)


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
