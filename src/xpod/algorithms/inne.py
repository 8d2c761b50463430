"""iNNE: isolation by balls that reach the nearest neighbour (Bandaragoda et al., 2018)."""

import operator
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.sampling import draw_samples, generator
from xpod.algorithms.scaling import fit_scaling
from xpod.backends import HOST
from xpod.data.rows import Rows
from xpod.engine.checks import check_count, check_fittable, check_flag, check_model_size
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_member_changes
from xpod.engine.model import Fit
from xpod.engine.runners import runner_for
from xpod.kernels.balls import Balls, sum_covering
from xpod.kernels.distances import finite
from xpod.kernels.ensembles import Cost
from xpod.kernels.scaling import Scaling, rescale
from xpod.savable import saved_as

# A ball's neighbour lies on its surface, like many rows of whole numbers. Each ball is widened
# by these shares of its radius and of its centre's size, so that rounding leaves them inside.
_OF_RADIUS, _OF_CENTRE = 2.0**-18, 2.0**-21
_LARGEST = float(np.finfo(np.float32).max)


@saved_as("record.inne")
class INNEModel(NamedTuple):
    """Each subsample's balls, the smallest first."""

    scaling: Scaling
    balls: Balls

    @property
    def cost(self) -> Cost:
        return self.balls.cost

    def score(self, X: Array) -> Array:
        """Return the mean isolation score of the smallest covering ball, which is 1 for none."""
        return sum_covering(X, self.scaling, self.balls) / self.balls.values.shape[0]

    def check(self) -> None:
        self.balls.check_for(self.scaling.n_features)


def fit(
    rows: Rows,
    executor: Executor,
    *,
    seed: Seed,
    n_estimators: int,
    max_samples: int,
    standardize: bool,
) -> Fit[INNEModel]:
    """Draw the subsamples, and lay a ball around each of their rows."""
    check_fittable(rows)
    n_rows, n_features = rows.shape
    count = check_count("n_estimators", n_estimators)
    size = min(check_count("max_samples", max_samples), n_rows)
    check_model_size(
        size * (count * (2 * n_features + 4) + 8 * size), "n_estimators or max_samples"
    )

    rng = generator(seed)
    scaling = fit_scaling(rows, rng, standardize=check_flag("standardize", standardize))
    sampled = draw_samples(rng, n_rows, size, count)
    *balls, changes = runner_for(HOST).map_members(
        _lay_balls, [rescale(rows.take(sampled), scaling)], 8 * size**2, executor.n_jobs
    )
    model = INNEModel(scaling, Balls(*balls))

    def training_scores() -> Array:
        return with_member_changes(model, rows, executor, sampled, changes / count, operator.add)

    return Fit(model, training_scores)


@np.errstate(over="ignore")
def _lay_balls(sets: HostArray) -> tuple[HostArray, ...]:
    """Return the fields of `Balls`, and what leaving each row out does to its value."""
    from scipy.spatial.distance import cdist

    count, size, _ = sets.shape
    between = finite(np.array([cdist(points, points, "sqeuclidean") for points in sets]))
    margins = _OF_CENTRE * np.sqrt(finite(np.sum(sets * sets, axis=2)))[:, None]
    is_itself = np.eye(size, dtype=bool)
    ranked = np.argsort(np.where(is_itself, np.inf, between), axis=2, kind="stable")
    # Axis 1 lists the sets without each row in turn, and then the whole set.
    gone = np.arange(size + 1)[:, None]
    nearest, second = ranked[:, None, :, 0], ranked[:, None, :, min(1, size - 1)]
    neighbour = np.where(nearest == gone, second, nearest)
    squares = np.take_along_axis(between, neighbour, axis=1)
    around = np.take_along_axis(squares, neighbour, axis=2)
    values = np.where(squares > 0, 1 - around / np.where(squares > 0, squares, 1), 0.0)
    reach = np.minimum((np.sqrt(squares) * (1 + _OF_RADIUS) + margins) ** 2, _LARGEST)

    def value_of_each_row(which: slice, is_inside: HostArray) -> HostArray:
        ball = np.where(is_inside, squares[:, which], np.inf).argmin(axis=2, keepdims=True)
        return np.where(
            is_inside.any(axis=2), np.take_along_axis(values[:, which], ball, 2)[..., 0], 1
        )

    without = value_of_each_row(slice(size), (between <= reach[:, :size]) & ~is_itself)
    within = value_of_each_row(slice(size, None), (between <= reach[:, size:]))
    order = np.arange(count)[:, None], np.argsort(squares[:, size], axis=1, kind="stable")
    values = np.hstack([values[:, size][order], np.ones((count, 1))])
    return reach[:, size][order], values, sets[order], (without - within) * (size > 1)
