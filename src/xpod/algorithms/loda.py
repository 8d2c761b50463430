"""LODA: histograms of sparse random projections (Pevný, 2016)."""

import math
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.histograms import Bins, best_bins, most_bins, step_trees
from xpod.algorithms.sampling import draw_samples, generator, sample_size
from xpod.algorithms.tame import draw_sample
from xpod.backends.threads import map_in_threads
from xpod.data.rows import Rows
from xpod.engine.checks import check_count, check_model_size
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_known_scores
from xpod.engine.model import Fit
from xpod.engine.scorer import Scorer
from xpod.kernels.ensembles import Cost
from xpod.kernels.scaling import Scaling
from xpod.kernels.trees import Trees, descend
from xpod.savable import saved_as

# Edges are lowered by this share of a bin. Whole numbers would otherwise fall on them, and
# rounding would choose their side, differently in each kernel.
_CLEARANCE = 2.0**-10
_VALUES_FOR_A_THREAD = 2**18


@saved_as("record.loda")
class LODAModel(NamedTuple):
    """One tree for each projection, whose leaves are its bins."""

    scaling: Scaling
    trees: Trees

    @property
    def cost(self) -> Cost:
        return self.trees.cost

    def score(self, X: Array) -> Array:
        """Return the mean of ``-log(share of the rows in the bin)``, over the projections."""
        return descend(X, self.scaling, self.trees)

    def check(self) -> None:
        self.trees.check_for(self.scaling.n_features)


def fit(
    rows: Rows,
    executor: Executor,
    *,
    seed: Seed,
    n_bins: int | str,
    n_random_cuts: int,
    max_samples: int | None,
    standardize: bool,
) -> Fit[LODAModel]:
    """Count a sample, without its rows that hold a wild value."""
    size, count = sample_size(rows, max_samples), check_count("n_random_cuts", n_random_cuts)
    n_terms, most = math.isqrt(rows.shape[1]), most_bins(n_bins, size)
    check_model_size(count * (most + 2) * (4 * n_terms + 16), "n_random_cuts or n_bins")
    rng = generator(seed)
    scaling, positions, z = draw_sample(rows, rng, size, standardize=standardize).tame()
    columns = draw_samples(rng, rows.shape[1], n_terms, count)
    weights, by_column = rng.standard_normal((count, n_terms)), np.ascontiguousarray(z.T)

    def histogram(cut: int) -> tuple[HostArray, HostArray]:
        ordered = np.sort(np.einsum("i,ij->j", weights[cut], by_column[columns[cut]]))
        return _histogram(ordered, best_bins(ordered) if isinstance(n_bins, str) else n_bins)

    threads = executor.n_jobs if len(z) * count > _VALUES_FOR_A_THREAD else 1
    edges, counts = map(
        _side_by_side, zip(*map_in_threads(histogram, range(count), threads), strict=True)
    )

    def model_of(held: HostArray) -> LODAModel:
        values = np.log((len(z) + 1) / np.maximum(held, 1)) / count**2
        return LODAModel(scaling, step_trees(columns, weights, edges, values))

    model = model_of(counts + 1)  # a new row joins the counts

    def training_scores() -> Array:
        scores = Scorer(model_of(counts)).score(Rows(rows.take(positions)), executor)
        return with_known_scores(model, rows, executor, positions, scores)

    return Fit(model, training_scores)


def _histogram(ordered: HostArray, n_bins: int) -> tuple[HostArray, HostArray]:
    """Return the cuts, and the values between them. The outer bins reach twice as far."""
    bins = Bins.between(ordered[:1], ordered[-1:], np.array([n_bins]))
    width = bins.widths[0, 0]
    edges = bins.edges[0] - _CLEARANCE * width
    edges[[0, -1]] += -width, width
    return edges, np.diff(ordered.searchsorted(edges, "right"), prepend=0, append=len(ordered))


def _side_by_side(arrays: tuple[HostArray, ...]) -> HostArray:
    """Stack arrays, of which the shorter ones repeat their last value."""
    steps = np.arange(max(map(len, arrays)))
    return np.array([array.take(steps, mode="clip") for array in arrays])
