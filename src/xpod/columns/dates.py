"""The one parser of dates and times.

A million dates come in a few shapes, such as 00/00/0000 00:00. Each shape is parsed once, into
the weight that each of its digits has in the year, the month and so on. One matrix product then
reads all the cells of that shape.
"""

import contextlib
import datetime
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xpod._typing import HostArray

ORDERS = ("dmy", "mdy", "ymd")
DAY = 86_400
# Each way to count time: the seconds in a step, and the seconds from 1970 to step 0.
EPOCHS = {"s": (1.0, 0), "ms": (1e-3, 0), "us": (1e-6, 0), "ns": (1e-9, 0)}
EPOCHS["spreadsheet days"] = (DAY, -25_569 * DAY)

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: number for number, name in enumerate(_NAMES.split(), 1) for n in (3, 4, 9)}
_SHAPE = re.compile(
    r" *(?:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>0000|00?|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<b>0000|00?|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.,]? ?\b(?P<c>0000|00?))?(?:t|,? +|:|$))?"
    r"(?:(?P<hour>00?):(?P<minute>00)(?::(?P<second>00)(?:[.,](?P<part>0{1,6})0{0,3})?)?"
    r" ?(?P<half>[ap]m)? ?(?:(?P<utc>z|utc|gmt)|[a-z]{1,3}t)? ?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>00):?(?P<zone_minute>00)?)?)? *",
    re.IGNORECASE | re.ASCII,
)
_OPEN_ORDER = re.compile(r"\n[^\d\n]*\d\d?[-/] ?\d")
_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_YEAR, _MONTH, _DAY, _HOUR, _MINUTE, _SECOND, _MICRO, _OFFSET = range(8)
_LONGEST, _AT_ONCE = 64, 1 << 15
_NO_TIME = np.datetime64("NaT", "us")


class Times(NamedTuple):
    """Moments as a clock showed them."""

    wall: HostArray  # datetime64
    offsets: HostArray | None = None  # seconds by which it was ahead of UTC; NaN where unknown


def depends_on_order(texts: list[str]) -> bool:
    """Return whether some text may be a date with its day first or with its month first."""
    return bool(_OPEN_ORDER.search("\n" + "\n".join(texts)))


def parse_dates(texts: list[str], order: str) -> Times:
    """Read dates, in `order` where their shape leaves it open. A bare time is on 1 January 1970."""
    wall, offsets = np.full(len(texts), _NO_TIME), np.full(len(texts), np.nan)
    for start in range(0, len(texts), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        _parse_into(texts[part], order, wall[part], offsets[part])
    return Times(wall, None if np.isnan(offsets).all() else offsets)


def parse_clock(texts: list[str]) -> Times:
    """Read a column that is known to hold times of day, so that 18.30.00 is one too."""
    return parse_dates([t if ":" in t else t.replace(".", ":", 2) for t in texts], ORDERS[0])


def _parse_into(texts: list[str], order: str, wall: HostArray, offsets: HostArray) -> None:
    joined = "\n".join(texts)
    if joined.count("\n") >= len(texts):
        joined = "\n".join([text.replace("\n", " ") for text in texts])
    data = unicodedata.normalize("NFKC", joined).encode("ascii", "replace") + b"\n"
    letters, zeroed = np.frombuffer(data, np.uint8), data.translate(_ZEROS)
    first = zeroed[: zeroed.index(b"\n") + 1]
    groups: dict[bytes, HostArray] = {first[:-1]: np.arange(len(texts))}
    if zeroed != first * len(texts):
        seen: dict[bytes, int] = {}
        codes = np.array([seen.setdefault(shape, len(seen)) for shape in zeroed.split(b"\n")[:-1]])
        rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        groups = dict(zip(seen, rows, strict=True))
    ends = np.flatnonzero(letters == ord("\n"))
    for shape, own in groups.items():
        if len(shape) > _LONGEST or b"0" not in shape:
            continue
        if plan := _plan(shape.decode(), order):
            cells = sliding_window_view(letters, len(shape))[ends[own] - len(shape)]
            parts = plan.weights @ (cells.T - np.float32(ord("0"))) + plan.fixed
            wall[own] = _moments(parts.astype(np.int64), plan)
            offsets[own] = parts[_OFFSET] if plan.has_offset else np.nan
        elif shape.lstrip().startswith(b"0000"):  # rarer forms of ISO 8601, such as 20240131T14
            for row in own.tolist():
                with contextlib.suppress(ValueError):
                    time = datetime.datetime.fromisoformat(texts[row].strip())
                    wall[row] = time.replace(tzinfo=None)
                    if (offset := time.utcoffset()) is not None:
                        offsets[row] = offset.total_seconds()


class _Plan(NamedTuple):
    """How to read one shape: its parts are ``weights @ digits + fixed``."""

    weights: HostArray  # (parts, letters)
    fixed: HostArray  # (parts, 1)
    has_century: bool
    half: str  # "am", "pm" or ""
    has_offset: bool


@lru_cache(4096)
def _plan(shape: str, order: str) -> _Plan | None:
    found = _SHAPE.fullmatch(shape.replace("\t", " ").replace("\r", " "))
    if not found or not (names := _date_groups(found, order)):
        return None
    weights, fixed = np.zeros((8, len(shape)), np.float32), np.zeros((8, 1), np.float32)

    def add(part: int, group: str, scale: int = 1) -> None:
        start, stop = found.span(group)
        weights[part, start:stop] += scale * 10 ** np.arange(stop - start)[::-1]

    for part, group in zip((_YEAR, _MONTH, _DAY), names, strict=True):
        if isinstance(group, int):
            fixed[part] = group
        elif found[group].isdigit():
            add(part, group)
        elif part == _MONTH and found[group].lower() in _MONTHS:
            fixed[part] = _MONTHS[found[group].lower()]
        else:
            return None
    for part, group in zip((_HOUR, _MINUTE, _SECOND), ("hour", "minute", "second"), strict=True):
        add(part, group)
    add(_MICRO, "part", 10 ** (6 - len(found["part"] or "")))
    sign = -1 if found["sign"] == "-" else 1
    add(_OFFSET, "zone_hour", sign * 3600)
    add(_OFFSET, "zone_minute", sign * 60)
    year = found[names[0]] if isinstance(names[0], str) else "0000"
    half, has_offset = (found["half"] or "").lower(), bool(found["utc"] or found["sign"])
    return _Plan(weights, fixed, year == "0000", half, has_offset) if year != "0" else None


def _date_groups(found: re.Match[str], order: str) -> tuple[str | int, ...]:
    """Return the groups that hold the year, the month and the day, or their values."""
    a, mark, b, c = found.group("a", "mark", "b", "c")
    if a is None:
        return (1970, 1, 1) * bool(found["hour"])
    if c is None:
        if a == "0000" and mark != "." and len(b) > 1:  # 2024-03
            return "a", "b", 1
        return ("b", "a", 1) * (a.isalpha() and b == "0000")  # Mar 2024
    year_first, month_first, day_first = ("a", "b", "c"), ("c", "a", "b"), ("c", "b", "a")
    if a.isalpha() or a == "0000" or b.isalpha():
        return month_first if a.isalpha() else year_first if a == "0000" else day_first
    if mark == ".":  # the day is first wherever dates have points, but 1.2.10 is a version
        return day_first * (c == "0000" or a == b == "00")
    if order == "ymd":
        return year_first * (mark == "-" and a == c == "00")
    return (day_first if order == "dmy" else month_first) * (mark != " ")


def _moments(parts: HostArray, plan: _Plan) -> HostArray:
    year, month, day, hour, minute, second, micro, _ = parts
    if not plan.has_century:
        year += np.where(year < 69, 2000, 1900)
    if plan.half:
        hour = hour % 12 + 12 * (plan.half == "pm")
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    is_real = (year > 0) & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    is_real &= (hour <= 24) & (minute < 60) & (second <= 60)
    wall = days.astype("M8[us]") + (((hour * 60 + minute) * 60 + second) * 10**6 + micro)
    return np.where(is_real, wall, _NO_TIME)


def from_numbers(values: HostArray, unit: str) -> HostArray:
    """Return numbers as datetime64. The unit is one of `EPOCHS`, "yyyymmdd" or "yyyymm"."""
    if unit not in EPOCHS:
        distinct, places = np.unique(values, return_inverse=True)
        texts = [f"{value:.15g}" + "01" * (unit == "yyyymm") for value in distinct]
        return parse_dates(texts, ORDERS[0]).wall[places]
    step, start = EPOCHS[unit]
    micro = np.round(values.astype(float) * (step * 1e6) + start * 1e6, -3 * (step > 1))
    return np.where(np.abs(micro) < 2e17, micro, np.nan).astype("M8[us]")


def seconds_of(times: HostArray) -> HostArray:
    """Return the seconds since 1970, to the millisecond, with NaN for a gap."""
    seconds = times.astype("M8[ms]").view(np.int64) / 1000
    seconds[np.isnat(times)] = np.nan
    return seconds


def utc_offsets(instants: HostArray, zone: datetime.tzinfo) -> HostArray:
    """Return the seconds by which a zone's clocks were ahead of UTC at each datetime64."""
    if (fixed := zone.utcoffset(None)) is not None:
        return np.full(len(instants), fixed.total_seconds())

    def at(seconds: HostArray) -> HostArray:
        first = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
        times = (first + datetime.timedelta(seconds=s) for s in seconds.tolist())
        return np.array([time.astimezone(zone).utcoffset().total_seconds() for time in times])  # type: ignore[union-attr]

    # Only the rows of a day on which the clocks change are asked one by one.
    seconds = np.clip(np.nan_to_num(seconds_of(instants)), -6e10, 2.5e11)  # Python's years
    days, places = np.unique(seconds // DAY, return_inverse=True)
    before, after = at(days * DAY), at((days + 1) * DAY)
    offsets, changing = before[places], np.flatnonzero((before != after)[places])
    offsets[changing] = at(seconds[changing])
    return offsets


def shifted(times: HostArray, seconds: HostArray) -> HostArray:
    """Return datetime64 moved by whole seconds, where NaN moves nothing."""
    return times + np.nan_to_num(seconds).astype("m8[s]")  # type: ignore[no-any-return]
