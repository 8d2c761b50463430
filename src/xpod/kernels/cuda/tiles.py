"""Give each thread its rows, in the model's units and in the fastest memory that holds them."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from cupyx import jit

from xpod._typing import Array, DType
from xpod.backends import backend_for
from xpod.kernels.cuda.language import device_rawkernel, unrolled, variable
from xpod.kernels.distances import square_limit
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling, value_limit
from xpod.kernels.steps import rescaled

# A block's shared memory, and the parts for its rows and for a piece of the model.
_SHARED_BYTES, _TILE_BYTES, _STAGED_BYTES = 48 * 1024, 32 * 1024, 4 * 1024
_THREADS = (512, 256, 128, 64, 32)
_USUAL_THREADS = 128
_LOAD_BYTES = 16  # the widest load
_rescaled = device_rawkernel(rescaled)


class Tile(NamedTuple):
    """A block's rows. Slot `s` holds its value of a column at ``base + column * rows + s``.

    A thread has every `threads`-th slot, and so keeps to one memory bank whichever column it
    reads. Rows too wide for shared memory are laid out the same way in global memory.
    """

    dtype: DType
    width: int
    threads: int
    rows: int
    is_shared: bool

    @classmethod
    def of(cls, dtype: DType, width: int, *, shares_loads: bool = False) -> "Tile":
        """With `shares_loads`, a thread takes up to four rows and reads the model once for all."""
        fitting = [count for count in _THREADS if count * width * dtype.itemsize <= _TILE_BYTES]
        rows = max(fitting, default=_USUAL_THREADS)
        threads = min(rows, _USUAL_THREADS) if shares_loads else rows
        return cls(dtype, width, threads, rows, bool(fitting))

    @property
    def spare_bytes(self) -> int:
        """The shared memory that is left beside the rows and one total for each."""
        values = (self.width * self.is_shared + 1) * self.rows
        return _SHARED_BYTES - values * int(self.dtype.itemsize)

    def staging(self, width: int) -> tuple[int, int]:
        """Return how many points of `width` values are staged at once, and their stride."""
        stride = width + -width % (_LOAD_BYTES // self.dtype.itemsize)
        return max(1, _STAGED_BYTES // (stride * self.dtype.itemsize)), stride


class TileSteps(NamedTuple):
    """Device functions for one kind of tile."""

    slot_of: Any  # (which of the thread's rows) -> its slot
    row_of: Any  # (slot) -> its row, which may lie past the last
    load_rows: Any  # (X, n_rows, units, tile, totals) -> base; totals: 0, or NaN if not finite
    shrink_rows: Any  # (tile, shrinks), as in `kernels.distances.shrunk_rows`
    copy: Any  # (source, start, count, staged): the block copies values to shared memory
    stage: Any  # the same between two barriers
    store_rows: Any  # (totals, n_rows, scores)
    each: int  # the rows of a thread


@cache
def scaled_value(real: Any) -> Any:
    """Return the device function for a value in the model's units, and 0 or NaN if not finite."""
    limit = real(value_limit(np.finfo(real).max))

    @device_rawkernel
    def scaled(x: Any, units: Array, column: Any, width: Any) -> Any:
        factor = units[2 * width + column]
        z = _rescaled(x, units[column], units[width + column], factor, limit)
        return z if z == z else real(0), (x - x) + (factor - factor)

    return scaled


@cache
def tile_steps(layout: Tile) -> TileSteps:
    """Return the steps that kernels begin with."""
    real, (width, threads, rows, is_shared) = layout.dtype.type, layout[1:]
    each, unroll, scaled = rows // threads, unrolled(width), scaled_value(real)
    per_limit = real(1 / square_limit(np.finfo(real).max))

    @device_rawkernel
    def slot_of(own: Any) -> Any:
        return own * threads + np.int32(jit.threadIdx.x)

    @device_rawkernel
    def row_of(slot: Any) -> Any:
        return np.int64(jit.blockIdx.x) * rows + slot

    @device_rawkernel
    def load_rows(X: Array, n_rows: Any, units: Array, tile: Any, totals: Any) -> Any:
        if is_shared:  # noqa: SIM108 (cupyx.jit folds only the statement)
            base = variable(0)
        else:
            base = row_of(0) * width
        for own in jit.range(each, unroll=False):
            # A slot past the end repeats the last row, so that all reach the same barriers.
            slot, zero = slot_of(own), variable(real(0))
            first = min(row_of(slot), n_rows - 1) * width
            for column in jit.range(width, unroll=unroll):
                z, spoilt = scaled(X[first + column], units, column, width)
                tile[base + column * rows + slot], zero = z, zero + spoilt
            totals[slot] = zero
        return base

    @device_rawkernel
    def shrink_rows(tile: Any, shrinks: Any) -> None:
        for own in jit.range(each, unroll=False):
            slot, shrink = slot_of(own), variable(real(1))
            for column in jit.range(width, unroll=unroll):
                z = tile[column * rows + slot]
                shrink = max(shrink, max(z, -z) * per_limit)
            if shrink > 1:
                for column in jit.range(width, unroll=False):
                    tile[column * rows + slot] /= shrink
            shrinks[slot] = shrink

    @device_rawkernel
    def copy(source: Array, start: Any, count: Any, staged: Any) -> None:
        for first in range(0, count, threads):
            if first + slot_of(0) < count:
                staged[first + slot_of(0)] = source[start + first + slot_of(0)]

    @device_rawkernel
    def stage(source: Array, start: Any, count: Any, staged: Any) -> None:
        jit.syncthreads()
        copy(source, start, count, staged)
        jit.syncthreads()

    @device_rawkernel
    def store_rows(totals: Any, n_rows: Any, scores: Array) -> None:
        for own in jit.range(each, unroll=True):
            if row_of(slot_of(own)) < n_rows:
                scores[row_of(slot_of(own))] = totals[slot_of(own)]

    return TileSteps(slot_of, row_of, load_rows, shrink_rows, copy, stage, store_rows, each)


def for_staging(points: Array, stride: int) -> Array:
    """Return points (count, values) flat, each filled up to `stride` values."""
    staged = backend_for(points).xp.zeros((points.shape[0], stride), dtype=points.dtype)
    staged[:, : points.shape[1]] = points
    return staged.reshape(-1)


@once_per_record
def units_of(scaling: Scaling) -> Array:
    """Return the fields of `scaling` end to end."""
    return backend_for(scaling.factor).xp.concat(list(scaling))


def flat_rows(X: Array, dtype: DType) -> Array:
    """Return the rows end to end, without a copy if they lie so."""
    return backend_for(X).xp.astype(X, dtype, copy=False).ravel()


def launch(built: Any, layout: Tile, X: Array, scaling: Scaling, *model: Any) -> Array:
    """Run ``built(X, n_rows, units, spill, *model, scores)`` on the current stream."""
    xp, n_rows = backend_for(X).xp, X.shape[0]
    blocks, scores = -(-n_rows // layout.rows), xp.empty(n_rows, dtype=layout.dtype)
    values = blocks * layout.rows * layout.width
    spill = scores if layout.is_shared else xp.empty(values, dtype=layout.dtype)
    rows = flat_rows(X, layout.dtype), np.int64(n_rows), units_of(scaling), spill
    built((blocks,), (layout.threads,), (*rows, *model, scores))
    return scores
