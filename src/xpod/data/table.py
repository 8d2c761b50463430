"""A raw table, be it a frame or a matrix, read by columns and cut by rows."""

import copy
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from xpod._typing import HostArray
from xpod.backends import HOST, Backend, is_dask
from xpod.config import get_config
from xpod.data.column import Column, Selection, plain
from xpod.data.frames import Frame, as_frame, few_float_rows, is_numeric_on_gpu, pandas_index
from xpod.data.inputs import as_rows
from xpod.data.rows import Rows

_BLOCK_ROWS = range(256, 2**17)
_SAMPLE_VALUES = 2**23
_FEWEST_SAMPLED = 4096


class Conventions(NamedTuple):
    """What the user or a file says about how the cells are written."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    separator: str | None = None


class Table:
    """Some or all rows of a frame. Cutting it copies nothing until a column is read.

    Attributes
    ----------
    names : list
        The column names, or their positions where there are none.
    home : Backend
        Where results for these rows belong.
    title : str
        What messages call the table.
    is_file : bool
        A command reads it, so a cell that cannot be read is an error and not a gap.
    known : dict
        What readers have found out about the whole table. Its parts share this dict.
    """

    home: Backend = HOST
    has_names, title, is_file = True, "X", False
    conventions = Conventions()
    _rows: Selection | None = None  # of the whole table

    def __init__(self, frame: Frame, native: Any = None) -> None:
        self._native = native
        self._frame, self.names, self.n_rows = frame, frame.names, frame.n_rows
        self.index, self.index_names = frame.index, frame.index_names
        self.known: dict[Any, Any] = {}

    def column(self, position: int) -> Column:
        whole = self._frame.column(position)
        return whole if self._rows is None else whole.take(self._rows)

    def written_with(self, decimal: str | None, dates: str | None, missing: Sequence[str]) -> Self:
        """Return the table with more that the user has said about its cells."""
        told, own = self._with(self._rows, self.n_rows), self.conventions
        told.conventions = Conventions(
            decimal or own.decimal, dates or own.dates, (*own.missing, *missing), own.separator
        )
        return told

    def native(self) -> Any:
        """Return these rows in the caller's own library."""
        if self._native is None:
            return np.array([self.column(j).values for j in range(len(self.names))]).T
        import narwhals as nw

        frame = nw.from_native(self._native, eager_only=True)
        return (frame if self._rows is None else frame[self._rows]).to_native()

    def labels(self) -> list[Any] | None:
        """Return each row's label in a pandas index, as JSON takes it."""
        if self.index is None:
            return None
        return list(map(plain, self.index if self._rows is None else self.index[self._rows]))

    def where(self, row: int, name: Any) -> str:
        """Return the place of a cell, for a message."""
        return f"{self.title}, row {self.row_number(row)}, column {name!r}"

    def row_number(self, row: int) -> int:
        """Return where a row stands in the whole table."""
        rows = slice(0, 0) if self._rows is None else self._rows
        return int(rows.start + row if isinstance(rows, slice) else rows[row])

    def whole(self) -> Iterator["Table"]:
        """Yield tables that together hold every row of which these rows are a part."""
        yield self._with(None, self._frame.n_rows)

    def slice(self, start: int, stop: int) -> Self:
        if isinstance(self._rows, np.ndarray):
            return self._with(self._rows[start:stop], stop - start)
        return self._with(slice(self.row_number(start), self.row_number(stop)), stop - start)

    def take(self, positions: HostArray) -> Self:
        is_picked = isinstance(self._rows, np.ndarray)
        rows = self._rows[positions] if is_picked else positions + self.row_number(0)  # type: ignore[index]
        return self._with(np.asarray(rows, np.intp), len(positions))

    def _with(self, rows: Selection | None, n_rows: int) -> Self:
        part = copy.copy(self)
        part._rows, part.n_rows = rows, n_rows
        return part

    def blocks(self, width: int) -> Iterator[tuple[int, Self]]:
        """Yield each first row and block, sized for `width` values a row. There is at least one."""
        size = get_config().working_bytes // (32 * max(width, 1))
        size = min(max(size, _BLOCK_ROWS.start), _BLOCK_ROWS.stop)
        if self.n_rows <= size:
            yield 0, self
            return
        for start in range(0, self.n_rows, size):
            yield start, self.slice(start, min(start + size, self.n_rows))

    def sample(self, most: int, width: int = 1) -> tuple[HostArray, Self]:
        """Return the rising positions of a sample that depends on the shape alone, and its rows."""
        size = min(most, max(_FEWEST_SAMPLED, _SAMPLE_VALUES // max(width, len(self.names))))
        if size >= self.n_rows:
            return np.arange(self.n_rows), self
        drawn = np.random.default_rng(0).choice(self.n_rows, size, replace=False, shuffle=False)
        drawn.sort()
        return drawn, self.take(drawn)


class Matrix(Table):
    """Rows of numbers: an array of any library, a sparse matrix or a numeric frame."""

    def __init__(self, rows: Rows, frame: Any = None) -> None:
        """`frame` is what the rows were made from. It may give an index, and types."""
        self._whole, self.home, self._native = rows, rows.home, frame
        is_typed = is_numeric_on_gpu(frame) and rows.column_names == list(frame.columns)
        self._types = list(frame.dtypes) if is_typed else None
        self.n_rows, width = rows.shape
        self.names = rows.column_names or list(range(width))
        self.has_names = rows.column_names is not None
        self.index, self.index_names, self.known = pandas_index(frame), [], {}

    @cached_property
    def rows(self) -> Rows:
        """These rows, on the device that holds the whole table."""
        whole, rows = self._whole, self._rows
        if rows is None:
            return whole
        if not isinstance(rows, slice):
            part = whole.subset(rows)
        else:
            array = whole.array
            part = as_rows(
                whole.block(rows.start, rows.stop) if array is None else array[rows, ...]
            )
            part.first_row = whole.first_row + rows.start
        part.column_names = whole.column_names
        return part

    @cached_property
    def _on_host(self) -> HostArray:
        return self.rows.block(0, self.n_rows)

    def column(self, position: int) -> Column:
        is_boolean = self._types is not None and self._types[position].kind == "b"
        return Column(self._on_host[:, position], "boolean" * is_boolean)

    def whole(self) -> Iterator[Table]:
        yield self._with(None, self._whole.shape[0])

    def _with(self, rows: Selection | None, n_rows: int) -> Self:
        part = super()._with(rows, n_rows)
        for cached in ("rows", "_on_host"):
            vars(part).pop(cached, None)
        return part


def collected(X: Any) -> Any:
    """Return a lazy table computed, and anything else as it is."""
    if isinstance(X, str | os.PathLike | None):
        raise TypeError(f"X must be a data frame, a dict or a matrix, not a {type(X).__name__}.")
    if is_dask(X):
        return X.compute()
    return X.collect() if hasattr(type(X), "collect_schema") and hasattr(X, "collect") else X


def as_table(X: Any) -> Table:
    """Wrap a frame, a dict, a list of dicts, an array, a sparse matrix or nested lists."""
    if isinstance(X, Table):
        return X
    X = collected(X)
    if is_numeric_on_gpu(X):
        return Matrix(as_rows(X), X)
    if (rows := few_float_rows(X)) is not None:
        return Matrix(rows, X)
    frame = as_frame(X)
    return Matrix(as_rows(X)) if frame is None else Table(frame, X)
