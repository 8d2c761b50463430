"""Numeric data frames of any library that Narwhals reads."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from xpod._typing import Array, HostArray
from xpod.data.rows import RAW_TABLE_ADVICE, Rows
from xpod.messages import listed


class FrameRows(Rows):
    """Rows of a frame, kept as its columns and joined a block at a time."""

    def __init__(self, frame: nw.DataFrame[Any], fitted_names: Sequence[Any] | None) -> None:
        self.column_names = _in_fitted_order(frame.columns, fitted_names)
        self._columns = [_as_numbers(frame.get_column(name)) for name in self.column_names]
        is_narrow = all(column.dtype == np.float32 for column in self._columns)
        self._dtype = np.float32 if is_narrow else np.float64
        self.shape = frame.shape

    @property
    def is_float32(self) -> bool:
        return self._dtype is np.float32

    def block(self, start: int, stop: int) -> HostArray:
        return self._joined(slice(start, stop))

    def gather(self, indices: Array) -> Array:
        return np.ascontiguousarray(self._joined(indices))  # sums round by the layout

    def _joined(self, rows: Any) -> HostArray:
        return np.array([column[rows] for column in self._columns], self._dtype).T


def _in_fitted_order(names: list[Any], fitted: Sequence[Any] | None) -> list[Any]:
    """Match columns by name. Labels that are not text may also match by position."""
    if fitted is None:
        return names
    given, wanted = set(names), set(fitted)
    if given == wanted:
        return list(fitted)
    if not all(isinstance(name, str) for name in given | wanted):
        return names
    differences = {
        "missing": [name for name in fitted if name not in given],
        "not seen in fit": [name for name in names if name not in wanted],
    }
    faults = (f"{how}: {listed(some)}" for how, some in differences.items() if some)
    raise ValueError(f"X does not have the fitted columns ({'; '.join(faults)}).")


def _as_numbers(column: nw.Series[Any]) -> HostArray:
    kind = column.dtype
    if kind.is_numeric() or kind == nw.Boolean:
        values = column.to_numpy()
        # Decimals, and booleans with gaps, come as objects.
        return column.cast(nw.Float64).to_numpy() if values.dtype.kind == "O" else values
    if kind == nw.Object:
        try:
            return column.to_numpy().astype(np.float64)
        except (TypeError, ValueError):
            pass
    raise ValueError(
        f"Column {column.name!r} holds values of type {kind}, but a detector needs numbers. "
        + RAW_TABLE_ADVICE
    )
