"""Grow isolation trees on samples of rows, all trees a level at a time.

Only the first `size` rows of a sample count. Any others are copies of its first row.
"""

from collections.abc import Callable
from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.boxes import bounding_boxes
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import positions, take, take_own
from xpod.kernels.scaling import Scaling, rescale
from xpod.kernels.trees import NO_CUT

# A cut through rows that coincide is moved this far off them, relative to the size of its
# terms. Otherwise rounding would choose their side, differently in each kernel.
_CLEARANCE = 2.0**-14


class Draws(NamedTuple):
    """The random part of each cut, as (trees, nodes, k) in heap order."""

    columns: Array | None  # None if every cut uses every column
    directions: Array  # the normal or, for k = 1, a number in [0, 1) that picks another column
    fractions: Array  # of the way through the node's box


class Grown(NamedTuple):
    """Trees in heap order. Below a node that is not cut, all rows go left."""

    terms: Array  # (trees, nodes, k): the normal, or the column of a cut along an axis
    offsets: Array  # (trees, nodes)
    sizes: Array  # (trees, 2 * nodes): the rows in each node
    reached: Array  # (trees, rows): the leaf of each sampled row


class _Level(NamedTuple):
    sizes: Array  # (trees, nodes)
    is_cut: Array  # (trees, nodes)
    terms: Array  # (trees, nodes, k)
    offsets: Array  # (trees, nodes)
    projections: Array  # (trees, rows)


@primitive
def grow_along_axes(X: Array, scaling: Scaling, members: Array, size: Array, draws: Draws) -> Grown:
    """Grow a tree on each sample of X, whose rows `members` (trees, rows) lists.

    A cut takes its drawn column if that varies in the node, and otherwise one of those that do.
    So all that vary are equally likely, and most cuts need not look at the others.
    """
    grown = _grow(_cut_along_axes, rescale(take(X, members), scaling), size, draws)
    xp = backend_for(X).xp
    return grown._replace(terms=xp.where(grown.offsets[..., None] == NO_CUT, 0, grown.terms))


def grow_obliquely(z: Array, size: Array, draws: Draws) -> Grown:
    """Grow a tree on each sample of `z` (trees, rows, columns), in the model's units."""
    return _grow(_cut_obliquely, z, size, draws)


def _grow(cut: Callable[..., _Level], z: Array, size: Array, draws: Draws) -> Grown:
    xp, nodes = backend_for(z).xp, draws.fractions.shape[1]
    node = xp.zeros_like(z[..., 0], dtype=xp.int32)  # each row's place in the current level
    kind = xp.int32 if cut is _cut_along_axes else z.dtype
    terms = [xp.zeros_like(draws.fractions[:, :1, :], dtype=kind)]
    offsets, sizes = [xp.zeros_like(z[:, :1, 0])], [node[:, :1]]

    def without_padding(sizes: Array, node: Array) -> Array:  # which goes where the first row does
        is_there = positions(sizes.shape[1], node) == node[:, :1]
        return xp.astype(sizes - xp.where(is_there, z.shape[1] - size, 0), sizes.dtype)

    for depth in range(nodes.bit_length() - 1):
        here = slice(2**depth, 2 ** (depth + 1))
        columns = None if draws.columns is None else draws.columns[:, here, :]
        level = cut(z, node, columns, *(xp.astype(draw[:, here, :], z.dtype) for draw in draws[1:]))
        if not isinstance(size, int):  # a smaller sample also has a lower limit on the depth
            real = without_padding(level.sizes, node)
            level = level._replace(sizes=real, is_cut=level.is_cut & (real > 1) & (2**depth < size))
        terms.append(level.terms)
        offsets.append(xp.where(level.is_cut, level.offsets, NO_CUT))
        sizes.append(level.sizes)
        goes_right = level.projections > take_own(
            xp.where(level.is_cut, level.offsets, xp.inf), node
        )
        node = 2 * node + xp.astype(goes_right, xp.int32)

    sizes.append(without_padding(bounding_boxes(z[..., :1], node, nodes)[0], node))
    terms, offsets, sizes = (xp.concat(levels, axis=1) for levels in (terms, offsets, sizes))
    return Grown(terms, offsets, sizes, node)


def _cut_obliquely(
    z: Array, node: Array, columns: Array | None, normals: Array, fractions: Array
) -> _Level:
    xp, dot = backend_for(z).xp, backend_for(z).dot
    values = z if columns is None else xp.take_along_axis(z, take_own(columns, node), axis=2)
    sizes, low, high = bounding_boxes(values, node, normals.shape[1])
    point = low + fractions * (high - low)
    clearance = _CLEARANCE * dot(xp.abs(normals), xp.abs(point) + 1)
    offsets = dot(normals, point) + xp.where(xp.all(low == high, axis=2), clearance, 0.0)
    return _Level(sizes, sizes > 1, normals, offsets, dot(take_own(normals, node), values))


def _cut_along_axes(
    z: Array, node: Array, drawn: Array, choices: Array, fractions: Array
) -> _Level:
    xp = backend_for(z).xp
    sizes, low, high = bounding_boxes(z, node, choices.shape[1])
    is_drawn = (high > low) & (positions(z.shape[2], drawn) == drawn)
    may_serve = xp.where(xp.any(is_drawn, axis=2, keepdims=True), is_drawn, high > low)
    counted = xp.cumulative_sum(xp.astype(may_serve, xp.int32), axis=2, dtype=xp.int32)
    count = counted[..., -1:]
    rank = xp.minimum(xp.astype(choices * xp.astype(count, z.dtype), xp.int32), count - 1)
    column = xp.argmax(xp.astype(counted > rank, xp.int8), axis=2, keepdims=True)
    low, high = (xp.take_along_axis(end, column, axis=2) for end in (low, high))
    values = xp.take_along_axis(z, take_own(column, node), axis=2)[..., 0]
    offsets = (low + fractions * (high - low))[..., 0]
    return _Level(sizes, count[..., 0] > 0, xp.astype(column, xp.int32), offsets, values)


@primitive
def path_lengths(
    offsets: Array, sizes: Array, remaining: Array, left_out: int, stays_inside: bool
) -> Array:
    """Return the length of the path to each leaf (trees, nodes), with `left_out` rows less on it.

    A path that ends among n rows is longer by ``remaining[n]``. With `stays_inside`, no cut falls
    outside the rows that are left, as none along an axis does.
    """
    xp = backend_for(offsets).xp
    others = xp.maximum(sizes - left_out, 0)
    rest = take(remaining, others)
    lengths = rest[:, 1:2]
    is_open = lengths >= 0
    for depth in range(int(offsets.shape[1]).bit_length() - 1):
        here, below = slice(2**depth, 2 ** (depth + 1)), slice(2 ** (depth + 1), 2 ** (depth + 2))
        is_open = is_open & (others[:, here] > 1) & (offsets[:, here] != NO_CUT)
        deeper = depth + 1 + rest[:, below]
        if stays_inside:
            # The row follows the outermost of the others, whose mean depth is a harmonic number.
            count = xp.astype(xp.maximum(others[:, here], 1), rest.dtype)
            outermost = depth + 1 + rest[:, here] / 2 - 1 / count
            deeper = xp.where(others[:, below] > 0, deeper, xp.repeat(outermost, 2, axis=1))
        is_open = xp.repeat(is_open, 2, axis=1)
        lengths = xp.where(is_open, deeper, xp.repeat(lengths, 2, axis=1))
    return lengths
