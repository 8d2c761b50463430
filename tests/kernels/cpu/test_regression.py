import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xpod
from xpod.kernels.regression import FEWEST_IN_A_LEAF, grow_trees


@pytest.mark.parametrize("n_rows", [1, 12, 700])
def test_trees_are_those_of_the_portable_form(n_rows, rng):
    features = np.float32([rng.normal(size=n_rows), rng.integers(3, size=n_rows)])
    arguments = features, rng.normal(size=(n_rows, 2)) + features.T, rng.random((3, 32, 4, 2))
    fused = grow_trees(*arguments)
    with xpod.config_context(fused=False):
        for own, expected in zip(fused, grow_trees(*arguments), strict=True):
            assert_array_equal(own, expected)
    is_right = features[fused[0][0, 1]] > fused[1][0, 1]
    assert n_rows == 1 or FEWEST_IN_A_LEAF <= is_right.sum() <= n_rows - FEWEST_IN_A_LEAF
