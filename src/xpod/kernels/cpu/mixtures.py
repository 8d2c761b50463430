"""Mixtures with rows in vector lanes, four rows of a triangular factor at a time."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, padded, readable, scratch
from xpod.kernels.cpu.elementary import exp, log
from xpod.kernels.cpu.tiles import copy_out, load_columns, run
from xpod.kernels.cpu.vectors import (
    REGISTER_BYTES,
    full,
    lanes,
    load,
    multiply_add,
    registers,
    store,
)
from xpod.kernels.fusion import once_per_record
from xpod.kernels.mixtures import Ellipsoids, Mixture
from xpod.kernels.scaling import Scaling

_REGISTERS = 4 if REGISTER_BYTES == 64 else 2  # four sums take half of all there are


def squared_lengths(X: HostArray, scaling: Scaling, ellipsoids: Ellipsoids) -> HostArray:
    """Fused form of `kernels.mixtures.squared_lengths`."""
    squares = np.empty((len(ellipsoids.centres), len(X)), ellipsoids.centres.dtype)
    run(X, scaling, _squared_lengths, _arrange(ellipsoids), squares)
    return squares


def surprise(X: HostArray, scaling: Scaling, mixture: Mixture) -> HostArray:
    """Fused form of `kernels.mixtures.surprise`."""
    peaks = readable(mixture.peaks, mixture.ellipsoids.centres.dtype)
    degrees = 0.0 if mixture.degrees is None else float(mixture.degrees)
    return run(X, scaling, _surprise, _arrange(mixture.ellipsoids), peaks, degrees)


@once_per_record
def _arrange(ellipsoids: Ellipsoids) -> tuple[HostArray, HostArray, bool]:
    """Return the centres, the factors as (ellipsoids, fours, columns, 4), and if diagonal."""
    centres, factors = ellipsoids
    count, width = centres.shape
    fours = np.zeros((count, width + -width % 4, width), centres.dtype)
    fours[:, :width] = factors
    is_diagonal = np.count_nonzero(factors) == np.count_nonzero(factors.diagonal(0, 1, 2))
    return padded(centres), padded(fours.reshape(count, -1, 4, width).mT), bool(is_diagonal)


@inlined
def _square(tile: HostArray, ellipsoids: Any, which: int) -> Any:
    centres, factors, is_diagonal = ellipsoids
    like = registers(tile, _REGISTERS)
    total = like
    for four in range(factors.shape[1]):
        a = b = c = d = like
        for column in range(4 * four * is_diagonal, min(4 * four + 4, centres.shape[1])):
            at = np.uintp(column)
            gap = load(tile, column * lanes(like), like) - centres[which, at]
            a = multiply_add(gap, factors[which, four, at, 0], a)
            b = multiply_add(gap, factors[which, four, at, 1], b)
            c = multiply_add(gap, factors[which, four, at, 2], c)
            d = multiply_add(gap, factors[which, four, at, 3], d)
        total = total + (multiply_add(a, a, b * b) + multiply_add(c, c, d * d))
    return min(total, np.finfo(tile.dtype).max)


@kernel
def _squared_lengths(
    X: HostArray, units: HostArray, ellipsoids: Any, squares: HostArray, _: HostArray
) -> None:
    like = registers(X, _REGISTERS)
    size = lanes(like)
    tile, zeros, totals = scratch(size * X.shape[1], X), scratch(size, X), scratch(size, X)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, zeros)
        for which in range(len(squares)):
            square = _square(tile, ellipsoids, which) + load(zeros, 0, like)
            if count == size:
                store(squares, which * X.shape[0] + first, square)
            else:
                store(totals, 0, square)
                copy_out(totals, squares[which], first, count)


@kernel
def _surprise(
    X: HostArray,
    units: HostArray,
    ellipsoids: Any,
    peaks: HostArray,
    degrees: float,
    scores: HostArray,
) -> None:
    like = registers(X, _REGISTERS)
    size, power = lanes(like), (degrees + X.shape[1]) / 2
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    terms = scratch(size * len(peaks), X)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        lowest = full(like, np.inf)
        for which in range(len(peaks)):
            square = _square(tile, ellipsoids, which)
            falloff = log(square * (1 / degrees) + 1) * power if degrees else square * 0.5
            store(terms, which * size, falloff - peaks[which])
            lowest = min(falloff - peaks[which], lowest)
        if len(peaks) > 1:
            total = like
            for which in range(len(peaks)):
                total = total + exp(lowest - load(terms, which * size, like))
            lowest = lowest - log(total)
        store(totals, 0, lowest + load(totals, 0, like))
        copy_out(totals, scores, first, count)
