"""Sift all points by their distances in float32, with points in vector lanes."""

import math
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, padded
from xpod.kernels.cpu.distances import FOUR_REGISTERS, four_squares
from xpod.kernels.cpu.shortlists import (
    ROUNDING,
    SIFT_LIMIT,
    Shortlists,
    narrowed,
    narrowed_rows,
    offer,
    widened,
)
from xpod.kernels.cpu.vectors import (
    REGISTER_BYTES,
    full,
    lane_bits,
    lane_min,
    lowest_bit,
    registers,
    where,
)

TILE = FOUR_REGISTERS * REGISTER_BYTES // 4  # points
_ROWS_BYTES = 2**18  # of rows that are scanned together
_OFFER_TERMS = 4000  # of a scan, which take as long as one offer


def arrange(points: HostArray) -> tuple[Any, ...]:
    """Return the search and its layout of the points."""
    return search, in_tiles(narrowed(points), np.nan)


def in_tiles(points: HostArray, filling: float) -> HostArray:
    """Return points as (tiles, columns, `TILE`), the last tile filled up."""
    filled = np.pad(points, ((0, -len(points) % TILE), (0, 0)), constant_values=filling)
    return padded(filled.reshape(-1, TILE, points.shape[1]).mT)


def search(lists: Shortlists, tiles: HostArray) -> None:
    """Fill the lists."""
    _scan(lists, narrowed_rows(lists), tiles)


@inlined
def _set_first_bars(lists: Shortlists, rows: HostArray, tiles: HostArray, four: int) -> None:
    """Lower the bars of four rows by a look at the first tiles, which saves most offers.

    The least distance in each lane is that of another point, so the k least of them bound a list.
    """
    width, k = rows.shape[1], lists.squares.shape[1]
    a = b = c = d = full(registers(tiles, FOUR_REGISTERS), np.inf)
    for tile in range(min(len(tiles), 1 + k * _OFFER_TERMS // ((width + 3) * TILE))):
        squares = four_squares(tiles, tile * width * TILE, TILE, rows, four)
        a, b, c, d = min(squares[0], a), min(squares[1], b), min(squares[2], c), min(squares[3], d)
    for row in range(four, min(four + 4, len(rows))):
        least = (a, b, c, d)[row - four]
        for _ in range(k - 1):
            least = where(least == lane_min(least), np.inf, least)
        bar = widened(lists, row, widened(lists, row, np.float64(lane_min(least))))
        if lists.margins[row] / ROUNDING + math.sqrt(bar) < SIFT_LIMIT / 2:  # nothing was clipped
            lists.bars[row] = bar


@kernel
def _scan(lists: Shortlists, rows: HostArray, tiles: HostArray) -> None:
    width, bars = rows.shape[1], lists.bars
    step = max(1, _ROWS_BYTES // (16 * width)) * 4
    if lists.squares.shape[1] <= TILE:
        for four in range(0, len(rows), 4):
            _set_first_bars(lists, rows, tiles, four)
    for first in range(0, len(rows), step):
        stop = min(first + step, len(rows))
        for tile in range(len(tiles)):
            for four in range(first, stop, 4):
                squares = four_squares(tiles, tile * width * TILE, TILE, rows, four)
                for which in range(4):
                    row = np.uintp(four + which)
                    bits = lane_bits(squares[which] <= bars[row]) if four + which < stop else 0
                    while bits:
                        offer(lists, row, tile * TILE + lowest_bit(bits))
                        bits &= (bits - 1) & lane_bits(squares[which] <= bars[row])
