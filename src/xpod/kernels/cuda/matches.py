"""Nearest matches with one thread for each row and set. A warp mostly reads one stored window."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from xpod._typing import Array, DType, HostArray
from xpod.kernels import matches as portable
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.language import rawkernel, start, thread_number, unrolled, variable
from xpod.kernels.matches import StoredWindows

_CHECKED_SETS, _CHECKED_WINDOWS = 2, 8


def _cut(stored: StoredWindows) -> tuple[StoredWindows]:
    part = np.s_[:1, :_CHECKED_SETS, :_CHECKED_WINDOWS]
    return (StoredWindows(stored.apart[:1], stored.starts[part], stored.points[part]),)


def _trial_rows(rows: HostArray, owners: HostArray, starts: HostArray, _: Any) -> tuple[Any, ...]:
    return rows, np.zeros_like(owners), starts


@checked_against(portable.mean_nearest, cut=_cut, trial_rows=_trial_rows)
def mean_nearest(rows: Array, owners: Array, starts: Array, stored: StoredWindows) -> Array:
    """Fused form of `kernels.matches.mean_nearest`."""
    n_rows, (_, sets, size, width) = rows.shape[0], stored.points.shape
    distances = cupy.empty(sets * n_rows, rows.dtype)
    flat = (array.ravel() for array in (rows.T, owners, starts, *stored))
    sizes = np.int64(n_rows), np.int64(sets), np.int32(size)
    start(_build(rows.dtype, width), sets * n_rows, *sizes, *flat, distances)
    return distances.reshape(sets, n_rows).sum(axis=0) / sets


@cache
def _build(dtype: DType, width: int) -> Any:
    real, largest, unroll = dtype.type, np.finfo(dtype).max, unrolled(width)

    @rawkernel
    def match_windows(
        n_rows: Any,
        sets: Any,
        size: Any,
        columns: Array,
        owners: Array,
        starts: Array,
        apart: Array,
        origins: Array,
        points: Array,
        distances: Array,
    ) -> None:
        thread = thread_number()
        if thread < sets * n_rows:
            row = thread % n_rows
            first = (owners[row] * sets + thread // n_rows) * size
            own, reach, best = starts[row], apart[owners[row]], variable(largest)
            for point in range(size):
                square, steps = variable(real(0)), origins[first + point] - own
                for column in jit.range(width, unroll=unroll):
                    gap = columns[column * n_rows + row] - points[(first + point) * width + column]
                    square += gap * gap
                if max(steps, -steps) >= reach:
                    best = cupy.fmin(square, best)
            distances[thread] = cupy.sqrt(best) if best < largest else real(0)

    return match_windows
