"""Grow regression trees node by node. The rows of a node lie together in one list."""

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, readable
from xpod.kernels.regression import FEWEST_IN_A_LEAF, LEAST_GAIN, TIE
from xpod.kernels.trees import NO_CUT


def grow_trees(
    features: HostArray, targets: HostArray, draws: HostArray
) -> tuple[HostArray, HostArray]:
    """Fused form of `kernels.regression.grow_trees`."""
    columns, offsets = np.zeros(draws.shape[:2], np.int32), np.full(draws.shape[:2], NO_CUT)
    given = readable(features, np.float32), readable(targets, np.float64)
    for tree, own in enumerate(readable(draws, np.float64)):
        rows, spare = np.arange(len(targets), dtype=np.uint32), np.empty(len(targets), np.uint32)
        ends = np.zeros(own.shape[0] + 1, np.int64)
        _grow(*given, own, rows, spare, ends, columns[tree], offsets[tree])
    return columns, offsets


@inlined
def _right_side(
    values: HostArray, below: float, targets: HostArray, rows: HostArray
) -> tuple[float, float, float]:
    count = first = second = 0.0
    for row in rows:
        is_right = np.float64(values[row] > below)
        count += is_right
        first += is_right * targets[row, 0]
        second += is_right * targets[row, 1]
    return count, first, second


@kernel
def _grow(
    features: HostArray,
    targets: HostArray,
    draws: HostArray,
    rows: HostArray,
    spare: HostArray,
    ends: HostArray,
    columns: HostArray,
    offsets: HostArray,
) -> None:
    """Sort `rows` by leaf. `ends` holds the bounds of a level's nodes, `step` entries apart."""
    nodes, span = len(columns), 1
    ends[nodes] = len(rows)
    while span < nodes:
        step = nodes // span
        for node in range(span, 2 * span):
            at = (node - span) * step
            own = rows[ends[at] : ends[at + step]]
            size, best, cut_at = len(own), LEAST_GAIN / (1 + TIE), np.float32(np.inf)
            if size >= 2 * FEWEST_IN_A_LEAF:
                _, first, second = _right_side(features[0], np.float32(-np.inf), targets, own)
                for cut in range(draws.shape[1]):
                    feature = int(draws[node, cut, 0] * len(features))
                    below = features[feature, own[int(draws[node, cut, 1] * size)]]
                    right, one, other = _right_side(features[feature], below, targets, own)
                    if FEWEST_IN_A_LEAF <= right <= size - FEWEST_IN_A_LEAF:
                        left = size - right
                        one, other = (
                            one / right - (first - one) / left,
                            other / right - (second - other) / left,
                        )
                        gain = left * right / size * (one * one + other * other)
                        if gain > best * (1 + TIE):
                            best, cut_at, columns[node] = gain, below, feature
            values, n_left, n_right, above = features[columns[node]], 0, 0, np.float32(np.inf)
            for row in own:
                is_right = values[row] > cut_at
                above = min(above, values[row] if is_right else above)
                own[np.uintp(n_left)] = spare[np.uintp(n_right)] = row
                n_left, n_right = n_left + (not is_right), n_right + is_right
            for moved in range(n_right):
                own[n_left + moved] = spare[moved]
            ends[at + step // 2] = ends[at] + n_left
            if n_right:
                offsets[node] = (np.float64(cut_at) + above) / 2
        span *= 2
