"""Grow random regression trees, each on all the rows. They are grown on the host."""

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.fusion import primitive
from xpod.kernels.trees import NO_CUT

FEWEST_IN_A_LEAF = 3
TIE, LEAST_GAIN = 1e-6, 1e-12  # smaller differences in gain are rounding


@primitive
def grow_trees(
    features: HostArray, targets: HostArray, draws: HostArray
) -> tuple[HostArray, HostArray]:
    """Return the columns and offsets (trees, nodes) as in `Trees`.

    `features` is float32 (features, rows), and `targets` is (rows, 2). Each node tries the cuts
    of `draws` (trees, nodes, cuts, 2), whose numbers in [0, 1) pick a feature and a row to cut
    above. It keeps the first of those that part the means of the targets most.
    """
    (n_trees, nodes, n_cuts, _), rows = draws.shape, np.arange(len(targets))
    columns, offsets = np.zeros((n_trees, nodes), np.int32), np.full((n_trees, nodes), NO_CUT)
    for tree in range(n_trees if len(rows) else 0):
        node = np.zeros(len(rows), int)
        for span in (1 << level for level in range(nodes.bit_length() - 1)):
            order, sizes = np.argsort(node, kind="stable"), np.bincount(node, minlength=span)
            own, best = slice(span, 2 * span), np.zeros(span)
            for cut in range(n_cuts):
                feature = (draws[tree, own, cut, 0] * len(features)).astype(np.int32)
                rank = np.cumsum(sizes) - sizes + (draws[tree, own, cut, 1] * sizes).astype(int)
                below, values = (
                    features[feature, order.take(rank, mode="clip")],
                    features[feature[node], rows],
                )
                is_right = values > below[node]
                gain = _gain(2 * node + is_right, targets, span)
                above = np.full(span, np.inf)
                np.minimum.at(above, node[is_right], values[is_right])
                is_better = gain > best * (1 + TIE)
                best[is_better], columns[tree, own][is_better] = gain[is_better], feature[is_better]
                offsets[tree, own][is_better] = (below + above)[is_better] / 2
            node[:] = 2 * node + (
                features[columns[tree, own][node], rows] > offsets[tree, own][node]
            )
    return columns, offsets


def _gain(child: HostArray, targets: HostArray, span: int) -> HostArray:
    """Return how far each node's cut lowers the squared error, or 0 if a side is too small."""
    sizes = np.bincount(child, minlength=2 * span).reshape(span, 2)
    sums = np.stack([np.bincount(child, target, 2 * span) for target in targets.T])
    gaps = np.diff(sums.reshape(2, span, 2) / np.maximum(sizes, 1))[..., 0]
    gain = sizes.prod(axis=1) / np.maximum(sizes.sum(axis=1), 1) * (gaps**2).sum(axis=0)
    return np.where((sizes.min(axis=1) >= FEWEST_IN_A_LEAF) & (gain > LEAST_GAIN), gain, 0)
