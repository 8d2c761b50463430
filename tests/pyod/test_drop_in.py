"""A PyOD program gives the same results with only its import changed."""

import importlib
import inspect
import pickle
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyod.models.base import BaseDetector
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import xpod.pyod

ONLY_OURS = ["EIF", "LeSiNN", "RSHash"]
SHARED = [name for name in xpod.pyod.__all__ if name not in ONLY_OURS]
every_class = pytest.mark.parametrize("name", xpod.pyod.__all__)
IS_ODD = np.arange(600) < 12


def ours(name, **options):
    detector = getattr(xpod.pyod, name)(**options)
    return detector.set_params(random_state=0) if hasattr(detector, "random_state") else detector


def their_class(name):
    return getattr(importlib.import_module(f"pyod.models.{name.lower()}"), name)


def theirs(name, **options):
    return their_class(name)(**ours(name, **options).get_params())


@pytest.fixture
def X(rng):
    X = rng.normal(size=(600, 3)) @ [[1, 0.4, 0], [0, 2, 0.3], [0, 0, 1]]
    X[IS_ODD] += rng.choice([-7, 7], (12, 3))
    return X + 10


@pytest.mark.parametrize("name", SHARED)
def test_parameters_have_pyods_names_order_and_defaults(name):
    def listed(cls):
        return [(p.name, p.default, p.kind) for p in inspect.signature(cls).parameters.values()]

    assert listed(getattr(xpod.pyod, name)) == listed(their_class(name))


@pytest.mark.parametrize("name", SHARED)
def test_documented_attributes_have_pyods_shapes(name, X):
    section = their_class(name).__doc__.partition("Attributes")[2]
    documented = [word for word in section.split() if word.endswith("_") and f"{word} :" in section]
    fitted = ours(name).fit(X), theirs(name).fit(X)
    assert len(documented) >= 3
    for attribute in documented:
        shapes = [np.shape(getattr(each, attribute)) for each in fitted]
        assert shapes[0] == shapes[1] or attribute.endswith("_cluster_labels_"), attribute


@every_class
def test_the_contract(name, X):
    detector = ours(name, contamination=0.05)
    assert BaseDetector in type(detector).__mro__
    with pytest.raises(NotFittedError):
        detector.decision_function(X)
    with pytest.raises(ValueError, match="contamination"):
        ours(name, contamination=0.7)
    detector.fit(pd.DataFrame(X.astype(np.float32), columns=list("abc")))
    assert detector.decision_scores_.dtype == np.float64
    assert roc_auc_score(IS_ODD, detector.decision_function(X + 0.01)) > 0.95
    assert 25 <= detector.labels_.sum() <= 30
    copy = pickle.loads(pickle.dumps(detector))
    assert_array_equal(copy.predict_proba(X.tolist()), detector.predict_proba(X))
    assert_array_equal(clone(detector).fit(X.astype(np.float32)).labels_, detector.labels_)


@pytest.mark.parametrize("name", [name for name in xpod.pyod.__all__ if name not in ("KNN", "LOF")])
def test_training_rows_get_their_training_scores_again(name, X):
    detector = ours(name).fit(X[:100])
    assert_array_equal(detector.decision_function(X[::-1])[::-1][:100], detector.decision_scores_)


def test_a_forests_outliers_score_above_0(X, rng):
    detector, new = ours("IForest", max_samples=0.5).fit(X), X + rng.normal(size=X.shape) / 9
    assert detector.threshold_ == pytest.approx(0, abs=1e-12)
    assert_array_equal(detector.decision_function(new) > 0, detector.predict(new))
    expected = theirs("IForest", max_samples=0.5).fit(X).decision_function(new)
    assert np.abs(detector.decision_function(new) - expected).mean() < 0.02


@pytest.mark.parametrize("n_rows", [600, 12_000])
def test_a_forests_samples_and_importances(n_rows, rng):
    X = rng.normal(size=(n_rows, 3))
    X[: n_rows // 50, 1] += rng.uniform(6, 12, n_rows // 50)
    detector = xpod.pyod.IForest(contamination=0.02, random_state=np.random.RandomState(0)).fit(X)
    for tree, rows in zip(detector.estimators_[:9], detector.estimators_samples_, strict=False):
        assert np.sum(X[rows] @ tree.normals[0] > tree.offsets[0]) == tree.n_node_samples[2]
    assert detector.feature_importances_.sum() == pytest.approx(1)
    assert detector.feature_importances_[1] > 0.5


@pytest.mark.parametrize("extension_level", [0, 1, None])
def test_an_extended_forests_samples_in_a_wide_table(extension_level, rng):
    X = rng.normal(size=(3000, 100))
    detector = xpod.pyod.EIF(5, extension_level=extension_level, random_state=0).fit(X)
    for tree, rows in zip(detector.estimators_, detector.estimators_samples_, strict=True):
        assert np.sum(X[rows] @ tree.normals[0] > tree.offsets[0]) == tree.n_node_samples[2]


COVARIANCE = np.array([[2, 1, 0], [1, 3, 0], [0, 0, 1.0]])
PCA_ATTRIBUTES = """components_ explained_variance_ explained_variance_ratio_ singular_values_ mean_
    n_components_ noise_variance_ w_components_ selected_components_ selected_w_components_"""
GMM_ATTRIBUTES = "weights_ means_ covariances_ precisions_ precisions_cholesky_ lower_bound_"


@pytest.mark.parametrize(
    ("name", "options", "attributes"),
    [
        ("KNN", {"method": "mean", "algorithm": "ball_tree", "leaf_size": 5, "n_jobs": 2}, ""),
        ("KNN", {"metric": "cosine"}, ""),
        ("KNN", {"metric": "mahalanobis", "metric_params": {"V": COVARIANCE}}, ""),
        ("LOF", {"metric": "mahalanobis", "metric_params": {"VI": COVARIANCE}}, "n_neighbors_"),
        ("ECOD", {}, "O"),
        ("COPOD", {}, "O"),
        ("HBOS", {"n_bins": 7}, "hist_ bin_edges_"),
        ("PCA", {"whiten": True, "svd_solver": "full"}, PCA_ATTRIBUTES),
        ("PCA", {"n_components": 0.6, "weighted": False}, PCA_ATTRIBUTES),
        ("PCA", {"n_selected_components": 2, "standardization": False}, PCA_ATTRIBUTES),
        *(("GMM", {"covariance_type": kind}, GMM_ATTRIBUTES) for kind in ("full", "tied", "diag")),
        ("GMM", {"covariance_type": "spherical", "reg_covar": 0.1}, GMM_ATTRIBUTES),
    ],
)
def test_exact_detectors_equal_pyod(name, options, attributes, X):
    fitted = ours(name, **options).fit(X), theirs(name, **options).fit(X)
    for attribute in "decision_scores_", "threshold_", "labels_", *attributes.split():
        assert_allclose(*(getattr(each, attribute) for each in fitted), rtol=1e-6, atol=1e-9)
    assert_allclose(*(each.decision_function(X) for each in fitted), rtol=1e-6, atol=1e-7)


def test_mcd_and_cblof_describe_their_fits(X):
    fitted = ours("MCD").fit(X), theirs("MCD").fit(X)
    for attribute in "location_", "covariance_", "precision_":
        assert_allclose(*(getattr(each, attribute) for each in fitted), rtol=0.05, atol=0.05)
    assert np.mean(fitted[0].support_ == fitted[1].support_) > 0.98
    assert_allclose(X[fitted[0].raw_support_].mean(axis=0), fitted[0].raw_location_, rtol=1e-3)
    clustered = ours("CBLOF").fit(X)
    assert_array_equal(clustered.clustering_estimator_.predict(X), clustered.cluster_labels_)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("IForest", "bootstrap", True),
        ("IForest", "max_features", 1),
        ("IForest", "max_features", 0.5),
        ("INNE", "max_samples", 1.5),
        ("KNN", "p", 1),
        ("KNN", "metric", "manhattan"),
        ("LOF", "metric_params", {"w": [1, 2, 3]}),
        ("PCA", "n_components", "mle"),
        ("CBLOF", "clustering_estimator", object()),
        ("GMM", "means_init", np.zeros((1, 3))),
        ("GMM", "warm_start", True),
        ("MCD", "assume_centered", True),
    ],
)
def test_a_setting_that_we_lack_is_named(name, parameter, value, X):
    with pytest.raises(ValueError, match=f"^{parameter}"):
        ours(name, **{parameter: value}).fit(X)


def test_numpys_global_seed_and_sparse_rows(X):
    def scores():
        np.random.seed(3)  # noqa: NPY002
        return xpod.pyod.LODA().fit(X).decision_scores_

    assert_array_equal(scores(), scores())
    assert_array_equal(ours("LOF").fit(sparse.csc_array(X)).labels_, ours("LOF").fit(X).labels_)


@pytest.mark.filterwarnings("ignore")
def test_pyods_tools_take_them(X):
    from pyod.models.feature_bagging import FeatureBagging
    from pythresh.thresholds.iqr import IQR

    assert ours("IForest", contamination=IQR()).fit(X).predict(X[IS_ODD]).all()
    assert roc_auc_score(IS_ODD, FeatureBagging(ours("KNN"), 3).fit(X).decision_scores_) > 0.95
    plt.switch_backend("agg")
    ours("COPOD").fit(X).explain_outlier(3, feature_names=list("abc"))
    assert "#4 (Outlier)" in plt.gca().get_title()
    plt.close("all")


def test_without_pyod():
    code = "import sys; sys.modules['pyod'] = None; from xpod import *; import xpod.pyod"
    ended = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    assert "xpod.pyod needs PyOD" in ended.stderr
