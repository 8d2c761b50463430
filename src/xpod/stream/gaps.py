"""Stand-ins for missing values, so that a detector can score the values that are there."""

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.robust import robust_scale
from xpod.kernels.cpu.compiling import readable
from xpod.kernels.cpu.fences import fill_from_nearest

_MOST_DONORS = 512


class GapFiller:
    """Fills a row's gaps from the row of a window that is most like it in its other values.

    A median would not do: beside a correlated feature, it makes an ordinary event look odd.

    Attributes
    ----------
    center, factors : array
        ``(row - center) * factors`` is a row in deviations from the median.
    """

    @np.errstate(all="ignore")
    def __init__(self, window: HostArray) -> None:
        is_gap = np.isnan(window)
        # The most complete rows, and among equals some from every part of the window.
        turn = np.arange(len(window)) % -(-len(window) // _MOST_DONORS)
        donors = window[np.lexsort([turn, is_gap.sum(axis=1)])[:_MOST_DONORS]]
        middles = (~is_gap).sum(axis=0, keepdims=True) // 2
        self.center = np.nan_to_num(np.take_along_axis(np.sort(window, axis=0), middles, 0)[0])
        donors = np.where(np.isnan(donors), self.center, donors)
        spread = robust_scale(np.nan_to_num(donors - self.center)).spread
        self.factors = np.nan_to_num(1 / spread, posinf=0.0)
        self._donors = readable(donors.T, np.float64)

    def fill(self, rows: HostArray) -> HostArray:
        """Return a copy of the rows in which no NaN is left."""
        return fill_from_nearest(readable(rows, np.float64), self._donors, self.factors)  # type: ignore[no-any-return]
