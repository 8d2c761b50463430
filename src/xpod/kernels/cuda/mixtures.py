"""Mixtures: a thread takes one narrow row, and wide rows go through a matrix product."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.kernels import mixtures as portable
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.language import rawkernel, variable
from xpod.kernels.cuda.tiles import Tile, launch, tile_steps
from xpod.kernels.mixtures import Mixture
from xpod.kernels.scaling import Scaling


def surprise(X: Array, scaling: Scaling, mixture: Mixture) -> Array:
    """Fused form of `kernels.mixtures.surprise`."""
    is_narrow = mixture.cost.has_cuda_form
    return (_surprise if is_narrow else portable.surprise.__wrapped__)(X, scaling, mixture)  # type: ignore[attr-defined]


@checked_against(portable.surprise)
def _surprise(X: Array, scaling: Scaling, mixture: Mixture) -> Array:
    (centres, factors), peaks, degrees = mixture
    layout = Tile.of(centres.dtype, X.shape[1])
    arrays = centres, factors, peaks, peaks if degrees is None else degrees
    built = _build(layout, degrees is not None)
    return launch(built, layout, X, scaling, np.int32(len(peaks)), *(a.ravel() for a in arrays))


@cache
def _build(layout: Tile, has_tails: bool) -> Any:
    steps, real, width, rows = tile_steps(layout), layout.dtype.type, layout.width, layout.rows
    largest, half, columns = np.finfo(real).max, real(0.5), real(width)

    @rawkernel
    def sum_components(
        X: Array,
        n_rows: Any,
        units: Array,
        spill: Array,
        n_components: Any,
        centres: Array,
        factors: Array,
        peaks: Array,
        degrees: Array,
        scores: Array,
    ) -> None:
        tile, totals = jit.shared_memory(real, width * rows), jit.shared_memory(real, rows)
        steps.load_rows(X, n_rows, units, tile, totals)
        # The density so far is total * exp(-lowest).
        slot, lowest, total = steps.slot_of(0), variable(largest), variable(real(0))
        for component in range(n_components):
            start, square = component * width, variable(real(0))
            for axis in jit.range(width, unroll=True):
                along = variable(real(0))
                for column in jit.range(width, unroll=True):
                    if column <= axis:  # which the compiler decides
                        gap = tile[column * rows + slot] - centres[start + column]
                        along += gap * factors[(start + axis) * width + column]
                square += along * along
            falloff = cupy.fmin(square, largest)
            if has_tails:
                falloff = (degrees[0] + columns) * cupy.log1p(falloff / degrees[0])
            term = falloff * half - peaks[component]
            share = cupy.exp(min(term, lowest) - max(term, lowest))
            total = total * share + real(1) if term < lowest else total + share
            lowest = min(term, lowest)
        totals[slot] += lowest - cupy.log(total)
        steps.store_rows(totals, n_rows, scores)

    return sum_components
