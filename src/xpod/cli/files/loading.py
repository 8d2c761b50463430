"""From a command's arguments to a table of values."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from xpod.cli.files.binary import ArraySource, ParquetSource
from xpod.cli.files.columns import Typist
from xpod.cli.files.delimited import DelimitedSource
from xpod.cli.files.output import write_rows
from xpod.cli.files.source import Batch, Source
from xpod.cli.files.spellings import DATE, NUMBER
from xpod.cli.terminal import Advance

EXCLUDED = "in --exclude"
_OTHER_FORMATS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods", ".numbers"], "a spreadsheet"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "JSON"),
    **dict.fromkeys([".zip", ".npz", ".bz2", ".xz", ".zst"], "an archive"),
}
_WRITTEN_AT_ONCE = 1 << 18


class Loaded(NamedTuple):
    """A whole file in memory."""

    source: Source
    typist: Typist
    rows: Batch
    values: pl.DataFrame  # the chosen columns
    left_out: dict[str, str]  # the others, each with the reason

    def worth_naming(self, left_out: dict[str, str]) -> dict[str, str]:
        """Drop columns with neither name nor cells, which a last separator on each line makes."""
        cells, header = (
            self.rows.cells,
            dict(zip(self.source.names, self.source.header, strict=True)),
        )
        return {n: why for n, why in left_out.items() if header[n].strip() or cells[n].count()}

    def write(self, path: Path, added: pl.DataFrame, advance: Advance) -> None:
        """Write the rows as they were read, with more columns."""

        def batches() -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
            for start in range(0, len(added), _WRITTEN_AT_ONCE):
                advance("writing", start / len(added))
                part = slice(start, start + _WRITTEN_AT_ONCE)
                yield self.rows.cells[part], added[part]

        write_rows(path, self.source, self.typist, batches())


def open_table(arguments: argparse.Namespace) -> tuple[Source, Typist]:
    """Open the file of a command, as its suffix says."""
    path, suffix = arguments.file, arguments.file.suffix.lower()
    if not path.is_file():
        cause = "it is a folder or a pipe, not a file" if path.exists() else "there is no such file"
        raise ValueError(f"Cannot read {path}: {cause}.")
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{path} is {_OTHER_FORMATS[suffix]}. Give CSV, TSV, Parquet or .npy.")
    source: Source
    if suffix in (".parquet", ".pq"):
        source = ParquetSource(path)
    elif suffix == ".npy":
        source = ArraySource(path)
    else:
        separator, header_line = arguments.separator, arguments.header_line
        source = DelimitedSource(path, arguments.encoding, separator, header_line)
    given = {kind.option: getattr(arguments, kind.option) for kind in (NUMBER, DATE)}
    return source, Typist(source, given, arguments.missing)


def read_cells(arguments: argparse.Namespace, advance: Advance) -> Loaded:
    """Read the whole file, but no values yet."""
    source, typist = open_table(arguments)
    left_out = _not_chosen(source, arguments)
    if len(left_out) == len(source.names):
        raise ValueError(f"No column of {source.path} is left to use.")
    batches = []
    for batch in source.batches():
        advance("reading", batch.done)
        batches.append(batch)
    cells, places, _ = zip(*batches, strict=True)
    rows = Batch(pl.concat(cells), pl.concat(places), 1.0)
    if rows.cells.is_empty():
        raise ValueError(f"{source.path} has no rows of data.")
    return Loaded(source, typist, rows, pl.DataFrame(), left_out)


def load(arguments: argparse.Namespace, advance: Advance) -> Loaded:
    """Read the whole file, and the values of its chosen columns."""
    source, typist, rows, _, left_out = loaded = read_cells(arguments, advance)
    texts = named(source, arguments.text, "--text")
    for column in rows.cells:
        if column.name not in left_out:
            typist.expect(column.name, None if column.name in texts else typist.guess(column))
    return loaded._replace(values=typist.convert(rows))


def named(source: Source, lists: Sequence[str], option: str) -> list[str]:
    """Return the columns that an option lists. A name may itself hold a comma."""
    names = (name for text in lists for name in ([text] if source.find(text) else text.split(",")))
    return list(dict.fromkeys(source.require(name, option) for name in names))


def _not_chosen(source: Source, arguments: argparse.Namespace) -> dict[str, str]:
    if chosen := named(source, arguments.columns, "--columns"):
        left_out = {name: "not in --columns" for name in source.names if name not in chosen}
    else:
        # Earlier results and labels would give the answer away.
        results = ["anomaly_score", "is_anomaly"]
        results += ["reason"] * (set(results) <= set(source.names))
        left_out = {name: "named like a result" for name in source.names if name in results}
    return left_out | dict.fromkeys(named(source, arguments.exclude, "--exclude"), EXCLUDED)
