"""Tell the time of a series from its channels."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.columns.field import Field
from xpod.columns.identifiers import is_pandas_index, numbers_the_rows
from xpod.columns.parser import ColumnParser
from xpod.columns.progressions import as_calendar_part
from xpod.columns.recognition import EMPTY, date_unit, guess_field, is_time_of_day, join_clocks
from xpod.columns.schema import Schema
from xpod.columns.words import words_of
from xpod.data.names import find_columns, match_columns
from xpod.data.table import Table, as_table
from xpod.messages import listed

_CLOCK_NAME = re.compile(r"(t|ts|time|timestamp|date|datetime|epoch|step|year|day)\b")
NAMES_THE_SERIES = "it names the series"
_TEXT, _MOST_KEYS = "text", 8  # columns that are tried as keys
_PARTS_OF_A_DAY = ("hour", "minute", "second")
_OUT_OF_ORDER = 0.1  # steps against a clock's direction, for each step along it


def fit_series_schema(
    table: Table,
    fitted: Schema | None = None,
    *,
    time: Any = None,
    ignore: Mapping[Any, str] | None = None,
    no_times: Collection[Any] = (),
    series: HostArray | None = None,
) -> Schema:
    """Return a schema whose fields are the channels, in order, and whose `time` is set if found.

    In Python, a column that is neither is an error. In a file it is left out.

    Parameters
    ----------
    table : Table
    fitted : Schema, optional
        That of the training series, whose channels and spellings this table must have.
    time : name, optional
        The time column. By default, dates, or else numbers that are named like a clock.
    ignore : mapping, optional
        Columns that are no channels, each with the reason.
    no_times : collection, optional
        Columns that are not the time.
    series : array, optional
        The number of each row's series. A clock starts again in each.
    """
    places = {name: position for position, name in enumerate(table.names)}
    guesses = {name: guess_field(table, position) for name, position in places.items()}
    fields = {name: guess.field for name, guess in guesses.items() if guess.field}
    fields |= {n: Field(n, "number") for n, guess in guesses.items() if guess == (None, EMPTY)}
    known = _known_fields(table, fitted)
    fields |= known
    parser = ColumnParser(table, list(fields.values()), places, fitted.missing if fitted else ())
    channels = find_columns([field.name for field in fitted.fields] if fitted else [], table.names)
    no_times = {*no_times, *(table.names[position] for position in channels.values())}
    free = [field for name, field in fields.items() if name not in no_times]
    fitted_time = [fitted.time.name] if fitted and fitted.time else []
    earlier = [free[j] for j in find_columns(fitted_time, [field.name for field in free]).values()]
    if time is None and earlier and earlier[0].role == "number":  # a few rows may not show it
        clock: Field | None = earlier[0]
    else:
        clock = _find_time(parser, free, time, ignore or {}, series)

    left_out, used = dict(ignore or {}), []
    for name in table.names:
        if name not in left_out and name not in (clock.columns if clock else ()):
            field = fields.get(name)
            if why := _why_no_channel(parser, name, field, is_known=name in known):
                left_out[name] = (
                    f"{why}: it {guesses[name].note}" if field and guesses[name].note else why
                )
            else:
                used.append(fields[name])
    unusable = {name: why for name, why in left_out.items() if name not in (ignore or {})}
    if unusable and not table.is_file:
        name, why = next(iter(unusable.items()))
        advice = " If it tells several series apart, give it to TimeSeriesDetector as by=."
        raise ValueError(
            f"Column {name!r} holds {why}. A series takes numeric channels and at most one time "
            "column: convert this one or drop it." + advice * why.startswith(_TEXT)
        )
    if not used:
        raise ValueError(f"{table.title} has no numeric channel.")
    if fitted is not None:
        names = [field.name for field in fitted.fields]
        own = [field.name for field in used]
        has_names = fitted.has_names and table.has_names
        order = match_columns(
            names, own, names if table.is_file else None, has_names=has_names, title=table.title
        )
        used = used if order is None else [used[position] for position in order]
    times = clock.columns if clock else []
    left_out = {
        name: left_out[name] for name in table.names if name in left_out and name not in times
    }
    missing = (*(fitted.missing if fitted else ()), *table.conventions.missing)
    separator = fitted.separator if fitted else table.conventions.separator
    return Schema(table.names, used, left_out, {}, missing, separator, table.has_names, clock)


def key_names(schema: Schema | None) -> list[Any]:
    """Return the columns that tell the series of a table apart."""
    return [n for n, why in schema.left_out.items() if why == NAMES_THE_SERIES] if schema else []


def key_columns(table: Table, schema: Schema, *, with_numbers: bool) -> tuple[list[Any], list[Any]]:
    """Return the columns that could tell several series apart: text, and whole numbers."""
    times, texts, codes = schema.time.columns if schema.time else [], [], []
    for position, name in enumerate(table.names):
        is_tried = name not in times and (with_numbers or name in schema.left_out)
        if is_tried and (field := guess_field(table, position).field):
            if field.role == "category":
                texts.append(name)
            elif with_numbers and field.role == "number":
                values = ColumnParser(table, [field], {name: position}).numbers(field)
                codes += [name] * bool((values % 1 == 0).all())
    return texts[:_MOST_KEYS], codes[:_MOST_KEYS]


def _known_fields(table: Table, fitted: Schema | None) -> dict[Any, Field]:
    """Return the fitted fields that a table has, under its own names."""
    if fitted is None:
        return {}
    fields = {field.name: field for field in fitted.fields}
    if fitted.time is not None:
        fields[fitted.time.name] = replace(fitted.time, time_column=None)
    found = find_columns(list(fields), table.names)
    return {table.names[j]: replace(fields[name], name=table.names[j]) for name, j in found.items()}


def _find_time(
    parser: ColumnParser,
    fields: list[Field],
    wanted: Any,
    ignore: Mapping[Any, str],
    series: HostArray | None,
) -> Field | None:
    table = parser.table
    fields = join_clocks(parser, fields, is_series=True)
    if wanted is not None:
        fields = [field for field in fields if wanted in field.columns]
        if not fields or fields[0].role not in ("date", "number"):
            raise ValueError(
                f"{table.title}, column {wanted!r}: it holds neither dates nor numbers, so it "
                "cannot be the time."
            )
    # Times of day that start again would shuffle the days, so they cannot order the rows.
    fields = [
        f
        for f in fields
        if not is_time_of_day(parser, f) or (f.role == "date" and _rises(parser.read(f), series))
    ]
    timed = [field for field in fields if field.role == "date"]
    timed += [field for field in fields if parser.column(field.name).kind == "duration"]
    if len(timed) > 1 and not table.is_file:
        names = listed([field.name for field in timed])
        raise ValueError(f"X has more than one time column ({names}). Keep one of them.")
    if timed or (len(table.names) < 2 and wanted is None):
        return next(iter(timed), None)
    numbers = [field for field in fields if field.role == "number"]
    for field in sorted(numbers, key=lambda field: words_of(field.name) == "year"):
        name = words_of(field.name)
        is_plain = wanted is not None or name in ("time", "timestamp")
        if is_plain or (has_clock_name(field.name) and not index_as_time(table, None)):
            read = partial(parser.numbers, field)
            if unit := date_unit("date" if wanted else field.name, read):
                return replace(field, role="date", unit=unit)
            # "time" may also be how long something took, which moves both ways.
            if name == "time" and wanted is None:
                is_plain = _moves_one_way(read(), series)
            if is_plain or _rises(read(), series):
                return field
    # Instruments often write a depth, a distance or a sample number first.
    if table.is_file and len(numbers) > 1 and numbers[0].name == table.names[0] not in ignore:
        earlier, later = _successive(parser.numbers(numbers[0]), series)
        return numbers[0] if (later > earlier).all() else None
    return None


def has_clock_name(name: Any) -> bool:
    """Return whether a column of numbers is named like a time."""
    return bool(_CLOCK_NAME.match(words_of(name)))


def _successive(values: HostArray, series: HostArray | None) -> tuple[HostArray, HostArray]:
    """Return each value that another follows in its series, and that other."""
    if series is None:
        return values[:-1], values[1:]
    rows = np.argsort(series, kind="stable")
    is_same = series[rows[:-1]] == series[rows[1:]]
    return values[rows[:-1][is_same]], values[rows[1:][is_same]]


def _rises(values: HostArray, series: HostArray | None) -> bool:
    is_known = ~np.isnan(values)
    earlier, later = _successive(values[is_known], None if series is None else series[is_known])
    return bool((later > earlier).any() and (later >= earlier).all())


def _moves_one_way(values: HostArray, series: HostArray | None) -> bool:
    earlier, later = _successive(values, series)
    moves = np.count_nonzero(later > earlier), np.count_nonzero(later < earlier)
    return bool(max(moves) and min(moves) <= _OUT_OF_ORDER * max(moves))


def _why_no_channel(parser: ColumnParser, name: Any, field: Field | None, *, is_known: bool) -> str:
    table, column = parser.table, parser.column(name)
    if field is not None and (field.role == "date" or column.kind == "duration"):
        return "times of day without a date" if is_time_of_day(parser, field) else "other times"
    if field is None or field.role == "category":
        return _TEXT if column.is_text else "no numbers"
    if is_known or not table.is_file:
        return ""
    if field.role == "boolean":  # in a file, most often the labels
        return "no numbers"
    if is_pandas_index(name, table):
        return "the index of a pandas frame"
    values = parser.numbers(field)
    values = values[~np.isnan(values)]
    if len(values) and _is_part_of_a_date(field, values):
        return "a part of the date"
    is_count = numbers_the_rows(name, values, table.n_rows) and (values[1:] > values[:-1]).all()
    return EMPTY if not len(values) else "it numbers the rows" * bool(is_count)


def _is_part_of_a_date(field: Field, values: HostArray) -> bool:
    if words_of(field.name) in _PARTS_OF_A_DAY:
        return bool(((values >= 0) & (values <= 60) & (values % 1 == 0)).all())
    return bool(as_calendar_part(field, values).progression)


def index_as_time(table: Table, fitted: Schema | None) -> tuple[ColumnParser, Field] | None:
    """Return what reads a pandas index, if that holds times."""
    if table.index is None or table.index.nlevels > 1:
        return None
    labels = as_table({"index": table.index})
    field = guess_field(labels, 0).field
    if field is None or not (field.role == "date" or labels.column(0).kind == "duration"):
        return None
    if fitted is not None and fitted.time is not None and fitted.time.name == "index":
        field = replace(field, spelling=fitted.time.spelling)
    parser = ColumnParser(labels, [field], {"index": 0}, on_unread="raise")
    try:
        is_time = not labels.column(0).is_text or np.isfinite(parser.read(field)).all()
    except ValueError:  # then the labels are only names
        return None
    return (parser, field) if is_time else None
