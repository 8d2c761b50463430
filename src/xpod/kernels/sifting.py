"""Rule out far points with a matrix product, so that only a few have to be measured.

|a|^2 - 2ab + |b|^2 is fast, but it cancels near a point. So it serves as a lower bound alone:
a point whose key is above a row's bar is surely farther than the distance behind that bar.

Both sides are first rounded to the 11 bits of TF32. A product is then just as good whether
or not a GPU uses TF32, and by the triangle inequality the rounding moves a distance by at
most 2^-11 of the two lengths.
"""

from collections.abc import Callable
from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels import steps
from xpod.kernels.distances import square_limit
from xpod.kernels.indexing import positions, take

_LIMIT = square_limit(3.4e38)  # clipping both sides to it only shortens a distance
_ROUNDING = 2.0**-11 * 1.01  # the extra covers the arithmetic of the bar itself
_EPSILON = 2.0**-23  # of an addition in float32, even one that truncates
_GROUP = 8


class Coarse(NamedTuple):
    """Rows or points, rounded, in float32."""

    values: Array  # (count, columns)
    floors: Array  # (count,) squared lengths, lowered by all that a key's sums can be off

    def keys(self, points: "Coarse") -> Array:
        """Return (rows, points): with a row's floor, a lower bound on a squared distance."""
        products = backend_for(self.values).coarse_matmul(self.values, points.values.T)
        return points.floors - 2 * products

    def bars(self, squares: Array) -> Array:
        """Return the highest keys (rows, any) of points within the given squared distances."""
        xp = backend_for(squares).xp
        floors = xp.astype(self.floors, squares.dtype)[:, None]
        growth, margin = allowances(self.values.shape[1])
        return steps.bar(xp.sqrt(squares) * growth, xp.sqrt(floors) * margin, floors)


def allowances(width: int) -> tuple[float, float]:
    """Return how much longer a distance may look: a factor, and a share of the floor's root."""
    sums = 1 / _floor_share(width)
    return (1 + _ROUNDING) * sums, 2 * _ROUNDING * sums


def _floor_share(width: int) -> float:
    return (1 - 2 * _EPSILON) ** (width + 8)


def coarse(z: Array) -> Coarse:
    """Round rows or points (count, columns). No gradient flows through the result."""
    backend = backend_for(z)
    xp = backend.xp
    z = xp.astype(xp.clip(backend.detach(z), -_LIMIT, _LIMIT), xp.float32, copy=False)
    spread = z * 2.0**13 + z  # Veltkamp's split, in a form that a fused multiply-add keeps
    z = spread - (spread - z)
    return Coarse(z, xp.sum(z * z, axis=1) * _floor_share(z.shape[1]))


def lowest_keys(keys: Array, count: int) -> Array:
    """Return the positions of the `count` lowest keys of each row, ties in any order.

    They lie in the `count` groups with the lowest minima, so little has to be sorted.
    """
    backend = backend_for(keys)
    xp, (groups, rest) = backend.xp, divmod(keys.shape[1], _GROUP)
    if groups < 2 * count:
        return backend.smallest(keys, count)
    grouped = xp.reshape(keys[:, : groups * _GROUP], (-1, _GROUP, groups))
    chosen = lowest_keys(backend.lowest(grouped, axis=1), count)
    members = chosen[:, :, None] + groups * positions(_GROUP, chosen)
    ungrouped = xp.zeros_like(chosen[:, :1]) + groups * _GROUP + positions(rest, chosen)
    members = xp.concat([xp.reshape(members, (-1, count * _GROUP)), ungrouped], axis=1)
    best = backend.smallest(xp.take_along_axis(keys, members, axis=1), count)
    return xp.take_along_axis(members, best, axis=1)


def settle(results: Array, is_open: Array, redo: Callable[[Array], Array], count: int) -> Array:
    """Return `results` (cases, any) with ``redo(places)`` for the cases that a sift left open.

    `count` places are done at a time, so shapes are fixed and the work follows their number.
    """
    backend = backend_for(results)
    xp = backend.xp
    ranks = xp.cumulative_sum(xp.astype(is_open, xp.int32), dtype=xp.int32) - 1
    last = xp.maximum(ranks[-1], 0)
    places = xp.astype(xp.argsort(xp.astype(~is_open, xp.int32), stable=True), xp.int32)

    def redo_some(state: tuple[Array, Array]) -> tuple[Array, Array]:
        done, results = state
        fresh = redo(take(places, xp.minimum(done + positions(count, ranks), last)))
        own = take(fresh, xp.clip(ranks - done, 0, count - 1))
        return done + count, xp.where((is_open & (ranks >= done))[:, None], own, results)

    start = xp.zeros_like(ranks[-1]), results
    return backend.repeat_while(lambda state: state[0] <= ranks[-1], redo_some, start)[1]
