"""The B-tree search against NumPy's, at the sizes where it gains a level."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from xpod.kernels.ranks import SortedColumns, count_tails
from xpod.kernels.scaling import Scaling


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("entries", [1, 7, 8, 9, 15, 16, 17, 64, 255, 256, 257, 4096, 5000])
def test_counts_are_those_of_searchsorted(entries, dtype, rng):
    spreads = np.array([0, 1, 30, 10_000])  # from one value to hardly any copies
    values = np.sort((rng.normal(size=(entries, 4)) * spreads).round().T).astype(dtype)
    some = values[:, rng.integers(entries, size=300)].T
    X = np.concat([some, some + 0.5, values.T[[0, -1]], values.T[[0]] - 1])
    scaling = Scaling(*np.repeat(np.array([[0], [0], [1]], dtype), 4, axis=1))
    at_most, at_least = count_tails(X, scaling, SortedColumns(values))
    for column, stored in enumerate(values):
        assert_array_equal(at_most[column], stored.searchsorted(X[:, column], "right"))
        assert_array_equal(at_least[column], entries - stored.searchsorted(X[:, column]))
