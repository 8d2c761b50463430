"""Find the cuts of a forest that matter. Most nodes of a complete tree only pad it."""

import numpy as np

from xpod._typing import HostArray


def live_nodes(leaves: HostArray) -> HostArray:
    """Return, as (trees, nodes) in heap order, whether the leaves below a node differ."""
    nodes = leaves.shape[1]
    is_live = np.zeros((len(leaves), 2 * nodes), bool)
    for level in reversed(range(nodes.bit_length() - 1)):
        below, half = is_live[:, 2 << level : 4 << level], nodes >> level + 1
        differ = leaves[:, :: 2 * half] != leaves[:, half :: 2 * half]
        is_live[:, 1 << level : 2 << level] = differ | below[:, ::2] | below[:, 1::2]
    return is_live[:, :nodes]
