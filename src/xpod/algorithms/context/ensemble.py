"""The default score of a table: its cells' surprise, beside how thinly its numbers are surrounded.

The context finds a wrong cell. RSHash and LeSiNN find a class of odd rows, even one that the
training holds. The nearest neighbours find a row in a hole of clean training data.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms import knn, lesinn, rshash
from xpod.algorithms.context.categories import Categories
from xpod.algorithms.context.effects import typical_error
from xpod.algorithms.context.model import Cells, ContextModel, learn, soft_maximum
from xpod.algorithms.context.numbers import Numbers
from xpod.algorithms.context.quantiles import upper
from xpod.backends import backend_for, to_host
from xpod.backends.base import by_halves
from xpod.data.rows import Rows
from xpod.engine.executor import Executor
from xpod.kernels.ensembles import Cost
from xpod.kernels.scaling import Scaling
from xpod.savable import check_floats, require, saved_as

CLEAR = 10.0  # a score that clean data almost never reaches
_CLEAR_EXCESS = 5.0  # a row whose surprise is this far above the median gets that score
# The excess from which surprise counts. Where no column follows closely from the others, a
# mild error is only the tail of a column, which the density judges better.
_START_IF_TIGHT, _START_IF_LOOSE = 1.1, 4.2
_MOST_COUNTED = 0.07  # of the training rows; a relation that more of them break is no rule
_TIGHT, _LOOSE = 0.08, 0.25  # the error of the best predicted column, as a share of its spread
_LOCAL_HANDICAP = 0.4  # anomalies in the training rows hide each other from their neighbours
_SHARPNESS = 3.0
_FAR_SHARE, _LEAST_FAR, _FAR_WEIGHT = 0.01, 4.0, 3.5
# Rows that lie far out together are no clear cases for that alone, so their score all but stops.
_THINNEST_GROUP, _GROUP_SLOPE = 20.0, 0.05
_LEAST_SPREAD = 0.05  # all members' scores are in units near 1, so anything less is no signal
_LARGEST = 1e15
_N_TREES = 4


def member_parameters(n_rows: int) -> dict[str, dict[str, Any]]:
    """Return the settings of the density members. No model grows past a few thousand rows."""
    return {
        "rshash": {"n_estimators": 300, "max_samples": 256},
        "lesinn": {
            "n_estimators": 100,
            "max_samples": min(16, max(4, n_rows // 25)),
            "standardize": True,
        },
        "knn": {
            "n_neighbors": 3,
            "method": "mean",
            "max_samples": 4096,
            "metric": "euclidean",
            "standardize": False,
        },
    }


@saved_as("record.table_density")
class Density(NamedTuple):
    """Three detectors on a row's numbers, and what they usually score."""

    grids: rshash.RSHashModel
    subsamples: lesinn.LeSiNNModel
    neighbours: knn.KNNModel  # of the warped values
    medians: Array  # (3, 1)
    spreads: Array  # (3, 1) from the median to the 90th percentile
    far: Array  # () the thinness that few training rows pass

    def member_scores(self, plain: Array, warped: Array) -> Array:
        scores = (
            self.grids.score(plain),
            self.subsamples.score(plain),
            self.neighbours.score(warped),
        )
        return backend_for(plain).xp.stack(scores)

    def thinness(self, scores: Array) -> tuple[Array, Array]:
        """Return the larger of the two global members' mean and the local one, and the local one.

        Both are standardised.
        """
        xp = backend_for(scores).xp
        standardised = (xp.minimum(scores, _LARGEST) - self.medians) / self.spreads
        grids, subsamples, local = xp.unstack(standardised)
        both = xp.stack([(grids + subsamples) / 2, local - _LOCAL_HANDICAP])
        return soft_maximum(both * _SHARPNESS) / _SHARPNESS, local

    def term(self, scores: Array) -> Array:
        """Return the density's part of the score. It rises slowly until a row is far and alone."""
        xp, (thinness, local) = backend_for(scores).xp, self.thinness(scores)
        alone = xp.minimum(thinness, local)
        bounded = xp.asinh(xp.minimum(thinness, xp.maximum(alone, _THINNEST_GROUP)))
        rising = bounded + _GROUP_SLOPE * (xp.asinh(thinness) - bounded)
        return rising + _FAR_WEIGHT * xp.log(xp.maximum(alone / self.far, 1.0))

    def check_for(self, n_numbers: int) -> None:
        for member in self[:3]:
            require(member.scaling.n_features == n_numbers, "a member has another width")
        check_floats("medians", self.medians, 3, 1)
        check_floats("spreads", self.spreads, 3, 1)
        check_floats("far", self.far)
        require((self.spreads > 0).all() and self.far > 0, "a spread is not positive")


@saved_as("record.table")
class TableModel(NamedTuple):
    """Takes the rows of a `ContextModel`, gaps included."""

    scaling: Scaling
    numbers: Numbers | None
    categories: Categories | None
    density: Density | None
    start: Array  # (2, 1) from where each of the `row_surprises` counts
    rate: Array  # (2, 1) the score for each further nat

    @property
    def context(self) -> ContextModel:
        return ContextModel(self.scaling, self.numbers, self.categories)

    @property
    def cost(self) -> Cost:
        cost, members = self.context.cost, () if self.density is None else self.density[:3]
        return cost._replace(
            work=cost.work + sum(member.cost.work for member in members),
            width=max([cost.width, *(member.cost.width for member in members)]),
        )

    def terms(self, cells: Cells) -> tuple[Array, Array]:
        """Return the parts of the score that come from the context and from the density."""
        by_context = self.context_term(row_surprises(cells))
        if self.density is None:
            return by_context, backend_for(by_context).xp.zeros_like(by_context)
        scores = self.density.member_scores(*density_input(self.context, cells))
        return by_context, self.density.term(scores)

    def context_term(self, surprises: Array) -> Array:
        xp = backend_for(surprises).xp
        excess = by_halves(xp.maximum, (surprises - self.start) * self.rate, 0)
        return xp.maximum(excess, 0.0) + xp.log1p(xp.exp(-2 * xp.abs(excess))) / 2

    def score(self, X: Array) -> Array:
        by_context, by_density = self.terms(self.context.cells(X))
        return by_context + by_density

    def check(self) -> None:
        self.context.check()
        if self.numbers is not None:
            require(type(self.density) is Density, "the density is missing")
        if self.density is not None:
            self.density.check_for(0 if self.numbers is None else self.numbers.count)
        check_floats("start", self.start, 2, 1)
        check_floats("rate", self.rate, 2, 1)


def row_surprises(cells: Cells) -> Array:
    """Return each row's surprise, and that of its categories, gaps and habits alone: (2, rows)."""
    xp, counted = backend_for(cells.surprise).xp, cells.surprise
    if cells.numbers is not None:
        counted = xp.concat([cells.numbers.by_habit, counted[cells.z.shape[0] :, :]])
    return xp.stack([soft_maximum(cells.surprise), soft_maximum(counted)])


def density_input(context: ContextModel, cells: Cells) -> tuple[Array, Array]:
    """Return the plain and the warped numbers (rows, numbers). A gap has its expected value."""
    assert context.numbers is not None
    assert cells.numbers is not None
    xp, warped = backend_for(cells.z).xp, cells.numbers.values
    plain = xp.where(cells.is_gap, context.numbers.forms.unwarp(warped), cells.z)
    return xp.clip(plain, -_LARGEST, _LARGEST).T, xp.clip(warped, -_LARGEST, _LARGEST).T


@np.errstate(all="ignore")
def fit_table(
    X: HostArray, n_levels: HostArray, rng: np.random.Generator, executor: Executor
) -> tuple[TableModel, HostArray]:
    """Return the model of a sample, and each row's score without itself."""
    context, cells = learn(X, n_levels, rng, _N_TREES, executor.n_jobs)
    looseness = np.interp(math.log(_least_error(cells)), np.log([_TIGHT, _LOOSE]), [0, 1])
    surprises = row_surprises(cells)
    usual = np.median(surprises[0])
    start = _START_IF_TIGHT + (_START_IF_LOOSE - _START_IF_TIGHT) * np.array([looseness, 0])
    start = np.clip(upper(surprises, _MOST_COUNTED) - usual, start, _START_IF_LOOSE)[:, None]
    model = TableModel(*context, None, usual + start, CLEAR / (_CLEAR_EXCESS - start))
    scores = model.context_term(surprises)
    if context.numbers is None:
        return model, scores
    plain, warped = (Rows(np.ascontiguousarray(each)) for each in density_input(context, cells))
    parameters = member_parameters(len(X))
    fits = (
        rshash.fit(plain, executor, seed=rng, **parameters["rshash"]),
        lesinn.fit(plain, executor, seed=rng, **parameters["lesinn"]),
        knn.fit(warped, executor, seed=rng, **parameters["knn"]),
    )
    own = np.stack([to_host(fit.training_scores()) for fit in fits]).astype(np.float64)
    medians = np.median(own, axis=1, keepdims=True)
    spreads = np.maximum(upper(own, 0.1)[:, None] - medians, _LEAST_SPREAD)
    density = Density(fits[0].model, fits[1].model, fits[2].model, medians, spreads, None)
    density = density._replace(
        far=np.asarray(max(upper(density.thinness(own)[0], _FAR_SHARE), _LEAST_FAR))
    )
    return model._replace(density=density), scores + density.term(own)


def _least_error(cells: Cells) -> float:
    """Return the error of the best predicted number, as a share of its spread."""
    if cells.numbers is None:
        return _TIGHT
    shares = [1.0]
    for values, expected, is_gap in zip(*cells.numbers[:2], cells.is_gap, strict=True):
        if not is_gap.all() and (spread := typical_error(values[~is_gap])):
            shares.append(typical_error((values - expected)[~is_gap]) / spread)
    return max(min(shares), _TIGHT)
