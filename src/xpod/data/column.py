"""One column of any frame library, as NumPy arrays or as distinct texts.

Polars loses its thread pool in a forked process, where every call that needs the pool hangs.
That includes all expressions, the `str` and `dt` methods, and picking rows of a frame. So this
module only casts, slices and gathers single series. Each library is called directly, because a
layer between would take longer than all the other work on one row.
"""

import contextlib
import copy
import datetime
import decimal
import numbers
import sys
import zoneinfo
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from xpod._typing import HostArray

Selection: TypeAlias = slice | HostArray

NUMERIC = ("integer", "float", "boolean")
_KINDS = {"i": "integer", "u": "integer", "f": "float", "b": "boolean", "m": "duration"}
_FEW_ROWS = 256  # Python groups these faster than a frame library starts
_PROBED_ROWS = 4096
_EXACT = 2**53  # a float holds every integer below this


class Column:
    """Values in a NumPy vector.

    Attributes
    ----------
    kind : str
        "integer", "float", "boolean", "duration", "date", "datetime", "text" or "categorical".
        Any other word names a type that xpod cannot read.
    values : array
        Numbers, with NaN for a gap, or NumPy's times, in UTC if there is a `zone`.
    zone : tzinfo or None
    """

    def __init__(self, values: Any, kind: str = "", zone: datetime.tzinfo | None = None) -> None:
        self.values, self.zone = values, zone
        self.kind = kind or _KINDS.get(values.dtype.kind) or str(values.dtype)
        if self.kind.startswith("datetime64"):
            self.kind = "date" if self.kind.endswith("[D]") else "datetime"

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_text(self) -> bool:
        return self.kind in ("text", "categorical")

    def take(self, rows: Selection) -> Self:
        part = copy.copy(self)
        part.values = self._picked(rows)
        vars(part).pop("distinct", None)
        return part

    def _picked(self, rows: Selection) -> Any:
        return self.values[rows]

    def probe(self, most: int) -> Self:
        """Return up to `most` rows from all over the column, at uneven steps to avoid a cycle."""
        if len(self) <= most:
            return self
        return self.take(np.sort(np.arange(most) * 0.6180339887 % 1 * len(self)).astype(np.intp))

    def cells(self) -> list[Any]:
        """Return the values as JSON takes them: None for a gap, and times as text."""
        values = self.values
        if self.kind in ("datetime", "duration"):
            values = values.astype(f"{values.dtype.kind}8[us]")
        cells = values.tolist()
        if self.zone is not None:
            cells = [t and t.replace(tzinfo=datetime.UTC).astimezone(self.zone) for t in cells]
        cells = list(map(plain, cells))
        convert = {"integer": int, "boolean": bool}.get(self.kind)
        return [None if cell is None else convert(cell) for cell in cells] if convert else cells

    def texts(self) -> list[str]:
        """Return each row as text, with "" for a gap."""
        return ["" if cell is None else str(cell) for cell in self.cells()]

    @cached_property
    def distinct(self) -> tuple[list[str], HostArray]:
        """The distinct texts, and each row's place among them.

        Where hardly any row repeats, grouping is skipped, so a text may be listed twice.
        """
        if self.kind in ("integer", "float"):
            values, places = np.unique(self.values, return_inverse=True)
            return values.astype(str).tolist(), places
        if len(self) > _FEW_ROWS and len(set(self.probe(_PROBED_ROWS).texts())) > _PROBED_ROWS - 9:
            return self.texts(), np.arange(len(self))
        return self._grouped() if len(self) > _FEW_ROWS else Column._grouped(self)

    def _grouped(self) -> tuple[list[str], HostArray]:
        seen: dict[str, int] = {}
        places = [seen.setdefault(text, len(seen)) for text in self.texts()]
        return list(seen), np.array(places, np.intp)

    def plain_numbers(self) -> HostArray | None:
        """Return text such as -1.5e3 as floats and the rest as NaN, if the library is quick."""
        return None


class _PandasText(Column):
    def texts(self) -> list[str]:
        return [text if isinstance(text, str) else "" for text in self.values.tolist()]

    def _grouped(self) -> tuple[list[str], HostArray]:
        places, texts = sys.modules["pandas"].factorize(self.values)
        places += 1
        return ["", *texts.tolist()], places

    def cells(self) -> list[Any]:
        return [text if isinstance(text, str) else None for text in self.values.tolist()]


class _PolarsText(Column):
    def cells(self) -> list[Any]:
        return self.values.to_list()  # type: ignore[no-any-return]

    def texts(self) -> list[str]:
        return [text or "" for text in self.cells()]

    def _grouped(self) -> tuple[list[str], HostArray]:
        texts = self.values.unique().drop_nulls()
        places = self.values.cast(sys.modules["polars"].Enum(texts)).to_physical().to_numpy()
        if self.values.null_count():
            places = np.where(np.isnan(places), len(texts), places)
        return [*texts.to_list(), ""], places.astype(np.intp)

    def plain_numbers(self) -> HostArray | None:
        return self.values.cast(float, strict=False).to_numpy(writable=True)  # type: ignore[no-any-return]


class _ArrowText(_PolarsText):
    def _picked(self, rows: Selection) -> Any:
        return self.values[rows] if isinstance(rows, slice) else self.values.take(rows)

    def cells(self) -> list[Any]:
        return self.values.to_pylist()  # type: ignore[no-any-return]

    def _grouped(self) -> tuple[list[str], HostArray]:
        coded = self.values.dictionary_encode(null_encoding="encode").combine_chunks()
        return [text or "" for text in coded.dictionary.to_pylist()], _from_arrow(coded.indices)

    def plain_numbers(self) -> None:
        return None


def from_pandas(series: Any) -> Column:
    """Wrap a pandas series or index."""
    pd, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return Column(series.to_numpy())
    if isinstance(dtype, pd.ArrowDtype):
        return from_arrow(sys.modules["pyarrow"].array(series.array))
    if isinstance(dtype, pd.CategoricalDtype):
        texts = np.array([*map(str, dtype.categories), None], object)
        return _PandasText(texts[series.array.codes], "categorical")
    if isinstance(dtype, pd.PeriodDtype):
        return Column(series.array.to_timestamp().to_numpy())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Column(series.to_numpy(dtype.base), zone=dtype.tz)
    if dtype.kind in "iufb":  # with a mask for the gaps, or sparse
        values = series.to_numpy(float, na_value=np.nan) if series.hasnans else series.to_numpy()
        return _numbers(values, _KINDS[dtype.kind], series)
    if pd.api.types.infer_dtype(series) == "string":
        return _PandasText(series.values, "text")
    return from_objects(series.tolist())


def from_polars(series: Any) -> Column:
    """Wrap a Polars series."""
    pl, dtype = sys.modules["polars"], series.dtype
    if dtype == pl.String:
        return _PolarsText(series, "text")
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return _PolarsText(series.cast(pl.String), "categorical")
    if isinstance(dtype, pl.Date | pl.Datetime | pl.Duration):
        return Column(series.to_numpy(), zone=zone_named(getattr(dtype, "time_zone", None)))
    if not (dtype.is_numeric() or dtype == pl.Boolean):
        return from_objects(series.to_list())
    kind = "boolean" if dtype == pl.Boolean else "integer" if dtype.is_integer() else "float"
    is_odd = isinstance(dtype, pl.Boolean | pl.Decimal | pl.Int128 | pl.UInt128)
    is_odd |= kind == "integer" and series.null_count() > 0
    return _numbers((series.cast(float) if is_odd else series).to_numpy(), kind, series)


def from_arrow(array: Any) -> Column:
    """Wrap an Arrow array."""
    pa = sys.modules["pyarrow"]
    types, kind = pa.types, array.type
    array = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return _ArrowText(array.cast(pa.large_string()), "text")  # views cannot be gathered
    if types.is_dictionary(kind):
        texts = [
            part.dictionary.cast(pa.large_string()).take(part.indices) for part in array.chunks
        ]
        return _ArrowText(pa.chunked_array(texts, pa.large_string()), "categorical")
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind):
        return Column(_from_arrow(array), zone=zone_named(getattr(kind, "tz", None)))
    if types.is_integer(kind) or types.is_floating(kind):
        return _numbers(
            _from_arrow(array), "float" if types.is_floating(kind) else "integer", array
        )
    if types.is_boolean(kind) or types.is_decimal(kind):
        values = _from_arrow(array.cast(pa.float64()))
        return Column(values, "boolean" if types.is_boolean(kind) else "float")
    return from_objects(array.to_pylist())


def _from_arrow(array: Any) -> HostArray:
    return array.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _numbers(values: HostArray, kind: str, native: Any) -> Column:
    """Return numbers. Long integers that became floats beside a gap keep their digits as text."""
    if kind == "integer" and values.dtype.kind == "f" and (np.abs(values) >= _EXACT).any():
        cells = native.to_pylist() if hasattr(native, "to_pylist") else native.to_list()
        return Column(np.array(cells, object), "text")
    return Column(values, kind)


def from_objects(cells: list[Any]) -> Column:
    """Wrap Python's own values. A mixture of types is text."""
    cells = [None if _is_gap(cell) else cell for cell in cells]
    types = set(map(type, cells)) - {type(None)}

    def are(*kinds: Any) -> bool:
        return all(issubclass(each, kinds) for each in types)

    if types and are(datetime.timedelta, np.timedelta64):
        return Column(np.array(cells, "m8[us]"))
    if types and are(bool, np.bool_):
        return Column(np.array(cells, float), "boolean")
    if types and are(numbers.Integral):
        if all(-_EXACT < cell < _EXACT for cell in cells if cell is not None):
            return Column(np.array(cells, float), "integer")
    elif are(numbers.Real, decimal.Decimal):
        return Column(np.array(cells, np.float32 if types == {np.float32} else float))
    elif are(datetime.date, np.datetime64):
        zones = {getattr(cell, "tzinfo", None) for cell in cells if cell is not None}
        if len(zones) == 1:
            if (zone := zones.pop()) is not None:
                cells = [t and t.astimezone(datetime.UTC).replace(tzinfo=None) for t in cells]
            unit = "D" if types == {datetime.date} else "us"
            return Column(np.array(cells, f"M8[{unit}]"), zone=zone)
    unread = (bytes, complex, list, tuple, dict, set, np.ndarray)
    kind = min(each.__name__ for each in types) if are(*unread) else "text"
    return Column(np.fromiter(cells, object, len(cells)), kind)


def _is_gap(cell: Any) -> bool:
    if isinstance(cell, float | np.generic):
        return bool(cell != cell)
    return type(cell).__name__ in ("NAType", "NaTType")


def plain(value: Any) -> Any:
    """Return a value as JSON takes it."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if value is None or _is_gap(value):
        return None
    if isinstance(value, float | int | str):
        return value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return list(map(plain, value)) if isinstance(value, tuple) else str(value)


def zone_named(name: str | None) -> datetime.tzinfo | None:
    """Return the zone of a name such as Europe/Paris or +02:00, or None if there is none."""
    if name not in (None, "UTC"):
        with contextlib.suppress(LookupError, OSError, ValueError):
            return zoneinfo.ZoneInfo(name)
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(name.removeprefix("UTC"), "%z").tzinfo
    return datetime.UTC if name == "UTC" else None
