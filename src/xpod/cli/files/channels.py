"""Tell the time column and the channels of a series from the other columns of its file."""

import argparse
import re
import warnings
from typing import NamedTuple

import polars as pl

from xpod.cli.files.loading import EXCLUDED, Loaded, read_cells
from xpod.cli.files.spellings import INSTANT, NUMBER, Kind
from xpod.cli.terminal import Advance

_CLOCK_NAME = re.compile(r"(?i)(t|ts|time|timestamp|date|datetime|epoch|step|year|day)([\W_].*)?")
_EPOCH_SECONDS = 5e8, 4e9  # from 1985 to 2096
_MOST_REPEATED = 0.1  # of the times; more are no accident


class Channels(NamedTuple):
    """A file as a series."""

    loaded: Loaded
    table: pl.DataFrame  # the times, if there are any, and the channels
    time: str | None  # the name of that column in the file
    used: dict[str, str]
    left_out: dict[str, str]


def load_channels(arguments: argparse.Namespace, advance: Advance) -> Channels:
    """Read the file of a command as a series."""
    source, typist, rows, _, left_out = loaded = read_cells(arguments, advance)
    time = arguments.time and source.require(arguments.time, "--time")
    kinds = {
        column.name: _kind_of_type(column) or typist.guess(column, INSTANT)
        for column in rows.cells
        if column.name == time or left_out.get(column.name) != EXCLUDED
    }
    time = time or next((name for name in kinds if kinds[name] is INSTANT), None)
    clocks = [time] if time else [n for n in kinds if kinds[n] and _CLOCK_NAME.fullmatch(n)]
    for name, kind in kinds.items():
        if name in clocks or (kind is NUMBER and name not in left_out):
            typist.expect(name, kind)
    values = typist.convert(rows)
    loaded = loaded._replace(values=values)
    if time is None and len(source.names) > 1:
        time = next((name for name in clocks if _is_clock(values[name])), None)
        first = values.get_column(source.names[0], default=None)
        if time is None and values.width > 1 and first is not None and _rises(first):
            time = first.name

    reasons = {n: _why_no_channel(values.get_column(n, default=None)) for n in source.names}
    left_out = {n: left_out.get(n, why) for n, why in reasons.items() if n in left_out or why}
    left_out.pop(time or "", None)
    channels = [name for name in source.names if name not in left_out and name != time]
    if not channels:
        raise ValueError(f"{source.path} has no column of numbers to score.")
    table, used = values[channels], dict.fromkeys(channels, "channel")
    for column in table:
        _refuse_first(loaded, column.cast(pl.Float64).is_infinite(), "the value is infinite")
    if time is not None:
        # A detector takes numbers for times only under one of these names.
        free = next(name for name in ("time", "timestamp", time) if name not in channels)
        table.insert_column(0, _times(loaded, values[time]).alias(free))
        used = {time: "time"} | used
    return Channels(loaded, table, time, used, loaded.worth_naming(left_out))


def _kind_of_type(column: pl.Series) -> Kind | None:
    if column.dtype in (pl.Date, pl.Datetime):
        return INSTANT
    return NUMBER if column.dtype.is_numeric() else None


def _why_no_channel(column: pl.Series | None) -> str:
    if column is None or not column.dtype.is_numeric():
        return "not numbers"
    if column.cast(pl.Float64).fill_nan(None).count() == 0:
        return "empty"
    counts_rows = column.dtype.is_integer() and len(column) > 2 and (column.diff() == 1).all()
    return "it numbers the rows" * counts_rows


def _epoch_unit(column: pl.Series) -> float | None:
    """Return how many of these numbers make a second, if they are Unix times."""
    numbers = column.cast(pl.Float64)
    units = (1, 1e3, 1e6, 1e9)
    return next(
        (unit for unit in units if (numbers / unit).is_between(*_EPOCH_SECONDS).all()), None
    )


def _is_clock(column: pl.Series) -> bool:
    if not column.dtype.is_numeric():
        return False
    known = column.drop_nulls()
    return bool(known.is_sorted() or known.is_sorted(descending=True) or _epoch_unit(known))


def _rises(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and column.is_sorted() and column.n_unique() == column.count()


def _times(loaded: Loaded, column: pl.Series) -> pl.Series:
    where = f"{loaded.source.path}, column {column.name!r}"
    if not (column.dtype.is_numeric() or column.dtype in (pl.Date, pl.Datetime, pl.Duration)):
        raise ValueError(f"{where}: it holds neither dates nor numbers, so it cannot be the time.")
    _refuse_first(loaded, column.is_null(), "the time is missing")
    if (repeated := len(column) - column.n_unique()) > _MOST_REPEATED * len(column):
        warnings.warn(
            f"{where}: {repeated:,} times are repeats. If the file mixes several series, "
            "split it first.",
            stacklevel=1,
        )
    if not column.dtype.is_numeric():
        return column
    if unit := _epoch_unit(column):
        return (column.cast(pl.Float64) * (1e6 / unit)).cast(pl.Int64).cast(pl.Datetime("us"))
    _refuse_first(loaded, column < column.shift(), "these times must rise; sort the file by them")
    return column


def _refuse_first(loaded: Loaded, is_bad: pl.Series, cause: str) -> None:
    if is_bad.any():
        place = loaded.source.locate(loaded.rows, is_bad.arg_true()[0], is_bad.name)
        raise ValueError(f"{place}: {cause}.")
