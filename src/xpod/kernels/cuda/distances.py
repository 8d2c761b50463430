"""The step that the distance kernels share."""

from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.kernels.cuda.launching import Tile, device_rawkernel, row_steps, unrolled


@cache
def square_step(layout: Tile) -> Any:
    """Return the device function for a row's squared distance to the point at `start`."""
    variable, real = row_steps(layout).variable, layout.dtype.type
    width, threads, unroll = layout.width, layout.threads, unrolled(layout.width)
    largest = np.finfo(real).max

    @device_rawkernel
    def squared_distance(tile: Any, base: Any, points: Array, start: Any) -> Any:
        square = variable(real(0))
        for column in jit.range(width, unroll=unroll):
            gap = tile[base + column * threads] - points[start + column]
            square += gap * gap
        return square if square < largest else largest

    return squared_distance
