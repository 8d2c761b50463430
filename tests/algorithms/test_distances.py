"""iNNE, CBLOF, MCD and the metrics against other libraries and plain references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyod.models.cblof import CBLOF
from scipy.spatial.distance import cdist
from sklearn.covariance import MinCovDet
from sklearn.decomposition import PCA
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import normalize

import xpod


@pytest.fixture
def X(rng):
    return rng.gamma(2, size=(400, 4)) @ rng.normal(size=(4, 4)) + 1


@pytest.fixture
def new(X, rng):
    return X[:40] + rng.normal(size=(40, 4))


def isolation(points, row):
    """INNE's score under one subsample, on squared distances as in PyOD."""
    between = cdist(points, points, "sqeuclidean") + np.diag(np.full(len(points), np.inf))
    radii = between.min(axis=1)
    covering = np.flatnonzero(cdist([row], points, "sqeuclidean")[0] <= radii)
    if not len(covering):
        return 1.0
    ball = covering[radii[covering].argmin()]
    return 1 - radii[between[ball].argmin()] / radii[ball]


@pytest.mark.parametrize("size", [3, 8])
def test_inne_scores(xp, X, new, size):
    detector = xpod.INNEDetector(15, size, 1e-3, random_state=0).fit(xp(X[:60]))
    scaling, balls = detector.model_
    centres = balls.centres / scaling.factor + scaling.center + scaling.residual
    samples = [cdist(points, X).argmin(axis=1) for points in centres]
    fresh = [np.mean([isolation(X[each], row) for each in samples]) for row in new]
    own = [np.mean([isolation(X[s[s != i]], X[i]) for s in samples]) for i in range(60)]
    xp.assert_close(detector.decision_function(xp(new)), fresh)
    xp.assert_close(detector.decision_scores_, own)


@pytest.mark.parametrize("use_weights", [False, True])
@pytest.mark.parametrize("sizes", [(300, 200, 20, 9), (100, 90, 80, 20), (200, 30, 29, 28)])
def test_cblof_equals_pyod_on_clear_clusters(sizes, use_weights, rng):
    X = np.repeat(np.eye(4) * 5, sizes, axis=0) + rng.uniform(-1, 1, (sum(sizes), 4))
    options = {"n_clusters": 4, "use_weights": use_weights, "random_state": 0}
    ours, theirs = xpod.CBLOFDetector(**options).fit(X), CBLOF(**options).fit(X)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    left_out = theirs.decision_scores_[: sizes[0]] * sizes[0] / (sizes[0] - 1)
    assert_allclose(ours.decision_scores_[: sizes[0]], left_out)


def test_clusters_of_one_size_are_all_large(rng):
    X = np.repeat(np.eye(4) * 20, 50, axis=0) + rng.normal(size=(200, 4))
    assert xpod.CBLOFDetector(4, random_state=0).fit(X).decision_scores_.max() < 5


@pytest.mark.parametrize("support_fraction", [None, 0.6])
@pytest.mark.parametrize("width", [1, 5])
def test_mcd_sees_past_a_third_of_outliers(width, support_fraction, rng):
    X = rng.normal(size=(1800, width)) @ (np.eye(width) + 0.5)
    X[:600, 0] += 15
    ours = xpod.MCDDetector(support_fraction, 1 / 3, random_state=0).fit(X)
    theirs = MinCovDet(support_fraction=support_fraction, random_state=0).fit(X)
    assert ours.labels_[:600].all()
    assert_allclose(ours.decision_function(X), theirs.mahalanobis(X), rtol=0.03, atol=0.03)


def test_cosine_equals_scikit_learn(xp, X, new):
    X[0] = new[0] = 0
    theirs = NearestNeighbors(n_neighbors=5, metric="cosine").fit(X)
    ours = xpod.KNNDetector(method="mean", metric="cosine").fit(xp(X))
    xp.assert_close(ours.decision_scores_, theirs.kneighbors()[0].mean(axis=1))
    xp.assert_close(ours.decision_function(xp(new[1:])), theirs.kneighbors(new[1:])[0].mean(axis=1))


def test_lof_under_the_cosine(X, new):
    theirs = LocalOutlierFactor(metric="cosine", novelty=True).fit(X)
    ours = xpod.LOFDetector(metric="cosine").fit(X)
    assert_allclose(ours.decision_scores_, -theirs.negative_outlier_factor_)
    assert_allclose(ours.decision_function(new), -theirs.score_samples(new))


def test_lesinn_under_the_cosine_sees_rows_of_length_1(X, new):
    ours = xpod.LeSiNNDetector(random_state=0, metric="cosine").fit(X * 1e200)
    plain = xpod.LeSiNNDetector(random_state=0).fit(normalize(X))
    assert_allclose(ours.decision_scores_, plain.decision_scores_)
    assert_allclose(ours.decision_function(new), plain.decision_function(normalize(new)))


@pytest.mark.parametrize("kind", [xpod.KNNDetector, xpod.LOFDetector])
def test_mahalanobis_is_euclidean_on_whitened_rows(kind, X, new):
    covariance = np.cov(X.T) + (1e-4 + (4 / 400) ** 2 / 10) * np.diag(X.var(axis=0, ddof=1))
    whitening = np.linalg.cholesky(np.linalg.inv(covariance))
    ours, plain = kind(metric="mahalanobis").fit(X), kind().fit(X @ whitening)
    assert_allclose(ours.decision_scores_, plain.decision_scores_)
    assert_allclose(ours.decision_function(new), plain.decision_function(new @ whitening))


def test_a_covariance_of_ones_own(xp, X, new):
    covariance = np.cov(X[:9].T)
    expected = np.sort(cdist(new, X[:50], "mahalanobis", VI=np.linalg.inv(covariance)))[:, 4]
    detector = xpod.KNNDetector(metric=covariance).fit(xp(X[:50]))
    xp.assert_close(detector.decision_function(xp(new)), expected)


@pytest.mark.parametrize("metric", ["manhattan", None, len, np.eye(3), -np.eye(4), np.tri(4)])
def test_a_bad_metric_is_named(X, metric):
    with pytest.raises(ValueError, match="metric must be"):
        xpod.LOFDetector(metric=metric).fit(X)


def test_few_rows_are_left_out_of_their_own_covariance(rng):
    X, detector = rng.normal(size=(60, 5)), xpod.KNNDetector(30, "mean", metric="mahalanobis")
    refits = [detector.fit(np.delete(X, row, 0)).decision_function(X[[row]])[0] for row in range(9)]
    assert_allclose(detector.fit(X).decision_scores_[:9], refits, rtol=0.01)


@pytest.mark.parametrize("share", [0.01, 0.6, 0.9, 0.999999])
@pytest.mark.parametrize("method", ["pyod", "mahalanobis"])
def test_pca_takes_a_share_of_the_variance(X, method, share):
    count = PCA(share).fit(X / X.std(axis=0)).n_components_
    by_share, by_count = (xpod.PCADetector(n, method=method).fit(X) for n in (share, count))
    assert_allclose(by_share.decision_scores_, by_count.decision_scores_)
