"""Tell from a sample what a column holds, and whether it is of any use to a detector."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.sampling import generator
from xpod.auto import cells
from xpod.auto.cells import Column
from xpod.auto.config import UnsupervisedConfig
from xpod.auto.encoders import Category, Encoder, Moment, Number

_CODE_NAME = re.compile(r"^id |\b(id|uuid|guid|ssn|zip|(zip|post|postal) ?code|phone( number)?)$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PADDED = re.compile(r"0\d+|\d{16,}")  # a float would lose its zeros or its last digits
_LOCAL_NUMBER = re.compile(r"[-+(]?[$€£¥]?\s?\d[\d.,' ]*\s?[%$€£)]?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LOCAL_DATE = re.compile(
    r"(\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    rf"|(\d\d?\W+)?{_MONTH}[\d\W]+\d{{4}})( .*)?",
    re.IGNORECASE,
)
_READABLE = 0.8  # of the values, for text to count as numbers or dates
_PROBED = 200  # values that are tried before a whole column is parsed
_FEWEST_COUNTED, _FEWEST_SHUFFLED = 8, 50  # rows that can show a column to be a row number
_SMALLEST_SERIAL = 1e9
_LEAST_COVERED = 0.1  # of the rows, by the categories that are kept
_EMPTY = "empty"


class Verdict(NamedTuple):
    """An encoder with a caveat, if any, or no encoder and the reason for that."""

    encoder: Encoder | None
    note: str = ""


def recognise(name: Any, column: Column, n_rows: int, config: UnsupervisedConfig) -> Verdict:
    """Judge the sample of a column that has `n_rows` in all."""
    if name in config.ignore_columns:
        return Verdict(None, "ignored on request")
    if name in config.numeric_columns:
        return _number(name, cells.numbers(column))
    if name in config.categorical_columns:
        return Verdict(Category(name, _levels(_count_labels(column), config)))
    if isinstance(column, np.ndarray):
        return _number(name, cells.numbers(column))
    if column.dtype.is_nested() or column.dtype in (nw.Binary, nw.Unknown):
        is_empty = column.null_count() == len(column)
        return Verdict(None, _EMPTY if is_empty else f"unsupported type {column.dtype}")
    if column.dtype in (nw.Datetime, nw.Date):
        zone = cells.time_zone_of(column)
        return _moment(name, cells.moments(column, zone), zone, config)
    if cells.holds_numbers(column):
        return _number_or_code(name, column, cells.numbers(column), n_rows, config)
    try:
        return _text(name, column, n_rows, config)
    except UnicodeDecodeError:  # pandas has no type for bytes
        return Verdict(None, "unsupported type Binary")


def _text(name: Any, column: nw.Series[Any], n_rows: int, config: UnsupervisedConfig) -> Verdict:
    distinct, places = cells.distinct_texts(column)
    is_given = ~np.array(list(map(cells.is_missing_word, distinct)))[places]
    given = places[is_given]
    probe = [distinct[place].strip() for place in generator(0).permutation(given)[:_PROBED]]

    def mostly(test: Callable[[str], Any]) -> bool:
        return sum(bool(test(text)) for text in probe) >= _READABLE * len(probe)

    def noting_unread(verdict: Verdict, values: HostArray, what: str) -> Verdict:
        unread = np.count_nonzero(is_given & np.isnan(values))
        if verdict.encoder is None or not unread:
            return verdict
        return verdict._replace(note=f"has {unread} value(s) that are not {what}, taken as missing")

    if not probe:
        return Verdict(None, _EMPTY)
    is_declared = column.dtype in (nw.Categorical, nw.Enum)
    if not is_declared and not any(map(_PADDED.fullmatch, probe)):
        if mostly(lambda text: not np.isnan(cells.parse_number(text))):
            values = cells.numbers(column)
            is_flag = mostly(lambda text: text.lower() in ("true", "false"))
            verdict = _number_or_code(name, column, values, n_rows, config, is_flag=is_flag)
            return noting_unread(verdict, values, "numbers")
        if mostly(lambda text: not np.isnan(cells.parse_moment(text))):
            values = cells.moments(column, None)
            return noting_unread(_moment(name, values, None, config), values, "dates")
        if mostly(_LOCAL_DATE.fullmatch):
            return Verdict(None, "dates written as text, not in ISO 8601; convert them first")
        if mostly(_LOCAL_NUMBER.fullmatch) and len(distinct) > config.max_categories:
            return Verdict(None, "numbers written with separators or units; convert them first")
    return _category(name, _count_labels(column), config)


def _number_or_code(
    name: Any,
    column: nw.Series[Any],
    values: HostArray,
    n_rows: int,
    config: UnsupervisedConfig,
    *,
    is_flag: bool = False,
) -> Verdict:
    known = values[np.isfinite(values)]
    if len(known) and (is_flag or column.dtype == nw.Boolean):
        return Verdict(Number(name, float(known.mean() > 0.5), 1.0, is_flag=True))
    if len(known) and np.array_equal(known, np.floor(known)):
        if _is_named_as_code(name):
            return _category(name, _count_labels(column), config)
        if not column.dtype.is_float() and column.dtype != nw.Duration:
            if _counts_rows(known, n_rows):
                return Verdict(None, "identifier: it numbers the rows")
            if _is_serial(known):
                return Verdict(None, "identifier or epoch time: long, distinct whole numbers")
    return _number(name, values)


def _is_named_as_code(name: Any) -> bool:
    return bool(_CODE_NAME.search(" ".join(_WORD.findall(str(name))).lower()))


def _is_serial(values: HostArray) -> bool:
    """Return whether whole numbers are long, equally long and nearly all distinct."""
    if len(values) < _FEWEST_SHUFFLED or values.min() < _SMALLEST_SERIAL:
        return False
    is_even = len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
    return is_even and len(np.unique(values)) > _READABLE * len(values)


def _counts_rows(values: HostArray, n_rows: int) -> bool:
    """Return whether whole numbers are distinct, and too tightly packed to be so by chance."""
    if len(values) >= _FEWEST_SHUFFLED:
        return bool(np.ptp(values) < 2 * n_rows and len(np.unique(values)) == len(values))
    return len(values) >= _FEWEST_COUNTED and bool((np.diff(values) == 1).all())


def _number(name: Any, values: HostArray) -> Verdict:
    if not np.isfinite(values).any():
        return Verdict(None, _EMPTY)
    rises = len(values) >= _FEWEST_SHUFFLED and (values[1:] > values[:-1]).all()
    note = "rises with every row; if it is a counter or a time, later rows will all look odd"
    return Verdict(Number.fit(name, values), note if rises else "")


def _moment(name: Any, seconds: HostArray, zone: str | None, config: UnsupervisedConfig) -> Verdict:
    if not config.date_features:
        return Verdict(None, "dates are switched off")
    if np.isnan(seconds).all():
        return Verdict(None, _EMPTY)
    return Verdict(Moment.fit(name, seconds, zone))


def _count_labels(column: Column) -> Counter[str]:
    distinct, places = cells.distinct_texts(column)
    counts: Counter[str] = Counter()
    for text, count in zip(distinct, np.bincount(places).tolist(), strict=False):
        counts[cells.label_of(text)] += count
    del counts[""]
    return +counts


def _levels(counts: Counter[str], config: UnsupervisedConfig) -> tuple[str, ...]:
    """Return the commonest values. One seen once stands for those to come, as "other"."""
    repeated = sorted((-count, label) for label, count in counts.items() if count > 1)
    return tuple(label for _, label in repeated[: config.max_categories])


def _category(name: Any, counts: Counter[str], config: UnsupervisedConfig) -> Verdict:
    levels, total = _levels(counts, config), counts.total()
    is_unique = sum(count == 1 for count in counts.values()) > total / 2
    is_scattered = sum(counts[level] for level in levels) < _LEAST_COVERED * total
    if _is_named_as_code(name) and (is_unique or len(counts) > config.max_categories):
        return Verdict(None, "identifier: by its name and its many values")
    if not (is_unique or is_scattered):
        return Verdict(Category(name, levels))
    if sum(label.count(" ") * count for label, count in counts.items()) >= 2 * total:
        return Verdict(None, "free text")
    return Verdict(None, f"identifier: {len(counts):,} distinct values in {total:,}")
