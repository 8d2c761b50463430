"""Fit the schema of a table, from a sample of its rows."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.columns import identifiers, progressions, words
from xpod.columns.field import Field
from xpod.columns.identifiers import IDENTIFIER
from xpod.columns.parser import ColumnParser
from xpod.columns.placeholders import find_placeholders
from xpod.columns.recognition import EMPTY, Guess, date_unit, guess_field, join_clocks
from xpod.columns.schema import Schema
from xpod.columns.spellings import AmbiguousError
from xpod.data.names import find_columns, squeezed
from xpod.data.table import Matrix, Table
from xpod.engine.checks import check_model_size, check_not_empty
from xpod.messages import listed

MOST_LEVELS = 10_000
_IGNORED, _NO_DATES = "ignored on request", "dates are switched off"
_COUNTRY = re.compile(r"[A-Z]{2,5}")


def fit_schema(
    table: Table,
    sample_rows: int = 50_000,
    *,
    ignore: Sequence[Any] = (),
    categories: Sequence[Any] = (),
    numbers: Sequence[Any] = (),
    uses_dates: bool = True,
) -> Schema:
    """Learn what each column holds. The keywords name columns whose role the user has chosen."""
    check_not_empty((table.n_rows, len(table.names)))
    sample = table.sample(sample_rows)[1]
    check_model_size(sample.n_rows * len(table.names), "sample_rows or the number of columns")
    roles = {"": ignore, "category": categories, "number": numbers}
    chosen = {name: role for role, names in roles.items() for name in names}
    found = find_columns(list(chosen), table.names)
    if unknown := [name for name in chosen if name not in found]:
        raise ValueError(f"The configuration names columns that X lacks: {listed(unknown)}.")
    draft = _Draft(sample, table.n_rows, {table.names[j]: chosen[n] for n, j in found.items()})
    with np.errstate(all="ignore"):
        draft.read_values(uses_dates)
        if table.has_names or not isinstance(table, Matrix):
            draft.judge_meanings()
    return draft.finished()


class _Draft:
    """The fields of a sample, which each step of the fit refines or leaves out."""

    def __init__(self, sample: Table, n_rows: int, chosen: dict[Any, str]) -> None:
        self.sample, self.n_rows, self.chosen = sample, n_rows, chosen
        self.places = {name: position for position, name in enumerate(sample.names)}
        self.fields: dict[Any, Field] = {}
        self.values: dict[Any, HostArray] = {}
        self.left_out: dict[Any, str] = {}
        self.doubts: dict[Any, str] = {}
        for name in sample.names:
            field, note = self._guess(name)
            if field is None:
                self.left_out[name] = note
                continue
            self.fields[name] = field
            if note and not identifiers.is_named_as_code(name):
                self.doubts[name] = note
        self.parser = ColumnParser(sample, list(self.fields.values()), self.places)

    def _guess(self, name: Any) -> Guess:
        role = self.chosen.get(name)
        if role is None and identifiers.is_pandas_index(name, self.sample):
            return Guess(None, f"{IDENTIFIER}: the index of a pandas frame")
        if role == "":
            return Guess(None, _IGNORED)
        guess = guess_field(self.sample, self.places[name])
        if role is None or (guess.field is not None and guess.field.role == role):
            return guess if role is None else Guess(guess.field)
        return Guess(Field(name, role))

    def _leave_out(self, field: Field, reason: str) -> None:
        del self.fields[field.name]
        self.left_out |= dict.fromkeys(field.columns, reason)

    def read_values(self, uses_dates: bool) -> None:
        """Read the numbers and the dates, which settles how they are spelt."""
        for name, field in self._free("number") if self.sample.has_names else ():
            if not field.unit and (unit := date_unit(name, partial(self.parser.read, field))):
                self.fields[name] = replace(field, role="date", unit=unit)
        free = [field for name, field in self.fields.items() if name not in self.chosen]
        self.fields = {name: field for name, field in self.fields.items() if name in self.chosen}
        self.fields |= {field.name: field for field in join_clocks(self.parser, free)}
        for name, field in list(self.fields.items()):
            if field.role == "date" and not uses_dates:
                self._leave_out(field, _NO_DATES)
            elif field.role == "category":
                self._learn_levels(field)
            else:
                try:
                    self.values[name] = self.parser.read(field)
                except AmbiguousError as error:
                    if self.sample.is_file:
                        raise
                    self._leave_out(field, str(error).partition(f"{name!r}: ")[2])
                    continue
                if not np.isfinite(self.values[name]).any():
                    self._leave_out(field, EMPTY)
                    continue
                self.fields[name] = field = self.parser.spelt(field)
                if field.role == "number" and (found := find_placeholders(self.values[name])):
                    self.fields[name] = replace(field, placeholders=found)
                    self.values[name] = np.where(
                        np.isin(self.values[name], found), np.nan, self.values[name]
                    )

    def _learn_levels(self, field: Field) -> None:
        """Give a category every level of the sample, each in its commonest spelling."""
        texts, places = self.parser.column(field.name).distinct
        spellings: Counter[str] = Counter()
        for text, count in zip(texts, np.bincount(places).tolist(), strict=False):
            spellings[words.label_of(text)] += count
        keys = {label: words.key_of(label) for label in +spellings}
        gaps = words.gap_keys(self.sample.conventions.missing)
        given = [label for label, key in keys.items() if key not in gaps]
        if (
            given
            and all(map(_COUNTRY.fullmatch, given))
            and "NA" not in self.sample.conventions.missing
        ):
            gaps -= {"na"}  # among such codes it is Namibia or North America
        labels, counts = dict[str, str](), Counter[str]()
        for label in sorted(keys, key=lambda label: (-spellings[label], label)):
            if keys[label] not in gaps:
                counts[labels.setdefault(keys[label], label)] += spellings[label]
        levels = tuple(sorted(counts, key=lambda level: (-counts[level], level)))
        if not levels and field.name not in self.chosen:
            return self._leave_out(field, EMPTY)
        code_of = {keys[level]: code for code, level in enumerate(levels)}
        codes = [code_of.get(keys.get(words.label_of(text), ""), -1) for text in texts]
        self.fields[field.name] = Field(field.name, "category", levels=levels)
        self.values[field.name] = np.array(codes)[places]
        return None

    def judge_meanings(self) -> None:
        """Find the calendar parts, codes, identifiers and counters."""
        for name, field in self._free("number", "category"):
            known = self.values[name][np.isfinite(self.values[name])]
            field = self.fields[name] = progressions.as_calendar_part(field, known)
            is_bare = field.role == "number" and not (field.progression or field.unit)
            if is_bare and (identifiers.numbers_are_codes(name, known) or self._has_codes(name)):
                self._learn_levels(field)
        clocks = [
            self.values[n] for n, f in self.fields.items() if f.role == "date" or f.progression
        ]
        times = [np.argsort(each, kind="stable") for each in clocks if len(np.unique(each)) > 4]
        for name, field in self._free("number", "category"):
            if field.progression:
                continue
            if why := self._why_identifier(field, times):
                self._leave_out(field, self.doubts.get(name, why))
            elif field.role == "number":
                self.fields[name] = progressions.as_counter(field, self.values[name], times)
        if all(field.moves_on for field in self.fields.values()):  # nothing else is there to judge
            self.fields = {
                n: replace(f, moves_on=False, bounds=None) for n, f in self.fields.items()
            }

    def _has_codes(self, name: Any) -> bool:
        """Return whether the few cells that are no numbers show the others to be codes."""
        unread = self.parser.unread.get(name, [])[:10]
        return bool(unread) and identifiers.are_codes(
            self.parser.column(name).probe(100).texts() + unread
        )

    def _why_identifier(self, field: Field, times: list[HostArray]) -> str:
        name, values = field.name, self.values[field.name]
        if field.role == "category":
            return identifiers.why_identifier(name, field.levels, values, times)
        if len(self.places) == 1 or field.unit or self.parser.column(name).kind == "duration":
            return ""
        name = name if self.sample.has_names else None
        counts = identifiers.numbers_the_rows(name, values[np.isfinite(values)], self.n_rows)
        return f"{IDENTIFIER}: it numbers the rows" * counts

    def _free(self, *roles: str) -> list[tuple[Any, Field]]:
        return [(n, f) for n, f in self.fields.items() if f.role in roles and n not in self.chosen]

    def _note(self, field: Field) -> str:
        name = field.name
        if name in self.doubts:
            note = f"is read as text: it {self.doubts[name]}"
            warnings.warn(f"{self.sample.title}: column {name!r} {note}.", stacklevel=1)
            return note
        if field.placeholders:
            values = " and ".join(f"{value:g}" for value in field.placeholders)
            return f"often holds {values}, which is taken for a placeholder and so as missing"
        if field.role != "category" and (count := len(self.parser.unread.get(name, ()))):
            return f"has {count} value(s) that are not {field.role}s, taken as missing"
        if len(field.levels) > MOST_LEVELS:
            return (
                f"has {len(field.levels):,} values, of which the commonest {MOST_LEVELS:,} are kept"
            )
        if field.moves_on:
            return f"is taken for a {field.progression}, so later values are not odd for being new"
        is_counted = field.role == "date" and field.unit
        return f"is read as dates, counted in {field.unit}" if is_counted else ""

    def finished(self) -> Schema:
        """Return the schema, and tell the user what it will not see."""
        sample, names = self.sample, self.sample.names
        _refuse_unsplit(sample, self.fields)
        left_out = {name: self.left_out[name] for name in names if name in self.left_out}
        if not self.fields:
            why = "; ".join(f"{name!r}: {why}" for name, why in list(left_out.items())[:5])
            raise ValueError(f"{sample.title} has no usable column ({why}).")
        expected = IDENTIFIER, _IGNORED, _NO_DATES
        told = [f"{n!r} ({why})" for n, why in left_out.items() if not why.startswith(expected)]
        if told and not sample.is_file:  # a command lists them all
            warnings.warn(f"Columns left out: {listed(told, show=str)}.", stacklevel=1)
        holding = [name for name, field in self.fields.items() if field.placeholders]
        if holding and not sample.is_file:
            first = self.fields[holding[0]].placeholders[0]
            warnings.warn(
                f"Placeholders such as {first:g} are taken as missing in {listed(holding)}.",
                stacklevel=1,
            )
        notes = {name: self._note(self.fields[name]) for name in names if name in self.fields}
        fields = [
            replace(field, levels=field.levels[:MOST_LEVELS]) for field in self.fields.values()
        ]
        return Schema(
            list(names),
            sorted(fields, key=lambda field: _sort_key(field.name)),
            left_out,
            {name: note for name, note in notes.items() if note},
            sample.conventions.missing,
            sample.conventions.separator,
            sample.has_names,
        )


def _sort_key(name: Any) -> tuple[Any, ...]:
    """Order names as people do, with x2 before x10, and whatever their case."""
    parts = re.split(r"([0-9]{1,18})", squeezed(name))
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], repr(name)


def _refuse_unsplit(sample: Table, fields: dict[Any, Field]) -> None:
    if len(sample.names) > 1 or not sample.column(0).is_text:
        return
    name, texts = sample.names[0], sample.column(0).probe(100).texts()
    is_value = name in fields and fields[name].role != "category"  # 1,5 under "kg, net"
    for mark in ";\t|,":
        n_marks = str(name).count(mark)
        is_in_cells = not is_value and 2 * sum(mark in text for text in texts) > len(texts)
        if (n_marks and is_in_cells) or (n_marks > 1 and mark != ","):
            raise ValueError(
                f"{sample.title} has one column, {name!r}, which is plainly several that were not "
                f"split. Read the file again with {mark!r} as its separator."
            )
