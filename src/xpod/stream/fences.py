"""Limits for each feature by itself. A detector that looks at many can overlook one of them."""

from typing import NamedTuple, Self

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.fences import clip_rows, movements, tails
from xpod.savable import check_floats, require, saved_as

_TAIL = 0.02  # this share of the values on each side, and of the steps, does not move a fence
_LEVEL_MARGIN = 2.0  # for Gaussian values, the fences stand 4 deviations from the median
_STEP_MARGIN = 1.5
_SHORTEST_SIDE = 0.25  # of the longer one
_SPARSE_DATA = 0.04  # share of rows in which some nearly constant feature changes
_WILD = 2.0  # times the distance of a fence
_WANDERING_CORRELATION = 0.3  # with the value before
_CHANCE_CORRELATION = 4.0  # standard errors
_TINY = np.finfo(np.float64).smallest_normal
_LEAST_VALUES = 10  # a feature with fewer has no fences
_MOST_ROWS = 1000
# Multiples of the golden ratio cover 0 to 1 evenly, and follow no cycle that a stream may have.
_SCATTERED = np.sort(np.arange(_MOST_ROWS) * (5**0.5 - 1) / 2 % 1)


@saved_as("stream.fences")
class Fences(NamedTuple):
    """One number of each kind for each feature. A factor of 0 means that there is no fence."""

    center: HostArray  # the median
    per_below: HostArray  # 1 / the distance from the centre to the lower fence
    per_above: HostArray
    per_step: HostArray  # 1 / the longest ordinary step
    wanders: HostArray  # 1.0 where a value stays near the last one, else 0.0
    rarity: HostArray  # the least score when a nearly constant feature changes; 0 for the others

    @classmethod
    @np.errstate(all="ignore")
    def fit(cls, window: HostArray) -> Self:
        """Learn from rows in the order of their arrival. A gap is NaN."""
        sample = latest = window
        if len(window) > _MOST_ROWS and not np.isnan(window.max()):  # with gaps, all are needed
            sample = window.take((_SCATTERED * len(window)).astype(int), axis=0)
            latest = window[-_MOST_ROWS:]
        counts, low, center, high, _ = _tails(sample.T)
        sides = np.array([center - low, high - center])
        reach, rarity = sides.max(axis=0), np.zeros(len(center))
        if not reach.all():
            is_steady = reach == 0
            distances = np.abs(window.T[is_steady] - center[is_steady, None])
            sides[:, is_steady] = reach[is_steady] = _usual_change(distances)
            rarity[is_steady] = _rarity(distances)
        steps, correlations = movements(latest, center, _LEVEL_MARGIN * reach)
        *_, step, usual_step = _tails(steps)
        step = np.where(step > 0, step, np.fmin(usual_step, reach))

        sides = _LEVEL_MARGIN * np.maximum(sides, _SHORTEST_SIDE * reach)
        is_known = counts >= _LEAST_VALUES
        per_below, per_above, per_step = is_known / np.fmax([*sides, _STEP_MARGIN * step], _TINY)
        least = np.maximum(_WANDERING_CORRELATION, _CHANCE_CORRELATION / np.sqrt(counts))
        return cls(center, per_below, per_above, per_step, 1.0 * (correlations > least), rarity)

    def of_constants_alone(self, window: HostArray) -> Self:
        """Return the fences that notice nothing but a change in a feature that never changed."""
        is_constant = ~((window > self.center) | (window < self.center)).any(axis=0)
        none = np.zeros_like(self.center)
        return type(self)(self.center, none, none, none, none, self.rarity * is_constant)

    def clip(self, window: HostArray) -> None:
        """Pull wild values in, in place. Beside one of them, all other values would look alike."""
        clip_rows(window, self.center, self.per_below / _WILD, self.per_above / _WILD)

    def check(self) -> None:
        shape = check_floats("center", self.center, None)
        for name in self._fields[1:]:
            check_floats(name, getattr(self, name), *shape)
            require((getattr(self, name) >= 0).all(), f"{name} is negative")
        require((self.rarity <= 1).all(), "a score is out of range")


def _tails(columns: HostArray) -> HostArray:
    ordered = np.array(columns, order="C")
    ordered.sort()
    return tails(ordered, _TAIL)  # type: ignore[no-any-return]


def _usual_change(distances: HostArray) -> HostArray:
    """Return the unit of nearly constant features, which have no spread to take it from.

    It is at most 1, the change of a flag. But in sparse data changes are part of the pattern, so
    it is a feature's median change, or that of the other features if it has had none.
    """
    usual = _tails(distances)[-1]
    if (distances > 0).any(axis=0).mean() <= _SPARSE_DATA:
        return np.fmin(usual, 1.0)  # type: ignore[no-any-return]
    return np.where(usual > 0, usual, np.nanmedian(usual))  # type: ignore[no-any-return]


def _rarity(distances: HostArray) -> HostArray:
    """Return the share of rows in which no nearly constant feature changed.

    For a constant feature, only the rows with a feature's one and only change count. In
    sparse data those are many, and a first change is no surprise.
    """
    changes, n_present = distances > 0, (distances >= 0).sum(axis=1)
    counts, n_rows = changes.sum(axis=1), changes.shape[1]
    with_any, with_only = changes.any(axis=0).sum(), changes[counts == 1].any(axis=0).sum()
    shares = (n_rows - np.where(counts > 0, with_any, with_only)) / (n_rows + 1)
    return np.minimum(shares, n_present / (n_present + 1))  # type: ignore[no-any-return]
