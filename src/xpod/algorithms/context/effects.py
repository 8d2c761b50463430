"""What a category adds to a number: the median of what is left to explain, level by level."""

from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray

MOST_EFFECTS = 2
_LEAST_GAIN = 0.02  # an effect must remove this share of the error
_LEAST_GROSS_GAIN, _LEAST_NATS = 0.1, 6.0  # or both this share and this much of the gross error
_GROSS = 1.5  # typical errors, from which an error is gross
_EXACT = 0.01  # of the column's spread; no smaller error is gross
_FEWEST_ROWS = 2  # a level with fewer has no effect


class Effect(NamedTuple):
    """One category's effect on one number."""

    category: int
    by_slot: HostArray
    left_out: HostArray  # for each training row, from the other rows of its level
    counts: HostArray  # by slot

    def doubts(self, left_out: int) -> HostArray:
        """Return the variance that each slot leaves open, with `left_out` of its rows aside."""
        variance = np.average(self.by_slot**2, weights=self.counts)
        return np.where(self.counts - left_out < _FEWEST_ROWS, variance, 0.0)


def typical_error(errors: HostArray) -> float:
    """Return a size of errors that neither a few gross ones nor many exact ones decide."""
    ordered = np.sort(np.abs(errors))
    return float(ordered[np.array([5, 7, 9]) * len(ordered) // 10].sum())


def _gross_error(errors: HostArray, typical: float) -> float:
    """Return the summed logarithms by which errors pass about five deviations."""
    limit = max(_GROSS * typical, _EXACT)
    return float(np.log(np.abs(errors[np.abs(errors) > limit]) / limit).sum())


def fit_effects(
    errors: HostArray, slots: dict[int, HostArray], n_slots: HostArray
) -> tuple[list[Effect], float]:
    """Return the categories among `slots` that explain most of `errors`, and the error left."""
    effects: list[Effect] = []
    left, untried = typical_error(errors), dict(slots)
    while untried and len(effects) < MOST_EFFECTS:
        order = np.argsort(errors)
        tried = [_medians(name, own, n_slots[name], errors, order) for name, own in untried.items()]
        sizes = [typical_error(errors - effect.left_out) for effect in tried]
        chosen = int(np.argmin(sizes))
        if sizes[chosen] >= (1 - _LEAST_GAIN) * left:
            # A small level with values of its own does not show in the typical error.
            gross = _gross_error(errors, left)
            harmless = [at for at, size in enumerate(sizes) if size <= (1 + _LEAST_GAIN) * left]
            rests = {at: _gross_error(errors - tried[at].left_out, left) for at in harmless}
            chosen = min(rests, key=rests.__getitem__, default=-1)
            if chosen < 0 or gross - rests[chosen] < max(_LEAST_NATS, _LEAST_GROSS_GAIN * gross):
                break
        effects.append(best := tried[chosen])
        errors, left = errors - best.left_out, sizes[chosen]
        del untried[best.category]
    return effects, left


def _medians(
    category: int, slots: HostArray, n_slots: int, errors: HostArray, order: HostArray
) -> Effect:
    order = order[np.argsort(slots[order].astype(np.min_scalar_type(n_slots)), kind="stable")]
    ordered, counts = np.append(errors[order], [0, 0]), np.bincount(slots, minlength=n_slots)
    starts, ends = np.cumsum(counts) - counts, np.cumsum(counts)

    def median(counts: HostArray, skipped_low: int, skipped_high: int) -> HostArray:
        low, high = np.maximum((counts - 1) // 2, 0), np.maximum(counts // 2, 0)
        both = ordered[starts + low + skipped_low] + ordered[starts + high + skipped_high]
        return np.where(counts >= _FEWEST_ROWS, both / 2, 0)

    # Without one row, a level's median is one of three: that row was below, between or above.
    others = np.stack([median(counts - 1, *skips) for skips in ((1, 1), (0, 1), (0, 0))], axis=1)
    middle = np.stack([starts, starts + counts // 2, starts + (counts + 1) // 2, ends], axis=1)
    left_out = np.empty_like(errors)
    left_out[order] = np.repeat(others.ravel(), np.diff(middle).ravel())
    return Effect(category, median(counts, 0, 0), left_out, counts)
