"""The one door through which a caller's numbers come in."""

from collections.abc import Sequence
from typing import Any

from xpod.backends import is_dask
from xpod.data.in_memory import wrap_rows
from xpod.data.rows import Rows


def as_rows(X: Any, fitted_names: Sequence[Any] | None = None) -> Rows:
    """Wrap a table in memory, or a Dask array or frame. Columns follow `fitted_names`."""
    if not is_dask(X):
        return wrap_rows(X, fitted_names)
    from xpod.data.dask_rows import DaskRows

    return DaskRows(X, fitted_names)
