"""The three forms of a number in which relations between columns tend to be linear."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.context.quantiles import rank_below
from xpod.algorithms.robust import is_wild, robust_scale
from xpod.backends import backend_for
from xpod.savable import check_floats, require, saved_as

# Warped values serve most relations, plain ones sums, and logarithms products.
WARPED, PLAIN, LOG = range(3)
_LESS_SKEW = 0.1  # a warp must lower the skew by this much
# The knees to try, as a quantile of the sizes over a divisor. The last is all but a logarithm,
# which shows a value that is far too small, so it wins where it is about as good.
_KNEES = (0.2, 2), (0.02, 2), (0.01, 64)
_CONSTANT_SPREAD = 5e-4  # of its size: far more than a trip through float32 or text changes
_LARGEST_LOG = 60.0
_FAR_GROUP = 6  # wild values


@saved_as("record.context_forms")
class Forms(NamedTuple):
    """A column's warp is ``asinh(value / knee)`` where that makes it more symmetric.

    Each field has the shape (columns, 1), and values are in the model's units.
    """

    zero: Array  # where the user's 0 lies
    median: Array
    knee: Array  # 0 for a column that is not warped
    least: Array  # smaller sizes get this one's logarithm
    centre: Array  # of the warped values
    spread: Array

    def warp(self, z: Array) -> Array:
        """Return warped values, centred and near 1 in size."""
        xp, is_warped = backend_for(z).xp, self.knee > 0
        bent = xp.asinh((z - self.zero) / xp.where(is_warped, self.knee, 1.0))
        return (xp.where(is_warped, bent, z) - self.centre) / self.spread

    def unwarp(self, y: Array) -> Array:
        xp, y = backend_for(y).xp, y * self.spread + self.centre
        straight = xp.sinh(xp.clip(y, -_LARGEST_LOG, _LARGEST_LOG)) * self.knee + self.zero
        return xp.where(self.knee > 0, straight, y)

    def of(self, z: Array) -> tuple[Array, Array, Array]:
        """Return the values in each form."""
        xp = backend_for(z).xp
        return self.warp(z), z, xp.log(xp.maximum(xp.abs(z - self.zero), self.least))

    def warped_from(self, values: Array, form: Array) -> Array:
        """Return values that are in each column's `form` as warped ones."""
        xp = backend_for(values).xp
        raised = xp.exp(xp.clip(values, -_LARGEST_LOG, _LARGEST_LOG)) + self.zero
        return xp.where(form == WARPED, values, self.warp(xp.where(form == LOG, raised, values)))

    def check_for(self, n_columns: int) -> None:
        for name, values in self._asdict().items():
            check_floats(name, values, n_columns, 1)
        require((self.spread > 0).all() and (self.least > 0).all(), "a scale is not positive")


def fit_forms(z: HostArray, zero: HostArray) -> Forms:
    """Learn from values (columns, rows) in which a gap is NaN."""
    fields = np.array([_fit_column(*column) for column in zip(z, zero.tolist(), strict=True)])
    return Forms(*(np.ascontiguousarray(field[:, None]) for field in fields.T))


def _fit_column(z: HostArray, zero: float) -> tuple[float, ...]:
    ordered = np.sort(z[~np.isnan(z)])
    if len(ordered) == 0:
        ordered = np.full(1, zero)
    sizes = np.sort(np.abs(ordered[ordered != zero] - zero))
    sizes = sizes if len(sizes) else np.ones(1)
    median = ordered[len(ordered) // 2]
    # A column of mostly zeros is lopsided under any warp, so its other values decide.
    telling = ordered[ordered != zero] if median == zero and ordered[-1] > ordered[0] else ordered
    tails = np.array([rank_below(len(telling), share) for share in (0.01, 0.05)])
    marks, knee = telling[np.r_[len(telling) // 2, -1 - tails, tails]], 0.0
    least_skew = _skew(marks) - _LESS_SKEW
    for share, divisor in _KNEES:
        tried = sizes[int(share * len(sizes))] / divisor
        if (skew := _skew(np.arcsinh((marks - zero) / tried))) < least_skew:
            knee, least_skew = tried, skew + _LESS_SKEW / 2
    if not knee and np.count_nonzero(is_wild(ordered)) >= _FAR_GROUP:
        # They may be a class, such as a dear product, whose errors are in proportion to its size.
        knee = 2 * sizes[int(0.85 * len(sizes))]
    ordered = np.arcsinh((ordered - zero) / knee) if knee else ordered
    centre = ordered[len(ordered) // 2]
    spread = robust_scale((ordered - centre)[:, None]).spread[0]
    spread = spread or _CONSTANT_SPREAD * (abs(centre - zero) or 1)
    return zero, median, knee, sizes[len(sizes) // 1000] / 64, centre, spread


def _skew(marks: HostArray) -> float:
    """Return the lopsidedness of a median, two low quantiles and the two matching high ones."""
    median, low, high = marks[0], marks[1:3], marks[3:]
    return float(np.mean(np.abs(low + high - 2 * median) / np.where(high > low, high - low, 1)))
