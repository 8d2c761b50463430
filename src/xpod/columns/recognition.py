"""Tell from a column's type, cells and name whether it holds numbers, dates or words."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.columns import dates, identifiers, words
from xpod.columns.field import Field
from xpod.columns.numbers import parse_number
from xpod.columns.parser import ColumnParser
from xpod.columns.spellings import DATES, NUMBERS
from xpod.data.column import NUMERIC, Column, zone_named
from xpod.data.table import Table
from xpod.messages import quoted

EMPTY = "empty"
_PROBED, _FEWEST_PROBED = 400, 20
_MOSTLY = 0.8  # of the cells: the others are then mistakes, and not a sign of text
_MOST_UNITS = 8  # more endings than this make codes
_ALMOST = {
    "dates": re.compile(r"\d\d?[-/. ].*\b(?:19|20)\d\d\b.*|\d{4}[-/]\d\d[-/]\d\d.*"),
    "numbers": re.compile(
        r"[^\w#]{0,3}\d[\d.,' ]*(?!st|nd|rd|th)(\W?(?:[^\W\d]{1,6}(?:/\w+)?\d?)?)"
    ),
}
# Roughly a number, date or time: enough to tell a row of values from a row of names.
_VALUE = re.compile(
    r"(?=.*\d)([\W\d]|(?<=\d)[etz]|[ap]m|utc|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)+"
)
_DATE_NAME = re.compile(r"\b(date|datum|datetime|timestamp)\b| (at|on)$|^(when|day|hour)$")
_EPOCH_NAME = re.compile(r"\b(ts|epoch|unix)\b|^(t|time)\b|(start|end|event|created|open) time$")
_MONTH_NAME = re.compile(r"\b(month|period|yyyymm)\b")
_DAY_WORDS = re.compile(r"\b(date|day|datum|fecha|data)\b")
_CLOCK_WORDS = re.compile(r"\b(time|hour|clock|zeit|uhrzeit|heure|hora|ora|tijd)\b( of day)?")


class Guess(NamedTuple):
    """A column's field and a doubt about it, or no field and the reason for that."""

    field: Field | None
    note: str = ""


def guess_field(table: Table, position: int) -> Guess:
    """Judge a column by its type and by a probe of its cells."""
    name, column = table.names[position], table.column(position)
    if column.kind in ("date", "datetime"):
        zone = str(column.zone) if zone_named(str(column.zone)) else None
        return Guess(Field(name, "date", zone=zone))
    if column.kind in (*NUMERIC, "duration"):
        return Guess(Field(name, "boolean" if column.kind == "boolean" else "number"))
    if not column.is_text:
        return Guess(None, f"unsupported type {column.kind}")
    texts = _given_texts(column, words.gap_keys(table.conventions.missing))
    if not texts:
        return Guess(None, EMPTY)
    if column.kind == "categorical" or identifiers.are_codes(texts):
        return Guess(Field(name, "category"))
    if all(words.folded(text) in words.TRUTHS for text in texts):
        return Guess(Field(name, "boolean"))
    counts = Counter(texts)
    distinct, weights = list(counts), np.array(list(counts.values())) / len(texts)
    unread: dict[str, HostArray] = {}
    for decimal in _allowed(table.conventions.decimal, NUMBERS.spellings):
        values, units = map(
            np.array, zip(*(parse_number(t, decimal) for t in distinct), strict=True)
        )
        for unit in ("", Counter(units.repeat(list(counts.values()))).most_common(1)[0][0]):
            if weights[~np.isnan(values) & (units == unit)].sum() >= _MOSTLY - 1e-9:
                return Guess(Field(name, "number", unit=str(unit)))
        unread.setdefault("numbers", np.isnan(values) | (units != unit))
    for order in _allowed(table.conventions.dates, DATES.spellings):
        is_unread = np.isnan(DATES.parse(distinct, order))
        if weights[~is_unread].sum() >= _MOSTLY - 1e-9:
            return Guess(Field(name, "date"))
        unread.setdefault("dates", is_unread)
    for noun, pattern in _ALMOST.items():
        endings = [found.groups() for found in map(pattern.fullmatch, distinct) if found]
        if 2 * len(endings) >= len(distinct) > 2 and len(set(endings)) <= _MOST_UNITS:
            cell = quoted(distinct[unread[noun].argmax()])
            return Guess(Field(name, "category"), f"seems to hold {noun}, but {cell} does not fit")
    return Guess(Field(name, "category"))


def _allowed(given: str | None, spellings: Sequence[str]) -> Sequence[str]:
    return [given] if given else spellings


def _given_texts(column: Column, gaps: frozenset[str]) -> list[str]:
    """Return cells from all over a column, without the gaps."""
    texts = [t.strip() for t in column.probe(_PROBED).texts() if words.key_of(t) not in gaps]
    if len(texts) >= _FEWEST_PROBED or len(column) <= _PROBED:
        return texts
    distinct, places = column.distinct
    rows = np.flatnonzero(np.array([words.key_of(text) not in gaps for text in distinct])[places])
    return [text.strip() for text in column.take(rows).probe(_PROBED).texts()]


def date_unit(name: object, read: Callable[[], HostArray]) -> str:
    """Return how numbers count time, if their name and their size both say that they do."""
    name, units = words.words_of(name), []
    if _DATE_NAME.search(name):
        units = [*dates.EPOCHS, "yyyymmdd", "yyyymm"]
    elif _EPOCH_NAME.search(name):
        units = ["s", "ms", "us", "ns"]
    elif _MONTH_NAME.search(name):
        units = ["yyyymm"]
    values = read() if units else np.empty(0)
    known = values[np.isfinite(values)][:: len(values) // _PROBED + 1]
    for unit in units if len(known) else ():
        first, last = ("1985", "2065") if unit in dates.EPOCHS else ("1900", "2100")
        times = dates.from_numbers(known, unit)
        if np.mean((times > np.datetime64(first)) & (times < np.datetime64(last))) >= 0.95:
            return unit
    return ""


def join_clocks(
    parser: ColumnParser, fields: Sequence[Field], *, is_series: bool = False
) -> list[Field]:
    """Return the fields, with each time of day made part of the date that it belongs to.

    In a table, only its name tells a time of day from the length of a call.
    """
    clocks, days = {}, {}
    for field in fields:
        others, is_named = _CLOCK_WORDS.subn("", words.words_of(field.name))
        if (is_named or (is_series and field.role == "date")) and is_time_of_day(parser, field):
            clocks[field.name] = [] if is_series else others.split()
    for field in fields if clocks else ():
        if field.role == "date" and field.name not in clocks:
            try:
                if not np.nansum(parser.read(field) % dates.DAY):
                    days[field.name] = _DAY_WORDS.sub("", words.words_of(field.name)).split()
            except ValueError:  # it is raised again when the column is read
                continue
    pairs = {}
    for day, rest in days.items():
        # Names pair up, as pickup_date and pickup_time do. A bare "time" suits the only date.
        own = [clock for clock, other in clocks.items() if other == rest]
        own = own or [clock for clock, other in clocks.items() if not other and len(days) == 1]
        if len(own) == 1 and list(days.values()).count(rest) == 1:
            pairs[day] = own[0]
    kept = (field for field in fields if field.name not in pairs.values())
    return [replace(field, time_column=pairs.get(field.name)) for field in kept]


def is_time_of_day(parser: ColumnParser, field: Field) -> bool:
    """Return whether a column holds times without dates."""
    column = parser.column(field.name).probe(_PROBED)
    if column.is_text and field.role != "number":
        times = dates.parse_clock([text for text in column.texts() if text]).wall
    elif column.kind == "datetime":
        times = column.values[~np.isnat(column.values)]
    else:
        return False
    # The days on which this parser and spreadsheets put a bare time.
    bare = np.array(["1970-01-01", "1899-12-30", "1899-12-31"], "M8[D]")
    return bool(len(times) and np.isin(times.astype("M8[D]"), bare).mean() >= _MOSTLY)


def looks_like_value(cell: str, units: Collection[str] = ()) -> bool:
    """Return whether a cell is a number or a date rather than a name."""
    return bool(_VALUE.fullmatch(cell.strip().lower()[:60]) or (units and unit_of(cell) in units))


def unit_of(cell: str) -> str:
    """Return the unit of a number, whichever decimal mark it has."""
    return parse_number(cell, ".")[1] or parse_number(cell, ",")[1]
