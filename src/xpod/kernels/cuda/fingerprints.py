"""Hash scaled rows, and find their hashes by binary search."""

from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array, HostArray
from xpod.backends import backend_for
from xpod.kernels import fingerprints as portable
from xpod.kernels import steps
from xpod.kernels.cuda.checking import CHECKED_ENTRIES, checked_against
from xpod.kernels.cuda.distances import scaled_rows
from xpod.kernels.cuda.language import (
    across_lanes,
    bisect,
    device_rawkernel,
    lanes_for,
    plus,
    rawkernel,
    start,
    thread_number,
    variable,
)
from xpod.kernels.fingerprints import KnownRows
from xpod.kernels.scaling import Scaling

_mixed = device_rawkernel(steps.mixed)


@checked_against(portable.fingerprints)
def fingerprints(X: Array, scaling: Scaling) -> Array:
    """Fused form of `kernels.fingerprints.fingerprints`."""
    backend = backend_for(X)
    words = backend.bits(scaled_rows(X, scaling, np.inf)[0])  # cupyx.jit cannot read a float's bits
    (n_rows, count), lanes = words.shape, lanes_for(words.shape[1])
    keys = backend.xp.empty(2 * n_rows, dtype=np.int32)
    start(_build(lanes), n_rows * lanes, words.reshape(-1), np.int64(n_rows), np.int32(count), keys)
    return keys.reshape(n_rows, 2)


@cache
def _build(lanes: int) -> Any:
    total = across_lanes(plus, lanes)

    @rawkernel
    def hash_rows(words: Array, n_rows: Any, count: Any, keys: Array) -> None:
        row, lane = thread_number() // lanes, np.int32(jit.threadIdx.x) % lanes
        one, other = variable(np.uint32(0)), variable(np.uint32(0))  # unsigned, to wrap around
        for at in range(lane, count if row < n_rows else 0, lanes):
            once = _mixed(np.uint32(words[row * count + at]) ^ _mixed(_mixed(np.uint32(at + 1))))
            one, other = one + once, other + _mixed(once)
        one, other = total(one), total(other)
        if lane == 0 and row < n_rows:
            keys[2 * row], keys[2 * row + 1] = np.int32(one), np.int32(other)

    return hash_rows


def _first_known(known: KnownRows) -> tuple[KnownRows]:
    return (KnownRows(known.keys[:, :CHECKED_ENTRIES], known.values[:CHECKED_ENTRIES]),)


def _with_known(scores: HostArray, keys: HostArray, known: KnownRows) -> tuple[HostArray, ...]:
    return np.concat([scores, known.values + 1]), np.concat([keys, known.keys.T])


@checked_against(portable.substitute, cut=_first_known, trial_rows=_with_known)
def substitute(scores: Array, keys: Array, known: KnownRows) -> Array:
    """Fused form of `kernels.fingerprints.substitute`."""
    result, count = scores.copy(), np.int64(scores.shape[0])
    stored = *known.keys, known.values, np.int32(known.values.shape[0])
    start(substitute_known, scores.shape[0], keys.reshape(-1), count, *stored, result)
    return result


@rawkernel
def substitute_known(
    keys: Array,
    n_rows: Any,
    first: Array,
    second: Array,
    values: Array,
    entries: Any,
    scores: Array,
) -> None:
    """Replace the score of each known row, unless it is NaN."""
    row = thread_number()
    if row >= n_rows:
        return
    for entry in range(bisect(first, 0, entries, keys[2 * row], False), entries):
        if first[entry] != keys[2 * row]:
            break
        if second[entry] == keys[2 * row + 1] and scores[row] == scores[row]:
            scores[row] = values[entry]
            break
