"""Choose a tree kernel by the shape of the cuts, and lay the trees out for it.

The choice never depends on the rows, except that a few rows go to a kernel that spreads
over trees instead. It rounds exactly as the one it stands in for.
"""

from typing import Any

import numpy as np

from xpod._typing import Array, HostArray
from xpod.kernels.cpu import trees_by_columns as by_columns
from xpod.kernels.cpu import trees_by_rows as by_rows
from xpod.kernels.cpu.compiling import padded
from xpod.kernels.cpu.shuffles import PERMUTED_BYTES
from xpod.kernels.cpu.tiles import run
from xpod.kernels.cpu.vectors import REGISTER_BYTES
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling
from xpod.kernels.trees import Trees

_FEW_ROWS = 6
_EXPANDED_BYTES = 2**26

_Call = tuple[Any, ...]  # a kernel and its model arguments


def descend(X: HostArray, scaling: Scaling, trees: Trees) -> HostArray:
    """Fused form of `kernels.trees.descend`."""
    return run(X, scaling, *_arrange(trees, X.shape[1])[X.shape[0] < _FEW_ROWS])


@once_per_record
def _arrange(trees: Trees, width: int) -> tuple[_Call, _Call]:
    """Return the calls for many rows and for few."""
    normals: Array = trees.normals
    columns, dtype = trees.columns, trees.leaves.dtype
    heap = np.concat([np.zeros_like(trees.leaves), trees.leaves], axis=1)
    ends = padded(trees.offsets), padded(heap), trees.depth
    per_register, nothing = REGISTER_BYTES // dtype.itemsize, padded(np.empty((0, 0, 0), dtype))

    if columns is not None and normals is not None:
        is_small = trees.leaves.nbytes * width <= _EXPANDED_BYTES
        # Multiplying by a register of zeros costs less than gathering a term.
        if is_small and width <= per_register * (columns.shape[2] - 1):
            terms, normals = normals, np.zeros((*trees.leaves.shape, width), dtype)
            np.put_along_axis(normals, columns, terms, axis=2)
            columns = None

    if columns is not None:
        # Column numbers are kept as floats, so that they fill a register as the rest does.
        tables = (
            padded(columns.mT.astype(dtype)),
            nothing if normals is None else padded(normals.mT),
        )
        return (by_columns.descend_sparse, *tables, *ends), (by_columns.descend_few, *tables, *ends)
    if width <= per_register - 4 and trees.leaves[0].nbytes <= 2 * PERMUTED_BYTES:
        table = padded(normals.mT)
        return (by_columns.descend_narrow, table, *ends), (
            by_columns.descend_few,
            nothing,
            table,
            *ends,
        )
    dense = by_rows.descend, padded(normals, -(-width // per_register) * per_register), *ends
    return dense, dense
