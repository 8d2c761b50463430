"""Choose a tree kernel by the shape of the cuts and the number of rows.

Each shape of cut has a general kernel, and a faster one for many rows in small trees. The two
round alike, so a score does not depend on its batch.
"""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu import trees_by_bits, trees_by_permutes, trees_by_rows, trees_by_steps
from xpod.kernels.cpu.tiles import run
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling
from xpod.kernels.trees import Trees

_MANY_ROWS = 16  # in one call
_ROWS_WORTH_A_LAYOUT = 1024  # in all calls together
_DENSE_SHARE = 1 / 3  # of the columns: with more in a cut, it is sooner to multiply by zeros
_EXPANDED_BYTES = 2**26


def descend(X: HostArray, scaling: Scaling, trees: Trees) -> HostArray:
    """Fused form of `kernels.trees.descend`."""
    return run(X, scaling, *_choice_for(trees, X.shape[1]).call(trees, len(X)))


class _Choice:
    """What is remembered of one forest."""

    def __init__(self, trees: Trees, width: int) -> None:
        self._dense, self._rows_seen = _expanded(trees, width), 0

    def call(self, trees: Trees, n_rows: int) -> tuple[Any, ...]:
        """Return the kernel for so many rows, and its arguments."""
        trees = self._dense or trees
        is_dense = trees.columns is None
        self._rows_seen += n_rows
        if n_rows >= _MANY_ROWS and self._rows_seen >= _ROWS_WORTH_A_LAYOUT:
            faster = (trees_by_permutes.arrange if is_dense else trees_by_bits.arrange)(trees)
            if faster:
                return faster
        return (trees_by_rows.arrange if is_dense else trees_by_steps.arrange)(trees)


_choice_for = once_per_record(_Choice)


def _expanded(trees: Trees, width: int) -> Trees | None:
    """Return the trees with every column in every cut, if they are sooner descended so."""
    columns, normals, offsets, leaves = trees
    if columns is None or normals is None or columns.shape[2] <= _DENSE_SHARE * width:
        return None
    if leaves.nbytes * width > _EXPANDED_BYTES:
        return None
    dense = np.zeros((*leaves.shape, width), leaves.dtype)
    np.put_along_axis(dense, columns, normals, axis=2)
    return Trees(None, dense, offsets, leaves.copy())
