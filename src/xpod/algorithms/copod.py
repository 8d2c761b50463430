"""COPOD: tail probabilities, in full on the side of a column's skew (Li et al., 2020)."""

import operator
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms import ecod
from xpod.algorithms.sampling import sample_size, sampled_positions
from xpod.algorithms.tame import tame_range
from xpod.backends import backend_for
from xpod.backends.base import by_halves
from xpod.data.rows import Rows
from xpod.engine.checks import check_model_size
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_known_scores
from xpod.engine.model import Fit
from xpod.engine.scorer import Scorer
from xpod.kernels.ensembles import Cost
from xpod.kernels.ranks import SortedColumns, count_tails
from xpod.kernels.scaling import Scaling
from xpod.savable import check_floats, saved_as

_SCALE_VALUES = 10_000  # of a column, to decide which of its values are wild


@saved_as("record.copod")
class COPODModel(NamedTuple):
    """Each column's training values."""

    scaling: Scaling
    columns: SortedColumns
    in_full: Array  # (2, columns, 1) a left or right tail of up to so many values counts in full
    shares: Array  # (columns, 1) of the sum of both tails: a half, or 1 where there is no skew
    itself: Array  # () 1.0: a new row joins the values that it is ranked among

    @property
    def cost(self) -> Cost:
        return self.columns.cost

    def terms(self, X: Array) -> Array:
        """Return ``-log(tail probability)`` of each value, as (columns, rows)."""
        xp, total = backend_for(X).xp, self.columns.values.shape[1] + self.itself
        counts = count_tails(X, self.scaling, self.columns)
        joined = (count + self.itself for count in counts)
        # Rounding may move a training row past the end.
        tails = [xp.log(total / xp.where(count < 1, 1.0, count)) for count in joined]
        terms = (tails[0] + tails[1]) * self.shares
        for side, (count, tail) in enumerate(zip(counts, tails, strict=True)):
            terms = xp.where((count <= self.in_full[side, ...]) & (tail > terms), tail, terms)
        return terms

    def score(self, X: Array) -> Array:
        """Return the sum of the terms."""
        return by_halves(operator.add, self.terms(X), 0)

    def check(self) -> None:
        self.columns.check_for(self.scaling.n_features)
        check_floats("in_full", self.in_full, 2, self.scaling.n_features, 1)
        check_floats("shares", self.shares, self.scaling.n_features, 1)
        check_floats("itself", self.itself)


def fit(rows: Rows, executor: Executor, *, seed: Seed, max_samples: int | None) -> Fit[COPODModel]:
    """Sort each column of the rows, or of a sample of them, as ECOD does."""
    size = sample_size(rows, max_samples)
    check_model_size(size * rows.shape[1], "max_samples")
    sampled = sampled_positions(rows, seed, size)
    sample = rows if size == rows.shape[0] else Rows(rows.take(sampled))
    ranked = ecod.fit(sample, executor, seed=seed, max_samples=None).model
    in_full, shares = _full_tails(ranked.columns.values), (1 + ranked.is_symmetric[:, None]) / 2
    model = COPODModel(ranked.scaling, ranked.columns, in_full, shares, np.ones(()))

    def training_scores() -> Array:
        scores = Scorer(model._replace(itself=np.zeros(()))).score(sample, executor)
        return (
            scores if sample is rows else with_known_scores(model, rows, executor, sampled, scores)
        )

    return Fit(model, training_scores)


def _full_tails(columns: HostArray) -> HostArray:
    """Count each sorted column's long side in full, and on the other side its wild values."""
    size, in_full = columns.shape[1], np.empty((2, len(columns), 1))
    lows, highs = tame_range(columns[:, :: -(-size // _SCALE_VALUES)].T)
    for at, (values, low, high) in enumerate(zip(columns, lows, highs, strict=True)):
        start, stop = values.searchsorted(low), values.searchsorted(high, "right")
        in_full[:, at, 0] = start or -1, size - stop or -1
        in_full[int(_leans_right(values[start:stop])), at] = size
    return in_full


def _leans_right(ordered: HostArray) -> bool:
    deviations = ordered - ordered.mean()
    deviations /= max(-deviations[0], deviations[-1]) or 1.0
    return bool(np.einsum("i,i,i", deviations, deviations, deviations) > 0)
