"""A table of numbers wherever it lives, read by blocks or by sample and never copied whole."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from xpod._typing import Array, DType, HostArray
from xpod.backends import HOST, Backend, backend_for, to_host
from xpod.backends.base import FLOAT32, FLOAT64
from xpod.config import get_config

RAW_TABLE_ADVICE = "AnomalyDetector takes tables with text, dates and missing values."
BLOCKS_IN_A_RUN = 16
_FLOATS = FLOAT32, FLOAT64


class Rows:
    """Rows in a NumPy array.

    Attributes
    ----------
    home : Backend
        Where results for these rows belong.
    fit_backend : Backend
        Where `take` puts its rows, and so where a model is built.
    array : array or None
        The rows, if they are best scored where they are and not through `block`.
    n_real : scalar or None
        How many of the rows count, if the others are the padding of `engine.padding`.
    """

    home: Backend = HOST
    fit_backend: Backend = HOST
    array: Array | None = None
    n_real: Array | None = None
    column_names: list[Any] | None = None
    # For errors, where these rows are part of a larger table.
    first_row, partition_note = 0, ""
    may_score_nan = False  # for a row that is not finite, where no error can be raised

    def __init__(self, data: Any, home: Backend = HOST) -> None:
        self._data, self.home = data, home
        self.shape: tuple[int, int] = data.shape

    @property
    def is_float32(self) -> bool:
        return bool(self._data.dtype.char == "f")

    @property
    def is_in_place(self) -> bool:
        """Whether kernels read `whole` where it lies."""
        return type(self) is Rows and self._data.flags.c_contiguous and self._data.dtype in _FLOATS

    def float_on(self, backend: Backend) -> DType:
        """Return NumPy's name for the float that `backend` computes these rows in."""
        return FLOAT32 if self.is_float32 else backend.widest_float

    def block(self, start: int, stop: int) -> HostArray:
        """Return consecutive rows on the host."""
        return self._data[start:stop]  # type: ignore[no-any-return]

    def gather(self, indices: Array) -> Array:
        """Return the rows at flat `indices`, finite or not."""
        # Not numpy.take, which first copies an array that is not C-contiguous.
        return self._data[indices]

    def take(self, indices: Array) -> Array:
        """Return the rows at `indices`, of any shape, with the columns as a last axis."""
        xp = self.fit_backend.xp
        sample = self._checked(self.gather(xp.reshape(indices, (-1,))))
        return xp.reshape(sample, (*indices.shape, self.shape[1]))

    def whole(self) -> Array:
        """Return `take` of all the rows. It may be the caller's own array."""
        if self.is_in_place:
            return self._checked(self._data)
        return self.take(np.arange(self.shape[0]))

    def subset(self, indices: Array) -> "Rows":
        """Return the rows at `indices`, in a form that is scored exactly as these are."""
        return Rows(self.gather(indices))

    def column_range(self) -> Array:
        """Return the lowest and the highest value of each column, as two rows."""
        ends = [_ends(block) for _, block in self._blocks()]
        return self._checked(_ends(np.concat(ends)))

    def sum_blocks(self, summarise: Callable[[Array], Array], size: int) -> HostArray:
        """Add up a float64 summary of each block of `size` rows, in a fixed order."""
        starts = range(0, self.shape[0], size * BLOCKS_IN_A_RUN)
        return sum(sum_run(self, summarise, size, start) for start in starts)  # type: ignore[return-value]

    def float64_block(self, start: int, stop: int) -> Array:
        """Return consecutive rows where float64 arithmetic can be done on them."""
        return np.ascontiguousarray(self.block(start, stop))  # BLAS rounds by the layout

    def moved_to(self, backend: Backend) -> "Rows":
        """Return all the rows as one array of `backend`."""
        is_there = self.array is not None and backend.name == self.home.name
        data = self.array if is_there else backend.from_host(self.block(0, self.shape[0]))
        return DeviceRows(data, backend)

    def _checked(self, values: Array) -> Array:
        if self.fit_backend.is_tracing or values.dtype.kind != "f" or values.size == 0:
            return values
        if not (math.isfinite(values.min()) and math.isfinite(values.max())):
            raise self.not_finite_error()
        return values

    def _blocks(self) -> Iterator[tuple[int, HostArray]]:
        n_rows, n_features = self.shape
        rows = max(1, get_config().working_bytes // (32 * n_features))
        for start in range(0, n_rows, rows):
            yield start, self.block(start, min(start + rows, n_rows))

    def not_finite_error(self) -> ValueError:
        """Return the error that names the first cell that is NaN or infinite."""
        for start, block in self._blocks():
            bad = ~np.isfinite(block.astype(np.float64))
            if bad.any():
                row, column = divmod(int(bad.argmax()), self.shape[1])
                name = column if self.column_names is None else repr(self.column_names[column])
                what = "NaN" if np.isnan(block[row, column]) else "infinity"
                return ValueError(
                    f"X contains {what} at row {self.first_row + start + row}"
                    f"{self.partition_note}, column {name}. "
                    f"Detectors need finite numbers. {RAW_TABLE_ADVICE}"
                )
        return ValueError("X or the model holds values too large to compute with.")

    # These matter only for rows in partitions.

    def count_rows(self) -> None:
        """Make sure that the number of rows is known."""

    def prefetch(self, indices: HostArray) -> None:
        """Add these rows to the next fetch, so that one pass serves several samples."""

    def aligned(self, scores: HostArray) -> Array:
        """Return one host value for each row, divided up as the rows are."""
        return scores

    def map_partitions(
        self, work: Callable[..., Array], value: Any, row_shape: tuple[int, ...], dtype: DType
    ) -> Array:
        """Return the array whose blocks will be ``work(a partition's rows, value)``."""
        raise NotImplementedError


class SparseRows(Rows):
    """Rows in a SciPy CSR matrix."""

    def block(self, start: int, stop: int) -> HostArray:
        return self._data[start:stop].toarray()  # type: ignore[no-any-return]

    def gather(self, indices: Array) -> Array:
        return self._data[indices].toarray()


class HalfRows(Rows):
    """Rows of short floats in a NumPy array, which are read as float32."""

    @property
    def is_float32(self) -> bool:
        return True

    def block(self, start: int, stop: int) -> HostArray:
        return self._data[start:stop].astype(FLOAT32)  # type: ignore[no-any-return]

    def gather(self, indices: Array) -> Array:
        return self._data[indices].astype(FLOAT32)


class DeviceRows(Rows):
    """Rows in another library's array. Only what is sampled leaves its device."""

    def __init__(self, data: Array, home: Backend) -> None:
        super().__init__(data, home)
        self.array = data
        self.fit_backend = home if home.is_tracing else HOST

    @property
    def is_float32(self) -> bool:
        return self.home.is_float32(self._data)

    def block(self, start: int, stop: int) -> HostArray:
        return self.home.to_host(self._data[start:stop, ...])

    def sum_blocks(self, summarise: Callable[[Array], Array], size: int) -> HostArray:
        if self.home.is_accelerator:  # small blocks would keep it waiting for the host
            size = max(size, self.home.scratch_bytes // (32 * self.shape[1]))
        return super().sum_blocks(summarise, size)

    def float64_block(self, start: int, stop: int) -> Array:
        if self.home.widest_float is FLOAT64:
            return self.home.widened(self._data[start:stop, ...])
        return super().float64_block(start, stop)

    def gather(self, indices: Array) -> Array:
        return self._for_fit(self.home.take(self._data, self.home.hold(indices)))

    def subset(self, indices: Array) -> Rows:
        return DeviceRows(self.home.take(self._data, self.home.hold(indices)), self.home)

    def column_range(self) -> Array:
        with self.home.active():
            return self._checked(self._for_fit(_ends(self._data)))

    def _for_fit(self, values: Array) -> Array:
        return self.home.widened(values) if self.home.is_tracing else self.home.to_host(values)


def sum_run(rows: Rows, summarise: Callable[[Array], Array], size: int, start: int) -> HostArray:
    """Add up the summaries of one run of blocks: the share of `Rows.sum_blocks` for a worker."""
    end = min(start + size * BLOCKS_IN_A_RUN, rows.shape[0])
    blocks = (rows.float64_block(at, min(at + size, end)) for at in range(start, end, size))
    total = sum(map(summarise, blocks))
    return to_host(total)


def _ends(values: Array) -> Array:
    xp = backend_for(values).xp
    if xp.isdtype(values.dtype, "bool"):
        values = xp.astype(values, xp.int8)
    return xp.stack([xp.min(values, axis=0), xp.max(values, axis=0)])
