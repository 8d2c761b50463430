"""Read a column as numbers, moments or labels, whichever type it arrives in.

One column changes type between files and libraries: integers become floats beside a gap, and
dates become text. Each reader therefore gives one result for every spelling of a value.
"""

import datetime
import math
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from xpod._typing import HostArray
from xpod.messages import GAPS

# A column of a frame, or one of a numeric matrix.
Column: TypeAlias = nw.Series[Any] | HostArray

_TRUTHS = {"true": "1", "false": "0"}
_WHOLE = re.compile(r"(-?\d+)\.0+")
_FEW_ROWS = 1024  # are looked up in Python sooner than a frame library gets going
_PLAIN = (float, int, str, bool, type(None))
_FIXED_OFFSET = re.compile(r"([+-]\d\d):(\d\d)$")
_EPOCH = datetime.datetime(1970, 1, 1)
_SECOND = np.timedelta64(1, "s")


def is_missing_word(text: str) -> bool:
    """Return whether text stands for no value in a column of numbers or dates."""
    return text.strip().lower() in GAPS


def parse_number(text: str) -> float:
    """Return the number that text spells, or NaN."""
    try:
        return math.nan if "_" in text else float(_TRUTHS.get(text.strip().lower(), text))
    except ValueError:
        return math.nan


def parse_moment(text: str) -> float:
    """Return the wall-clock seconds since 1970 of an ISO 8601 date or time of day, or NaN."""
    text = text.strip()
    if text[2:3] == ":":
        text = f"1970-01-01 {text}"
    try:
        moment = datetime.datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return math.nan
    return (moment.replace(tzinfo=None) - _EPOCH).total_seconds()


def label_of(text: str) -> str:
    """Return one spelling of a category: 7 and 7.0 are the same, and so are True and true."""
    text = text.strip()
    if text.lower() in ("true", "false", "nan"):
        return text.lower().replace("nan", "")
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def distinct_texts(column: Column) -> tuple[list[str], HostArray]:
    """Return the distinct values as text, with "" for none, and each row's place among them."""
    if isinstance(column, np.ndarray):
        values, places = np.unique(column, return_inverse=True)
        return list(map(str, values.tolist())), places
    # Some libraries spell out a gap when they cast it, so gaps are found first.
    gaps = column.is_null().to_numpy()
    if gaps.all():
        return [""], np.zeros(len(gaps), np.intp)
    text = column if column.dtype == nw.String else column.cast(nw.String)
    if len(gaps) <= _FEW_ROWS:
        seen = {"": 0}
        pairs = zip(text.to_list(), gaps.tolist(), strict=True)
        found = [0 if gap else seen.setdefault(value, len(seen)) for value, gap in pairs]
        return list(seen), np.array(found)
    distinct = text.unique().drop_nulls().to_list()
    codes = list(range(1, len(distinct) + 1))
    places = text.replace_strict(distinct, codes, default=0, return_dtype=nw.Int32).to_numpy()
    return ["", *distinct], np.where(gaps, 0, places)


def map_texts(function: Callable[[str], Any], column: Column) -> HostArray:
    """Apply a function of text to each row, calling it once for each distinct value."""
    distinct, places = distinct_texts(column)
    return np.array(list(map(function, distinct)))[places]


def holds_numbers(column: Column) -> bool:
    """Return whether the column's own type is a number, a truth value or a duration."""
    return (
        isinstance(column, np.ndarray)
        or column.dtype.is_numeric()
        or column.dtype in (nw.Boolean, nw.Duration)
    )


def holds_text(column: Column) -> bool:
    """Return whether the column's values have to be parsed."""
    return not (holds_numbers(column) or column.dtype in (nw.Datetime, nw.Date))


def numbers(column: Column) -> HostArray:
    """Return float64 values, durations in seconds, and NaN for what is no number."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64, copy=False)
    if not holds_numbers(column):
        _refuse_if(column.dtype in (nw.Datetime, nw.Date), column, "numbers")
        return map_texts(parse_number, column)
    # Not for all types: Arrow refuses to round a large integer in a cast.
    if column.dtype in (nw.Boolean, nw.Decimal, nw.Int128, nw.UInt128):
        column = column.cast(nw.Float64)
    values = column.to_numpy()
    return values / _SECOND if values.dtype.kind == "m" else values.astype(np.float64, copy=False)


def moments(column: Column, time_zone: str | None) -> HostArray:
    """Return wall-clock seconds since 1970, in `time_zone` if both have one, or NaN."""
    if holds_numbers(column):  # as a column of nothing but gaps often does
        values = numbers(column)
        _refuse_if(not np.isnan(values).all(), column, "dates")
        return values
    assert not isinstance(column, np.ndarray)
    if column.dtype not in (nw.Datetime, nw.Date):
        return map_texts(parse_moment, column)
    own_zone, offset = time_zone_of(column), 0.0
    if own_zone and time_zone and own_zone != time_zone:
        if fixed := _FIXED_OFFSET.search(time_zone):  # each library has its own name for these
            time_zone, offset = "UTC", (int(fixed[1]) * 60 + int(fixed[1][0] + fixed[2])) * 60
        column = column.dt.convert_time_zone(time_zone)
    if own_zone:
        column = column.dt.replace_time_zone(None)
    elif column.dtype == nw.Date:
        column = column.cast(nw.Datetime("ms"))
    since = column.to_numpy().astype("M8[ms]") - np.datetime64(0, "ms")
    return since / _SECOND + offset  # type: ignore[no-any-return]


def time_zone_of(column: Column) -> str | None:
    """Return the name of the column's time zone, if it has one."""
    return getattr(column.dtype, "time_zone", None)


def _refuse_if(is_wrong: bool, column: Column, wanted: str) -> None:
    if is_wrong:
        name = "A column" if isinstance(column, np.ndarray) else f"Column {column.name!r}"
        raise ValueError(f"{name} held {wanted} in training, but now has type {column.dtype}.")


def plain_values(column: Column) -> list[Any]:
    """Return the values as JSON takes them: None for a gap, and dates as ISO 8601 text."""
    if isinstance(column, np.ndarray):
        return [None if value != value else value for value in column.tolist()]
    values = column.to_list()
    for row in np.flatnonzero(column.is_null().to_numpy()).tolist():
        values[row] = None
    return [v if type(v) in _PLAIN and v == v else _plain(v) for v in values]


def _plain(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, _PLAIN):
        return value if value == value else None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return str(datetime.timedelta(seconds=value.total_seconds()))
    return float(value) if hasattr(value, "as_integer_ratio") else str(value)
