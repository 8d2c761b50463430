"""A raw table, be it a frame or a matrix, read by columns and cut by rows."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.sampling import draw_samples, generator
from xpod.auto.cells import Column
from xpod.backends import HOST, Backend, is_dask
from xpod.config import get_config
from xpod.data.inputs import as_rows
from xpod.data.rows import Rows
from xpod.engine.checks import check_model_size, check_not_empty
from xpod.messages import listed

_BLOCK_ROWS = range(256, 2**17)
_SAMPLE_VALUES = 2**23
_FEWEST_SAMPLED = 4096


class Table:
    """Rows of a frame that Narwhals reads.

    Attributes
    ----------
    names : list
        The column names, or their positions where there are none.
    home : Backend
        Where results for these rows belong.
    """

    home: Backend = HOST
    has_names = True

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self._frame = frame
        self.names: list[Any] = frame.columns
        self.n_rows = len(frame)

    def column(self, position: int) -> Column:
        return self._frame.get_column(self.names[position])

    def slice(self, start: int, stop: int) -> "Table":
        return Table(self._frame[start:stop])

    def take(self, positions: HostArray) -> "Table":
        return Table(self._frame[positions]) if len(positions) else self.slice(0, 0)

    def blocks(self, width: int) -> Iterator[tuple[int, "Table"]]:
        """Yield each first row and block, sized for `width` values a row. There is at least one."""
        size = get_config().working_bytes // (32 * max(width, 1))
        size = min(max(size, _BLOCK_ROWS.start), _BLOCK_ROWS.stop)
        if self.n_rows <= size:
            yield 0, self
            return
        for start in range(0, self.n_rows, size):
            yield start, self.slice(start, min(start + size, self.n_rows))

    def sample(self, most: int, width: int = 1) -> tuple[HostArray, "Table"]:
        """Return the positions of a sample that depends on the shape alone, and its rows."""
        check_not_empty((self.n_rows, len(self.names)))
        width = max(width, len(self.names))
        size = min(self.n_rows, most, max(_FEWEST_SAMPLED, _SAMPLE_VALUES // width))
        check_model_size(size * width, "sample_rows or the number of columns")
        positions = draw_samples(generator(0), self.n_rows, size, 1)[0]
        return positions, self if size == self.n_rows else self.take(positions)

    def locate(self, wanted: Sequence[Any], fitted: Sequence[Any]) -> list[int]:
        """Return where the `wanted` columns are, of those that a fit saw.

        Columns match by name, or by position if either side has no names that are text.
        """
        names = self.names
        by_name = (_has_text(names) and _has_text(fitted)) or set(names) == set(fitted)
        if not (self.has_names and by_name):
            if len(names) != len(fitted):
                raise ValueError(
                    f"X has {len(names)} features, but AnomalyDetector is expecting "
                    f"{len(fitted)} features as input."
                )
            names = list(fitted)
        places = {name: position for position, name in enumerate(names)}
        if missing := [name for name in wanted if name not in places]:
            raise ValueError(f"X does not have the fitted columns (missing: {listed(missing)}).")
        return [places[name] for name in wanted]


class Matrix(Table):
    """Rows of numbers: an array of any library, a sparse matrix or a numeric frame."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.home = rows, rows.home
        self.n_rows, width = rows.shape
        self.names = rows.column_names or list(range(width))
        self.has_names = rows.column_names is not None

    @cached_property
    def _columns(self) -> HostArray:
        return self.rows.block(0, self.n_rows).T

    def column(self, position: int) -> Column:
        return self._columns[position]  # type: ignore[no-any-return]

    def slice(self, start: int, stop: int) -> Table:
        if self.rows.array is None:
            part = Rows(self.rows.block(start, stop))
        else:
            part = as_rows(self.rows.array[start:stop, ...])
        part.first_row, part.column_names = self.rows.first_row + start, self.rows.column_names
        return Matrix(part)

    def take(self, positions: HostArray) -> Table:
        part = Rows(self.rows.gather(positions))
        part.column_names = self.rows.column_names
        return Matrix(part)


def _wrapped(X: Any) -> Any:
    """Return a frame as an eager one of Narwhals, and any other table computed."""
    is_records = isinstance(X, list) and X and isinstance(X[0], dict)
    if is_records or type(X) is dict or isinstance(X, str | os.PathLike | None):
        what = "list of dicts" if is_records else type(X).__name__
        raise TypeError(f"X must be a data frame or a matrix, not a {what}. Make a frame of it.")
    if (pa := nw.dependencies.get_pyarrow()) and isinstance(X, pa.RecordBatch):
        X = pa.Table.from_batches([X])
    X = X.compute() if is_dask(X) else X
    frame = X if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def collected(X: Any) -> Any:
    """Return a lazy table computed, and anything else as it is."""
    return nw.to_native(_wrapped(X), pass_through=True)


def as_table(X: Any) -> Table:
    """Wrap a frame, an array, a sparse matrix or nested lists."""
    X = _wrapped(X)
    return Table(_without_views(X)) if isinstance(X, nw.DataFrame) else Matrix(as_rows(X))


def _without_views(frame: nw.DataFrame[Any]) -> nw.DataFrame[Any]:
    """Convert Arrow's string and binary views, in which it can neither search nor pick rows."""
    if not frame.implementation.is_pyarrow():
        return frame
    pa, table = nw.get_native_namespace(frame), frame.to_native()
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    schema = pa.schema(
        [field.with_type(plain.get(field.type, field.type)) for field in table.schema]
    )
    return frame if schema == table.schema else nw.from_native(table.cast(schema), eager_only=True)


def _has_text(names: Sequence[Any]) -> bool:
    return any(isinstance(name, str) for name in names)
