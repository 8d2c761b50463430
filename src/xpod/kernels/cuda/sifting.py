"""Measure the points that pass a sift, and keep the nearest in sorted lists.

A row's bar falls as its list improves. Whatever passes is measured, so no row is left open.
"""

from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels import steps
from xpod.kernels.cuda.language import (
    ALL_LANES,
    WARP,
    across_lanes,
    device_rawkernel,
    lower,
    plus,
    rawkernel,
    start,
    thread_number,
    variable,
)
from xpod.kernels.sifting import Coarse, allowances, coarse

_CHUNK = 32 * WARP  # keys among which the lowest are measured first
_bar = device_rawkernel(steps.bar)


def empty_lists(z: Array, *shape: int) -> tuple[Array, Array]:
    """Return the squared distances and the positions of lists of (rows, *shape) entries."""
    xp, shape = backend_for(z).xp, (z.shape[0], *shape)
    return xp.full(shape, xp.inf, dtype=z.dtype), xp.zeros(shape, dtype=xp.int32)


@device_rawkernel
def offer(squares: Array, found: Array, first: Any, k: Any, square: Any, point: Any) -> Any:
    """Put a point where it belongs in the list at `first`, and return the list's last square."""
    place = first + k
    while place > first:
        ahead, ahead_point = squares[place - 1], found[place - 1]
        if ahead < square or (ahead == square and ahead_point < point):
            break
        if place < first + k:
            squares[place], found[place] = ahead, ahead_point
        place -= 1
    if place < first + k:
        squares[place], found[place] = square, point
    return squares[first + k - 1]


class SiftSteps(NamedTuple):
    """Device functions for one float type and width."""

    square_of: Any  # (z, row, points, point, lane) -> the squared distance, in all `lanes`
    bar_of: Any  # (squared distance, the row's floor) -> as `kernels.sifting.Coarse.bars`


@cache
def sift_steps(real: Any, width: int, lanes: int) -> SiftSteps:
    """Return the steps for a sift in which `lanes` threads measure a point together."""
    (growth, margin), largest = map(real, allowances(width)), np.finfo(real).max
    total = across_lanes(plus, lanes)

    @device_rawkernel
    def square_of(z: Array, row: Any, points: Array, point: Any, lane: Any) -> Any:
        square = variable(real(0))
        for column in range(lane, width, lanes):
            gap = z[row * width + column] - points[np.int64(point) * width + column]
            square += gap * gap
        return min(total(square), largest)

    @device_rawkernel
    def bar_of(square: Any, floor: Any) -> Any:
        return _bar(cupy.sqrt(square) * growth, cupy.sqrt(real(floor)) * margin, floor)

    return SiftSteps(square_of, bar_of)


def sift_in_parts(
    z: Array, points: Array, stored: Coarse, k: int, parts: int, tile: int
) -> tuple[Array, Array]:
    """Return the lists (rows, parts, k) of the nearest points in each part of them.

    A product is taken of `tile` points at a time, and each is cut evenly into the parts.
    """
    backend, rows, lists = backend_for(z), coarse(z), empty_lists(z, parts, k)
    built, n_lists = _build(z.dtype.type, z.shape[1]), z.shape[0] * parts
    given = z.reshape(-1), rows.floors, points.reshape(-1), stored.floors
    kept = np.int32(k), *(part.reshape(-1) for part in lists)
    for first in range(0, points.shape[0], tile):
        some = stored.values[first : first + tile]
        sizes = np.int64(n_lists), *map(np.int32, (parts, first, some.shape[0]))
        products = backend.coarse_matmul(rows.values, some.T).reshape(-1)
        start(built, n_lists * WARP, products, *sizes, *given, *kept)
        del products  # so that the next takes its memory
    return lists


@cache
def _build(real: Any, width: int) -> Any:
    (square_of, bar_of), lowest = sift_steps(real, width, WARP), across_lanes(lower, WARP)
    never, none = np.float32(np.finfo(np.float32).max), np.int32(2**31 - 1)

    @rawkernel
    def sift_products(
        products: Array,
        n_lists: Any,
        parts: Any,
        first: Any,
        n_points: Any,
        z: Array,
        row_floors: Array,
        points: Array,
        floors: Array,
        k: Any,
        squares: Array,
        found: Array,
    ) -> None:
        number, lane = thread_number() // WARP, np.int32(jit.threadIdx.x) % WARP  # a warp a list
        if number >= n_lists:
            return
        row, span = number // parts, (n_points + parts - 1) // parts
        begin = np.int32(number % parts) * span
        end, floor = min(begin + span, n_points), row_floors[row]
        last = squares[number * k + k - 1] if lane == 0 else real(0)  # lane 0 keeps the list
        bar = bar_of(jit.shfl_sync(ALL_LANES, last, 0), floor)
        for chunk in range(begin, end, _CHUNK):
            while True:
                own_key, own_point = variable(never), variable(none)
                for at in range(chunk + lane, min(chunk + _CHUNK, end), WARP):
                    key = floors[first + at] - 2 * products[row * n_points + at]
                    if key < own_key:
                        own_key, own_point = key, at
                key = lowest(own_key)
                if key > bar or key == never:
                    break
                point = lowest(own_point if own_key == key else none)
                if point == own_point:
                    products[row * n_points + point] = -never  # it has had its turn
                square = square_of(z, row, points, first + point, lane)
                if lane == 0:
                    last = offer(squares, found, number * k, k, square, first + point)
                bar = bar_of(jit.shfl_sync(ALL_LANES, last, 0), floor)

    return sift_products
