"""Split a frame or a labelled series into its channels and its times."""

import contextlib
import datetime
from typing import Any

import narwhals as nw
import numpy as np

from xpod.data.frames import FrameRows
from xpod.timeseries.timeline import Timeline

_NUMERIC_TIME_NAMES = ("time", "timestamp")
_OUT_OF_ORDER = 0.1  # steps against a clock's direction, for each step along it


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
    found = {column.name: _timeline(column) for column in columns if not _is_channel(column)}
    if len(found) > 1:
        names = ", ".join(map(repr, found))
        raise ValueError(f"X has more than one time column ({names}). Keep one of them.")
    if not found and len(columns) > 1:
        clocks = [column for column in columns if _is_clock(column)][:1]
        found = {clock.name: Timeline(clock.to_numpy().copy(), None) for clock in clocks}
    if not found:
        return data.to_native(), _from_index(data)
    ((name, timeline),) = found.items()
    return data.drop([name]).to_native(), timeline


def _is_channel(column: nw.Series[Any]) -> bool:
    if column.dtype == nw.Object:
        return not any(isinstance(value, datetime.date) for value in column.drop_nulls()[:1])
    return not (column.dtype.is_temporal() or column.dtype == nw.String)


def _is_clock(column: nw.Series[Any]) -> bool:
    """Whether numbers count time, such as seconds since the epoch, and measure nothing."""
    if str(column.name).lower() not in _NUMERIC_TIME_NAMES or not column.dtype.is_numeric():
        return False
    values = column.to_numpy()
    if values.dtype.kind not in "fiu":
        return False
    # "time" may also be how long something took, which moves both ways.
    moves = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
    is_clock = str(column.name).lower() == "timestamp" or min(moves) <= _OUT_OF_ORDER * max(moves)
    if is_clock:
        _check_whole(column)
    return bool(is_clock)


def _from_index(data: Any) -> Timeline | None:
    index = nw.maybe_get_index(data)
    if index is None or index.nlevels > 1:
        return None
    if hasattr(index, "to_timestamp"):  # periods
        index = index.to_timestamp()
    labels = nw.from_native(index.to_series(name="index"), series_only=True)
    if labels.dtype == nw.String:
        with contextlib.suppress(ValueError):  # then they are only names
            return _timeline(labels)
        return None
    return None if _is_channel(labels) else _timeline(labels)


def _timeline(column: nw.Series[Any]) -> Timeline:
    if column.dtype in (nw.String, nw.Object):
        return _from_objects(column)
    _check_whole(column)
    if column.dtype == nw.Time:
        raise ValueError(f"Column {column.name!r} holds times of day. Give them a date.")
    zone = getattr(column.dtype, "time_zone", None)
    if zone is not None:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    times = column.to_numpy()
    return Timeline(times.astype("M8[D]" if column.dtype == nw.Date else times.dtype), zone)


def _from_objects(column: nw.Series[Any]) -> Timeline:
    """Read Python's dates, or ISO 8601 text. In other text a day could be taken for a month."""
    values = column.drop_nulls().to_list()
    try:
        times = [datetime.datetime.fromisoformat(str(value)) for value in values]
    except ValueError as error:
        raise ValueError(
            f"Column {column.name!r} holds text that is not ISO 8601 times ({error}). A series "
            "takes numeric channels and at most one time column: convert this one or drop it."
        ) from None
    _check_whole(column)
    zones = {time.tzinfo for time in times} or {None}
    if zones == {None}:
        are_days = all(type(value) is datetime.date for value in values)
        return Timeline(np.array(times, "M8[D]" if are_days else "M8[us]"), None)
    if None in zones:
        raise ValueError(f"Column {column.name!r} mixes times with and without a UTC offset.")
    instants = [time.astimezone(datetime.UTC).replace(tzinfo=None) for time in times]
    return Timeline(np.array(instants, "M8[us]"), str(*zones) if len(zones) == 1 else "UTC")


def _check_whole(column: nw.Series[Any]) -> None:
    if column.null_count():
        row = int(np.argmax(column.is_null().to_numpy()))
        raise ValueError(f"The time is missing at row {row}, in {column.name!r}.")
