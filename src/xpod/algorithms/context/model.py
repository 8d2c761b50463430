"""The record that judges every cell of a row, and its fit."""

import operator
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.context import corrections, fit_categories
from xpod.algorithms.context.categories import Categories, slots_of
from xpod.algorithms.context.fit_numbers import Sample, fit_numbers
from xpod.algorithms.context.forms import fit_forms
from xpod.algorithms.context.numbers import Judged, Numbers
from xpod.algorithms.robust import robust_scale
from xpod.algorithms.sampling import generator, sample_size, sampled_positions
from xpod.backends import backend_for
from xpod.backends.base import by_halves
from xpod.data.rows import Rows
from xpod.engine.checks import check_count, check_model_size
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_known_scores
from xpod.engine.model import Fit
from xpod.kernels.distances import transposed
from xpod.kernels.ensembles import Cost
from xpod.kernels.scaling import Scaling, rescale, rescale_rows
from xpod.savable import require, saved_as

_MOST_VALUES = 2**23  # in a sample
_FEWEST_SAMPLED = 4096
_FLOAT32_RANGE = 2.0**120


class Cells(NamedTuple):
    """How a model judges a block of rows."""

    surprise: Array  # (columns, rows)
    z: Array  # (numbers, rows) in the model's units, with gaps as they were
    is_gap: Array  # (numbers, rows)
    numbers: Judged | None
    slots: Array | None  # (categories, rows)
    entries: Array | None  # (partners, categories, rows)


@saved_as("record.context")
class ContextModel(NamedTuple):
    """Takes rows of numbers and then category codes, in which a gap is not finite."""

    scaling: Scaling
    numbers: Numbers | None
    categories: Categories | None

    @property
    def cost(self) -> Cost:
        costs = [part.cost for part in (self.numbers, self.categories) if part is not None]
        work, held = sum(cost.work for cost in costs), sum(cost.held for cost in costs)
        return costs[0]._replace(work=work, held=held)

    def cells(self, X: Array) -> Cells:
        xp, count = backend_for(X).xp, 0 if self.numbers is None else self.numbers.count
        z, is_gap = transposed(rescale(X, self.scaling)), transposed(~xp.isfinite(X))
        own = z[:count, :], is_gap[:count, :]
        judged, slots, entries, surprises = None, None, None, []
        if self.categories is not None:
            slots = slots_of(z[count:, :], is_gap[count:, :], self.categories.n_levels)
            entries = self.categories.entries(slots, *own)
            surprises.append(self.categories.surprise(slots, entries))
        if self.numbers is not None:
            judged = self.numbers.judge(*own, slots)
            surprises.insert(0, judged.surprise)
        return Cells(xp.concat(surprises), *own, judged, slots, entries)

    def score(self, X: Array) -> Array:
        """Return the soft maximum of a row's surprises, or NaN if it is not finite."""
        return soft_maximum(self.cells(X).surprise) + rescale_rows(X, self.scaling)[1]

    def check(self) -> None:
        numbers, categories, count, n_slots = self.numbers, self.categories, 0, None
        require(isinstance(numbers, Numbers | None), "the numbers are missing")
        require(isinstance(categories, Categories | None), "the categories are missing")
        if categories is not None:
            categories.check_for(self.scaling.n_features - categories.count)
            count, n_slots = categories.count, categories.n_levels[:, 0] + 2
        if numbers is not None:
            numbers.check_for(n_slots)
            count += numbers.count
        require(count == self.scaling.n_features, "a column is missing")


class Surprises(NamedTuple):
    """Gives each cell's surprise."""

    scaling: Scaling
    model: ContextModel

    @property
    def cost(self) -> Cost:
        return self.model.cost

    def score(self, X: Array) -> Array:
        surprise = self.model._replace(scaling=self.scaling).cells(X).surprise
        return surprise.T + rescale_rows(X, self.scaling)[1][:, None]


def soft_maximum(values: Array) -> Array:
    """Return ``log(sum(exp(values)))`` over the first axis."""
    xp = backend_for(values).xp
    highest = by_halves(xp.maximum, values, 0)
    return highest + xp.log(by_halves(operator.add, xp.exp(values - highest[None, :]), 0))


def fit(
    rows: Rows, executor: Executor, *, seed: Seed, n_estimators: int, max_samples: int | None
) -> Fit[ContextModel]:
    """Learn a table of numbers from a sample."""
    size, n_features = sample_size(rows, max_samples), rows.shape[1]
    if max_samples is not None:
        size = min(size, max(_FEWEST_SAMPLED, _MOST_VALUES // n_features))
    n_trees = check_count("n_estimators", n_estimators)
    check_model_size(
        n_features * (4096 * n_trees + 12 * n_features + 16 * size),
        "max_samples or the number of columns",
    )
    rng = generator(seed)
    sampled = sampled_positions(rows, rng, size)
    model, cells = learn(rows.take(sampled), np.zeros(0, int), rng, n_trees, executor.n_jobs)
    scores = soft_maximum(cells.surprise).astype(np.float32 if rows.is_float32 else np.float64)
    return Fit(model, lambda: with_known_scores(model, rows, executor, sampled, scores))


@np.errstate(all="ignore")
def learn(
    X: HostArray, n_levels: HostArray, rng: np.random.Generator, n_trees: int, n_jobs: int | None
) -> tuple[ContextModel, Cells]:
    """Return a model, and how it would judge each row of X without that row.

    The last columns of X are categories with `n_levels` each.
    """
    X, count = X.astype(np.float64, copy=False), X.shape[1] - len(n_levels)
    scaling = _fit_scaling(X, count)
    z, is_gap = transposed(rescale(X, scaling)), transposed(~np.isfinite(X))
    slots = slots_of(z[count:], is_gap[count:], n_levels[:, None].astype(np.int32)).astype(int)
    z, is_gap = np.where(is_gap[:count], np.nan, z[:count]), is_gap[:count]
    categories, numbers, judged, surprises = None, None, None, []
    candidates = [np.zeros(0, int)] * count
    if len(slots):
        bins, binned = fit_categories.bin_numbers(z, is_gap)
        discrete = np.concat([slots, binned])
        association = fit_categories.associations(discrete, rng)
        categories, surprise = fit_categories.fit_categories(discrete, n_levels, bins, association)
        candidates = [
            fit_categories.closest(row) for row in association[len(slots) :, : len(slots)]
        ]
        surprises.append(surprise)
    if count:
        forms = fit_forms(z, -(scaling.center * scaling.factor)[:count])
        filled, unit = np.where(is_gap, forms.median, z), 1 / scaling.factor[:count]
        sample = Sample(filled, is_gap, unit, slots, n_levels + 2, candidates)
        numbers, judged = fit_numbers(sample, forms, corrections.draw(rng, n_trees, len(X)), n_jobs)
        surprises.insert(0, judged.surprise)
    cells = Cells(np.concat(surprises), z, is_gap, judged, None, None)
    return ContextModel(scaling, numbers, categories), cells


def _fit_scaling(X: HostArray, n_numbers: int) -> Scaling:
    """Return units from which the user's values come back exactly, to tell signs and fractions.

    Only a column that lies far from zero is centred, and the factors are powers of two.
    """
    center, factor = np.zeros(X.shape[1]), np.ones(X.shape[1])
    for column in range(n_numbers):
        values = X[np.isfinite(X[:, column]), column]
        if len(values):
            median = np.partition(values, len(values) // 2)[len(values) // 2]
            spread = robust_scale((values / 2 - median / 2)[:, None]).spread[0] or abs(median)
            if 64 * spread < abs(median) < _FLOAT32_RANGE:
                center[column] = np.float32(median)
            factor[column] = np.ldexp(1.0, -np.clip(np.frexp(spread)[1], -1000, 1000))
    return Scaling(center, np.zeros(X.shape[1]), factor)
