"""A table in a file, read a batch of rows at a time."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from xpod.data.column import from_polars
from xpod.data.frames import Frame
from xpod.data.table import Conventions, Table

BATCH_BYTES = 16 << 20


class Input(NamedTuple):
    """Where a file's bytes are, and what messages call it."""

    path: Path
    title: str

    def __str__(self) -> str:
        return self.title

    def warn(self, message: str) -> None:
        warnings.warn(f"{self}: {message}", stacklevel=1)


class Batch(NamedTuple):
    """Consecutive rows of a file."""

    cells: pl.DataFrame  # as the file has them: all text, if it is a text file
    places: pl.Series  # each row's line in a text file, or else its number
    done: float  # the share of the file read so far


class Source(ABC):
    """A file of rows. `header` is as written, and `names` is that made unique and not empty."""

    place = "row"  # what `Batch.places` counts
    separator: str | None = None
    needs_bom = False  # the file came from a program that does not assume UTF-8
    conventions = Conventions()

    def __init__(self, file: Input, header: Sequence[str] | None, width: int) -> None:
        self.file, self.has_header = file, header is not None
        self.index_names: list[str] = []
        self.known: dict[Any, Any] = {}  # shared by the tables of all its batches
        self.names = unique_names([""] * width if header is None else header)
        self.header = self.names if header is None else list(header)

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """Read the file from its start. Even a file without rows gives one batch."""


class FileTable(Table):
    """A batch of a file, or all of it, as a table."""

    is_file = True

    def __init__(self, source: Source, batch: Batch, *, is_whole: bool = False) -> None:
        super().__init__(Frame(source.names, batch.cells.get_columns(), from_polars))
        self.source, self.batch, self._is_whole = source, batch, is_whole
        self.title, self.has_names = source.file.title, source.has_header
        self.conventions, self.known = source.conventions, source.known
        self.index_names = source.index_names

    def where(self, row: int, name: Any) -> str:
        place = self.batch.places[self.row_number(row)]
        return f"{self.title}, {self.source.place} {place:,}, column {name!r}"

    def whole(self) -> Iterator[Table]:
        yield from super().whole()
        for batch in () if self._is_whole else self.source.batches():
            yield FileTable(self.source, batch, is_whole=True)

    def worth_naming(self, left_out: dict[str, str]) -> dict[str, str]:
        """Drop columns with neither name nor cells, which a last separator on each line makes."""
        cells, header = self.batch.cells, dict(zip(self.names, self.source.header, strict=True))
        return {n: why for n, why in left_out.items() if header[n].strip() or cells[n].count()}


def unique_names(header: Sequence[str]) -> list[str]:
    """Name the empty cells of a header after their position, and number the repeats."""
    wanted = [name.strip() or f"column_{i + 1}" for i, name in enumerate(header)]
    # Polars would take these names for patterns.
    wanted = [name + "_" * (name == "*" or name[0] + name[-1] == "^$") for name in wanted]
    taken, copies, names = set(wanted), dict.fromkeys(wanted, 0), []
    for name in wanted:
        unique = name
        copies[name] += 1
        while copies[name] > 1 and (unique := f"{name}_{copies[name]}") in taken:
            copies[name] += 1
        taken.add(unique)
        names.append(unique)
    return names
