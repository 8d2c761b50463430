"""HBOS: a histogram of each column (Goldstein and Dengel, 2012), with PyOD's details."""

from functools import partial
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.histograms import Bins, best_bins, most_bins, step_trees
from xpod.algorithms.overfit import overfits_histograms
from xpod.algorithms.sampling import generator, sampled_positions
from xpod.algorithms.scaling import in_powers_of_two, scaling_of, statistics_sample
from xpod.algorithms.tame import tame_range
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_fittable, check_flag, check_model_size, check_number
from xpod.engine.executor import Executor
from xpod.engine.model import Fit, map_arrays
from xpod.engine.scorer import Scorer
from xpod.kernels.distances import transposed
from xpod.kernels.ensembles import Cost
from xpod.kernels.ranks import SortedColumns, count_tails
from xpod.kernels.scaling import Scaling, rescale
from xpod.kernels.trees import Trees, descend
from xpod.savable import check_floats, saved_as

_VALUES_AT_ONCE, _FEWEST_ROWS = 2**16, 1024
_VALUES_THAT_CHOOSE_BINS = 2**22
_CLEARANCE = 2.0**-16  # of a bin's width: a value just at the tolerance is within it


@saved_as("record.hbos")
class HBOSModel(NamedTuple):
    """One tree for each column, whose leaves are its bins."""

    scaling: Scaling
    trees: Trees
    edges: Array  # (columns, bins + 1) in the user's units; not used to score
    counts: Array  # (columns, bins) not used to score

    @property
    def cost(self) -> Cost:
        return self.trees.cost

    def score(self, X: Array) -> Array:
        """Return the sum of ``-log2(density + alpha)``."""
        return descend(X, self.scaling, self.trees)

    def check(self) -> None:
        self.trees.check_for(self.scaling.n_features)
        n_features, bins = check_floats("counts", self.counts, self.scaling.n_features, None)
        check_floats("edges", self.edges, n_features, bins + 1)


def fit(
    rows: Rows,
    executor: Executor,
    *,
    n_bins: int | str,
    alpha: float,
    tol: float,
    standardize: bool,
) -> Fit[HBOSModel]:
    """Count all the rows, in bins that span each column's values except the wild ones."""
    check_fittable(rows)
    n_rows, n_features = rows.shape
    alpha, tol = check_number("alpha", alpha, 0, 1, "()"), check_number("tol", tol, 0, 1, "[]")
    check_model_size(16 * n_features * most_bins(n_bins, n_rows), "n_bins")
    sample = statistics_sample(rows, generator(0))
    standard = scaling_of(rows, sample, standardize=True)
    # With powers of two, a value on an edge stays on it in float32 too.
    scaling = in_powers_of_two(standard)
    tame = tame_range(rescale(sample, scaling))
    bins = _lay_bins(rows, sample, scaling, tame, n_bins)

    edges = rescale(bins.edges.T, scaling).T
    size = max(_FEWEST_ROWS, _VALUES_AT_ONCE // n_features)
    below, up_to = rows.sum_blocks(partial(_count, scaling, bins.edges.T), size)
    counts = bins.counts(below, up_to[:, -1:])
    units = standard.factor[:, None] if check_flag("standardize", standardize) else 1.0
    log_rows_per_unit = np.log2(up_to[:, -1:] - below[:, :1]) + np.log2(bins.widths * units)

    reach = (tol + _CLEARANCE) * bins.widths * scaling.factor[:, None]
    first, last = edges[:, :1] - reach, edges[:, -1:] + reach
    wild = np.minimum(tame[0][:, None], first), np.maximum(tame[1][:, None], last)
    cuts = np.hstack([wild[0], first, edges[:, 1:-1], last, wild[1]])

    def model_of(held: HostArray) -> HBOSModel:
        fewest = held.min(axis=1, keepdims=True)
        held = np.hstack([0 * fewest, fewest, held, fewest, 0 * fewest])
        with np.errstate(divide="ignore"):
            values = -np.logaddexp2(np.log2(held) - log_rows_per_unit, np.log2(alpha))
        trees = step_trees(np.arange(n_features)[:, None], None, cuts, values)
        return HBOSModel(scaling, trees, bins.edges, counts)

    model = stored = model_of(counts)
    if overfits_histograms(n_rows, n_features, float(bins.numbers.mean())):
        model = model_of(counts + _joining(bins, below, up_to))
    return Fit(model, partial(Scorer(stored).score, rows, executor))


def _lay_bins(
    rows: Rows,
    sample: HostArray,
    scaling: Scaling,
    tame: tuple[HostArray, HostArray],
    n_bins: int | str,
) -> Bins:
    def is_tame(X: HostArray) -> HostArray:
        z = rescale(X, scaling)
        return (z >= tame[0]) & (z <= tame[1])  # type: ignore[no-any-return]

    ends = rows.column_range().astype(float)
    if not (is_kept := is_tame(ends)).all():
        values = np.where(is_tame(sample), sample.astype(float), np.nan)
        ends = np.where(is_kept, ends, [np.nanmin(values, axis=0), np.nanmax(values, axis=0)])
    if not isinstance(n_bins, str):
        return Bins.between(ends[0], ends[1], np.full(rows.shape[1], n_bins))
    size = min(rows.shape[0], max(_FEWEST_ROWS, _VALUES_THAT_CHOOSE_BINS // rows.shape[1]))
    values = rows.take(sampled_positions(rows, 0, size)).astype(float)
    numbers = [
        best_bins(np.sort(v[kept])) for v, kept in zip(values.T, is_tame(values).T, strict=True)
    ]
    return Bins.between(ends[0], ends[1], np.array(numbers))


def _count(scaling: Scaling, edges: HostArray, block: Array) -> Array:
    """Return how many values of a block lie below each edge, and how many up to it."""
    backend = backend_for(block)
    xp, scaling = backend.xp, map_arrays(backend.from_host, scaling)
    ordered = SortedColumns(xp.sort(transposed(rescale(block, scaling)), stable=False))
    up_to, at_least = count_tails(backend.from_host(edges), scaling, ordered)
    return xp.stack([block.shape[0] - at_least, up_to])


def _joining(bins: Bins, below: HostArray, up_to: HostArray) -> HostArray:
    """Return what a new row adds to the count of its bin.

    That is 1, except that PyOD counts a value on an edge in the bin above, and looks it up in
    the bin below. So it is the share of a bin's training rows that were counted there.
    """
    steps = np.arange(below.shape[1])
    up_to = np.where(steps == 0, below, up_to)
    counted = np.where(steps < bins.numbers, below, up_to)[:, 1:] - up_to[:, :-1]
    return bins.filled(np.maximum(counted, 0) / np.maximum(np.diff(up_to), 1))
