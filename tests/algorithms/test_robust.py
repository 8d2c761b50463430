import numpy as np
import pytest
from numpy.testing import assert_allclose

import xpod
from tests.detectors.variants import VARIANTS
from xpod.algorithms.robust import robust_scale
from xpod.engine.thresholds import scores_only


def spread_of(xp, column):
    return xp.host(robust_scale(xp(column[:, None] - np.median(column))).spread)[0]


@pytest.mark.parametrize("wild", [[-9999], [-999, -9999, 1e30], [-9999] * 90])
def test_wild_values_set_no_scale(xp, wild, rng):
    tame = rng.normal(50, 5, 1000)
    assert_allclose(spread_of(xp, np.r_[tame, wild]), tame.std(), rtol=1e-5)


@pytest.mark.parametrize("kind", ["skewed", "rare flag", "two clusters", "constant"])
def test_other_columns_keep_their_deviation(xp, kind, rng):
    column = {
        "skewed": rng.lognormal(0, 1.5, 1000),
        "rare flag": 1.0 * (np.arange(1000) < 3),
        "two clusters": rng.normal(size=1000) + 1000 * (np.arange(1000) < 200),
        "constant": np.full(1000, 7.0),
    }[kind]
    assert_allclose(spread_of(xp, column), column.std(), rtol=1e-5)


@pytest.mark.parametrize("n_rows", [2000, 40_000])
@pytest.mark.parametrize("name", ["eif", "pca", "mahalanobis", "knn-sampled"])
def test_a_placeholder_hides_no_outlier(xp, name, n_rows, rng):
    X = rng.normal(50, 5, (n_rows, 4))
    X[:20, 0], X[-1, 0] = rng.uniform(90, 110, 20), -9999
    labels = xp.host(VARIANTS[name]().fit(xp(X)).labels_)
    assert labels[:20].all()
    assert labels[-1]


def test_pca_when_most_rows_hold_a_placeholder(rng):
    X = rng.normal(size=(500, 60))
    holed = np.where(rng.random(X.shape) < 0.05, -9999, X)
    detector = xpod.PCADetector(method="mahalanobis").fit(holed)
    assert_allclose(detector.model_.scaling.factor, 1, rtol=0.2)


@pytest.mark.parametrize("name", ["knn", "lesinn", "lof", "pca", "mahalanobis"])
def test_the_largest_floats_give_a_finite_threshold(name, rng):
    for dtype in np.float32, np.float64:
        X = (rng.uniform(-0.9, 0.9, (300, 16)) * np.finfo(dtype).max).astype(dtype)
        with scores_only():
            detector = VARIANTS[name]().fit(X)
        assert np.isfinite(detector.threshold_)
        assert detector.labels_.mean() <= 0.1
