"""Descent for cuts of few terms: rows sit in the lanes, and terms are added in order.

`columns` and `normals` have the shape (trees, terms, nodes). Empty `columns` stand for
all columns in order, and empty `normals` for a single term of 1.
"""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, scratch
from xpod.kernels.cpu.heaps import BATCH, add_leaves, child, start_at_root
from xpod.kernels.cpu.shuffles import pick
from xpod.kernels.cpu.tiles import copy_out, load_columns, load_rows, tile_rows
from xpod.kernels.cpu.vectors import (
    gather,
    lane_numbers,
    lanes,
    load,
    multiply_add,
    registers,
    store,
    truncate,
    where,
)

_BLENDED_SPAN = 8  # up to here, loading every node's column beats gathering the right one
_INDICES = np.empty(0, np.int32)


@inlined
def _narrow_level(
    tile: HostArray,
    size: int,
    normals: HostArray,
    offsets: HostArray,
    tree: int,
    span: int,
    at: HostArray,
) -> None:
    like = registers(tile, 1)
    _, width, nodes = normals.shape
    for row in range(0, size, 2 * lanes(like)):  # two vectors share the loads of a table
        rows = row, row + lanes(like)
        one, other = load(at, rows[0], like), load(at, rows[1], like)
        first = second = like
        for column in range(width):
            start, z = (tree * width + column) * nodes, column * size
            terms = pick(normals, start, span, one), pick(normals, start, span, other)
            first = multiply_add(load(tile, z + rows[0], like), terms[0], first)
            second = multiply_add(load(tile, z + rows[1], like), terms[1], second)
        terms = pick(offsets, tree * nodes, span, one), pick(offsets, tree * nodes, span, other)
        store(at, rows[0], child(one, first, terms[0]))
        store(at, rows[1], child(other, second, terms[1]))


@kernel
def descend_narrow(
    X: HostArray,
    units: HostArray,
    normals: HostArray,
    offsets: HostArray,
    heap: HostArray,
    depth: int,
    scores: HostArray,
) -> None:
    """Descend trees whose cuts use all of a few columns."""
    like = registers(X, 1)
    pair = 2 * lanes(like)
    size = tile_rows(X, X.shape[1], pair, BATCH)
    tile, totals, at = scratch(size * X.shape[1], X), scratch(size, X), scratch(size, _INDICES)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        for tree in range(normals.shape[0]):
            start_at_root(at, size, like)
            for level in range(depth):
                # With the span known to the compiler, a pick has no loop.
                span = 1 << level
                if span <= pair:
                    _narrow_level(tile, size, normals, offsets, tree, min(span, pair), at)
                elif span == 2 * pair:
                    _narrow_level(tile, size, normals, offsets, tree, 2 * pair, at)
                elif span == 4 * pair:
                    _narrow_level(tile, size, normals, offsets, tree, 4 * pair, at)
                else:
                    _narrow_level(tile, size, normals, offsets, tree, span, at)
            add_leaves(heap, tree, at, size, totals, 0)
        copy_out(totals, scores, first, count)


@inlined
def _blended(tile: HostArray, size: int, row: int, columns: Any, span: int, node: Any) -> Any:
    z = load(tile, np.intp(columns[span]) * size + row, node)
    for other in range(span + 1, 2 * span):
        z = where(node == other, load(tile, np.intp(columns[other]) * size + row, node), z)
    return z


@inlined
def _sparse_level(
    tile: HostArray,
    size: int,
    columns: HostArray,
    normals: HostArray,
    offsets: HostArray,
    tree: int,
    span: int,
    at: HostArray,
    places: HostArray,
    sums: HostArray,
) -> None:
    like = registers(tile, 1)
    _, terms, nodes = columns.shape
    for term in range(terms):
        start, own = (tree * terms + term) * nodes, columns[tree, term]
        if span > _BLENDED_SPAN:
            # Places go through memory, from where single ones are read sooner than from lanes.
            for row in range(0, size, lanes(like)):
                column = truncate(pick(columns, start, span, load(at, row, like)))
                store(places, row, column * size + lane_numbers(like))
        for row in range(0, size, lanes(like)):
            node = load(at, row, like)
            if span > _BLENDED_SPAN:
                z = gather(tile, row, load(places, row, like))
            else:
                z = _blended(tile, size, row, own, span, node)
            if normals.size:
                so_far = load(sums, row, like) if term else like
                z = multiply_add(z, pick(normals, start, span, node), so_far)
            if term + 1 < terms:
                store(sums, row, z)
            else:
                store(at, row, child(node, z, pick(offsets, tree * nodes, span, node)))


@kernel
def descend_sparse(
    X: HostArray,
    units: HostArray,
    columns: HostArray,
    normals: HostArray,
    offsets: HostArray,
    heap: HostArray,
    depth: int,
    scores: HostArray,
) -> None:
    """Descend trees whose cuts each name their columns."""
    like = registers(X, 1)
    size = tile_rows(X, X.shape[1], lanes(like), BATCH)
    tile, totals, sums = scratch(size * X.shape[1], X), scratch(size, X), scratch(size, X)
    at, places = scratch(size, _INDICES), scratch(size, _INDICES)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        for tree in range(columns.shape[0]):
            start_at_root(at, size, like)
            for level in range(depth):
                span = 1 << level
                _sparse_level(tile, size, columns, normals, offsets, tree, span, at, places, sums)
            add_leaves(heap, tree, at, size, totals, 0)
        copy_out(totals, scores, first, count)


@kernel
def descend_few(
    X: HostArray,
    units: HostArray,
    columns: HostArray,
    normals: HostArray,
    offsets: HostArray,
    heap: HostArray,
    depth: int,
    scores: HostArray,
) -> None:
    """Stand in for either kernel above, one row at a time through all trees together."""
    n_trees = offsets.shape[0]
    z, at = scratch(X.shape[1], X), np.empty(n_trees, np.uint32)
    for row in range(X.shape[0]):
        load_rows(X, row, 1, units, z, X.shape[1], scores[row:])
        at[:] = 1
        for _ in range(depth):
            for tree in range(n_trees):
                node, projection = at[tree], X.dtype.type(0)
                if not normals.size:
                    projection = z[np.uint32(columns[tree, 0, node])]
                for term in range(normals.shape[1]):
                    column = (
                        np.uint32(columns[tree, term, node]) if columns.size else np.uint32(term)
                    )
                    projection = multiply_add(z[column], normals[tree, term, node], projection)
                at[tree] = 2 * node + (projection > offsets[tree, node])
        for tree in range(n_trees):
            scores[row] += heap[tree, at[tree]]
