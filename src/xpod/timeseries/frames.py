"""Split a frame or a labelled series into its channels and its times."""

from typing import Any

import narwhals as nw
import numpy as np

from xpod.backends.frames import FrameRows
from xpod.timeseries.timeline import Timeline

_NUMERIC_TIME_NAMES = ("time", "timestamp")


def split_times(X: Any) -> tuple[Any, Timeline | None]:
    """Return X without its times, and those. What Narwhals does not read is left as it is."""
    data = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(data, nw.LazyFrame):
        data = data.collect()
    if isinstance(data, nw.Series):
        # As plain numbers, so that it may have another name than the fitted series had.
        values = FrameRows(data.alias("values").to_frame(), None).block(0, len(data))
        return values, _from_index(data)
    if not isinstance(data, nw.DataFrame):
        return X, None
    columns = [data.get_column(name) for name in data.columns]
    found = [column for column in columns if not _is_channel(column)]
    timelines = [_timeline(column) for column in found]
    if len(found) > 1:
        names = ", ".join(repr(column.name) for column in found)
        raise ValueError(f"X has more than one time column ({names}). Keep one of them.")
    if not found and len(columns) > 1:
        found = [column for column in columns if _counts_time(column)][:1]
        timelines = [Timeline(column.to_numpy().copy(), None) for column in found]
    if not found:
        return data.to_native(), _from_index(data)
    return data.drop([found[0].name]).to_native(), timelines[0]


def _is_channel(column: nw.Series[Any]) -> bool:
    return not (column.dtype.is_temporal() or column.dtype == nw.String)


def _counts_time(column: nw.Series[Any]) -> bool:
    """Whether numbers are a clock, such as seconds since the epoch, and no measurement."""
    if str(column.name).lower() not in _NUMERIC_TIME_NAMES or not column.dtype.is_numeric():
        return False
    values = column.to_numpy()
    return values.dtype.kind in "fiu" and bool(np.all(values[1:] >= values[:-1]))


def _from_index(data: Any) -> Timeline | None:
    index = nw.maybe_get_index(data)
    if index is None:
        return None
    if hasattr(index, "to_timestamp"):  # periods
        index = index.to_timestamp()
    if index.dtype.kind not in "mM":
        return None
    return _timeline(nw.from_native(index.to_series(name="index"), series_only=True))


def _timeline(column: nw.Series[Any]) -> Timeline:
    if column.dtype == nw.String:
        column = _parsed(column)
    if column.null_count():
        row = column.is_null().arg_true()[0]
        raise ValueError(f"The time is missing at row {row}, in {column.name!r}.")
    if column.dtype == nw.Time:
        raise ValueError(f"Column {column.name!r} holds times of day. Give them a date.")
    zone = getattr(column.dtype, "time_zone", None)
    if zone is not None:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    times = column.to_numpy()
    return Timeline(times.astype("M8[D]" if column.dtype == nw.Date else times.dtype), zone)


def _parsed(text: nw.Series[Any]) -> nw.Series[Any]:
    """Read ISO 8601. Other forms are refused, since a day can be taken for a month."""
    try:
        if text.drop_nulls().str.contains(r"^\d{4}-\d\d-\d\d").all():
            return text.str.to_datetime()
    except (ValueError, NotImplementedError):
        pass
    raise ValueError(
        f"Column {text.name!r} holds text that is not ISO 8601 timestamps. A series takes "
        "numeric channels and at most one time column: convert this one or drop it."
    )
