"""Write the rows of a source again, with new columns after them."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from xpod.cli.tables.columns import Typist
from xpod.cli.tables.source import Source, unique_names
from xpod.cli.tables.spellings import NUMBER
from xpod.files import replacing

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
_SIGNED_NUMBER = r"(?i)^ *(?:[+-][\d.,'\p{Sc}\p{Zs}]*(?:\de[+-]?\d+)?%?|--|-inf(?:inity)?) *$"


class Scored(NamedTuple):
    """A batch of rows on its way out."""

    cells: pl.DataFrame  # as they were read
    values: pl.DataFrame  # the columns that were used, typed
    added: pl.DataFrame


def write_rows(path: Path, source: Source, typist: Typist, batches: Iterable[Scored]) -> None:
    """Write all the batches, or leave `path` as it was. Its suffix sets the format."""
    with replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            _write_parquet(draft, _joined(batches, typed=True))
            return
        separator = "\t"
        if path.suffix.lower() == ".csv":
            separator = source.separator if source.separator in (";", "|") else ","
        _write_text(draft, source, typist, _joined(batches, typed=False), separator)


def _joined(batches: Iterable[Scored], *, typed: bool) -> Iterator[pl.DataFrame]:
    for number, (cells, values, added) in enumerate(batches):
        names = unique_names([*cells.columns, *added.columns])[cells.width :]
        if number == 0 and names != added.columns:
            message = f"The input has such columns already, so the new ones are {', '.join(names)}."
            warnings.warn(message, stacklevel=1)
        if typed:
            # Dates stay text, which keeps their offsets. One batch's integers are another's floats.
            read = [column for column in values if cells[column.name].dtype == pl.String]
            cells = cells.with_columns(
                *(column.cast(pl.Float64) for column in read if column.dtype.is_numeric()),
                *(column for column in read if column.dtype == pl.Boolean),
            )
        yield cells.hstack([c.alias(name) for c, name in zip(added, names, strict=True)])


def _write_parquet(draft: Path, frames: Iterable[pl.DataFrame]) -> None:
    # Polars cannot append to a Parquet file, but it can join files without holding them.
    with tempfile.TemporaryDirectory(prefix=draft.name, dir=draft.parent) as folder:
        parts = []
        for frame in frames:
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            frame.write_parquet(parts[-1], compression="lz4", statistics=False)
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(draft)


def _write_text(
    draft: Path, source: Source, typist: Typist, frames: Iterable[pl.DataFrame], separator: str
) -> None:
    with draft.open("wb") as file:
        for number, frame in enumerate(frames):
            if number == 0:
                has_commas = typist.spellings_seen(NUMBER) == {","}  # the scores follow suit
                header = [*source.header, *frame.columns[len(source.header) :]]
                cells = _as_text(pl.Series([name or None for name in header], dtype=pl.String))
                pl.DataFrame([tuple(cells)], orient="row").write_csv(
                    file, include_header=False, include_bom=source.needs_bom, separator=separator
                )
            pl.DataFrame([_as_text(column) for column in frame]).write_csv(
                file, include_header=False, separator=separator, decimal_comma=has_commas
            )


def _as_text(column: pl.Series) -> pl.Series:
    """Return a column that CSV can hold, with an apostrophe before what a spreadsheet would run."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise ValueError(f"Text cannot hold {column.name!r} ({column.dtype}). Write .parquet.")
    if column.dtype == pl.Duration:
        column = column.dt.to_string("iso")
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    column = column.cast(pl.String)
    # What casts to a number is harmless, and the cast is much quicker than a pattern.
    is_suspect = column.is_not_null() & column.cast(pl.Float64, strict=False).is_null()
    places = is_suspect.arg_true()
    suspects = column if len(places) == len(column) else column.gather(places)
    places = places.filter(suspects.str.contains(_FORMULA))
    places = places.filter(~column.gather(places).str.contains(_SIGNED_NUMBER))
    return column.clone().scatter(places, "'" + column.gather(places)) if len(places) else column
