"""From a command's arguments to the file that it reads, and to the columns that it uses."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from xpod.cli.files import binary
from xpod.cli.files.delimited import DelimitedSource
from xpod.cli.files.source import Batch, FileTable, Input, Source
from xpod.cli.terminal import Advance
from xpod.data.names import find_columns
from xpod.data.table import Conventions
from xpod.messages import listed

EXCLUDED = "in --exclude"
# Each format's suffixes, and how its files begin.
_FORMATS = {
    "Parquet": (".parquet .pq", (b"PAR1",)),
    "Arrow": (".arrow .feather .ipc", (b"ARROW1",)),
    "JSON Lines": (".jsonl .ndjson .json .jsonl.gz .ndjson.gz .json.gz", (b'{"', b'{ "')),
    ".npy": (".npy", (b"\x93NUMPY",)),
    "Excel": (".xlsx .xlsm .xlsb .xls .ods", ()),
}
_ARCHIVES = (".zip", ".npz", ".bz2", ".xz", ".zst", ".numbers")


@contextmanager
def open_source(arguments: argparse.Namespace) -> Iterator[Source]:
    """Open the file of a command. A pipe is copied to disk, since it may be read twice."""
    path, is_stdin = arguments.file, str(arguments.file) == "-"
    with ExitStack() as stack:
        file = Input(path, "standard input" if is_stdin else str(path))
        if is_stdin or path.is_fifo():
            pipe = sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb"))
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="xpod-"))
            file = file._replace(path=Path(folder, "input"))
            with file.path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        source = _source_for(file, arguments)
        given = arguments.decimal, arguments.dates, tuple(arguments.missing)
        source.conventions = Conventions(*given, source.separator)
        yield source


def _source_for(file: Input, arguments: argparse.Namespace) -> Source:
    path, name = file.path, file.path.name.lower()
    if path.is_dir():
        return binary.ScannedSource(file, "Parquet")
    if not path.is_file():
        cause = "it is a device, not a file" if path.exists() else "there is no such file"
        raise ValueError(f"Cannot read {file}: {cause}.")
    if name.endswith(_ARCHIVES):
        raise ValueError(f"{file} is an archive. Unpack it, or export its table as CSV.")
    with path.open("rb") as opened:
        start = opened.read(8)
    kinds = [
        kind for kind, (suffixes, _) in _FORMATS.items() if name.endswith(tuple(suffixes.split()))
    ]
    kinds += [kind for kind, (_, starts) in _FORMATS.items() if start.startswith(starts)]
    match kinds[:1]:
        case ["Excel"]:
            return binary.SheetSource(file, arguments.sheet, arguments.header_line)
        case [".npy"]:
            return binary.ArraySource(file)
        case [kind]:
            return binary.ScannedSource(file, kind)
    return DelimitedSource(file, arguments.encoding, arguments.separator, arguments.header_line)


def load(source: Source, advance: Advance) -> FileTable:
    """Read the whole file."""
    batches = []
    for batch in source.batches():
        advance("reading", batch.done)
        batches.append(batch)
    cells, places, _ = zip(*batches, strict=True)
    rows = Batch(pl.concat(cells), pl.concat(places), 1.0)
    if rows.cells.is_empty():
        raise ValueError(f"{source.file} has no rows of data.")
    return FileTable(source, rows, is_whole=True)


def named(source: Source, lists: Sequence[str], option: str) -> list[str]:
    """Return the columns that an option lists. A name may itself hold a comma."""
    names = source.names
    wanted = [
        n for text in lists for n in ([text] if find_columns([text], names) else text.split(","))
    ]
    found = {name: find_columns([name], names) for name in wanted}
    if absent := [name for name in wanted if not found[name]]:
        raise ValueError(
            f"{source.file} has no column {absent[0]!r}, which {option} needs. "
            f"Its columns are {listed(names, 20, str)}."
        )
    return list(dict.fromkeys(names[found[name][name]] for name in wanted))


def not_chosen(source: Source, arguments: argparse.Namespace) -> dict[str, str]:
    """Return the columns that the options leave out, each with the reason."""
    if chosen := named(source, arguments.columns, "--columns"):
        left_out = {name: "not in --columns" for name in source.names if name not in chosen}
        source.index_names = [name for name in source.index_names if name not in chosen]
    else:
        # Earlier results and labels would give the answer away.
        results = ["anomaly_score", "is_anomaly"]
        results += ["reason"] * (set(results) <= set(source.names))
        left_out = {name: "named like a result" for name in source.names if name in results}
    left_out |= dict.fromkeys(named(source, arguments.exclude, "--exclude"), EXCLUDED)
    if len(left_out) == len(source.names):
        raise ValueError(f"No column of {source.file} is left to use.")
    return left_out
