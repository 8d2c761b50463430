"""Small trees whose cuts name a few columns, by QuickScorer (Lucchese et al., 2015).

Rows sit in the lanes, and all of them meet every cut, so that no lane reads from its own
place. A row has a bit for each leaf. A cut that would send it right rules out the leaves on the
left, and the first leaf that remains is the row's own.
"""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import kernel, padded, scratch
from xpod.kernels.cpu.heaps import live_nodes
from xpod.kernels.cpu.tiles import copy_out, load_columns
from xpod.kernels.cpu.vectors import (
    REGISTER_BYTES,
    full,
    gather,
    lane_numbers,
    lanes,
    leading_zeros,
    load,
    multiply_add,
    registers,
    store,
    where,
)
from xpod.kernels.fusion import once_per_record
from xpod.kernels.trees import Trees

_WORD = 32  # leaves whose bits share a lane
_REGISTERS = 4 if REGISTER_BYTES == 64 else 8
_CUTS_PER_STEP = 2.5  # that a register of rows meets while one row takes a step down a tree


@once_per_record
def arrange(trees: Trees) -> tuple[Any, ...] | None:
    """Return the kernel and its arguments, or None if the trees have too many cuts."""
    assert trees.columns is not None
    (n_trees, nodes), is_live = trees.leaves.shape, live_nodes(trees.leaves)
    rows = REGISTER_BYTES // trees.leaves.itemsize
    if np.count_nonzero(is_live) > _CUTS_PER_STEP * rows * n_trees * trees.depth:
        return None
    # The node between a leaf and the one before has `half` leaves on either side.
    half = np.arange(nodes) & -np.arange(nodes)
    between = (nodes + np.arange(nodes)) // (2 * np.where(half, half, nodes))
    is_cut = is_live[:, between]
    # Leaves that no cut parts share a bit, and each tree starts a word.
    bits = np.cumsum(is_cut, axis=1)
    first_words = np.cumulative_sum(bits[:, -1] // _WORD + 1, include_initial=True)
    bits += first_words[:-1, None] * _WORD
    values = np.zeros(first_words[-1] * _WORD, trees.leaves.dtype)
    values[bits] = trees.leaves

    tree, leaf = np.divmod(np.flatnonzero(is_cut), nodes)
    cut, words, spared = _by_word(bits[tree, leaf - half[leaf]], bits[tree, leaf])
    place = tree[cut], between[leaf[cut]]
    columns, normals, is_new = trees.columns[place], None, np.ones(len(cut), bool)
    if trees.normals is not None:  # a histogram's cuts all take one projection
        normals = padded(trees.normals[place])
        is_new[1:] = ((columns[1:] != columns[:-1]) | (normals[1:] != normals[:-1])).any(axis=1)
    tables = (
        columns,
        is_new,
        trees.offsets[place],
        spared,
        np.append(words, -1),
        first_words,
        values,
    )
    return _descend, normals, *map(padded, tables)


def _by_word(start: HostArray, stop: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Split the bits that each cut rules out into words, and sort the parts by word.

    Return each part's cut, its word, and the bits that it spares. The first leaf's is highest.
    """
    counts = (stop - 1) // _WORD - start // _WORD + 1
    cut = np.repeat(np.arange(len(start)), counts)
    word = np.arange(len(cut)) + (start // _WORD + counts - np.cumsum(counts))[cut]
    order = np.argsort(word, stable=True)
    cut, word = cut[order], word[order]
    high, low = (2**_WORD >> np.clip(end[cut] - word * _WORD, 0, _WORD) for end in (start, stop))
    return cut, word, ~(high - low).astype(np.int32)


@kernel
def _descend(
    X: HostArray,
    units: HostArray,
    normals: HostArray | None,
    columns: HostArray,
    is_new: HostArray,
    offsets: HostArray,
    spared: HostArray,
    words: HostArray,
    first_words: HostArray,
    values: HostArray,
    scores: HostArray,
) -> None:
    like = projection = registers(X, _REGISTERS)
    size = lanes(like)
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    for first in range(0, X.shape[0], size):
        count, cut = min(size, X.shape[0] - first), np.uintp(0)
        load_columns(X, first, count, units, tile, size, totals)
        for tree in range(len(first_words) - 1):
            leaf = full(lane_numbers(like), len(values) - 1)
            for word in range(first_words[tree], first_words[tree + 1]):
                remaining = full(leaf, -1)
                while words[cut] == word:  # LLVM would unroll a counted loop, for the worse
                    if normals is None:
                        projection = load(tile, columns[cut, 0] * size, like)
                    elif is_new[cut]:
                        projection = like
                        for term in range(normals.shape[1]):
                            z = load(tile, columns[cut, term] * size, like)
                            projection = multiply_add(z, normals[cut, term], projection)
                    remaining = where(projection > offsets[cut], remaining & spared[cut], remaining)
                    cut += np.uintp(1)
                found = leading_zeros(remaining) + word * _WORD
                leaf = where(remaining == 0, leaf, min(leaf, found))
            store(totals, 0, load(totals, 0, like) + gather(values, 0, leaf))
        copy_out(totals, scores, first, count)
