"""Turn the text of a table into values, reading each column in one way from end to end."""

import warnings
from collections.abc import Mapping, Sequence

import polars as pl

from xpod.cli.files.guessing import guess_kind
from xpod.cli.files.source import Batch, Source, quoted
from xpod.cli.files.spellings import DATE, NUMBER, Kind, folded
from xpod.messages import GAPS

_SAMPLED = 1000  # cells that usually answer a question about all


class Column:
    """A column of numbers, dates or truth values, and the spellings that it may still have."""

    def __init__(self, kind: Kind, given: str | None = None) -> None:
        self.kind = kind
        self.spellings = [given] if given else list(kind.spellings)
        self.doubt: str | None = None  # a cell on which they disagree

    def narrow(self, cells: pl.Series) -> None:
        """Keep the spellings that read the most of these cells."""
        for some in (cells.head(_SAMPLED), cells):
            if len(self.spellings) == 1:
                return
            telling = some.filter(some.str.contains(self.kind.varying))
            if telling.is_empty():
                continue
            if self.kind is NUMBER and (marks := _evident_decimals(telling)):
                self.spellings, self.doubt = marks, None
                return
            read = {spelling: self.kind.read(telling, spelling) for spelling in self.spellings}
            most = max(values.count() for values in read.values())
            self.spellings = [spelling for spelling in read if read[spelling].count() == most]
            first, *others = (read[spelling] for spelling in self.spellings)
            unequal = [telling.filter(first.ne_missing(values)).first() for values in others]
            self.doubt = next((str(c) for c in (*unequal, self.doubt) if c and others), None)


class Typist:
    """Converts the batches of one source.

    Parameters
    ----------
    source : Source
        Read again if one batch does not show how a column is spelt.
    given : mapping
        The spelling that the user chose for "decimal" and for "dates", or None.
    gaps : sequence of str
        Further words for a missing value.
    """

    def __init__(
        self, source: Source, given: Mapping[str, str | None], gaps: Sequence[str]
    ) -> None:
        self._source, self._given = source, given
        self.further_gaps: list[str] = []
        self.add_gaps(gaps)
        self.columns: dict[str, Column | None] = {}  # None: text, or typed by the file
        self.fallbacks: dict[str, str | None] = {}  # for a column that does not show its spelling
        self.labels: dict[str, list[str]] = {}  # the categories that a model knows

    def add_gaps(self, words: Sequence[str]) -> None:
        """Take these words, or numbers such as -999, for missing values too."""
        self.further_gaps += words
        further = pl.Series(self.further_gaps, dtype=pl.String)
        self._gaps = [*GAPS, *folded(further)]
        self._sentinels = NUMBER.read(further, self._given["decimal"] or ".").drop_nulls().to_list()

    def expect(self, name: str, kind: Kind | None) -> None:
        """Use a column, as this kind of value or else as it is."""
        self.columns[name] = kind and Column(kind, self._given.get(kind.option))

    def guess(self, cells: pl.Series, date: Kind = DATE) -> Kind | None:
        """Return what a column of text mostly holds, or None for text."""
        if cells.dtype != pl.String:
            return None
        kind, caveat = guess_kind(cells, self._gaps, date)
        if caveat:
            self._warn(f"column {cells.name!r} {caveat}")
        return kind

    def convert(self, batch: Batch) -> pl.DataFrame:
        """Return the values of the expected columns."""
        texts = {n: c for n, c in self.columns.items() if c and batch.cells[n].dtype == pl.String}
        for name, column in texts.items():
            column.narrow(batch.cells[name])
        if doubtful := {name: column for name, column in texts.items() if column.doubt}:
            self._settle(doubtful, texts, batch)
        return pl.DataFrame([self._values(batch, name) for name in self.columns])

    def spellings_seen(self, kind: Kind) -> set[str]:
        """Return the spellings that the columns of a kind have proved to have."""
        same = (c for c in self.columns.values() if c and c.kind.option == kind.option)
        return {column.spellings[0] for column in same if len(column.spellings) == 1}

    def _settle(self, doubtful: dict[str, Column], texts: dict[str, Column], batch: Batch) -> None:
        """Look for a telling cell in other columns, then in later rows, then in the model."""

        def is_open(column: Column) -> bool:
            return column.doubt is not None and not self.spellings_seen(column.kind)

        if batch.done < 1 and any(map(is_open, doubtful.values())):
            for later in self._source.batches():
                for name, column in texts.items():
                    column.narrow(later.cells[name])
                if not any(map(is_open, doubtful.values())):
                    break
        chosen = {n: self._choose(n, column) for n, column in doubtful.items() if column.doubt}
        for name, spelling in chosen.items():
            doubtful[name].spellings, doubtful[name].doubt = [spelling], None

    def _choose(self, name: str, column: Column) -> str:
        kind, cell, separator = column.kind, column.doubt or "", self._source.separator
        for evidence in (self.spellings_seen(kind), {self.fallbacks.get(name)}):
            if len(fitting := [s for s in column.spellings if s in evidence]) == 1:
                return fitting[0]
        if kind is NUMBER and "." in cell and separator != ";":
            return "."
        if kind is NUMBER and separator == ",":
            self._warn(f"in column {name!r}, {quoted(cell)} is read as thousands. See --decimal.")
            return "."
        options = " or ".join(f"--{kind.option} {spelling}" for spelling in column.spellings)
        raise ValueError(
            f"{self._source.path}, column {name!r}: {quoted(cell)} can be read as {kind.noun} in "
            f"more than one way, and no other cell tells which. Give {options}"
        )

    def _values(self, batch: Batch, name: str) -> pl.Series:
        cells, column = batch.cells[name], self.columns[name]
        if cells.dtype != pl.String:
            return self._without_sentinels(cells) if cells.dtype.is_numeric() else cells
        if column is None:
            return self._tidy(cells)
        values = column.kind.read(cells, column.spellings[0]).alias(name)
        if values.null_count() > cells.null_count():
            unread = (values.is_null() & cells.is_not_null()).arg_true()
            bad = unread.filter(~folded(cells.gather(unread)).is_in(self._gaps))
            if len(bad):
                raise ValueError(self._bad_cell(batch, name, column.kind, bad[0]))
        if column.kind is NUMBER:
            return _whole_if_possible(self._without_sentinels(values))
        return values

    def _without_sentinels(self, values: pl.Series) -> pl.Series:
        if not self._sentinels:
            return values
        return values.set(values.cast(pl.Float64).is_in(self._sentinels).fill_null(False), None)

    def _bad_cell(self, batch: Batch, name: str, kind: Kind, row: int) -> str:
        advice = "Correct it, or give it to --missing"
        advice += "." if self.labels else ", or the column to --exclude."
        if row == 0 and self._source.separator and batch.places[0] < 100:
            advice += f" If that line is the header, give --header-line {batch.places[0]}."
        cell = quoted(batch.cells[row, name])
        return f"{self._source.locate(batch, row, name)}: {cell} is not {kind.noun}. {advice}"

    def _tidy(self, cells: pl.Series) -> pl.Series:
        """Give each category one spelling: the model's, or else the commonest."""
        counts = cells.drop_nulls().alias("word").value_counts()
        words = counts.with_columns(key=_key(counts["word"]))
        known = pl.Series(self.labels.get(cells.name, ()), dtype=pl.String)
        word, key = pl.col("word"), pl.col("key")
        gaps = set(_key(pl.Series(self._gaps))) - set(_key(known))
        if cells.name not in self.labels and _are_country_codes(words.filter(~key.is_in(gaps))):
            gaps -= {"na"}
        spelt = word.str.strip_chars()
        if words["key"].n_unique() < len(words):
            spelt = spelt.sort_by(pl.col("count").cast(int).neg(), word).first().over(key)
        if len(known):
            models = dict(zip(_key(known), known, strict=True))
            spelt = (
                pl.when(word.is_in(known.to_list()))
                .then(word)
                .otherwise(key.replace_strict(models, default=spelt))
            )
        changes = words.select(word, tidy=pl.when(~key.is_in(gaps)).then(spelt))
        changes = changes.filter(word.ne_missing(pl.col("tidy")))
        return cells.replace(changes["word"], changes["tidy"]) if len(changes) else cells

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self._source.path}: {message}", stacklevel=1)


def _evident_decimals(cells: pl.Series) -> list[str]:
    """Return the mark that most cells use where it cannot part thousands. It saves reading them."""
    ends = {mark: cells.str.contains(rf"[{mark}](\d\d?|\d{{4,}})$") for mark in NUMBER.spellings}
    return [mark for mark, is_so in ends.items() if 2 * is_so.sum() > len(cells)]


def _key(words: pl.Series) -> pl.Series:
    """Return what the spellings of one category have in common."""
    return folded(words).str.strip_suffix(".")


def _are_country_codes(words: pl.DataFrame) -> bool:
    """Say whether NA would be Namibia or North America among these."""
    return bool(len(words) and words["word"].str.contains("^[A-Z]{2,5}$").all())


def _whole_if_possible(values: pl.Series) -> pl.Series:
    """Return integers where all are whole, which is how row numbers are recognised."""
    for some in (values.head(_SAMPLED), values):
        if not ((some == some.floor()) & (some.abs() < 2**53)).all():
            return values
    return values.cast(pl.Int64)
