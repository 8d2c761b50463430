"""The portable code against plain references and against other libraries."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyod.models.ecod import ECOD
from pyod.models.knn import KNN
from pyod.models.pca import PCA
from scipy.spatial.distance import cdist
from scipy.stats import kstest
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

import xpod
from tests.algorithms import reference
from xpod.algorithms import rshash

EIF = xpod.ExtendedIsolationForestDetector


@pytest.fixture(autouse=True)
def portable():
    with xpod.config_context(fused=False):
        yield


@pytest.fixture
def train(rng):
    return rng.gamma(2, size=(300, 5)) @ rng.normal(size=(5, 5)) + 20


@pytest.fixture
def new(rng, train):
    return train[:40] + rng.normal(size=(40, 5))


def close(result, expected):
    assert_allclose(result, expected, rtol=1e-9)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("level", [0, 2, None])
def test_forest_scores(train, new, level, standardize):
    detector = EIF(12, 50, level, random_state=0, standardize=standardize).fit(train)
    close(detector.decision_function(new), reference.forest(detector.estimators_, new))


@pytest.mark.parametrize("level", [0, 1, 4])
def test_trees_are_grown_as_in_the_paper(train, level):
    X = train[:50]
    X[:, 3] = np.arange(50) % 2
    for tree in EIF(10, 50, level, random_state=0).fit(X).estimators_:
        waiting = [(0, X)]
        for node, rows in waiting:
            assert tree.n_node_samples[node] == len(rows)
            assert tree.is_leaf[node] == (len(rows) <= 1 or tree.depths[node] == 6)
            if tree.is_leaf[node]:
                continue
            normal, offset = tree.normals[node], tree.offsets[node]
            assert np.count_nonzero(normal) == level + 1
            corners = np.sort([rows.min(axis=0) * normal, rows.max(axis=0) * normal], axis=0)
            assert corners[0].sum() < offset < corners[1].sum()
            right = rows @ normal > offset
            waiting += [(tree.children_left[node], rows[~right])]
            waiting += [(tree.children_right[node], rows[right])]


def test_cuts_have_the_papers_distributions():
    square = np.array([[0.0, 0], [1, 1]])
    options = {"contamination": 1e-3, "random_state": 0, "standardize": False}
    model = EIF(2000, **options).fit(square).model_
    assert kstest(model.trees.normals[:, 1].ravel(), "norm").pvalue > 0.01
    roots = EIF(2000, extension_level=0, **options).fit(square).estimators_
    assert kstest([t.offsets[0] / t.normals[0].sum() for t in roots], "uniform").pvalue > 0.01


def test_isolation_forest_is_level_0_and_agrees_with_scikit_learn(train):
    scores = xpod.IsolationForestDetector(2000, random_state=0).fit(train).decision_function(train)
    assert_array_equal(
        scores, EIF(2000, 256, 0, random_state=0).fit(train).decision_function(train)
    )
    theirs = -IsolationForest(n_estimators=500, random_state=0).fit(train).score_samples(train)
    assert np.abs(scores - theirs).mean() < 0.005  # both are random


@pytest.mark.parametrize(("size", "key_bits"), [(2, 30), (4, 30), (100, 30), (300, 30), (300, 11)])
def test_rshash_scores(train, new, size, key_bits, monkeypatch):
    draws, draw = [], rshash._draw
    monkeypatch.setattr(rshash, "_draw", lambda *given: draws.append(draw(*given)) or draws[0])
    monkeypatch.setattr(rshash, "_KEY_BITS", key_bits)
    train[:, 2] = 7
    detector = xpod.RSHashDetector(15, size, 1e-3, random_state=0).fit(train)
    components = []
    for sampled, priorities, (f,), shifts, radices in zip(*draws[0][1:], strict=True):
        r, limit = np.sum(radices > 1), math.log(size) / math.log(max(2, 1 / f))
        assert min(0.5, size**-0.5) <= f <= max(0.5, 1 - size**-0.5)
        assert min(1 + limit / 2, int(limit), 5) <= r <= max(1, limit)
        assert len(set(sampled)) == size
        columns = [column for column in np.argsort(priorities) if column != 2][:r]
        components.append((sampled, columns, f, shifts[: len(columns)] * f))
    close(detector.decision_function(new), reference.rshash(components, train, new))
    assert_allclose(detector.decision_scores_, reference.rshash(components, train), atol=1e-12)


def test_lesinn_scores(train, new):
    detector = xpod.LeSiNNDetector(20, 7, random_state=0).fit(train)
    assert detector.subsamples_.shape == (20, 7, 5)
    samples = [cdist(sample, train).argmin(axis=1) for sample in detector.subsamples_]
    assert_array_equal(train[samples], detector.subsamples_)
    close(detector.decision_function(new), reference.lesinn(samples, train, new))
    close(detector.decision_scores_, reference.lesinn(samples, train))


@pytest.mark.parametrize("k", [1, 4, 5])
@pytest.mark.parametrize("method", ["largest", "mean", "median"])
def test_knn_equals_pyod_with_duplicates(train, new, method, k):
    train = np.concat([train, train[:30], train[:5], train[[0] * 9]])
    ours, theirs = xpod.KNNDetector(k, method), KNN(n_neighbors=k, method=method)
    close(ours.fit(train).decision_scores_, theirs.fit(train).decision_scores_)
    close(ours.decision_function(new), theirs.decision_function(new))


def test_knn_leaves_only_sampled_rows_out(train):
    detector = xpod.KNNDetector(3, max_samples=50, random_state=0).fit(train)
    as_new = detector.decision_function(train)
    assert np.sum(detector.decision_scores_ > as_new) == 50
    assert np.sum(detector.decision_scores_ == as_new) == 250


def test_lof_equals_scikit_learn(train, new):
    ours, theirs = xpod.LOFDetector().fit(train), LocalOutlierFactor(novelty=True).fit(train)
    close(ours.decision_scores_, -theirs.negative_outlier_factor_)
    close(ours.decision_function(new), -theirs.score_samples(new))


def test_ecod_equals_pyod(train, new):
    train[:, 1] = train[:, 1].round()
    detector = xpod.ECODDetector().fit(train)
    close(detector.decision_function(new), reference.ecod(train, new))
    train[:, 2] = np.arange(300) % 3  # no skew
    close(detector.fit(train).decision_scores_, ECOD().fit(train).decision_scores_)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"n_components": 3, "n_selected_components": 2}, {"weighted": False}]
)
def test_pca_equals_pyod(train, new, options, standardize):
    ours = xpod.PCADetector(standardize=standardize, **options).fit(train)
    theirs = PCA(standardization=standardize, **options).fit(train)
    close(ours.decision_scores_, theirs.decision_scores_)
    close(ours.decision_function(new), theirs.decision_function(new))


def test_mahalanobis(train, new):
    ridge = (1e-4 + (5 / 300) ** 2 / 10) * np.diag(train.var(axis=0, ddof=1))
    inverse = np.linalg.inv(np.cov(train.T) + ridge)
    expected = cdist(new, [train.mean(axis=0)], "mahalanobis", VI=inverse)
    close(xpod.PCADetector(method="mahalanobis").fit(train).decision_function(new), expected[:, 0])


@pytest.mark.parametrize("method", ["pyod", "mahalanobis"])
@pytest.mark.parametrize("n_rows", [4, 300])
def test_pca_on_rank_deficient_data(train, method, n_rows):
    X = np.c_[train, train[:, 0] - train[:, 1], np.full(300, 3.0)][:n_rows]
    detector = xpod.PCADetector(method=method, contamination=1e-3).fit(X)
    assert detector.decision_scores_.max() < 1e5
    assert detector.predict(X[:1] + np.eye(7)[6] * 50) == 1


@pytest.mark.parametrize(
    ("name", "published"),
    [("breastw", 0.984), ("mammography", 0.864), ("pima", 0.640), ("shuttle", 0.993)],
)
def test_published_eif_figures(labelled_data, name, published):
    with (
        np.load(labelled_data / "tabular" / f"{name}.npz") as data,
        xpod.config_context(fused=True),
    ):
        detector = EIF(500, random_state=0, standardize=False).fit(data["X"])
        assert abs(roc_auc_score(data["y"], detector.decision_scores_) - published) < 0.02
