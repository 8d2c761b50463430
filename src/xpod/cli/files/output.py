"""Write the rows of a source again, with new columns after them."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from xpod.cli.files.source import FileTable, unique_names
from xpod.cli.terminal import Advance
from xpod.columns.schema import Schema
from xpod.columns.spellings import decimal_marks
from xpod.files import replacing

_WRITTEN_AT_ONCE = 1 << 18
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
_SIGNED_NUMBER = r"(?i)^ *(?:[+-][\d.,'\p{Sc}\p{Zs}]*(?:\de[+-]?\d+)?%?|--) *$"
# Text that these types hold without losing a leading zero or a digit of a long number.
_PLAIN = {
    pl.Int64: r"^(?:0|-?[1-9][0-9]{0,17})?$",
    pl.Float64: r"^(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+(?:[eE][+-]?[0-9]{1,2})?)?)?$",
}


def write_table(
    path: Path, table: FileTable, schema: Schema, added: pl.DataFrame, advance: Advance
) -> None:
    """Write a whole file's rows as they were read, with more columns."""

    def batches() -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        for start in range(0, len(added), _WRITTEN_AT_ONCE):
            advance("writing", start / len(added))
            part = slice(start, start + _WRITTEN_AT_ONCE)
            yield table.batch.cells[part], added[part]

    write_rows(path, table, schema, batches())


def write_rows(
    path: Path,
    table: FileTable,
    schema: Schema,
    batches: Iterable[tuple[pl.DataFrame, pl.DataFrame]],
) -> None:
    """Write each batch's cells and new columns, or leave `path` as it was.

    `table` is any part of the input, and `schema` is what it has been read by.
    """
    suffix, source = path.suffix.lower(), table.source
    with replacing(path) as draft:
        if suffix == ".parquet":
            try:
                _write_parquet(draft, table, schema, _joined(batches))
            except pl.exceptions.ComputeError as error:  # which is how Polars reports a full disk
                raise OSError(f"Cannot write to {path}: {error}") from error
        else:
            own = source.separator if source.separator in (";", "|") else ","
            _write_text(draft, table, _joined(batches), own if suffix == ".csv" else "\t")


def _joined(batches: Iterable[tuple[pl.DataFrame, pl.DataFrame]]) -> Iterator[pl.DataFrame]:
    for number, (cells, added) in enumerate(batches):
        names = unique_names([*cells.columns, *added.columns])[cells.width :]
        if number == 0 and names != added.columns:
            message = f"The input has such columns already, so the new ones are {', '.join(names)}."
            warnings.warn(message, stacklevel=1)
        yield cells.hstack([c.alias(name) for c, name in zip(added, names, strict=True)])


def _write_parquet(
    draft: Path, table: FileTable, schema: Schema, frames: Iterable[pl.DataFrame]
) -> None:
    """Write parts and join them: Polars cannot append, and the last row can decide a type."""
    source = table.source
    is_text = source.separator is not None
    types = {name: list(_PLAIN) for name in source.names if is_text}
    with tempfile.TemporaryDirectory(prefix=draft.name, dir=draft.parent) as folder:
        parts: list[Path] = []
        for frame in frames:
            for name, possible in types.items():
                while possible and not _all_match(frame[name], _PLAIN[possible[0]]):
                    possible.pop(0)
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            frame.write_parquet(parts[-1], compression="lz4", statistics=False)
        with_points = _with_decimal_points(table, schema)
        for name, possible in types.items():
            if possible[:1] == [pl.Float64] and name not in with_points:
                possible.clear()
        rows = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
        rows = rows.cast({name: left[0] for name, left in types.items() if left}, strict=False)
        if not is_text:
            rows = rows.rename(dict(zip(source.names, source.header, strict=True)))
        rows.sink_parquet(draft)


def _with_decimal_points(table: FileTable, schema: Schema) -> set[str]:
    """Return the columns in which ``1.230`` is 1.23, and neither 1230 nor a version."""
    marks, places = decimal_marks(table), schema.locate(table)
    seen = set(marks.values())
    usual = "." if seen == {"."} or (not seen and table.source.separator != ";") else ","
    texts = {places[name] for name, role in schema.roles.items() if role == "category"}
    return {n for j, n in enumerate(table.names) if marks.get(j, usual) == "." and j not in texts}


def _all_match(column: pl.Series, pattern: str) -> bool:
    return all(some.str.contains(pattern).all() for some in (column.head(10), column))


def _write_text(
    draft: Path, table: FileTable, frames: Iterable[pl.DataFrame], separator: str
) -> None:
    source = table.source
    with draft.open("wb") as file:
        for number, frame in enumerate(frames):
            if number == 0:
                has_commas = set(decimal_marks(table).values()) == {","}  # the scores follow suit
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
