"""Files whose columns come with types: Parquet, Arrow, JSON Lines, workbooks and .npy."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError

import numpy as np
import polars as pl

from xpod.cli.files import outline, source
from xpod.cli.files.source import Batch, Input, Source
from xpod.data.frames import pandas_index_names
from xpod.messages import listed

_HIDDEN = (".", "_")  # Spark leaves such files beside its parts


class ScannedSource(Source):
    """A file, or a folder of Parquet files, that Polars reads a batch at a time."""

    def __init__(self, file: Input, kind: str) -> None:
        self._kind, path = kind, file.path.resolve()  # Polars could take others for a URL
        with _reading(file, kind):
            scan, noted = self._open(path)
            header = scan.collect_schema().names()
            self._n_rows: int = scan.select(pl.len()).collect().item()
        super().__init__(file, header, len(header))
        self._scan = scan.rename(dict(zip(header, self.names, strict=True)))
        self.index_names = pandas_index_names(noted)

    def _open(self, path: Path) -> tuple[pl.LazyFrame, str | None]:
        """Return the scan, and what pandas has noted in the file."""
        if self._kind == "Arrow":
            return pl.scan_ipc(path, glob=False, hive_partitioning=False), None
        if self._kind == "JSON Lines":
            with path.open("rb") as opened:  # its name could be taken for a pattern
                return pl.scan_ndjson(opened, infer_schema_length=None), None
        parts = [path] if path.is_file() else sorted(path.rglob("*.parquet"))
        parts = [part for part in parts if part == path or not part.name.startswith(_HIDDEN)]
        if not parts:
            raise ValueError("the folder holds no .parquet file")
        scan = pl.scan_parquet(
            path, glob=False, hidden_file_prefix=_HIDDEN if path.is_dir() else None
        )
        with parts[0].open("rb") as opened:
            return scan, pl.read_parquet_metadata(opened).get("pandas")

    def batches(self) -> Iterator[Batch]:
        start = 0
        with _reading(self.file, self._kind):
            if not self._n_rows:
                yield _batch(self._scan.collect(), 0, 0)
            for cells in self._scan.collect_batches(chunk_size=_batch_rows(self)):
                yield _batch(cells, start, self._n_rows)
                start += len(cells)


class SheetSource(Source):
    """One sheet of a workbook, which is read whole."""

    def __init__(self, file: Input, sheet: str | None, header_line: int | None) -> None:
        try:
            import fastexcel
        except ImportError:
            raise ImportError(
                f"{file} is a workbook, which needs fastexcel. In xpod's folder, run: "
                'pip install ".[excel]"'
            ) from None
        with _reading(file, "Excel", fastexcel.FastExcelError):
            book = fastexcel.read_excel(file.path.read_bytes())
            sheet, names = sheet or book.sheet_names[0], listed(book.sheet_names, 20)
            if sheet not in book.sheet_names:
                raise ValueError(f"it has no sheet {sheet!r}, only {names}")
            texts = book.load_sheet(
                sheet, header_row=None, skip_rows=0, dtypes="string"
            ).to_polars()
        if len(book.sheet_names) > 1:
            file.warn(f"read sheet {sheet!r} of {names}. See --sheet.")
        rows = texts.fill_null("").slice(max((header_line or 0) - 1, 0))
        lines = enumerate(map(list, rows.head(2 * outline.RECORDS_SEEN).rows()), header_line or 1)
        records = [outline.Record(n, n, cells) for n, cells in lines if not outline.is_blank(cells)]
        width, header, skipped = outline.find_outline(file, records, header_line)
        super().__init__(file, header, width)
        cells = texts.slice(skipped)
        if len(cells):  # again with types, now that no header stands among the values
            load = partial(book.load_sheet, sheet, header_row=None, skip_rows=skipped)
            typed, floats = load(schema_sample_rows=None), load(dtypes="float")
            cells = pl.DataFrame(list(map(_as_shown, typed.to_polars(), floats.to_polars())))
        is_filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        cells, places = cells.filter(is_filled), is_filled.arg_true() + skipped + 1
        if outline.ends_with_totals(cells):
            file.warn(f"skipped row {places[-1]:,}, which is a row of totals.")
            cells, places = cells[:-1], places[:-1]
        cells.columns = self.names
        self._rows = Batch(cells, places, 1.0)

    def batches(self) -> Iterator[Batch]:
        yield self._rows


def _as_shown(column: pl.Series, floats: pl.Series) -> pl.Series:
    """Return whole numbers as integers, and numbers among text with all their digits."""
    if column.dtype == pl.String:  # fastexcel rounds those to nine places
        rounded = (column.cast(pl.Float64, strict=False) != floats).arg_true()
        return column.scatter(rounded, floats.gather(rounded).cast(pl.String))
    is_whole = column.dtype == pl.Float64 and ((column % 1 == 0) & (column.abs() < 2**53)).all()
    return column.cast(pl.Int64) if is_whole else column


class ArraySource(Source):
    """A .npy file: a vector, a matrix, or a vector of records."""

    def __init__(self, file: Input) -> None:
        with _reading(file, ".npy"):
            array = np.lib.format.open_memmap(file.path, mode="r")  # which refuses pickled objects
        fields = array.dtype.names
        if array.ndim not in ((1,) if fields else (1, 2)) or 0 in array.shape[1:]:
            raise ValueError(f"{file} holds an array of shape {array.shape}, which is not a table.")
        self._columns = [array[name] for name in fields] if fields else [*np.atleast_2d(array.T)]
        for column in self._columns:
            if column.dtype.kind not in "biufMU" or column.ndim != 1:
                raise ValueError(f"{file} holds {array.dtype}, not real numbers, dates or text.")
        super().__init__(file, fields, len(self._columns))

    def batches(self) -> Iterator[Batch]:
        n_rows, step = len(self._columns[0]), _batch_rows(self)
        for start in range(0, max(n_rows, 1), step):
            parts = [c[start : start + step].astype(_held_as(c.dtype)) for c in self._columns]
            yield _batch(pl.DataFrame(dict(zip(self.names, parts, strict=True))), start, n_rows)


def _held_as(dtype: np.dtype) -> np.dtype:
    """Return the nearest type that Polars has."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype("datetime64[us]") if dtype.kind == "M" else dtype.newbyteorder("=")


def _batch_rows(table: Source) -> int:
    return max(source.BATCH_BYTES // (8 * len(table.names)), 1)


def _batch(cells: pl.DataFrame, start: int, n_rows: int) -> Batch:
    stop = start + len(cells)
    return Batch(cells, pl.int_range(start + 1, stop + 1, eager=True), stop / max(n_rows, 1))


@contextmanager
def _reading(file: Input, kind: str, error_type: type[Exception] = EOFError) -> Iterator[None]:
    polars_errors = pl.exceptions.PolarsError, pl.exceptions.PanicException
    try:
        yield
    except (error_type, *polars_errors, OSError, ValueError, EOFError, TokenError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"Cannot read {file} as {kind}: {cause}") from None
