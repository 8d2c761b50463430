"""Find the separator, the header and the first row of a table from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from xpod.cli.files.source import Input
from xpod.columns.recognition import looks_like_value, unit_of
from xpod.columns.words import GAPS

COMMENTS = ("#", "sep=")  # the second tells Excel the separator
_SEPARATORS = ("\t", ";", "|", ",")  # commas also stand in numbers and prose, so they lose ties
RECORDS_SEEN = 200
BLANK = r"^[\s,;|]*$"
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt|totaal|totale", re.IGNORECASE)
_MOST_UNIT_LINES = 3


class Record(NamedTuple):
    """A row of a text file, which a quoted line break may spread over several lines."""

    first_line: int
    last_line: int
    cells: list[str]


class Dialect(NamedTuple):
    """How a line splits into cells."""

    separator: str
    is_spaced: bool = False  # spaces follow each separator, and belong to no cell

    def records(self, lines: Iterable[str], before: int = 0, *, strict: bool) -> Iterator[Record]:
        """Split lines that follow `before` others."""
        reader = csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.is_spaced, strict=strict
        )
        done = before
        for cells in reader:
            yield Record(done + 1, done := before + reader.line_num, cells)


class Outline(NamedTuple):
    """Where the table is in a text file or a sheet."""

    width: int
    header: list[str] | None
    lines_before_rows: int


def split_head(
    head: str, separator: str | None, header_line: int | None
) -> tuple[Dialect, list[Record]]:
    """Return the dialect of a text, and its first records from the header's line on."""
    skipped = max((header_line or 0) - 1, 0)
    dialect = Dialect(separator) if separator else _likeliest_dialect(head, skipped)
    records = _first_records(head, dialect, skipped)
    later = [cell for record in records[len(records) // 2 :] for cell in record.cells[1:]]
    if dialect.separator == " " or (later and all(cell[:1] == " " for cell in later)):
        dialect = dialect._replace(is_spaced=True)
        records = _first_records(head, dialect, skipped)
    return dialect, records


def find_outline(file: Input, records: list[Record], header_line: int | None) -> Outline:
    """Return the outline, and announce what it skips. A `header_line` of 0 means no header."""
    if not records:
        raise ValueError(f"{file} is empty{f' from line {header_line}' * bool(header_line)}.")
    width = _usual_width(records)[0]
    body = _Body(records[len(records) // 2 :], width)
    start, has_header = body.find_start(records) if header_line is None else (0, header_line > 0)
    first, title = records[start], records[:start]
    above = [record for record in title if not record.cells[0].startswith(COMMENTS)]
    if above and not has_header:
        raise ValueError(
            f"{file}: line {above[-1].first_line} does not fit the {width} columns below it. "
            "Give --separator or --header-line."
        )
    if title:
        file.warn(f"skipped {len(title)} line(s) above the table. See --header-line.")
    if not has_header:
        if header_line is None:
            file.warn("found no header, so the columns are numbered. See --header-line.")
        return Outline(width, None, first.first_line - 1)
    if header_line is None and not body.is_plainly_named(first.cells):
        file.warn(
            f"took line {first.last_line} for the header. If it is data, give --header-line 0."
        )
    last = first
    for at in range(start + 1, min(start + 1 + _MOST_UNIT_LINES, len(records) - 1)):
        if not body.holds_units(records[at].cells, records[at + 1 :]):
            break
        last = records[at]
        file.warn(f"skipped line {last.first_line}, which holds units or notes under the header.")
    return Outline(len(first.cells), first.cells, last.last_line)


def is_blank(cells: Sequence[str]) -> bool:
    """Say whether a row has nothing but spaces and separators."""
    return bool(re.match(BLANK, "".join(cells)))


def ends_with_totals(cells: pl.DataFrame) -> bool:
    """Say whether the last row begins with a word such as Total, which no other row has."""
    if len(cells) < 2 or cells.width < 2:
        return False
    column = next(column for column in cells if str(column[-1]).strip() and column[-1] is not None)
    return bool(_TOTAL.fullmatch(str(column[-1]).strip())) and (column == column[-1]).sum() == 1


def _first_records(head: str, dialect: Dialect, skipped: int) -> list[Record]:
    lines = islice(io.StringIO(head, newline=""), skipped, None)
    records = dialect.records(lines, skipped, strict=False)
    return list(islice((r for r in records if not is_blank(r.cells)), RECORDS_SEEN))


def _usual_width(records: Sequence[Record]) -> tuple[int, float]:
    """Return the commonest number of cells, and the share of the records that have it."""
    counts = Counter(len(record.cells) for record in records)
    width = max(counts, key=lambda width: (counts[width], width), default=1)
    return width, counts[width] / max(len(records), 1)


def _likeliest_dialect(head: str, skipped: int) -> Dialect:
    def evenness(dialect: Dialect) -> tuple[float, float]:
        records = _first_records(head, dialect, skipped)
        width, share = _usual_width(records)
        split = sum(len(record.cells) > 1 for record in records) / max(len(records), 1)
        return (split, share) if width > 1 else (0, 0)

    best = max(map(Dialect, _SEPARATORS), key=evenness)
    if evenness(best)[0]:
        return best
    spaced = Dialect(" ", is_spaced=True)  # as numpy.savetxt writes
    records = _first_records(head, spaced, skipped)
    rows = [record.cells for record in records[len(records) // 2 :]]
    is_matrix = all(
        looks_like_value(cell) and ":" not in cell for cells in rows for cell in cells if cell
    )
    if is_matrix and len(records) > 1 and len({len(cells) for cells in rows}) == 1:
        names = records[0].cells
        if len(rows[0]) > 1 and (len(names) > 1 or names[0].startswith("#")):
            return spaced
    return Dialect(",")


class _Body:
    """What the later records show about the columns, against which the first ones are judged."""

    def __init__(self, records: Sequence[Record], width: int) -> None:
        self.width = width
        columns = [[r.cells[j] for r in records if j < len(r.cells)] for j in range(width)]
        self._units = [set(map(unit_of, column[-5:])) - {""} for column in columns]
        self.valued = [  # the columns of numbers or dates
            j
            for j, column in enumerate(columns)
            if sum(self._sort_of(cell, j) for cell in column) > 0
        ]

    def _sort_of(self, cell: str, column: int) -> int:
        """Return 1 for a number or a date, 0 for a gap and -1 for a word."""
        if looks_like_value(cell, self._units[column]):
            return 1
        return 0 if cell.strip().lower() in GAPS else -1

    def _sorts(self, cells: Sequence[str]) -> list[int]:
        return [self._sort_of(cells[j], j) for j in self.valued if j < len(cells)]

    def _is_data(self, cells: Sequence[str]) -> bool:
        sorts, own = self._sorts(cells), [cells[j] for j in self.valued if j < len(cells)]
        return 1 in sorts and -1 not in sorts and not _counts_up(own)

    def is_plainly_named(self, header: Sequence[str]) -> bool:
        sorts = self._sorts(header)
        return (self.valued in ([], [0]) or -1 in sorts) and 1 not in sorts  # an index has no name

    def holds_units(self, cells: Sequence[str], below: Sequence[Record]) -> bool:
        """Say whether a row has words over the numbers, and is no row of data with a bad cell."""
        sorts = self._sorts(cells)
        texts = {j: c.strip() for j, c in enumerate(cells) if j not in self.valued}
        texts = {j: text for j, text in texts.items() if text.lower() not in GAPS}
        if sorts.count(-1) <= 3 * sorts.count(1):
            return len(cells) > 1 and set("".join(cells).strip()) == {"-"}  # for "no unit"
        if sorts.count(-1) == 1:
            return all(text[0] in "[(" for text in texts.values())
        return not any(r.cells[j : j + 1] == [text] for r in below for j, text in texts.items())

    def find_start(self, records: Sequence[Record]) -> tuple[int, bool]:
        """Return which record begins the table, and whether it is a header."""
        if not self.valued:
            return _find_start_of_text([record.cells for record in records])
        width, rows = self.width, [record.cells for record in records]

        def header_likeness(i: int) -> tuple[bool, bool, int, bool]:
            follows_a_gap = i > 0 and records[i].first_line > records[i - 1].last_line + 1
            n_words = sum(self._sort_of(cell, j) < 0 for j, cell in enumerate(rows[i][:width]))
            return (
                len(rows[i]) >= width - 1,
                not rows[i][0].startswith("# "),
                n_words,
                follows_a_gap,
            )

        # A line of details can have a date where the table has one, but hardly its width.
        data = (i for i, cells in enumerate(rows) if len(cells) >= width and self._is_data(cells))
        first_row = next(data, len(rows))
        names = [
            i
            for i, cells in enumerate(rows[:first_row])
            if not self._is_data(cells)
            and (len(cells) == width or not cells[0].startswith(COMMENTS))
        ]
        return (max(names, key=header_likeness), True) if names else (first_row % len(rows), False)


def _find_start_of_text(rows: Sequence[list[str]]) -> tuple[int, bool]:
    """Take the first row that is mostly filled. It is a header unless its cells recur below."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    start = next(i for i, count in enumerate(filled) if 2 * count > max(filled))
    below, own = rows[start + 1 :], rows[start]
    repeated = sum(any(cells[j : j + 1] == [name] for cells in below) for j, name in enumerate(own))
    return start, 2 * repeated <= len(own)


def _counts_up(cells: Sequence[str]) -> bool:
    """Say whether cells are names such as 0, 1, 2 or 2021, 2022, 2023."""
    numbers = [int(cell) for cell in cells if cell.strip().isdecimal() and len(cell) < 6]
    return (
        len(numbers) == sum(bool(cell.strip()) for cell in cells) > 1
        and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        and (numbers[0] == 0 or numbers[0] > 1800)
    )
