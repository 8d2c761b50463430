"""Turn a table's cells into values, whichever type they arrive in.

One column changes type between files and libraries: integers become floats beside a gap, and
dates become text. Each role therefore gives one result for every way to write a value.
"""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.columns import dates, words
from xpod.columns.dates import DAY, Times
from xpod.columns.field import Field
from xpod.columns.numbers import parse_number, parse_numbers
from xpod.columns.spellings import DATES, NUMBERS, Notation, notation_of, settle_spelling
from xpod.data.column import NUMERIC, Column, plain, zone_named
from xpod.data.table import Table
from xpod.messages import quoted

_NOUNS = {"number": NUMBERS.noun, "date": DATES.noun, "boolean": "true or false"}
_SECOND = np.timedelta64(1, "s")
_FEW_ROWS = 64
# A column is refused if this many distinct texts in a probe, and this share, are unreadable.
_TELLING_TEXTS, _MOST_UNREAD, _PROBED_ROWS = 10, 0.8, 200


class ColumnParser:
    """Reads the fields of one table.

    Parameters
    ----------
    table : Table
    fields : sequence of Field
    places : mapping
        The position in the table of each column that the fields name.
    missing : sequence of str
        Words for a gap, beside the usual ones and the table's.
    trusts_fit : bool
        Whether the fields' spellings settle what the cells leave open.
    on_unread : {"raise", "gap", "count"}
        What a cell that cannot be read gives. "gap" still refuses a column of such cells.

    Attributes
    ----------
    unread : dict
        For each field that has them, the cells that could not be read and were taken as gaps.
    """

    def __init__(
        self,
        table: Table,
        fields: Sequence[Field],
        places: Mapping[Any, int],
        missing: Sequence[str] = (),
        *,
        trusts_fit: bool = True,
        on_unread: str = "count",
    ) -> None:
        self.table, self._fields, self._places = table, fields, places
        self._missing = (*missing, *table.conventions.missing)
        self._trusts_fit, self._on_unread = trusts_fit, on_unread
        self._gaps = words.gap_keys(self._missing)
        self.unread: dict[Any, list[str]] = {}

    def read(self, field: Field) -> HostArray:
        """Return numbers, wall-clock seconds or the codes of levels, with NaN for a gap."""
        if field.role == "date":
            return dates.seconds_of(self.times(field).wall)
        return self._codes(field) if field.role == "category" else self.numbers(field)

    def column(self, name: Any) -> Column:
        return self.table.column(self._places[name])

    def cells(self, field: Field) -> list[Any]:
        """Return the values as JSON takes them. A cell that cannot be read stays as it is."""
        column = self.column(field.name)
        cells = column.cells()
        is_parsed = column.is_text or field.unit or field.time_column is not None
        if field.role in ("category", "boolean") or not is_parsed:
            may_hide_gaps = column.is_text or self._missing
            for row in np.flatnonzero(np.isnan(self.read(field))) if may_hide_gaps else ():
                cells[row] = None if self._is_gap(str(cells[row])) else cells[row]
            return cells
        if field.role == "date":
            values = list(map(plain, self.times(field).wall.astype("M8[us]").tolist()))
        else:
            values = list(map(_simplest, self.numbers(field).tolist()))
        return [
            cell if value is None and not self._is_gap(str(cell)) else value
            for cell, value in zip(cells, values, strict=True)
        ]

    # Numbers and truth values

    def numbers(self, field: Field) -> HostArray:
        """Return a field's numbers, in any numeric type, with NaN for a gap."""
        column = self.column(field.name)
        if column.is_text:
            values = self._parsed_numbers(field, column)
        elif column.kind == "duration":
            values = column.values / _SECOND
        else:
            self._require_kind(field, column, NUMERIC)
            values = column.values
        gaps = [*field.placeholders, *(self._placeholders if self._missing else ())]
        return np.where(np.isin(values, gaps), np.nan, values) if gaps else values

    @cached_property
    def _placeholders(self) -> list[float]:
        """The numbers that the user has named as gaps."""
        decimal = self.table.conventions.decimal or "."
        values = parse_numbers(list(self._missing), decimal, "")
        return values[~np.isnan(values)].tolist()  # type: ignore[no-any-return]

    def _parsed_numbers(self, field: Field, column: Column) -> HostArray:
        def parse(texts: list[str]) -> HostArray:
            if field.role == "boolean":
                return np.array(list(map(_truth, texts)))
            unit = field.unit if field.role == "number" else ""
            return parse_numbers(texts, self._spelling(field, NUMBERS, texts) or ".", unit)

        values, rows = None, None
        if len(column) > _FEW_ROWS and field.role != "boolean":
            head = column.take(slice(0, _FEW_ROWS)).texts()
            values = column.plain_numbers() if self._spelling(field, NUMBERS, head) == "." else None
        if values is not None:
            column = column.take(rows := np.flatnonzero(np.isnan(values)))
        texts, places = column.distinct
        parsed = parse(texts)
        self._check(field, column, np.isnan(parsed), lambda some: np.isnan(parse(some)), rows)
        if values is None:
            return parsed[places]
        values[rows] = parsed[places]
        return values

    def spelt(self, field: Field) -> Field:
        """Return a field that has been read, with the spelling that its cells showed."""
        notation = notation_of(field)
        found = notation and self._spelling(field, notation, [])
        return replace(field, spelling=found) if found else field

    def _spelling(self, field: Field, notation: Notation, texts: list[str]) -> str | None:
        """Return a column's spelling. It is only settled once some of its `texts` need one."""
        table, position = self.table, self._places[field.name]
        if given := getattr(table.conventions, notation.option):
            return given  # type: ignore[no-any-return]
        settled = table.known.setdefault(notation.option, {})
        if position not in settled and notation.is_affected(texts):
            fields = {self._places[each.name]: each for each in self._fields} | {position: field}
            if found := settle_spelling(table, position, fields, trusts_fit=self._trusts_fit):
                settled[position] = found
        return settled.get(position)  # type: ignore[no-any-return]

    # Dates

    def times(self, field: Field) -> Times:
        """Return a date's moments, by the clock of the field's zone if the column has a zone."""
        column = self.column(field.name)
        if field.unit and column.kind not in ("date", "datetime"):
            times = Times(dates.from_numbers(self.numbers(field), field.unit))
        else:
            times = self._times(field, column)
        if field.time_column is None:
            return times
        clock = Field(field.time_column, "date")
        wall, offsets = self._times(clock, self.column(clock.name), is_clock=True)
        time_of_day = wall - wall.astype("M8[D]")
        return Times(times.wall.astype("M8[D]") + time_of_day, offsets)

    def _times(self, field: Field, column: Column, *, is_clock: bool = False) -> Times:
        def parse(texts: list[str]) -> Times:
            if is_clock:
                return dates.parse_clock(texts)
            return dates.parse_dates(texts, self._spelling(field, DATES, texts) or dates.ORDERS[0])

        if column.is_text:
            texts, places = column.distinct
            wall, offsets = parse(texts)
            self._check(field, column, np.isnat(wall), lambda some: np.isnat(parse(some).wall))
            return Times(wall[places], None if offsets is None else offsets[places])
        if column.kind in NUMERIC and np.isnan(column.values).all():  # gaps alone have no type
            return Times(np.full(len(column), np.datetime64("NaT", "us")))
        if is_clock and column.kind == "duration":
            return Times(np.datetime64(0, "s") + column.values % (DAY * _SECOND))
        self._require_kind(field, column, ("date", "datetime"))
        if column.zone is None:
            return Times(column.values)
        zone: datetime.tzinfo = zone_named(field.zone) or column.zone
        offsets = dates.utc_offsets(column.values, zone)
        return Times(dates.shifted(column.values, offsets), offsets)

    # Categories

    def _codes(self, field: Field) -> HostArray:
        def code_of(text: str) -> float:
            key = words.key_of(text)
            code = field.codes.get(words.label_of(text), field.codes_by_key.get(key))
            if code is None and field.spelling:  # the levels are numbers, such as 1,234
                code = field.codes.get(words.label_of(repr(parse_number(text, field.spelling)[0])))
            return (np.nan if key in self._gaps else -1) if code is None else code

        texts, places = self.column(field.name).distinct
        codes = np.array([field.codes[t] if t in field.codes else code_of(t) for t in texts], float)
        if own := set(map(words.key_of, self.table.conventions.missing)):
            codes[[words.key_of(text) in own for text in texts]] = np.nan
        return codes[places]

    # What cannot be read

    def _require_kind(self, field: Field, column: Column, kinds: Sequence[str]) -> None:
        if column.kind not in kinds:
            raise ValueError(
                f"Column {field.name!r} held {field.role}s in training, but now has type "
                f"{column.kind}."
            )

    def _check(
        self,
        field: Field,
        column: Column,
        is_empty: HostArray,
        reads_empty: Callable[[list[str]], HostArray],
        rows: HostArray | None = None,
    ) -> None:
        """Deal with those of the column's distinct texts that gave no value and are no gaps."""
        texts, places = column.distinct
        bad = [at for at in np.flatnonzero(is_empty).tolist() if not self._is_gap(texts[at])]
        if not bad:
            return
        unread = np.flatnonzero(np.isin(places, bad))
        self.unread[field.name] = [texts[place] for place in places[unread].tolist()]
        if self._on_unread == "raise":
            row = int(unread[0] if rows is None else rows[unread[0]])
            advice = "Correct it, or give it to --missing. In a fit, --exclude drops the column."
            raise ValueError(
                f"{self.table.where(row, self.table.names[self._places[field.name]])}: "
                f"{quoted(texts[places[unread[0]]])} is not {_NOUNS[field.role]}"
                f"{f' in {field.unit}' * bool(field.unit)}. {advice * self.table.is_file}".strip()
            )
        if self._on_unread == "gap" and len(bad) >= _TELLING_TEXTS:
            whole = next(self.table.whole()).column(self._places[field.name])
            probe = [
                text for text in whole.probe(_PROBED_ROWS).distinct[0] if not self._is_gap(text)
            ]
            if reads_empty(probe).sum() >= max(_TELLING_TEXTS, _MOST_UNREAD * len(probe)):
                raise ValueError(
                    f"Column {field.name!r} was fitted as a {field.role}"
                    f"{f' in {field.unit}' * bool(field.unit)}, but now holds text such as "
                    f"{quoted(texts[bad[0]])}. Convert it first."
                )

    def _is_gap(self, text: str) -> bool:
        return not text or words.key_of(text) in self._gaps


def _truth(text: str) -> float:
    word = words.folded(text)
    return words.TRUTHS.get(word, words.TRUTH_SIGNS.get(word, parse_numbers([word], ".", "")[0]))


def _simplest(value: float) -> float | None:
    if value != value:
        return None
    return int(value) if value % 1 == 0 and abs(value) < 2**53 else value
