"""The ways in which people and spreadsheets write numbers, dates, truth values and gaps.

Each reader takes a column of text and returns its values, with null where it cannot read.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import polars as pl

TRUTH_WORDS = {"true": True, "yes": True, "false": False, "no": False}
# These are read where a model expects truth values, but elsewhere may be grades or counts.
_TRUTH_SIGNS = {"t": True, "y": True, "1": True, "f": False, "n": False, "0": False}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, None)
}
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?<mark>[-/. ]) ?"
    r"(?<b>\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.,]? ?\b(?<c>\d{4}|\d\d?))?"
    r"(?:(?:t|,? +|:)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<part>\d{1,9}))?)?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|[a-z]{1,3}t)?(?:(?<zone>[+-]\d\d):?(?<zone_minute>\d\d)?)?)?$"
)


def folded(cells: pl.Series) -> pl.Series:
    """Return text without differences of case, outer spaces, width or accent encoding."""
    return cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()


def _mended(
    values: pl.Series, cells: pl.Series, read: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """Give the cells that a quick reader left to a thorough one."""
    if values.null_count() == cells.null_count():
        return values
    left = (values.is_null() & cells.is_not_null()).arg_true()
    return values.scatter(left, read(folded(cells.gather(left))))


def _read_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    plain = cells
    if decimal == ",":
        plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    return _mended(values, cells, lambda rest: _read_formatted_numbers(rest, decimal)).fill_nan(
        None
    )


def _read_formatted_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Read thousands marks, currency signs, percentages, and negatives as accountants write."""
    marks = "[,.' \N{RIGHT SINGLE QUOTATION MARK}]".replace(decimal, "")
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:{marks}\d\d)*(?:{marks}\d{{3}})+)"  # India groups by two
    signed = (
        cells.str.replace_all("\N{MINUS SIGN}", "-", literal=True)
        .str.replace(r" ?\p{Sc} ?", "")
        .str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
    )
    is_number = signed.str.contains(rf"^[+-]?(?:{whole}(?:[{decimal}]\d*)?(?:e[+-]?\d+)?|inf) ?%?$")
    digits = signed.str.replace_all(f"{marks}|%", "").str.replace(",", ".", literal=True)
    values = digits.cast(pl.Float64, strict=False) / (1 + 99 * signed.str.ends_with("%").cast(int))
    return pl.select(pl.when(is_number).then(values)).to_series()


def _read_dates(cells: pl.Series, order: str, *, in_utc: bool = False) -> pl.Series:
    # The first cell says which ISO 8601 form to try. Each of them is much quicker than _DATE.
    first = cells.drop_nulls().first()
    form = "%Y-%m-%d"
    if isinstance(first, str) and len(first) > 10 and first[10] in " T":
        form += first[10] + ("%H:%M" if len(first) == 16 else "%H:%M:%S%.f") + "Z" * ("Z" in first)
    values = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    values = values.set((values.dt.year() < 100).fill_null(False), None)  # %Y takes two digits too
    return _mended(values, cells, lambda rest: _read_any_dates(rest, order, in_utc))


def _read_any_dates(cells: pl.Series, order: str, in_utc: bool) -> pl.Series:
    """Read dates in `order` where their shape leaves it open. Offsets count only `in_utc`."""
    a, b, c, mark, half, zone = map(pl.col, ("a", "b", "c", "mark", "half", "zone"))
    a_size, b_size, c_size = (part.str.len_bytes() for part in (a, b, c))
    a_is_name, b_is_name = a.str.contains("^[a-z]"), b.str.contains("^[a-z]")
    one = pl.lit("1")
    year_first, month_first, day_first = (a, b, c), (c, a, b), (c, b, a)
    shapes = [
        (c.is_null() & (a_size == 4) & (mark != ".") & (b_size > 1), (a, b, one)),  # 2024-03
        (a_is_name & (b_size == 4), (b, a, one)),  # Mar 2024
        (a_is_name, month_first),
        (a_size == 4, year_first),
        (b_is_name, day_first),
        # 1.2.10 is a version, and dates with points have the day first everywhere.
        ((mark == ".") & ((c_size == 4) | (a_size + b_size == 4)), day_first),
        (mark.is_in(["/", "-"]) & (order == "dmy"), day_first),
        (mark.is_in(["/", "-"]) & (order == "mdy"), month_first),
        ((mark == "-") & (a_size == 2) & (c_size == 2) & (order == "ymd"), year_first),
    ]
    year, month, day = (
        pl.coalesce(pl.when(shape).then(parts[i]) for shape, parts in shapes) for i in range(3)
    )
    century = pl.when(year.str.len_bytes() == 2).then(pl.when(year < "69").then(20).otherwise(19))
    date = pl.concat_str(
        pl.concat_str(century, year, ignore_nulls=True).str.extract(r"^(\d{4})$"),
        month.replace(_MONTH_NUMBERS),
        day,
        separator="-",
    ).str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    hour, minute, second, zone_minute = (
        pl.col(name).cast(pl.Int64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_minute")
    )
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = 60 * zone.cast(pl.Int64, strict=False).abs() + zone_minute
    offset = pl.when(zone.str.starts_with("-")).then(-offset).otherwise(offset).fill_null(0)
    part = pl.col("part").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    minutes = minute - offset if in_utc else minute
    time = pl.duration(hours=hour, minutes=minutes, seconds=second, microseconds=part)
    moment = pl.when((hour <= 24) & (minute < 60) & (second <= 60)).then(date + time)
    parts = cells.str.extract_groups(_DATE).struct.unnest()
    return parts.lazy().select(moment).collect().to_series()


def _read_truths(cells: pl.Series, _: str) -> pl.Series:
    words = cells.unique().drop_nulls()
    truths = folded(words).replace_strict(TRUTH_WORDS | _TRUTH_SIGNS, default=None)
    return cells.replace_strict(words, truths, default=None, return_dtype=pl.Boolean)


class Kind(NamedTuple):
    """A type of value, and the spellings between which a column must choose."""

    noun: str
    read: Callable[[pl.Series, str], pl.Series]
    spellings: tuple[str, ...] = ("",)
    option: str = ""  # the command-line option that chooses
    varying: str = ""  # matches every cell whose value may depend on the spelling


NUMBER = Kind("a number", _read_numbers, (".", ","), "decimal", "[.,]")
DATE = Kind("a date", _read_dates, ("dmy", "mdy", "ymd"), "dates", r"^\D*\d\d?[-/] ?\d")
# A table's detector wants the time on the wall clock, and a series the order of its instants.
INSTANT = DATE._replace(read=partial(_read_dates, in_utc=True))
TRUTH = Kind("true or false", _read_truths)
