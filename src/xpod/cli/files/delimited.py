"""CSV, TSV and their like, as batches of text cells.

The csv module says what a file means. Polars, which is many times quicker, reads those blocks
that are regular enough for the two to agree: it would pad short rows and keep blank ones unseen.
"""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise

import numpy as np
import polars as pl
import webencodings  # type: ignore[import-untyped]

from xpod.cli.files import source
from xpod.cli.files.outline import (
    BLANK,
    Record,
    ends_with_totals,
    find_outline,
    is_blank,
    split_head,
)
from xpod.cli.files.source import Batch, Input, Source
from xpod.messages import quoted

_HEAD_BYTES = 1 << 20
_LONGEST_CELL, _LONGEST_ROW = 16 << 20, 64 << 20
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19]")
_NOTICES = {
    "blank": "skipped {count:,} blank row(s), the first on line {line:,}.",
    "short": "{count:,} row(s) have fewer cells than the header, the first on line {line:,}. "
    "Their last cells are read as missing.",
    "total": "skipped line {line:,}, which is a row of totals.",
}


class Notices:
    """Counts the rows that one pass over a file has skipped or filled up."""

    def __init__(self) -> None:
        self._counts, self._first_lines = Counter[str](), dict[str, int]()

    def add(self, kind: str, line: int) -> None:
        self._counts[kind] += 1
        self._first_lines.setdefault(kind, line)

    def messages(self) -> list[str]:
        lines = self._first_lines.items()
        return [_NOTICES[kind].format(count=self._counts[kind], line=line) for kind, line in lines]


class DelimitedSource(Source):
    """A text file, which may be compressed with gzip."""

    place = "line"

    def __init__(
        self, file: Input, encoding: str, separator: str | None, header_line: int | None
    ) -> None:
        if webencodings.lookup(encoding) is None:
            raise ValueError(f"{encoding!r} is no known encoding. Try cp1252 or utf-16le.")
        csv.field_size_limit(_LONGEST_CELL)
        self.file, self._encoding = file, encoding
        head = self._head(header_line or 0)
        if head.count("\0") > len(head) / 4:
            raise self._binary_error(head[:200].encode())
        try:
            self._dialect, records = split_head(head, separator, header_line)
        except csv.Error as error:
            raise ValueError(f"{file} is not a table: {error}.") from None
        width, header, self._skipped = find_outline(file, records, header_line)
        super().__init__(file, header, width)
        self.separator = self._dialect.separator

    def _binary_error(self, start: bytes) -> ValueError:
        if max(start[0:200:2].count(0), start[1:200:2].count(0)) > 0.9 * start[:200].count(0) > 2:
            return ValueError(f"{self.file} seems to be UTF-16. Give --encoding utf-16le or be.")
        return ValueError(
            f"{self.file} is a binary file of a kind that xpod does not read. Give text such as "
            "CSV or JSON Lines, Parquet, Arrow, an Excel workbook or .npy."
        )

    def _head(self, n_lines: int) -> str:
        """Return enough whole lines to show the layout."""
        head = ""
        for text, _ in self._texts(_HEAD_BYTES):
            head += text
            if max(head.count("\n"), head.count("\r")) > n_lines + 20:
                return head[: _end_of_lines(head)]
            if len(head) > _LONGEST_ROW and not n_lines:
                raise ValueError(f"{self.file} is not a table: its first lines exceed 64 MB.")
        return head

    def _texts(self, size: int) -> Iterator[tuple[str, float]]:
        """Yield the file's text in pieces, each with the share that has been read."""
        with self.file.path.open("rb") as file:
            total = max(self.file.path.stat().st_size, 1)
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            try:
                pieces = iter(partial(stream.read, size), b"")
                first = next(pieces, b"")
                texts, used = webencodings.iter_decode(
                    chain([first], pieces), self._encoding, "strict"
                )
                self.needs_bom = used.name != "utf-8" or first.startswith(b"\xef\xbb\xbf")
                for text in texts:
                    yield text, file.tell() / total
            except UnicodeDecodeError as error:
                if self._encoding == "utf-8" == error.encoding and _CONTROL.search(first[:4096]):
                    raise self._binary_error(first) from None
                near = error.object[max(error.start - 12, 0) : error.start + 12]
                raise ValueError(
                    f"{self.file} is not {self._encoding} text, near {repr(near)[1:]}. Name its "
                    "encoding: Excel on Western Windows needs --encoding cp1252."
                ) from None
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise ValueError(f"Cannot decompress {self.file}: {error}") from None

    def batches(self) -> Iterator[Batch]:
        notices = Notices()
        pending, line, is_empty = "", 0, True
        texts = chain(self._texts(source.BATCH_BYTES), [("", 1.0)])
        for (text, done), (following, _) in pairwise(texts):
            text = pending + text
            end = _end_of_lines(text) if following else len(text)
            lines = re.finditer(r"\r\n?|\n|\Z", text[:end] if line < self._skipped else "")
            start = 0
            while line < self._skipped and start < end:
                start, line = next(lines).end(), line + 1
            block = text[start:end]
            batch, rest = self._read_regular(block, line), ""
            if batch is None:
                batch, rest, line = self._read_any(block, line, notices, is_last=not following)
            else:
                line += len(batch.cells)
            pending = rest + text[end:]
            if len(pending) > _LONGEST_ROW:
                raise ValueError(f"{self.file}, line {line + 1:,}: the row is longer than 64 MB.")
            if not following and ends_with_totals(batch.cells):
                notices.add("total", batch.places[-1])
                batch = Batch(batch.cells[:-1], batch.places[:-1], done)
            if len(batch.cells) or (is_empty and not following):
                is_empty = False
                yield batch._replace(done=done)
        for message in notices.messages():
            self.file.warn(message)

    def _read_regular(self, block: str, line: int) -> Batch | None:
        """Read a block if each of its lines is one full row that is not blank."""
        (separator, is_spaced), width = self._dialect, len(self.names)
        if is_spaced or not block:
            return None
        # The header keeps Polars from taking the first bytes for a mark of compression.
        header = separator.join(map(str, range(width)))
        data = f"{header}\n{block}".encode() + b"\n" * (block[-1] != "\n")
        has_quotes = '"' in block
        if has_quotes or "\r" in block:
            mark = f"\\x{ord(separator):02x}"
            regular = rf'\A(?:(?:"(?:[^"\r\n]|"")*"|[^"\r\n{mark}]*)(?:{mark}|\r?\n))*\z'
            if not pl.Series([data]).cast(pl.String).str.contains(regular).item():
                return None
        try:
            cells = pl.read_csv(data, separator=separator, infer_schema=False)
        except pl.exceptions.PolarsError:
            return None
        n_marks = np.count_nonzero(np.frombuffer(data, np.uint8) == ord(separator))
        surplus = n_marks - (len(cells) + 1) * (width - 1)
        if has_quotes:
            inside = pl.all().str.count_matches(separator, literal=True).sum()
            surplus -= sum(cells.select(inside).row(0))
        blank = pl.all().fill_null("").str.contains(BLANK)
        suspects = cells.filter(pl.first().fill_null("").str.contains(BLANK))
        if surplus or suspects.select(pl.all_horizontal(blank).any()).item():
            return None
        cells.columns = self.names
        return Batch(cells, pl.int_range(line + 1, line + 1 + len(cells), eager=True), 0.0)

    def _read_any(
        self, block: str, line: int, notices: Notices, *, is_last: bool
    ) -> tuple[Batch, str, int]:
        """Return the rows of a block, the text of an unfinished one, and the last line read."""
        lines, before, rows, places = io.StringIO(block, newline="").readlines(), line, [], []
        try:
            for record in self._dialect.records(lines, before, strict=True):
                line = record.last_line
                if row := self._fitted(record, notices):
                    rows.append(row)
                    places.append(record.first_line)
        except csv.Error as error:
            if is_last or "unexpected end of data" not in str(error):
                raise ValueError(
                    f"{self.file}, line {line + 1:,}: a quotation mark is not closed where its "
                    f"cell ends ({error})."
                ) from None
        cells = pl.DataFrame(rows, dict.fromkeys(self.names, pl.String), orient="row")
        batch = Batch(
            cells.select(pl.all().replace("", None)), pl.Series(places, dtype=pl.Int64), 0.0
        )
        return batch, "".join(lines[line - before :]), line

    def _fitted(self, record: Record, notices: Notices) -> list[str] | None:
        """Return a record's cells at the width of the table, or None if it is no row."""
        (line, _, cells), width = record, len(self.names)
        if is_blank(cells) and not (width == 1 and cells == [""]):  # "" is how one gap is written
            notices.add("blank", line)
            return None
        if len(cells) < width:
            notices.add("short", line)
            return cells + [""] * (width - len(cells))
        if len(cells) > width and not is_blank(cells[width:]):
            raise ValueError(
                f"{self.file}, line {line:,}: {len(cells)} cells, but the table has {width} "
                f"columns. A cell that holds {quoted(self._dialect.separator)} must be in "
                "quotes. See also --separator and --header-line."
            )
        return cells[:width]


def _end_of_lines(text: str) -> int:
    """Return where the last whole line ends. A final CR may be the first half of CRLF."""
    return text.rfind("\n") + 1 or text.rfind("\r", 0, -1) + 1
