"""HBOS, COPOD and LODA against PyOD and against plain references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyod.models.copod import COPOD
from pyod.models.hbos import HBOS

import xpod
from xpod.algorithms.histograms import step_trees
from xpod.kernels.scaling import no_scaling
from xpod.kernels.trees import descend

pytestmark = pytest.mark.filterwarnings("ignore:.*rows were flagged", "ignore:Precision loss")


@pytest.fixture
def X(rng):
    """Smooth, skewed and constant columns, and values that fall on the edges of bins."""
    smooth = rng.normal(size=800), rng.gamma(2, size=800) + 1000, -rng.exponential(0.01, 800)
    on_edges = rng.integers(0, 11, 800), rng.integers(-3, 8, 800) / 10, np.arange(800) % 2
    return np.column_stack([*smooth, *on_edges, np.full(800, 7.0)])


@pytest.mark.parametrize("n_edges", [1, 2, 3, 4, 13, 16, 70])
def test_step_trees_count_the_edges_below(n_edges, rng):
    edges = np.sort(rng.integers(0, 40, n_edges)).astype(float)
    trees = step_trees(np.zeros((1, 1)), None, edges[None], np.arange(n_edges + 1.0)[None])
    values = np.arange(-1, 41, 0.5)
    assert_array_equal(descend(values[:, None], no_scaling(1), trees), edges.searchsorted(values))


@pytest.mark.parametrize("n_rows", [40, 800])
@pytest.mark.parametrize("options", [{}, {"n_bins": 33, "alpha": 0.4}, {"n_bins": "auto"}])
def test_hbos_has_pyods_training_scores(X, options, n_rows):
    ours, theirs = xpod.HBOSDetector(**options).fit(X[:n_rows]), HBOS(**options).fit(X[:n_rows])
    assert_allclose(ours.decision_scores_, theirs.decision_scores_, rtol=1e-9)


@pytest.mark.parametrize("tol", [0.1, 0.5])
def test_hbos_scores_new_rows_as_pyod_does(xp, X, tol):
    X = np.delete(X, 4, axis=1).astype(np.float32).astype(float)  # tenths are not exact
    new = np.concat([X[:50] + step * np.ptp(X, axis=0) for step in (-0.25, 0, 1 / 32, 0.5)])
    expected = HBOS(tol=tol).fit(X).decision_function(new)
    xp.assert_close(xpod.HBOSDetector(tol=tol).fit(xp(X)).decision_function(xp(new)), expected)


def test_a_new_row_joins_the_few_of_an_hbos(X):
    detector, new = xpod.HBOSDetector().fit(X[:100]), np.median(X[:99], axis=0)
    joined = HBOS().fit(np.r_[X[:100], [new]]).decision_scores_[-1]
    assert detector.decision_function([new]) == pytest.approx(joined, abs=0.1)


def test_a_wild_value_lies_in_an_empty_bin(rng):
    X = rng.uniform(size=(1000, 1))
    X[0] = -9999
    scores = xpod.HBOSDetector().fit(X).decision_scores_
    assert scores[0] == pytest.approx(-np.log2(0.1))
    assert_allclose(scores[1:], HBOS().fit(X[1:]).decision_scores_)


def test_bins_narrower_than_a_floats_last_digit():
    X = 1e15 + np.arange(30)[:, None] % 3 / 8
    assert np.isfinite(xpod.HBOSDetector().fit(X).model_.trees.leaves).all()


def test_copod_equals_pyod(X):
    ours, theirs = xpod.COPODDetector().fit(X), COPOD().fit(X)
    assert_allclose(ours.decision_scores_, theirs.decision_scores_)
    new = X[:20, :3] * 1.001
    alone = [theirs.fit(X[:, :3]).decision_function(row[None])[0] for row in new]
    assert_allclose(ours.fit(X[:, :3]).decision_function(new), alone)


@pytest.mark.parametrize("width", [2, 3, 9])
def test_loda_scores(width, rng):
    X, new = rng.gamma(3, size=(2, 400, width))
    detector = xpod.LODADetector(7, 5, 1e-3, random_state=0).fit(X)
    (columns, normals, _, _), training, fresh = detector.model_.trees, 0, 0
    assert columns.shape[2] == int(width**0.5)
    for terms, weights in zip(columns[:, 1], normals[:, 1], strict=True):
        own, other = X[:, terms] @ weights, new[:, terms] @ weights
        step = np.ptp(own) / 7
        edges = own.min() + step * (np.array([-1, 1, 2, 3, 4, 5, 6, 8]) - 2.0**-10)
        counts = np.bincount(edges.searchsorted(own), minlength=9)
        training -= np.log(counts[edges.searchsorted(own)] / 401)
        fresh -= np.log((counts[edges.searchsorted(other)] + 1) / 401)
    assert_allclose(detector.decision_scores_, training / 25)
    assert_allclose(detector.decision_function(new), fresh / 25)


@pytest.mark.parametrize("n_bins", [10, "auto"])
def test_loda_on_whole_numbers_is_the_same_everywhere(xp, n_bins, rng):
    X = rng.integers(0, 11, (500, 3)).astype(np.float32)
    detector = xpod.LODADetector(n_bins, random_state=0).fit(X.astype(float))
    xp.assert_close(detector.decision_function(xp(X)), detector.decision_function(X.astype(float)))
