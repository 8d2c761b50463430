"""The distance from a window of a series to its nearest stored windows that lie apart from it."""

from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import take

_MOST_AT_ONCE = 16  # stored windows of each set


class StoredWindows(NamedTuple):
    """Sets of windows for each of several owners, such as the channels of a series."""

    apart: Array  # (owners,) a window that starts fewer steps than this away is no match
    starts: Array  # (owners, sets, windows) as floats
    points: Array  # (owners, sets, windows, features)


@primitive
def mean_nearest(rows: Array, owners: Array, starts: Array, stored: StoredWindows) -> Array:
    """Return each row's mean distance to the nearest match in each of its owner's sets.

    `rows` is (rows, features), and `owners` (int32) and `starts` have one value for each.
    The stored floats may be narrower than the rows. A set without a match counts as 0.
    It is quickest if an owner's rows are adjacent.
    """
    backend = backend_for(rows)
    xp, (_, sets, size, width) = backend.xp, stored.points.shape
    apart, largest = take(stored.apart, owners)[:, None, None], float(xp.finfo(rows.dtype).max)

    def nearer(best: Array, origins: Array, points: Array) -> Array:
        gaps = take(xp.moveaxis(points, 0, 2), owners) - rows[:, None, None, :]
        steps = xp.abs(take(xp.moveaxis(origins, 0, 2), owners) - starts[:, None, None])
        squares = xp.where(steps < apart, largest, backend.dot(gaps, gaps))
        return xp.minimum(best, backend.lowest(squares, axis=2))

    none_yet = xp.tile(xp.zeros_like(rows[:, :1]) + largest, (1, sets))
    group = backend.scratch_bytes // (16 * rows.shape[0] * sets * width)
    by_window = xp.moveaxis(stored.starts, 2, 0), xp.moveaxis(stored.points, 2, 0)
    best = backend.fold(nearer, none_yet, by_window, max(1, min(group, size, _MOST_AT_ONCE)))
    return xp.sum(xp.sqrt(xp.where(best < largest, best, 0.0)), axis=1) / sets
