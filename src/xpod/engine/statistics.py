"""Statistics of one long array of scores, taken where it lies. Only scalars reach the host."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import HOST, backend_for, to_host

_SUMMED = 2**21  # scores at a time


def extremes(scores: Array) -> tuple[float, float]:
    """Return the lowest and the highest score."""
    backend = backend_for(scores)
    if not backend.is_lazy:
        return float(backend.xp.min(scores)), float(backend.xp.max(scores))
    ends = np.array(_each_block(lambda s: (s.min(initial=np.inf), s.max(initial=-np.inf)), scores))
    return float(ends[:, 0].min()), float(ends[:, 1].max())


def total(term: Callable[[Array], Array], scores: Array) -> float:
    """Return the sum of `term`, which is plain arithmetic, in the widest float."""
    backend = backend_for(scores)
    if backend.is_lazy:
        return math.fsum(_each_block(lambda block: total(term, block), scores))
    xp, scores, count = backend.xp, backend.unsharded(scores), scores.shape[0]
    wide = getattr(xp, backend.widest_float.name)
    parts = (scores[at : min(at + _SUMMED, count)] for at in range(0, count, _SUMMED))
    return math.fsum(float(xp.sum(term(xp.astype(part, wide)))) for part in parts)


def order_statistics(scores: Array, ranks: tuple[int, int]) -> HostArray:
    """Return the scores that sorting would put at two adjacent or equal `ranks`."""
    backend = backend_for(scores)
    if backend.is_lazy:
        return _bracket_ranks(scores, ranks)
    if backend is HOST:
        split = np.partition(scores, ranks[0])  # one rank at a time is vectorised
        return np.array([split[ranks[0]], split[ranks[1] :].min()])
    ordered = backend.sort(scores)
    return backend.to_host(backend.xp.stack([ordered[rank] for rank in ranks]))


def _bracket_ranks(scores: Array, ranks: tuple[int, int]) -> HostArray:
    """Bracket the ranks with every step-th score of each block, then fetch the bracket."""
    blocks = scores.numblocks[0]
    step = max(1, math.isqrt(scores.shape[0] // blocks))
    marks = np.sort(np.concat(_each_block(lambda s: np.sort(s)[step - 1 :: step], scores)))
    # Fewer than (p + blocks) * step scores lie below mark p, and (p + 1) * step up to it.
    first, last = ranks[0] // step - blocks, ranks[1] // step
    low = marks[first] if first >= 0 else -np.inf
    high = marks[last] if last < len(marks) else np.inf
    counts, inside = zip(
        *_each_block(lambda s: (np.sum(s <= low), s[(s > low) & (s < high)]), scores),
        strict=True,
    )
    bracket = np.concat([[low], np.sort(np.concat(inside)), [high]]).astype(scores.dtype)
    return bracket.take(np.array(ranks) - sum(counts) + 1, mode="clip")  # type: ignore[no-any-return]


def _each_block(task: Callable[[HostArray], Any], scores: Array) -> tuple[Any, ...]:
    """Compute `task` on each block of a Dask array, brought to its worker's host."""
    import dask

    on_host = dask.delayed(lambda block: task(to_host(block)))
    return dask.compute(*map(on_host, scores.to_delayed().ravel()))  # type: ignore[no-any-return]
