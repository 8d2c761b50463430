"""The minimum covariance determinant, by FAST-MCD (Rousseeuw and Van Driessen, 1999)."""

import math
import operator
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.mixture import ellipsoids_of, moments_of, with_ridge
from xpod.algorithms.sampling import generator, sample_size
from xpod.algorithms.tame import draw_sample
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_model_size, check_number
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_member_changes
from xpod.engine.model import Fit
from xpod.kernels.ensembles import Cost
from xpod.kernels.mixtures import Ellipsoids, Mixture, squared_lengths, surprise
from xpod.kernels.scaling import Scaling, no_scaling
from xpod.savable import require, saved_as

_RIDGE = 1e-4  # of a column's variance: half of the rows often agree in some column
_KEPT = 0.975  # the share of Gaussian rows that the reweighting keeps
_STARTS, _STARTING_WORK = 50, 2**30  # a wide table gets fewer starts


@saved_as("record.mcd")
class MCDModel(NamedTuple):
    """One ellipsoid of each kind."""

    scaling: Scaling
    reweighted: Ellipsoids
    raw: Ellipsoids  # of the rows with the least determinant; not used to score

    @property
    def cost(self) -> Cost:
        return self.reweighted.cost

    def score(self, X: Array) -> Array:
        """Return the squared Mahalanobis distance."""
        peak = backend_for(X).xp.zeros_like(self.reweighted.centres[:, 0])
        return 2 * surprise(X, self.scaling, Mixture(self.reweighted, peak, None))

    def check(self) -> None:
        for each in self.reweighted, self.raw:
            require(each.check_for(self.scaling.n_features) == 1, "there is not one ellipsoid")


def fit(
    rows: Rows,
    executor: Executor,
    *,
    seed: Seed,
    support_fraction: float | None,
    max_samples: int | None,
) -> Fit[MCDModel]:
    """Find the tightest share of a sample, then take in the rows that fit it."""
    size, n_features = sample_size(rows, max_samples), rows.shape[1]
    if support_fraction is not None:
        check_number("support_fraction", support_fraction, 0, 1, "(]")
    check_model_size(16 * n_features**2, "the number of columns")
    rng = generator(seed)
    scaling, positions, z = draw_sample(rows, rng, size, standardize=True).tame()
    share = support_size(len(z), n_features, support_fraction) / len(z)
    raw = _least_determinant(z, rng, share)
    is_kept = is_near(_squares(z, raw)[0], n_features, share)
    fitted = _ellipsoids(moments_of(z, 1)(is_kept[None].astype(float)))
    factor = _consistency(n_features, _KEPT)
    model = MCDModel(scaling, fitted._replace(factors=fitted.factors / math.sqrt(factor)), raw)

    def training_scores() -> Array:
        squares, n = _squares(z[is_kept], fitted)[0], max(3, int(is_kept.sum()))
        left_out = n * squares / np.maximum(n - 1 - squares, 1e-9)  # by Sherman and Morrison
        changes = (left_out - squares) / factor
        return with_member_changes(model, rows, executor, positions[is_kept], changes, operator.add)

    return Fit(model, training_scores)


def support_size(n_rows: int, n_features: int, support_fraction: float | None) -> int:
    """Return how many rows the raw estimate rests on."""
    if support_fraction is None:
        return min(n_rows, (n_rows + n_features + 2) // 2)
    return max(1, int(support_fraction * n_rows))


def is_near(squares: HostArray, n_features: int, share: float) -> HostArray:
    """Return the rows that the reweighting keeps, by their distances from the raw estimate."""
    from scipy.special import chdtri

    cutoff = chdtri(n_features, 1 - _KEPT) * _consistency(n_features, share)
    return squares <= max(cutoff, squares.min())  # type: ignore[no-any-return]


def _consistency(n_features: int, share: float) -> float:
    """Return a Gaussian's covariance over that of its innermost `share`."""
    from scipy.special import chdtr, chdtri

    return float(share / chdtr(n_features + 2, chdtri(n_features, 1 - share)))


def _least_determinant(z: HostArray, rng: np.random.Generator, share: float) -> Ellipsoids:
    """Improve many random starts on a few rows, and ever fewer of them on ever more rows."""
    (n_rows, width), z = z.shape, z[rng.permutation(len(z))]
    few, more = (min(n_rows, max(least, 5 * width)) for least in (300, 1500))
    count = min(max(_STARTING_WORK // (few * width**2), 1), _STARTS)
    # The fewer rows a start has, the likelier it is that none is an outlier.
    is_drawn = _lowest(rng.random((count, few)), min(share, (width + 1) / few))
    best = _ellipsoids(moments_of(z[:few], count)(is_drawn))
    for size, steps, kept in (few, 2, -(-count // 5)), (more, 30, 1), (n_rows, 30, 1):
        best = _concentrate(z[:size], best, share, steps)
        order = np.argsort(_log_volumes(best), kind="stable")[:kept]
        best = Ellipsoids(best.centres[order], best.factors[order])
    return best


def _concentrate(z: HostArray, ellipsoids: Ellipsoids, share: float, steps: int) -> Ellipsoids:
    """Refit each ellipsoid to its nearest rows, which never raises its volume."""
    moments, volumes = moments_of(z, len(ellipsoids.centres)), np.array(np.inf)
    for _ in range(steps):
        ellipsoids = _ellipsoids(moments(_lowest(_squares(z, ellipsoids), share)))
        volumes, before = _log_volumes(ellipsoids), volumes
        if (before - volumes < 1e-5 * z.shape[1]).all():
            break
    return ellipsoids


def _lowest(values: HostArray, share: float) -> HostArray:
    """Return 1.0 for that share of each row of `values`, and 0.0 for the rest."""
    size, is_low = max(1, round(share * values.shape[1])), np.zeros(values.shape)
    np.put_along_axis(is_low, np.argpartition(values, size - 1)[:, :size], 1.0, axis=1)
    return is_low


def _ellipsoids(moments: HostArray) -> Ellipsoids:
    centres = moments[:, 0, 1:] / moments[:, 0, :1]
    squares = moments[:, 1:, 1:] / moments[:, :1, :1]
    covariances = squares - centres[:, :, None] * centres[:, None, :]
    return ellipsoids_of(centres, with_ridge(covariances, _RIDGE, squares.diagonal(0, 1, 2)))


def _squares(z: HostArray, ellipsoids: Ellipsoids) -> HostArray:
    return squared_lengths(z, no_scaling(z.shape[1]), ellipsoids)  # type: ignore[no-any-return]


def _log_volumes(ellipsoids: Ellipsoids) -> HostArray:
    return -np.log(ellipsoids.factors.diagonal(0, 1, 2)).sum(axis=1)  # type: ignore[no-any-return]
