"""Check a table that is in memory, and wrap it as `Rows`."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.backends import HOST, backend_for
from xpod.data.frames import frame_rows
from xpod.data.rows import DeviceRows, HalfRows, Rows, SparseRows


def wrap_rows(X: Any, fitted_names: Sequence[Any] | None = None) -> Rows:
    """Wrap an array of any library, a sparse matrix, a frame or nested lists.

    A frame's columns are put in the order of `fitted_names`.
    """
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub":
        return Rows(X)
    if isinstance(X, Rows):
        return X
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X):
        check_layout(X.shape, is_complex=X.dtype.kind == "c")
        return SparseRows(X.tocsr())
    if (rows := frame_rows(X, fitted_names)) is not None:
        return rows
    home = backend_for(X)
    if home is HOST:
        array = _as_host_numbers(X)
        return HalfRows(array) if _is_bfloat16(array) else Rows(array)
    check_layout(X.shape, is_complex=home.xp.isdtype(X.dtype, "complex floating"))
    view = home.host_view(X)
    if view is None:
        return DeviceRows(X if home.is_tracing else home.detach(X), home)
    return HalfRows(view, home) if home.is_half(X) else Rows(view, home)


def _is_bfloat16(X: HostArray) -> bool:
    return X.dtype.kind == "V" and X.dtype.name == "bfloat16"  # as JAX hands it to NumPy


def _as_host_numbers(X: Any) -> HostArray:
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must have rows of equal length: {error}") from None
    check_layout(array.shape, is_complex=array.dtype.kind == "c")
    if array.dtype.kind == "O":
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise type(error)(f"X must hold numbers only: {error}") from None
    if array.dtype.kind not in "fiub" and not _is_bfloat16(array):
        raise ValueError(f"X must hold numbers, not values of type {array.dtype}.")
    return np.where(X.mask, np.nan, array) if np.ma.is_masked(X) else array


def check_layout(shape: tuple[int, ...], *, is_complex: bool) -> None:
    """Refuse what is not a table of real numbers."""
    if is_complex:
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if len(shape) != 2:
        advice = (
            " Reshape your data with X.reshape(-1, 1) if it is one column, "
            "or X.reshape(1, -1) if it is one row."
        )
        raise ValueError(
            f"X must be 2-D (rows, columns), got a {len(shape)}-D input of shape {tuple(shape)}."
            + advice * (len(shape) == 1)
        )
