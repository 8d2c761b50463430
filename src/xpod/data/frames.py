"""Frames of any library, dicts and lists of dicts, as named columns."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import backend_for
from xpod.data import column as columns
from xpod.data.column import NUMERIC, Column
from xpod.data.names import match_columns
from xpod.data.rows import RAW_TABLE_ADVICE, DeviceRows, Rows

_FEW_ROWS = 256


class Frame:
    """The columns of a frame, each converted when it is first needed.

    Attributes
    ----------
    index : pandas index or None
    index_names : list
        The columns that hold the index of a pandas frame which was saved.
    """

    def __init__(self, names: list[Any], parts: list[Any], wrap: Callable[[Any], Column]) -> None:
        if len(set(names)) < len(names):
            raise ValueError(f"X has more than one column {Counter(names).most_common(1)[0][0]!r}.")
        if len(set(map(len, parts))) > 1:
            raise ValueError("The columns of X must have one length.")
        self.names, self.n_rows = names, len(parts[0]) if parts else 0
        self._parts, self._wrap = parts, wrap
        self._columns: dict[int, Column] = {}
        self.index: Any = None
        self.index_names: list[Any] = []

    def column(self, position: int) -> Column:
        if position not in self._columns:
            self._columns[position] = self._wrap(self._parts[position])
        return self._columns[position]


def _is_a(X: Any, module: str, *classes: str) -> bool:
    """Test for a library's classes without importing it."""
    library = sys.modules.get(module)
    return library is not None and isinstance(X, tuple(getattr(library, name) for name in classes))


def as_frame(X: Any) -> Frame | None:
    """Return the columns of X, or None if it is no frame."""
    if _is_a(X, "pandas", "DataFrame"):
        frame = Frame(X.columns.tolist(), [part for _, part in X.items()], columns.from_pandas)
        frame.index = X.index
        return frame
    if _is_a(X, "polars", "DataFrame"):
        return Frame(X.columns, X.get_columns(), columns.from_polars)
    if _is_a(X, "pyarrow", "Table", "RecordBatch"):
        frame = Frame(X.column_names, X.columns, columns.from_arrow)
        frame.index_names = pandas_index_names((X.schema.metadata or {}).get(b"pandas"))
        return frame
    if isinstance(X, Mapping) and not hasattr(X, "shape"):  # SciPy has a matrix that is a dict
        is_row = not all(map(_is_vector, X.values()))
        return Frame(list(X), [[part] if is_row else part for part in X.values()], as_column)
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = list({name: None for row in X for name in row})
        return Frame(names, [[row.get(name) for row in X] for name in names], as_column)
    if isinstance(X, np.ndarray | list) or not hasattr(type(X), "columns"):
        return None
    import narwhals as nw

    other = nw.from_native(X, pass_through=True)
    if isinstance(other, nw.LazyFrame):
        return as_frame(other.collect().to_native())
    return as_frame(other.to_arrow()) if isinstance(other, nw.DataFrame) else None


def series_as_frame(X: Any) -> Frame | None:
    """Return a series of a frame library as a frame of one column, named 0."""
    X = X.to_arrow() if _is_a(X, "cudf", "Series") else X
    is_series = _is_a(X, "pandas", "Series") or _is_a(X, "polars", "Series")
    if not (is_series or _is_a(X, "pyarrow", "Array", "ChunkedArray")):
        return None
    frame = Frame([0], [X], as_column)
    frame.index = pandas_index(X)
    return frame


def pandas_index(X: Any) -> Any:
    """Return the index of a pandas frame or series, and None for anything else."""
    return X.index if _is_a(X, "pandas", "DataFrame", "Series") else None


def _is_vector(part: Any) -> bool:
    is_single = isinstance(part, str | bytes | Mapping) or getattr(part, "ndim", 1) == 0
    return hasattr(part, "__len__") and not is_single


def as_column(part: Any) -> Column:
    """Wrap a vector of any library, or a list."""
    if isinstance(part, list):
        return columns.from_objects(part)
    if _is_a(part, "pandas", "Series", "Index"):
        return columns.from_pandas(part)
    if _is_a(part, "polars", "Series"):
        return columns.from_polars(part)
    if _is_a(part, "pyarrow", "Array", "ChunkedArray"):
        return columns.from_arrow(part)
    if isinstance(part, tuple | range):
        return columns.from_objects(list(part))
    array = backend_for(part).to_host(part)
    is_plain = array.ndim == 1 and array.dtype.kind in "iufbmM"
    return Column(array) if is_plain else columns.from_objects(array.tolist())


def pandas_index_names(metadata: str | bytes | None) -> list[Any]:
    """Return the index columns that pandas has noted in an Arrow table or a Parquet file."""
    noted = json.loads(metadata).get("index_columns", []) if metadata else []
    return [name for name in noted if isinstance(name, str)]


def frame_rows(X: Any, fitted_names: Sequence[Any] | None) -> Rows | None:
    """Return a numeric frame with its columns in the fitted order, or None if X is no frame."""
    frame = None if is_numeric_on_gpu(X) else as_frame(X)
    if frame is None and not is_numeric_on_gpu(X):
        return None
    names = list(X.columns) if frame is None else frame.names
    places = None if fitted_names is None else match_columns(fitted_names, names)
    rows: Rows
    if frame is None:
        # Cast first: cuDF fills the gaps in each column's own type, and integers hold no NaN.
        dtype = np.float32 if all(each == np.float32 for each in X.dtypes) else np.float64
        chosen = X if places is None else X[[names[j] for j in places]]
        array = chosen.astype(dtype).to_cupy(dtype=dtype, na_value=np.nan)
        rows = DeviceRows(array, backend_for(array))
    else:
        rows = FrameRows(frame, places or range(len(names)))
    rows.column_names = names if places is None else list(fitted_names or ())
    return rows


def few_float_rows(X: Any) -> Rows | None:
    """Return a short pandas frame of floats as a matrix, since its columns are slow to take out."""
    is_short = _is_a(X, "pandas", "DataFrame") and len(X) <= _FEW_ROWS and X.columns.is_unique
    if not (is_short and set(X.dtypes.tolist()) == {np.dtype(float)}):
        return None
    rows = Rows(X.to_numpy())
    rows.column_names = X.columns.tolist()
    return rows


def is_numeric_on_gpu(X: Any) -> bool:
    """Return whether X is a cuDF frame of numbers and booleans."""
    if not _is_a(X, "cudf", "DataFrame"):
        return False
    return all(getattr(dtype, "kind", "O") in "iufb" for dtype in X.dtypes)


class FrameRows(Rows):
    """Rows of a numeric frame, kept as its columns and joined a block at a time."""

    def __init__(self, frame: Frame, places: Sequence[int]) -> None:
        for place in places:
            if (kind := frame.column(place).kind) not in NUMERIC:
                raise ValueError(
                    f"Column {frame.names[place]!r} holds values of type {kind}, but a detector "
                    f"needs numbers. {RAW_TABLE_ADVICE}"
                )
        self._columns = [frame.column(place).values for place in places]
        is_narrow = all(column.dtype == np.float32 for column in self._columns)
        self._dtype = np.float32 if is_narrow else np.float64
        self.shape = frame.n_rows, len(places)

    @property
    def is_float32(self) -> bool:
        return self._dtype is np.float32

    def block(self, start: int, stop: int) -> HostArray:
        return self._joined(slice(start, stop))

    def gather(self, indices: Array) -> Array:
        return np.ascontiguousarray(self._joined(indices))  # sums round by the layout

    def _joined(self, rows: Any) -> HostArray:
        return np.array([column[rows] for column in self._columns], self._dtype).T
