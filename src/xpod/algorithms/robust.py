"""The one robust scale: a column's deviation without its wild values.

Values are wild if they are few, and a wide gap parts them from all the others. So a placeholder
such as -9999 is wild, and the long tail of a skewed column is not.
"""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import backend_for
from xpod.engine.padding import filled

_GAP = 8.0  # times the distance of the farthest ordinary value from the median
_MOST_WILD = 0.1  # of the rows
_MOST_WILD_AMONG_DEVIATING = 0.25  # in a column that mostly holds one value


class RobustScale(NamedTuple):
    """One number of each kind for each column."""

    spread: Array  # the standard deviation of the ordinary values
    reach: Array  # a value farther than this from the median is wild; infinite for a constant


def robust_scale(deviations: Array, n_real: Array | None = None) -> RobustScale:
    """Return the scale of columns (rows, columns) from which their medians were subtracted.

    The rows from `n_real` on are left out.
    """
    xp = backend_for(deviations).xp
    distances = filled(xp.abs(deviations), n_real, 0.0)
    farthest = xp.max(distances, axis=0)
    ordinary = _farthest_ordinary(distances, farthest, n_real)
    unit = xp.where(ordinary > 0, ordinary, 1.0)  # dividing by it keeps the squares in range
    if ordinary is farthest and n_real is None:
        kept, count = deviations / unit, deviations.shape[0]
        kept -= xp.sum(kept, axis=0) / count
    else:
        is_kept = filled(distances <= ordinary, n_real, False)
        kept = xp.where(is_kept, deviations, 0.0) / unit
        count = xp.sum(xp.astype(is_kept, kept.dtype), axis=0)
        kept = xp.where(is_kept, kept - xp.sum(kept, axis=0) / count, 0.0)
    kept *= kept
    spread = xp.sqrt(xp.sum(kept, axis=0) / count) * unit
    return RobustScale(spread, xp.where(ordinary > 0, _GAP * ordinary, xp.inf))


def is_wild(values: HostArray) -> HostArray:
    """Say which of one column's values are wild."""
    halves = values / 2 - np.partition(values, len(values) // 2)[len(values) // 2] / 2
    return np.abs(halves) > robust_scale(halves[:, None]).reach  # type: ignore[no-any-return]


def _farthest_ordinary(distances: Array, farthest: Array, n_real: Array | None) -> Array:
    backend = backend_for(distances)
    xp, most = backend.xp, int(_MOST_WILD * distances.shape[0])

    def count_above(level: Array) -> Array:
        return xp.sum(xp.astype(distances > level, xp.int32), axis=0, dtype=xp.int32)

    # Most tables are cleared without a sort: too many of their values are near the farthest.
    if most == 0 or not (backend.is_tracing or xp.any(count_above(farthest / _GAP) <= most)):
        return farthest
    tail = xp.sort(distances.T, stable=False)[:, -most - 1 :]
    beyond = xp.arange(most, 0, -1, dtype=tail.dtype, device=backend.device)
    allowed = _MOST_WILD_AMONG_DEVIATING * xp.astype(count_above(0.0), tail.dtype)
    if n_real is not None:
        allowed = xp.minimum(allowed, _MOST_WILD * xp.astype(n_real, tail.dtype))
    is_gap = (tail[:, 1:] / _GAP > tail[:, :-1]) & (beyond <= allowed[:, None])
    return xp.min(xp.where(is_gap, tail[:, :-1], farthest[:, None]), axis=1)
