"""Check what a caller passes as a series, and put its steps in order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import HOST, Backend, backend_for, is_array
from xpod.columns.parser import ColumnParser
from xpod.columns.schema import Schema
from xpod.columns.series import fit_series_schema, index_as_time
from xpod.data.frames import as_frame, series_as_frame
from xpod.data.inputs import as_rows
from xpod.data.table import Table
from xpod.engine.placement import deliver
from xpod.timeseries.timeline import Timeline, read_timeline


class Series(NamedTuple):
    """A series on the host. It is small beside its windows, which are where the work is."""

    values: HostArray  # (steps, channels) finite floats, in the order of time
    schema: Schema | None  # None for an array
    timeline: Timeline | None
    order: HostArray | None  # the input row of each step, unless they are the same
    home: Backend

    @property
    def channel_names(self) -> list[Any] | None:
        return channel_names(self.schema)

    def aligned(self, scores: HostArray) -> Array:
        """Return the steps' scores in the order, float type and library of the input."""
        if np.isnan(scores).any():
            raise ValueError("X or the model holds values too large to compute with.")
        by_row = np.empty(len(scores), self.values.dtype)
        rows = slice(None) if self.order is None else self.order
        by_row[rows] = np.minimum(scores, np.finfo(by_row.dtype).max)
        return deliver(by_row, self.home)


def channel_names(schema: Schema | None) -> list[Any] | None:
    """Return the names of the channels, if they have any."""
    return [field.name for field in schema.fields] if schema and schema.has_names else None


def as_series(X: Any, fitted: Schema | None = None) -> Series:
    """Read an array of any library, a list, a frame, a dict, a labelled series or a `Table`."""
    if isinstance(X, Series):
        return X
    if not (isinstance(X, Table) or is_array(X)):
        single = series_as_frame(X)
        if frame := single or as_frame(X):
            X = Table(frame)
            X.has_names = single is None  # it may have another name than the fitted series had
    if isinstance(X, Table):
        return read_series(X, fit_series_schema(X, fitted), fitted)
    home = backend_for(X)
    if home.is_tracing:
        raise TypeError("A series detector cannot run inside a JAX transformation.")
    rows = as_rows(_as_columns(X if home is HOST else home.to_host(X)))
    if rows.shape[1] == 0:
        raise ValueError("X has no numeric channel.")
    dtype = np.float32 if rows.is_float32 else np.float64
    values = np.ascontiguousarray(rows.block(0, rows.shape[0]), dtype)
    values = _filled(values, None, range(values.shape[1]), None)
    return Series(values, None, None, None, HOST if home.is_lazy else home)


def read_series(table: Table, schema: Schema, fitted: Schema | None = None) -> Series:
    """Read a table by the schema that `fit_series_schema` has given it."""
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
    order = None if timeline is None else timeline.order()
    values = _filled(values, order, [field.name for field in schema.fields], table)
    return Series(values, schema, timeline, order, HOST)


def _as_columns(X: Any) -> Any:
    array = np.asanyarray(X)
    if array.ndim not in (1, 2):
        raise ValueError(
            "A series must have the shape (n_steps,) or (n_steps, n_channels), got "
            f"a {type(X).__name__} of shape {array.shape}."
        )
    return array[:, None] if array.ndim == 1 else array


def _filled(
    values: HostArray, order: HostArray | None, names: Sequence[Any], table: Table | None
) -> HostArray:
    """Return the rows in `order` with their gaps interpolated, or refuse what that cannot mend."""
    if np.isfinite(values).all():
        return values if order is None else values[order]
    if (is_infinite := np.isinf(values)).any():
        row, channel = divmod(int(is_infinite.argmax()), values.shape[1])
        if table is not None and table.is_file:
            raise ValueError(f"{table.where(row, names[channel])}: the value is infinite.")
        raise ValueError(f"X contains infinity at row {row}, channel {names[channel]!r}.")
    if (is_empty := np.isnan(values).all(axis=0)).any():
        raise ValueError(f"Every value of channel {names[int(is_empty.argmax())]!r} is missing.")
    filled = values.copy() if order is None else values[order]
    for column in filled.T:
        is_missing = np.isnan(column)
        missing, known = np.flatnonzero(is_missing), np.flatnonzero(~is_missing)
        column[missing] = 2 * np.interp(missing, known, column[known] / 2)  # slopes stay finite
    return filled
