"""Tell which rows of a table are copies of each other."""

import numpy as np

from xpod._typing import Array
from xpod.backends import HOST, backend_for
from xpod.columns.schema import Schema
from xpod.data.table import Table
from xpod.engine.placement import to_device
from xpod.kernels.fingerprints import fingerprints
from xpod.kernels.scaling import no_scaling

_GAP = -1.2345678e29  # stands for every gap, since a fingerprint needs finite values


def row_keys(values: Array) -> Array:
    """Return a fingerprint (rows, 2) for each row of what a schema has read."""
    backend = backend_for(values)
    xp, dtype = backend.xp, backend.float_of(values)
    values = xp.astype(values, getattr(xp, dtype.name), copy=False)
    units = to_device(no_scaling(values.shape[1]), backend, dtype)
    return fingerprints(xp.where(xp.isfinite(values), values, _GAP), units)


def count_repeated(table: Table, schema: Schema, keys: Array) -> int:
    """Return how many rows repeat an earlier one, also in the columns that are left out."""
    if backend_for(keys) is not HOST:
        return 0
    joined = np.ascontiguousarray(keys).view(np.int64)[:, 0]
    ordered = np.sort(joined)
    repeats = ordered[1:][ordered[1:] == ordered[:-1]]
    unused = [place for place, name in enumerate(table.names) if name in schema.left_out]
    if not (unused and len(repeats)):
        return len(repeats)
    rows = np.flatnonzero(np.isin(joined, repeats))
    some, groups = table.take(rows), np.unique(joined[rows], return_inverse=True)[1]
    for place in unused:
        if not schema.left_out[table.names[place]].startswith("unsupported"):
            texts, places = some.column(place).distinct
            groups = np.unique(groups * len(texts) + places, return_inverse=True)[1]
    return len(rows) - 1 - int(groups.max())
