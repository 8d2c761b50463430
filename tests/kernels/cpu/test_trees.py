"""The tree kernels on made-up forests: against the portable form, and against each other."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xpod
from xpod.kernels.cpu import trees_by_bits, trees_by_permutes, trees_by_rows, trees_by_steps
from xpod.kernels.cpu.heaps import live_nodes
from xpod.kernels.cpu.shuffles import CAN_PERMUTE
from xpod.kernels.cpu.tiles import run
from xpod.kernels.scaling import Scaling
from xpod.kernels.trees import Trees, descend


def forest(rng, depth, width, terms, changes, dtype):
    """Return five trees of small whole numbers, so that rows lie on cuts and nothing rounds."""
    shape = 5, 2**depth
    columns = np.argsort(rng.random((*shape, width)))[..., :terms].astype(np.int32)
    normals = rng.integers(-2, 3, columns.shape).astype(dtype)
    leaves = np.cumsum(rng.random(shape) < changes / 2**depth, axis=1).astype(dtype)
    leaves[0] = 3  # a tree without a cut that matters
    offsets = rng.integers(-2, 3, shape).astype(dtype)
    return Trees(columns if terms else None, None if terms == 1 else normals, offsets, leaves)


def unscaled(width, dtype):
    return Scaling(*np.repeat(np.array([[0], [0], [1]], dtype), width, axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("width", "terms"), [(1, 1), (37, 1), (37, 3), (3, None), (37, None)])
@pytest.mark.parametrize(("depth", "changes"), [(0, 0), (1, 2), (6, 64), (9, 15), (12, 4096)])
def test_each_kernel_reaches_the_portable_forms_leaves(depth, changes, width, terms, dtype, rng):
    trees, scaling = forest(rng, depth, width, terms, changes, dtype), unscaled(width, dtype)
    X = rng.integers(-3, 4, (1100, width)).astype(dtype)
    X[300:900], X[7, -1] = X[300], np.inf  # whole tiles take one path
    with xpod.config_context(fused=False):
        expected = descend(X, scaling, trees)
    kernels = (trees_by_steps, trees_by_bits) if terms else (trees_by_rows, trees_by_permutes)
    general, faster = (module.arrange(trees) for module in kernels)
    if depth in (1, 12) and (terms or CAN_PERMUTE):
        assert (faster is None) == (depth == 12)
    for call in filter(None, (general, faster)):
        for n_rows in 1, 15, 1100:
            assert_array_equal(run(X[:n_rows], scaling, *call), expected[:n_rows])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("width", "terms"), [(37, 5), (5, None), (16, None), (37, None)])
def test_few_and_many_rows_round_alike(width, terms, dtype, rng):
    trees, scaling = forest(rng, 2, width, terms, 4, dtype), unscaled(width, dtype)
    trees.normals[:] = rng.normal(size=trees.normals.shape)
    trees.offsets[:] = 0
    # Every row lies on the first cut of a tree, where the last bit decides its side.
    normal = np.zeros(width, dtype)
    normal[trees.columns[1, 1] if terms else ...] = trees.normals[1, 1]
    X = rng.normal(size=(1100, width)).astype(dtype)
    X -= np.outer(X @ normal, normal) / (normal @ normal)
    one_by_one = [descend(X[at : at + 1], scaling, trees)[0] for at in range(200)]
    assert_array_equal(descend(X, scaling, trees)[:200], one_by_one)


def test_a_node_is_live_where_its_leaves_differ():
    leaves = np.array([[1, 1, 1, 1, 1, 2, 1, 1], [1, 1, 2, 2, 2, 2, 2, 2]])
    assert [np.flatnonzero(nodes).tolist() for nodes in live_nodes(leaves)] == [[1, 3, 6], [1, 2]]
