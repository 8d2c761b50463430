"""From the size of an error to a surprise, by a tail that each column learns for itself."""

import math
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.context.quantiles import upper
from xpod.backends import backend_for
from xpod.savable import check_floats, require, saved_as

_TAIL, _SHOULDER = 0.02, 0.1  # shares of the rows
_AT_START = -math.log(_TAIL)
_LEAST_START = 4.0  # mean errors; so a column with a light tail raises few alarms
_SHAPE = 0.3  # of the generalised Pareto distribution: a gross error counts by its logarithm
_GAUSSIAN_START = _LEAST_START * math.sqrt(2 / math.pi)


@saved_as("record.context_tails")
class Tails(NamedTuple):
    """Where each column's tail starts, and how fast it thins out. Both are (columns, 1)."""

    start: Array
    scale: Array

    def surprise(self, errors: Array) -> Array:
        """Return the surprise of errors that are measured in their spreads."""
        xp = backend_for(errors).xp
        sizes = xp.abs(errors)
        inside = xp.minimum(sizes, self.start)
        beyond = xp.log1p((sizes - inside) * (_SHAPE / self.scale)) * (1 / _SHAPE)
        return inside * (_AT_START / self.start) + beyond

    def z_scores(self, errors: Array) -> Array:
        """Return errors in standard deviations, or in larger units where the tail is heavy."""
        return errors * (_GAUSSIAN_START / self.start)

    def check_for(self, n_columns: int) -> None:
        for name, values in self._asdict().items():
            check_floats(name, values, n_columns, 1)
            require((values > 0).all(), "a tail is not positive")


def fit_tail(errors: HostArray) -> tuple[float, float]:
    """Return the start and the scale of one column's tail."""
    sizes = np.abs(errors)
    start, shoulder = float(upper(sizes, _TAIL)), float(upper(sizes, _SHOULDER))
    start, scale = max(start, _LEAST_START), (start - shoulder) / math.log(_SHOULDER / _TAIL)
    return start, max(scale, 0.6 * start / _AT_START)
