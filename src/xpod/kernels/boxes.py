"""Bounding boxes of the rows in each node of a tree level."""

import array_api_extra as xpx

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import positions, take_own


@primitive
def bounding_boxes(values: Array, node: Array, n_nodes: int) -> tuple[Array, Array, Array]:
    """Return the size (trees, nodes) and both corners (trees, nodes, k) of each node's box.

    `values` is (trees, rows, k) and `node` (trees, rows). An empty box is all zeros.
    """
    xp = backend_for(values).xp
    order = xp.argsort(node, axis=1, stable=False)
    node = take_own(node, order)
    low = high = take_own(values, order)

    # The standard has no scatter. Doubling the reach of a running extreme within
    # each run of sorted rows leaves the run's box in its last row.
    n_rows = node.shape[1]
    for step in range((n_rows - 1).bit_length()):
        earlier = xp.broadcast_to(xp.maximum(positions(n_rows, node) - 2**step, 0), node.shape)
        same_node = (take_own(node, earlier) == node)[..., None]
        low = xp.where(same_node, xp.minimum(low, take_own(low, earlier)), low)
        high = xp.where(same_node, xp.maximum(high, take_own(high, earlier)), high)

    wanted = xp.broadcast_to(positions(n_nodes + 1, node), (node.shape[0], n_nodes + 1))
    starts = xp.astype(xpx.searchsorted(node, wanted, xp=xp), xp.int32)
    sizes = starts[:, 1:] - starts[:, :-1]
    last = xp.maximum(starts[:, 1:] - 1, 0)
    low, high = (xp.where(sizes[..., None] > 0, take_own(end, last), 0.0) for end in (low, high))
    return sizes, low, high
