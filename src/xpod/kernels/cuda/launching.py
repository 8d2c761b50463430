"""Give each thread its row, in the model's units and in the fastest memory that holds it."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from cupyx import jit

from xpod._typing import Array, DType
from xpod.backends import backend_for
from xpod.backends.threads import PROCESS_SETTINGS
from xpod.kernels import steps
from xpod.kernels.distances import square_limit
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling, value_limit

_SHARED_BYTES = 48 * 1024  # what a block gets without asking for more
_THREADS = (512, 256, 128, 64)
_SPILLED_THREADS = 128
_MOST_UNROLLED = 64


# cupyx.jit warns of any decorator whose name lacks the word "rawkernel".
def device_rawkernel(function: Callable[..., Any], *, is_kernel: bool = False) -> Any:
    """Mark a function for cupyx.jit, which compiles it at its first launch."""
    with PROCESS_SETTINGS, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # that cupyx.jit is experimental
        return jit.rawkernel(device=not is_kernel)(function)


def rawkernel(function: Callable[..., Any]) -> Any:
    """Mark a function as one that `launch` starts."""
    return device_rawkernel(function, is_kernel=True)


def unrolled(count: int) -> int:
    """Return how far to unroll a loop of `count` steps."""
    return count if count <= _MOST_UNROLLED else 8


def index_type(*arrays: Array) -> Any:
    """Return the narrowest integer type that addresses all of `arrays`."""
    return np.int32 if max(array.size for array in arrays) < 2**31 else np.int64


def flat_copies(*arrays: Array) -> tuple[Array, ...]:
    """Return flat copies that any stream may read from now on."""
    copies = tuple(array.flatten() for array in arrays)
    backend_for(arrays[0]).synchronize()
    return copies


class Tile(NamedTuple):
    """A block's rows. A thread's value in a column is ``tile[base + column * threads]``.

    So each thread keeps to one memory bank, whichever column it reads. Rows too wide for
    shared memory are laid out the same way in global memory.
    """

    dtype: DType
    width: int
    threads: int
    is_shared: bool

    @classmethod
    def of(cls, scaling: Scaling) -> "Tile":
        dtype, width = scaling.factor.dtype, scaling.n_features
        fitting = [count for count in _THREADS if count * width * dtype.itemsize <= _SHARED_BYTES]
        return cls(dtype, width, max(fitting, default=_SPILLED_THREADS), bool(fitting))


class RowSteps(NamedTuple):
    """Device functions for one kind of tile."""

    variable: Any  # (constant) -> the same, assignable
    own_row: Any  # () -> this thread's row, which may lie past the last
    load_row: Any  # (X, n_rows, units, tile) -> base, and 0 or NaN if the row is not finite
    shrink_row: Any  # (tile, base) -> how far it was shrunk, as in `shrunk_columns`


@cache
def row_steps(layout: Tile) -> RowSteps:
    """Return the steps that every kernel begins with."""
    real, width, threads, is_shared = layout.dtype.type, *layout[1:]
    unroll, largest = unrolled(width), float(np.finfo(real).max)
    limit, per_limit = real(value_limit(largest)), real(1 / square_limit(largest))
    rescaled = device_rawkernel(steps.rescaled)

    @device_rawkernel
    def variable(value: Any) -> Any:
        return value

    @device_rawkernel
    def own_row() -> Any:
        return np.int64(jit.blockIdx.x) * threads + np.int64(jit.threadIdx.x)

    @device_rawkernel
    def load_row(X: Array, n_rows: Any, units: Array, tile: Any) -> Any:
        # A thread past the end repeats the last row, so that all reach the same barriers.
        start = min(own_row(), n_rows - 1) * width
        if is_shared:
            base = np.int32(jit.threadIdx.x)
        else:
            base = own_row() + np.int64(jit.blockIdx.x) * (threads * (width - 1))
        zero = variable(real(0))
        for column in jit.range(width, unroll=unroll):
            x, factor = X[start + column], units[2 * width + column]
            zero += (x - x) + (factor - factor)
            z = rescaled(x, units[column], units[width + column], factor, limit)
            tile[base + column * threads] = z if z == z else real(0)
        return base, zero

    @device_rawkernel
    def shrink_row(tile: Any, base: Any) -> Any:
        shrink = variable(real(1))
        for column in jit.range(width, unroll=unroll):
            z = tile[base + column * threads]
            shrink = max(shrink, max(z, -z) * per_limit)
        if shrink > 1:
            for column in range(width):
                tile[base + column * threads] /= shrink
        return shrink

    return RowSteps(variable, own_row, load_row, shrink_row)


@once_per_record
def _units(scaling: Scaling) -> Array:
    return flat_copies(backend_for(scaling.factor).xp.stack(list(scaling)))[0]


def launch(built: Any, X: Array, scaling: Scaling, *model: Any) -> Array:
    """Run ``built(X, n_rows, units, spill, *model, scores)`` on the current stream."""
    xp, layout, n_rows = backend_for(X).xp, Tile.of(scaling), X.shape[0]
    blocks, values = -(-n_rows // layout.threads), layout.threads * layout.width
    flat = X.astype(layout.dtype, order="C", copy=False).reshape(-1)
    spill = xp.empty(1 if layout.is_shared else blocks * values, dtype=layout.dtype)
    scores = xp.empty(n_rows, dtype=layout.dtype)
    arguments = flat, np.int64(n_rows), _units(scaling), spill, *model, scores
    shared_bytes = values * layout.dtype.itemsize * layout.is_shared
    built((blocks,), (layout.threads,), arguments, shared_mem=shared_bytes)
    return scores
