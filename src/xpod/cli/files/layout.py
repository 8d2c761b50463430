"""Find the separator and the header of a text file from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from xpod.messages import GAPS

COMMENTS = ("#", "sep=")  # the second tells Excel the separator
_SEPARATORS = ("\t", ";", "|", ",")  # commas also stand in numbers and prose, so they lose ties
_RECORDS_SEEN = 200
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
# Roughly a number, date or time: enough to tell a row of values from a row of names.
_VALUE = re.compile(
    r"(?=.*\d)([\W\d]|(?<=\d)[etz]|[ap]m|utc|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)+",
    re.IGNORECASE,
)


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


class Layout(NamedTuple):
    """Where the table is in a text file."""

    dialect: Dialect
    width: int
    header: list[str] | None
    title: list[Record]  # what stands above the table
    lines_before_rows: int
    is_sure: bool = True  # that the header is no row of data


def find_layout(head: str, separator: str | None, header_line: int | None) -> Layout | None:
    """Return the layout, or None if `head` is blank. A `header_line` of 0 means no header."""
    skipped = max((header_line or 0) - 1, 0)
    dialect = Dialect(separator) if separator else _likeliest_dialect(head, skipped)
    records = _first_records(head, dialect, skipped)
    if not records:
        return None
    later = [cell for record in records[len(records) // 2 :] for cell in record.cells[1:]]
    if dialect.separator == " " or (later and all(cell[:1] == " " for cell in later)):
        dialect = dialect._replace(is_spaced=True)
        records = _first_records(head, dialect, skipped)
    width = _usual_width(records)[0]
    valued = _valued_columns(records, width)
    if header_line is None:
        start, has_header = _find_start(records, width, valued)
    else:
        start, has_header = 0, header_line > 0
    first, title = records[start], records[:start]
    if has_header:
        own = [first.cells[j] for j in valued if j < len(first.cells)]
        is_named = valued in ([], [0]) or any(map(_is_label, own))  # an index has no name
        is_sure = is_named and not any(map(_is_value, own))
        return Layout(dialect, len(first.cells), first.cells, title, first.last_line, is_sure)
    return Layout(dialect, width, None, title, first.first_line - 1)


def is_blank(cells: Sequence[str]) -> bool:
    """Say whether a row has nothing but spaces and separators."""
    return not any(map(str.strip, cells))


def _first_records(head: str, dialect: Dialect, skipped: int) -> list[Record]:
    lines = islice(io.StringIO(head, newline=""), skipped, None)
    records = dialect.records(lines, skipped, strict=False)
    return list(islice((r for r in records if not is_blank(r.cells)), _RECORDS_SEEN))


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
    is_matrix = all(_NUMBER.fullmatch(cell) for cells in rows for cell in cells if cell)
    if is_matrix and len(records) > 1 and len({len(cells) for cells in rows}) == 1:
        names = records[0].cells
        if len(rows[0]) > 1 and (len(names) > 1 or names[0].startswith("#")):
            return spaced
    return Dialect(",")


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()[:60]))


def _is_label(cell: str) -> bool:
    return not _is_value(cell) and cell.strip().lower() not in GAPS


def _valued_columns(records: Sequence[Record], width: int) -> list[int]:
    """Return the columns that hold numbers or dates, to judge by the later records."""
    body = [record.cells for record in records[len(records) // 2 :]]
    columns = ([cells[j] for cells in body if j < len(cells)] for j in range(width))
    return [j for j, c in enumerate(columns) if sum(map(_is_value, c)) > sum(map(_is_label, c))]


def _find_start(records: Sequence[Record], width: int, valued: list[int]) -> tuple[int, bool]:
    """Return which record begins the table, and whether it is a header."""
    if not valued:
        return _find_start_of_text([record.cells for record in records])

    def is_data(cells: Sequence[str]) -> bool:
        own = [cells[j] for j in valued if j < len(cells)]
        return any(map(_is_value, own)) and not any(map(_is_label, own)) and not _counts_up(own)

    def header_likeness(i: int) -> tuple[bool, bool, int, bool]:
        cells = records[i].cells
        follows_a_gap = i > 0 and records[i].first_line > records[i - 1].last_line + 1
        n_labels = min(sum(map(_is_label, cells)), width)
        return len(cells) >= width - 1, not cells[0].startswith("# "), n_labels, follows_a_gap

    # A line of details can have a date where the table has one, but hardly its width.
    rows = (i for i, (_, _, cells) in enumerate(records) if len(cells) >= width and is_data(cells))
    first_row = next(rows, len(records))
    names = [
        i
        for i, (_, _, cells) in enumerate(records[:first_row])
        if not is_data(cells) and (len(cells) == width or not cells[0].startswith(COMMENTS))
    ]
    return (max(names, key=header_likeness), True) if names else (first_row % len(records), False)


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
