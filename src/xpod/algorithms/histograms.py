"""Histograms with bins of equal width. Each is stored as a tree of cuts at its edges."""

import math
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.engine.checks import check_count
from xpod.kernels.trees import NO_CUT, Trees


class Bins(NamedTuple):
    """The bins of several histograms. Where one has fewer, its last edge is repeated."""

    edges: HostArray  # (histograms, most bins + 1)
    numbers: HostArray  # (histograms, 1) of bins

    @classmethod
    def between(cls, low: HostArray, high: HostArray, numbers: HostArray) -> "Bins":
        """Return `numpy.histogram`'s edges, which give a constant a range of 1."""
        spare = np.where(low == high, np.maximum(0.5, np.abs(low) * 2.0**-20), 0)
        # Halves, so that the widest range is finite.
        low, high = (low / 2 - spare / 2)[:, None], (high / 2 + spare / 2)[:, None]
        steps, numbers = np.arange(numbers.max() + 1), numbers[:, None]
        edges = np.where(steps < numbers, steps * ((high - low) / numbers) + low, high)
        return cls(2 * edges, numbers)

    @property
    def widths(self) -> HostArray:
        """Each histogram's bin width, as a column."""
        return (self.edges[:, -1:] / 2 - self.edges[:, :1] / 2) / self.numbers * 2

    def counts(self, below: HostArray, up_to_last: HostArray) -> HostArray:
        """Return the values in each bin, given those below each edge and up to the last one."""
        is_inner = np.arange(self.edges.shape[1]) < self.numbers
        return self.filled(np.diff(np.where(is_inner, below, up_to_last)))

    def filled(self, values: HostArray) -> HostArray:
        """Return a value for each bin, with that of a histogram's last one repeated."""
        return np.take_along_axis(
            values, np.minimum(np.arange(values.shape[1]), self.numbers - 1), 1
        )


def most_bins(n_bins: Any, n_rows: int) -> int:
    """Return how many bins the parameter allows."""
    if isinstance(n_bins, str) and n_bins == "auto":
        return max(1, math.isqrt(n_rows) - 1)
    return check_count("n_bins, unless it is 'auto',", n_bins, lowest=2)


def best_bins(ordered: HostArray) -> int:
    """Return the number of bins for sorted values, by PyOD's form of Birgé and Rozenholc's rule."""
    size = len(ordered)
    numbers = np.arange(1, most_bins("auto", size) + 1)
    penalties = numbers * (numbers - 1 + np.log(numbers) ** 2.5)
    # Even with all values in one bin, more bins than these could not beat a single one.
    numbers = numbers[size * np.log((numbers + 1) / 2) >= penalties]
    bins = Bins.between(ordered[[0] * len(numbers)], ordered[[-1] * len(numbers)], numbers)
    below = ordered.searchsorted(bins.edges)
    counts = np.diff(np.where(np.arange(len(numbers) + 1) < bins.numbers, below, size))
    gains = np.sum(counts * np.log1p(counts * bins.numbers / size), axis=1)
    return int(numbers[np.argmax(gains - penalties[: len(numbers)])])


def step_trees(
    columns: HostArray, weights: HostArray | None, edges: HostArray, values: HostArray
) -> Trees:
    """Return trees that give ``values[i]`` where i edges are below ``z[columns] @ weights``.

    Each argument has a row for each tree. Without `weights`, a tree reads one column.
    """
    nodes = 2 ** edges.shape[1].bit_length()
    levels = np.frexp(np.maximum(np.arange(nodes), 1))[1] - 1
    # A node in heap order cuts in the middle of the leaves below it.
    middles = (2 * (np.arange(nodes) - 2**levels) + 1) * (nodes >> levels + 1) - 1
    edges = np.clip(edges, -NO_CUT, NO_CUT)
    offsets = edges[:, np.clip(middles, 0, edges.shape[1] - 1)]
    leaves = values[:, np.minimum(np.arange(nodes), edges.shape[1])]
    cut_columns, normals = (
        None if terms is None else np.repeat(terms[:, None], nodes, axis=1)
        for terms in (columns.astype(np.int32), weights)
    )
    return Trees(cut_columns, normals, np.ascontiguousarray(offsets), np.ascontiguousarray(leaves))
