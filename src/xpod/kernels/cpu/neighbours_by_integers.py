"""Sift wide points by dot products of small integers, which are fast and take little memory.

With rows r and points p rounded to r' and p', the product r.p is at most
``r'.p' + |r - r'| |p| + |r'| |p - p'|``. That bounds ``|r|^2 - 2 r.p + |p|^2`` from below.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import DType, HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, readable, scratch
from xpod.kernels.cpu.distances import FOUR_REGISTERS, four_from
from xpod.kernels.cpu.dots import add_dots
from xpod.kernels.cpu.neighbours_by_scan import TILE, in_tiles
from xpod.kernels.cpu.shortlists import ROUNDING, SIFT_LIMIT, Shortlists, offer
from xpod.kernels.cpu.vectors import (
    as_float,
    lane_bits,
    load,
    lowest_bit,
    multiply_add,
    prefetch,
    registers,
    store,
)

_LONGEST = 40_000  # of a rounded vector, so that int32 holds a dot product
_TINY = 2.0**-60  # the least unit and error, so that their products do not underflow
_CENTRED_ON = 255  # points
_ROWS_AT_ONCE = 256
_MOST_WAITING = 512  # points for each row


class _Rounded(NamedTuple):
    """Rows or points, less the centre."""

    integers: HostArray  # (count, columns), padded to whole int32 words
    sizes: HostArray  # (count, 4) float32: an integer's unit, the error, the length and its square


def arrange(points: HostArray, dtype: DType) -> tuple[Any, ...]:
    """Return the search and its layout of the points, in integers of this type."""
    some = np.clip(points[:: -(-len(points) // _CENTRED_ON)], -SIFT_LIMIT, SIFT_LIMIT)
    centre = np.median(some, axis=0).astype(np.float64)
    integers, sizes = _rounded(readable(points, points.dtype), centre, dtype)
    if dtype == np.int8:
        integers ^= -128  # as unsigned bytes, each is now 128 higher
    return search, dtype, centre, in_tiles(integers.view(np.int32), 0), in_tiles(sizes, np.nan)


def search(lists: Shortlists, dtype: DType, centre: HostArray, *tiles: HostArray) -> int:
    """Fill the lists, and return how many points were measured in vain."""
    integers, sizes = _rounded(lists.z, centre, dtype)
    starts = integers.sum(axis=1, dtype=np.int32) * (-128 if dtype == np.int8 else 0)
    return _sift(lists, integers, integers.view(np.int32), starts, sizes, *tiles)  # type: ignore[no-any-return]


def _rounded(z: HostArray, centre: HostArray, dtype: DType) -> _Rounded:
    integers = np.zeros((len(z), z.shape[1] + -z.shape[1] % 4), dtype)
    sizes = np.empty((len(z), 4), np.float32)
    _round(z, centre, np.iinfo(dtype).max, np.empty(z.shape[1]), integers, sizes)
    return _Rounded(integers, sizes)


@kernel
def _round(
    z: HostArray,
    centre: HostArray,
    top: int,
    moved: HostArray,
    integers: HostArray,
    sizes: HostArray,
) -> None:
    for row in range(len(z)):
        square = highest = error = 0.0
        for column in range(len(moved)):
            value = moved[column] = min(
                max(z[row, column] - centre[column], -SIFT_LIMIT), SIFT_LIMIT
            )
            square, highest = square + value * value, max(highest, abs(value))
        unit = np.float32(max(highest / top, math.sqrt(square) / _LONGEST, _TINY))
        per_unit = 1 / np.float64(unit)
        for column in range(len(moved)):
            integers[row, column] = whole = np.rint(moved[column] * per_unit)
            error += (moved[column] - whole * unit) ** 2
        # The last term covers all rounding of floats, here and in `_lower_bounds`.
        error = math.sqrt(error) + _TINY + 4 * ROUNDING * math.sqrt(square)
        sizes[row, 0], sizes[row, 1] = unit, error
        sizes[row, 2], sizes[row, 3] = math.sqrt(square) + error, square * (1 - 4 * ROUNDING)


@inlined
def _four_dots(tiles: HostArray, tile: int, rows: Any, first: int, ahead: int) -> Any:
    """Return the dot products of a tile with four rows. Fetch a part of the next tile meanwhile."""
    integers, words, starts = rows
    like, (i, j, k, m) = registers(tiles, FOUR_REGISTERS), four_from(first, len(words))
    a, b, c, d = like + starts[i], like + starts[j], like + starts[k], like + starts[m]
    width = words.shape[1]
    for word in range(width):
        prefetch(
            tiles, (tile + 1) * width * TILE + min(ahead * width + word, width * TILE // 16) * 16
        )
        stored = load(tiles, (tile * width + word) * TILE, like)
        a = add_dots(a, stored, words[i, word], integers)
        b = add_dots(b, stored, words[j, word], integers)
        c = add_dots(c, stored, words[k, word], integers)
        d = add_dots(d, stored, words[m, word], integers)
    return a, b, c, d


@inlined
def _lower_bounds(dots: Any, own: HostArray, sizes: HostArray, tile: int) -> tuple[Any, Any]:
    """Return a row's squared distances to a tile: as estimated, and the least they can be."""
    start = tile * 4 * TILE
    unit, error = load(sizes, start, dots), load(sizes, start + TILE, dots)
    length, square = load(sizes, start + 2 * TILE, dots), load(sizes, start + 3 * TILE, dots)
    estimate = multiply_add(as_float(dots) * unit, -2 * own[0], square + own[3])
    return estimate, multiply_add(length, -2 * own[1], multiply_add(error, -2 * own[2], estimate))


@kernel
def _sift(
    lists: Shortlists,
    integers: HostArray,
    words: HostArray,
    starts: HostArray,
    own_sizes: HostArray,
    tiles: HostArray,
    sizes: HostArray,
) -> int:
    """Measure the points that seem to belong in a list at once, and doubtful ones at the end.

    By then the bar has fallen, and rules most of them out.
    """
    bars, in_vain, bounds = lists.bars, 0, scratch(2 * TILE, sizes)
    shape = min(len(words), _ROWS_AT_ONCE), _MOST_WAITING
    waiting, their_bounds, counts = (
        np.empty(shape, np.int32),
        np.empty(shape, np.float32),
        np.zeros(len(words), np.intp),
    )
    for first in range(0, len(words), _ROWS_AT_ONCE):
        stop = min(first + _ROWS_AT_ONCE, len(words))
        for tile in range(len(tiles)):
            for four in range(first, stop, 4):
                dots = _four_dots(tiles, tile, (integers, words, starts), four, (four - first) // 4)
                for row in range(four, min(four + 4, stop)):
                    estimates, least = _lower_bounds(dots[row - four], own_sizes[row], sizes, tile)
                    bits = lane_bits(least <= bars[row])
                    if bits:
                        store(bounds, 0, least)
                        store(bounds, TILE, estimates)
                    while bits:
                        lane, bits = lowest_bit(bits), bits & (bits - 1)
                        if bounds[TILE + lane] > bars[row] and counts[row] < _MOST_WAITING:
                            waiting[row - first, counts[row]] = tile * TILE + lane
                            their_bounds[row - first, counts[row]] = bounds[lane]
                            counts[row] += 1
                        elif bounds[lane] <= bars[row]:
                            in_vain += not offer(lists, row, tile * TILE + lane)
        for row in range(first, stop):
            for at in range(counts[row]):
                if their_bounds[row - first, at] <= bars[row]:
                    in_vain += not offer(lists, row, waiting[row - first, at])
    return in_vain
