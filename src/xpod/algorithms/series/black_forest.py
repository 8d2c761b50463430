"""The Random Black Forest: bagged random forests that forecast a step from its lags."""

from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.units import bounded
from xpod.algorithms.series.windows import score_windows, windows_at
from xpod.backends import backend_for, to_host
from xpod.backends.threads import map_in_threads
from xpod.engine.checks import check_count, check_model_size
from xpod.engine.executor import Executor
from xpod.kernels.ensembles import Cost
from xpod.kernels.scaling import Scaling, no_scaling
from xpod.kernels.trees import NO_CUT, Trees, descend
from xpod.savable import require, saved_as

_ROWS_PER_FOREST, _ROWS_PER_TREE, _ROWS_PER_LEAF = 4096, 1024, 5
_TRIED_PER_CUT = 1 / 3  # of a forest's columns: Breiman's choice for regression


class _Forecast(NamedTuple):
    """One channel's trees, as a block runner takes them."""

    scaling: Scaling
    trees: Trees

    @property
    def cost(self) -> Cost:
        return self.trees.cost

    def score(self, X: Array) -> Array:
        return descend(X, self.scaling, self.trees)


@saved_as("record.black_forest")
class BlackForest(NamedTuple):
    """Trees whose leaves add up to a forecast."""

    context: int
    channels: list[Trees]  # the same cuts, with each channel's own leaves

    def errors(self, z: Array, executor: Executor) -> Array:
        xp, width = backend_for(z).xp, self.context * z.shape[1]
        # scikit-learn cuts float32 values. Rounded so, they take the same side on any backend.
        lags = xp.astype(xp.astype(z[:-1, :], xp.float32), z.dtype)
        models = (_Forecast(no_scaling(width), trees) for trees in self.channels)
        forecasts = [score_windows(model, lags, self.context, executor) for model in models]
        return z[self.context :, :] - xp.stack(forecasts, axis=1)

    def check_for(self, n_channels: int) -> None:
        require(len(self.channels) == n_channels, "a channel has no trees")
        for trees in self.channels:
            require(isinstance(trees, Trees), "a channel has no trees")
            trees.check_for(check_count("window", self.context) * n_channels)


def fit(
    z: Array,
    targets: HostArray,
    executor: Executor,
    *,
    window: int,
    n_forests: int,
    n_trees: int,
    column_share: float,
    depth: int,
    rng: np.random.Generator,
) -> BlackForest:
    """Grow forests that forecast the steps numbered in `targets`, none below `window`."""
    from sklearn.ensemble import RandomForestRegressor

    n_channels, width = z.shape[1], window * z.shape[1]
    size = n_forests * n_trees * 2**depth * n_channels * 3 + _ROWS_PER_FOREST * width
    check_model_size(size, "n_estimators, n_trees, max_depth or window")
    n_rows, n_columns = min(len(targets), _ROWS_PER_FOREST), max(1, round(column_share * width))
    draws = [
        (rng.choice(targets, n_rows), rng.permutation(width)[:n_columns], int(rng.integers(2**32)))
        for _ in range(n_forests)
    ]

    def grow(number: int) -> list[tuple[HostArray, ...]]:
        steps, columns, seed = draws[number]
        forest = RandomForestRegressor(
            n_trees,
            max_depth=depth,
            min_samples_leaf=_ROWS_PER_LEAF,
            max_features=_TRIED_PER_CUT,
            max_samples=min(n_rows, _ROWS_PER_TREE),
            random_state=seed,
        )
        with backend_for(z).active():
            rows = to_host(windows_at(z, steps - window, window + 1))
        lags, wanted = rows[:, columns].astype(np.float32), bounded(rows[:, width:])
        forest.fit(lags, wanted if n_channels > 1 else wanted[:, 0])
        return [as_heap(tree.tree_, columns, depth) for tree in forest.estimators_]

    forests = map_in_threads(grow, range(n_forests), executor.n_jobs)
    heaps = [heap for forest in forests for heap in forest]
    columns, offsets, leaves = map(np.stack, zip(*heaps, strict=True))
    channels = [
        Trees(columns[..., None], None, offsets, leaves[..., channel] / len(heaps))
        for channel in range(n_channels)
    ]
    return BlackForest(window, channels)


def as_heap(tree: Any, columns: HostArray, depth: int) -> tuple[HostArray, ...]:
    """Return the columns, offsets and leaves (nodes, channels) of a scikit-learn tree.

    They are in the order of `Trees`. A leaf above `depth` is repeated down to it.
    """
    own = np.arange(tree.node_count)
    is_cut = tree.children_left >= 0
    children = np.where(is_cut, [tree.children_left, tree.children_right], own).T
    levels = [own[:1]]
    for _ in range(depth):
        levels.append(children[levels[-1]].ravel())
    inner = np.concat([own[:1], *levels[:-1]])  # the heap starts at 1
    # The largest float32 that is not above a threshold divides float32 values as it does.
    offsets = tree.threshold.astype(np.float32)
    offsets = np.where(offsets > tree.threshold, np.nextafter(offsets, -np.inf), offsets)
    return (
        columns[np.where(is_cut, tree.feature, 0)[inner]].astype(np.int32),
        np.where(is_cut, offsets, NO_CUT)[inner].astype(np.float32),
        tree.value[levels[-1], :, 0],
    )
