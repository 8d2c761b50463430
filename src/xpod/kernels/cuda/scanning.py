"""Sift for the neighbours of many narrow rows: a thread holds up to four, and meets every point.

Measuring a point that passes is slow, and few threads of a warp need it at the same time. So
such points wait in their thread's queue, and a warp empties its queues together.
"""

from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.backends.base import FLOAT32
from xpod.kernels.cuda.language import (
    WARP,
    across_lanes,
    device_rawkernel,
    lower,
    rawkernel,
    variable,
)
from xpod.kernels.cuda.sifting import empty_lists, offer, sift_steps
from xpod.kernels.cuda.tiles import Tile, tile_steps
from xpod.kernels.fusion import once_per_record
from xpod.kernels.neighbours import Reference
from xpod.kernels.sifting import coarse

_STEP = 8  # points in an entry of a queue, which has a bit for each of them and each row
_MOST_STEPS = 6  # that are staged at once
_SLACK = 3  # entries that a queue may keep from one staging to the next


def scan(z: Array, reference: Reference, k: int) -> tuple[Array, Array]:
    """Return the squared distances and the positions (rows, k) of the nearest points."""
    (n_rows, width), lists = z.shape, empty_lists(z, k)
    layout = Tile.of(FLOAT32, width, shares_loads=True)
    arrays = *coarse(z), _staged_points(reference, layout), z, reference.points, *lists
    sizes = np.int64(n_rows), np.int32(reference.points.shape[0]), np.int32(k)
    arguments = *sizes, *(array.reshape(-1) for array in arrays)
    _build(layout, z.dtype.type)((-(-n_rows // layout.rows),), (layout.threads,), arguments)
    return lists


def _staging(layout: Tile) -> tuple[int, int]:
    """Return how many points are staged at once, in whole steps, and their stride."""
    chunk, stride = layout.staging(layout.width + 1)
    return _STEP * min(max(1, chunk // _STEP), _MOST_STEPS), stride


@once_per_record
def _staged_points(reference: Reference, layout: Tile) -> Array:
    """Return each point's values, times -2, and its floor. NaN fills the last chunk up."""
    (values, floors), (chunk, stride) = coarse(reference.points), _staging(layout)
    count, width = values.shape
    terms = backend_for(values).xp.full((count + -count % chunk, stride), np.nan, dtype=FLOAT32)
    terms[:count, :width], terms[:count, width] = -2 * values, floors
    return terms


@cache
def _build(layout: Tile, real: Any) -> Any:
    steps, (_, width, threads, rows, _) = tile_steps(layout), layout
    (square_of, bar_of), (chunk, stride) = sift_steps(real, width, 1), _staging(layout)
    largest, lowest, each = np.finfo(np.float32).max, across_lanes(lower, WARP), steps.each
    room = (chunk // _STEP + _SLACK) * threads

    @device_rawkernel
    def passing(tile: Any, bars: Any, staged: Any, begin: Any) -> Any:
        passed = variable(np.uint32(0))
        for offset in jit.range(_STEP, unroll=True):
            at = (begin + offset) * stride
            for own in jit.range(each, unroll=True):
                slot, key = steps.slot_of(own), staged[at + width]
                for column in jit.range(width, unroll=True):
                    key += tile[column * rows + slot] * staged[at + column]
                if key <= bars[slot]:
                    passed |= np.uint32(1) << np.uint32(offset * each + own)
        return passed

    @rawkernel
    def scan_points(
        n_rows: Any,
        n_points: Any,
        k: Any,
        values: Array,
        floors: Array,
        terms: Array,
        z: Array,
        points: Array,
        squares: Array,
        found: Array,
    ) -> None:
        tile = jit.shared_memory(np.float32, width * rows)
        bars = jit.shared_memory(np.float32, rows)
        staged = jit.shared_memory(np.float32, chunk * stride, alignment=16)
        starts, masks = jit.shared_memory(np.int32, room), jit.shared_memory(np.uint32, room)
        for own in range(each):
            slot = steps.slot_of(own)
            row = steps.row_of(slot)
            for column in range(width):
                tile[column * rows + slot] = values[min(row, n_rows - 1) * width + column]
            bars[slot] = largest if row < n_rows else -largest
        top = steps.slot_of(0)  # the next free place in this thread's queue
        for first in range(0, n_points, chunk):
            steps.stage(terms, np.int64(first) * stride, chunk * stride, staged)
            for begin in jit.range(0, chunk, _STEP, unroll=False):
                passed = passing(tile, bars, staged, begin)
                starts[top], masks[top] = first + begin, passed
                top += threads * np.int32(passed != 0)
            if -lowest(-top) >= (_SLACK + 1) * threads or first + chunk >= n_points:
                bit = variable(0)
                while top >= threads:
                    passed = masks[top - threads]
                    while not passed >> np.uint32(bit) & np.uint32(1):
                        bit += 1
                    slot, point = steps.slot_of(bit % each), starts[top - threads] + bit // each
                    row = steps.row_of(slot)
                    square = square_of(z, row, points, point, 0)
                    last = offer(squares, found, row * k, k, square, point)
                    bars[slot] = np.float32(bar_of(last, floors[row]))
                    if passed >> np.uint32(bit) == 1:
                        top, bit = top - threads, -1
                    bit += 1

    return scan_points
