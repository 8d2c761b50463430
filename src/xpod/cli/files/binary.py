"""Parquet and .npy files, whose columns come with types."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np
import polars as pl

from xpod.cli.files import source
from xpod.cli.files.source import Batch, Source


class ParquetSource(Source):
    """A Parquet file."""

    def __init__(self, path: Path) -> None:
        with _reading(path, "Parquet"):
            # An absolute path cannot be taken for a URL.
            scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
            header = scan.collect_schema().names()
            self._n_rows: int = scan.select(pl.len()).collect().item()
        super().__init__(path, header, len(header))
        self._scan = scan.rename(dict(zip(header, self.names, strict=True)))

    def batches(self) -> Iterator[Batch]:
        start = 0
        with _reading(self.path, "Parquet"):
            if not self._n_rows:
                yield _batch(self._scan.collect(), 0, 0)
            for cells in self._scan.collect_batches(chunk_size=_batch_rows(self)):
                yield _batch(cells, start, self._n_rows)
                start += len(cells)


class ArraySource(Source):
    """A .npy file: a vector, a matrix, or a vector of records."""

    def __init__(self, path: Path) -> None:
        with _reading(path, ".npy"):
            array = np.lib.format.open_memmap(path, mode="r")  # which refuses pickled objects
        fields = array.dtype.names
        if array.ndim not in ((1,) if fields else (1, 2)) or 0 in array.shape[1:]:
            raise ValueError(f"{path} holds an array of shape {array.shape}, which is not a table.")
        self._columns = [array[name] for name in fields] if fields else [*np.atleast_2d(array.T)]
        for column in self._columns:
            if column.dtype.kind not in "biufMU" or column.ndim != 1:
                raise ValueError(f"{path} holds {array.dtype}, not real numbers, dates or text.")
        super().__init__(path, fields, len(self._columns))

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
def _reading(path: Path, kind: str) -> Iterator[None]:
    polars_errors = pl.exceptions.PolarsError, pl.exceptions.PanicException
    try:
        yield
    except (*polars_errors, ValueError, EOFError, TokenError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"Cannot read {path} as a {kind} file: {cause}") from None
