"""A table in a file, read a batch of rows at a time."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from xpod.messages import listed

BATCH_BYTES = 16 << 20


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

    def __init__(self, path: Path, header: Sequence[str] | None, width: int) -> None:
        self.path, self.has_header = path, header is not None
        self.names = unique_names([""] * width if header is None else header)
        self.header = self.names if header is None else list(header)

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """Read the file from its start. Even a file without rows gives one batch."""

    def locate(self, batch: Batch, row: int, name: str) -> str:
        """Return where a cell is, for a message."""
        return f"{self.path}, {self.place} {batch.places[row]:,}, column {name!r}"

    def find(self, name: str) -> str | None:
        """Return the column of that name, or else the one that differs only in case and spaces."""
        if name in self.names:
            return name
        alike = [own for own in self.names if _squeezed(own) == _squeezed(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str, wanted_by: str) -> str:
        """Return what `find` finds, or raise an error that lists the columns."""
        found = self.find(name)
        if found is None:
            raise ValueError(
                f"{self.path} has no column {name!r}, which {wanted_by} needs. "
                f"Its columns are {listed(self.names, 20, str)}."
            )
        return found


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name)).casefold()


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


def quoted(cell: str, most: int = 40) -> str:
    """Return a cell for a message."""
    return repr(cell if len(cell) <= most else cell[:most] + "...")
