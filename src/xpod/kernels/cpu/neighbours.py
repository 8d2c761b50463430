"""Exact neighbours. A few trial searches choose how to sift the points; the result is the same."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu import neighbours_by_integers as by_integers
from xpod.kernels.cpu import neighbours_by_scan as by_scan
from xpod.kernels.cpu import neighbours_by_tree as by_tree
from xpod.kernels.cpu.dots import SMALL_INTEGERS
from xpod.kernels.cpu.shortlists import empty_shortlists
from xpod.kernels.distances import shrunk_rows
from xpod.kernels.fusion import once_per_record
from xpod.kernels.neighbours import Reference
from xpod.kernels.scaling import Scaling

_PROBES, _PROBED_NEIGHBOURS = 12, 10
# The shares of the points that a search may sift in a tree, or measure in vain after integers.
_TREE_SHARE, _INTEGERS_SHARE = 0.04, 0.01
_THINNED = 8
_INTEGER_COLUMNS, _INTEGER_POINTS = 32, 1000  # at least


def neighbours(
    X: HostArray, scaling: Scaling, reference: Reference, k: int
) -> tuple[HostArray, HostArray]:
    """Fused form of `kernels.neighbours.neighbours`."""
    z, zeros, shrink = shrunk_rows(X, scaling)
    lists, (search, *layout) = empty_shortlists(z, reference.points, k), _arrange(reference)
    search(lists, *layout)
    return np.sqrt(lists.squares) * shrink[:, None] + zeros[:, None], lists.found


@once_per_record
def _arrange(reference: Reference) -> tuple[Any, ...]:
    """Return the search that suits the points, and its layout of them."""
    points = reference.points
    count, width = points.shape
    if count * _TREE_SHARE > 4 * by_tree.LEAF_SIZE:
        # A tree sifts no fewer points as it grows, so a small one can tell that it will not serve.
        for some in points[::_THINNED], points:
            tree = by_tree.arrange(some)
            if _try_out(some, *tree) > _TREE_SHARE * count:
                break
        else:
            return tree
    if width >= _INTEGER_COLUMNS and count >= _INTEGER_POINTS:
        for dtype in SMALL_INTEGERS:
            rounded = by_integers.arrange(points, dtype)
            if _try_out(points, *rounded) <= _INTEGERS_SHARE * count:
                return rounded
    return by_scan.arrange(points)


def _try_out(points: HostArray, search: Any, *layout: Any) -> float:
    """Return the mean of what a search counts, when a few of the points are its rows."""
    probes = points[:: -(-len(points) // _PROBES)]
    return float(search(empty_shortlists(probes, points, _PROBED_NEIGHBOURS), *layout)) / len(
        probes
    )
