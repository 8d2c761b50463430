"""Check what a caller passes as a series, and put its steps in order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.gaps import filled
from xpod.backends import HOST, Backend, backend_for, is_array, is_dask, to_host
from xpod.columns.parser import ColumnParser
from xpod.columns.schema import Schema
from xpod.columns.series import (
    NAMES_THE_SERIES,
    fit_series_schema,
    has_clock_name,
    index_as_time,
    key_columns,
)
from xpod.data.frames import as_frame, series_as_frame
from xpod.data.in_memory import check_layout
from xpod.data.inputs import as_rows
from xpod.data.names import find_columns
from xpod.data.table import Table
from xpod.messages import listed
from xpod.timeseries.groups import Groups, is_mixed, parts_them, read_groups, step_order
from xpod.timeseries.timeline import Timeline, read_timeline


class Series(NamedTuple):
    """One series where the caller holds it, or those of a table, one after another."""

    values: Array  # (steps, channels) floats, in the order of time, with NaN for a gap
    schema: Schema | None  # None for an array
    timeline: Timeline | None
    groups: Groups | None
    order: HostArray | None  # the input row of each step, unless they are the same
    home: Backend

    @property
    def channel_names(self) -> list[Any] | None:
        return channel_names(self.schema)

    def check_channels(self) -> None:
        """Refuse a channel that has no value at all."""
        xp = backend_for(self.values).xp
        if (
            self.values.shape[0]
            and (is_empty := to_host(xp.all(xp.isnan(self.values), axis=0))).any()
        ):
            name = _name(self.schema, int(is_empty.argmax()))
            raise ValueError(f"Every value of channel {name!r} is missing.")

    def without_gaps(self) -> Array:
        """Return the values with each gap interpolated."""
        self.check_channels()
        return filled(self.values)

    def aligned(self, scores: Array) -> Array:
        """Return the steps' scores in the order, float type and library of the input."""
        xp = backend_for(scores).xp
        if xp.any(xp.isnan(scores)):
            raise ValueError("X or the model holds values too large to compute with.")
        dtype = backend_for(self.values).float_of(self.values)
        if backend_for(scores) != self.home:
            xp, scores = np, to_host(scores)
        largest = min(float(np.finfo(dtype).max), float(xp.finfo(scores.dtype).max))
        scores = xp.astype(xp.minimum(scores, largest), getattr(xp, dtype.name), copy=False)
        scores = self.by_row(scores)
        return scores if backend_for(scores) == self.home else self.home.rows_from_host(scores)

    def by_row(self, by_step: Array) -> Array:
        """Return one value for each step in the order of the input."""
        if self.order is None:
            return by_step
        by_row = np.empty_like(by_step)  # only a table has an order, and it is on the host
        by_row[self.order] = by_step
        return by_row


def channel_names(schema: Schema | None) -> list[Any] | None:
    """Return the names of the channels, if they have any."""
    return [field.name for field in schema.fields] if schema and schema.has_names else None


def as_series(X: Any, fitted: Schema | None = None, by: Any = None) -> Series:
    """Read an array of any library, a list, a frame, a dict, a labelled series or a `Table`."""
    if isinstance(X, Series):
        return X
    X = X.compute() if is_dask(X) else X
    if not (isinstance(X, Table) or is_array(X)):
        single = series_as_frame(X)
        if frame := single or as_frame(X):
            X = Table(frame)
            X.has_names = single is None  # it may have another name than the fitted series had
    if isinstance(X, Table):
        return read_table(X, fitted, by=by)
    if by is not None:
        raise ValueError(f"by={by!r} needs a frame with that column, not a {type(X).__name__}.")
    home = backend_for(X)
    if home.is_tracing:
        raise TypeError("A series detector cannot run inside a JAX transformation.")
    values = _as_floats(home.unsharded(home.detach(X)))
    _refuse_infinity(values, None, None)
    return Series(values, None, None, None, None, home)


def read_table(
    table: Table,
    fitted: Schema | None = None,
    *,
    by: Any = None,
    time: Any = None,
    ignore: Mapping[Any, str] | None = None,
    no_times: Sequence[Any] = (),
) -> Series:
    """Read a table as `fit_series_schema` says, with one series for each value of `by`.

    Series that plainly take turns are never read as one. To fit on a file they are parted by
    the column that names them, and otherwise they are an error.
    """
    keys = _key_positions(table, by)
    names = [table.names[position] for position in keys]
    left_out = {**(ignore or {}), **dict.fromkeys(names, NAMES_THE_SERIES)}
    groups = read_groups(table, keys) if keys else None
    schema = fit_series_schema(
        table,
        fitted,
        time=time,
        ignore=left_out,
        no_times=[*no_times, *names],
        series=None if groups is None else groups.numbers,
    )
    values, schema, timeline = _read(table, schema, fitted)

    option = "--by" if table.is_file else "by="
    if groups is None and (found := _naming_columns(table, schema, values, timeline)):
        if table.is_file and fitted is None:
            return read_table(table, by=found, time=time, ignore=ignore, no_times=no_times)
        raise ValueError(
            f"{table.title} holds several series, which {listed(found)} tells apart. Fit "
            f"TimeSeriesDetector with {option} to judge each by itself, or pass one at a time."
        )
    if is_mixed(values, timeline, groups):
        raise ValueError(
            f"{table.title} holds several series with the same times. Name every column that "
            f"tells them apart with {option}, or pass one at a time, or drop the repeated rows."
        )
    order = step_order(timeline, groups)
    return Series(values if order is None else values[order], schema, timeline, groups, order, HOST)


def _key_positions(table: Table, by: Any) -> list[int]:
    wanted = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    found = find_columns(wanted, table.names)
    if absent := [name for name in wanted if name not in found]:
        raise ValueError(
            f"{table.title} has no column {absent[0]!r} to tell its series apart. "
            f"Its columns are {listed(table.names, 20)}."
        )
    return [found[name] for name in wanted]


def _read(
    table: Table, schema: Schema, fitted: Schema | None
) -> tuple[HostArray, Schema, Timeline | None]:
    places = {name: position for position, name in enumerate(table.names)}
    fields = [*schema.fields, *filter(None, [schema.time])]
    is_alike = table.conventions.separator in (None, schema.separator)
    parser = ColumnParser(
        table, fields, places, schema.missing, trusts_fit=is_alike, on_unread="raise"
    )
    channels = [parser.numbers(field) for field in schema.fields]
    dtype = np.float32 if all(each.dtype == np.float32 for each in channels) else np.float64
    values, timeline = np.stack(channels, axis=1, dtype=dtype), None
    schema = replace(schema, fields=list(map(parser.spelt, schema.fields)))
    if clock := (parser, schema.time) if schema.time else index_as_time(table, fitted):
        timeline = read_timeline(*clock)
        schema = replace(schema, time=clock[0].spelt(clock[1]))
    _refuse_infinity(values, schema, table)
    return values, schema, timeline


def _naming_columns(
    table: Table, schema: Schema, values: HostArray, timeline: Timeline | None
) -> list[Any]:
    """Return the column that parts the table into series, or else all text that does together."""
    has_repeats = timeline is not None and len(np.unique(timeline.times)) < 0.9 * len(values)
    texts, codes = key_columns(table, schema, with_numbers=has_repeats)
    if timeline is None and texts:  # a clock that starts again is not known as one yet
        timeline = _restarting_clock(table, schema, texts)
    for names in [*([name] for name in texts + codes), texts, texts + codes[:1]]:
        if names:
            groups = read_groups(table, [table.names.index(name) for name in names])
            if parts_them(values, timeline, groups, is_text=names[-1] in texts):
                return names
    return []


def _restarting_clock(table: Table, schema: Schema, texts: list[Any]) -> Timeline | None:
    """Return the times that the table has if its text names several series."""
    if not any(map(has_clock_name, table.names)):
        return None
    numbers = read_groups(table, [table.names.index(name) for name in texts]).numbers
    parted = fit_series_schema(table, ignore=schema.left_out, series=numbers)
    return _read(table, parted, None)[2] if parted.time else None


def _as_floats(X: Any) -> Array:
    backend = backend_for(X)
    array = np.asanyarray(X) if backend is HOST else X
    if array.ndim not in (1, 2):
        raise ValueError(
            "A series must have the shape (n_steps,) or (n_steps, n_channels), got "
            f"a {type(X).__name__} of shape {array.shape}."
        )
    xp, array = backend.xp, array[:, None] if array.ndim == 1 else array
    if array.shape[1] == 0:
        raise ValueError("X has no numeric channel.")
    if backend is HOST:
        rows = as_rows(array)
        dtype = np.float32 if rows.is_float32 else np.float64
        return np.ascontiguousarray(rows.block(0, rows.shape[0]), dtype)
    check_layout(array.shape, is_complex=xp.isdtype(array.dtype, "complex floating"))
    return xp.astype(array, getattr(xp, backend.float_of(array).name), copy=False)


def _refuse_infinity(values: Array, schema: Schema | None, table: Table | None) -> None:
    xp = backend_for(values).xp
    if xp.any(is_infinite := xp.isinf(values)):
        row, channel = divmod(int(to_host(is_infinite).argmax()), values.shape[1])
        if table is not None and table.is_file:
            raise ValueError(f"{table.where(row, _name(schema, channel))}: the value is infinite.")
        raise ValueError(f"X contains infinity at row {row}, channel {_name(schema, channel)!r}.")


def _name(schema: Schema | None, channel: int) -> Any:
    return channel if schema is None else schema.fields[channel].name
