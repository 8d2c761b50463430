"""Check what a caller passes as a series, and put its steps in order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import HOST, Backend, backend_for, is_array
from xpod.data.inputs import as_rows
from xpod.engine.placement import deliver
from xpod.timeseries.frames import split_times
from xpod.timeseries.timeline import Timeline


class Series(NamedTuple):
    """A series on the host. It is small beside its windows, which are where the work is."""

    values: HostArray  # (steps, channels) finite floats, in the order of time
    channel_names: list[Any] | None
    timeline: Timeline | None
    order: HostArray | None  # the input row of each step, unless they are the same
    home: Backend

    def aligned(self, scores: HostArray) -> Array:
        """Return the steps' scores in the order, float type and library of the input."""
        if np.isnan(scores).any():
            raise ValueError("X or the model holds values too large to compute with.")
        by_row = np.empty(len(scores), self.values.dtype)
        rows = slice(None) if self.order is None else self.order
        by_row[rows] = np.minimum(scores, np.finfo(by_row.dtype).max)
        return deliver(by_row, self.home)


def as_series(X: Any, fitted_names: Sequence[Any] | None = None) -> Series:
    """Read an array of any library, a list, a frame or a labelled series."""
    timeline, home = None, backend_for(X)
    if not is_array(X):
        X, timeline = split_times(X)
    elif home.is_tracing:
        raise TypeError("A series detector cannot run inside a JAX transformation.")
    elif home.is_lazy:
        X, home = home.to_host(X), HOST
    elif home is not HOST:
        X = home.to_host(X)
    if not hasattr(X, "columns"):
        X = _as_columns(X)
    rows = as_rows(X, fitted_names)
    if rows.shape[1] == 0:
        raise ValueError("X has no numeric channel.")
    dtype = np.float32 if rows.is_float32 else np.float64
    values = np.ascontiguousarray(rows.block(0, rows.shape[0]), dtype)
    names = rows.column_names or range(rows.shape[1])
    is_whole = _check_values(values, names)
    order = None if timeline is None else timeline.order()
    if order is not None:
        values = values[order]
    values = values if is_whole else _interpolated(values)
    return Series(values, rows.column_names, timeline, order, home)


def _as_columns(X: Any) -> Any:
    array = np.asanyarray(X)
    if array.ndim not in (1, 2):
        raise ValueError(
            "A series must have the shape (n_steps,) or (n_steps, n_channels), got "
            f"a {type(X).__name__} of shape {array.shape}."
        )
    return array[:, None] if array.ndim == 1 else array


def _check_values(values: HostArray, names: Sequence[Any]) -> bool:
    """Refuse what interpolation cannot mend, and return whether nothing is missing."""
    if np.isfinite(values).all():
        return True
    if (is_infinite := np.isinf(values)).any():
        row, channel = divmod(int(is_infinite.argmax()), values.shape[1])
        raise ValueError(f"X contains infinity at row {row}, channel {names[channel]!r}.")
    if (is_empty := np.isnan(values).all(axis=0)).any():
        raise ValueError(f"Every value of channel {names[int(is_empty.argmax())]!r} is missing.")
    return False


def _interpolated(values: HostArray) -> HostArray:
    filled = values.copy()
    for channel in filled.T:
        is_missing = np.isnan(channel)
        missing, known = np.flatnonzero(is_missing), np.flatnonzero(~is_missing)
        channel[missing] = 2 * np.interp(missing, known, channel[known] / 2)  # slopes stay finite
    return filled
