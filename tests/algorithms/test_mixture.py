"""Mixtures against SciPy's densities, scikit-learn's fit and refits without a row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyod.models.gmm import GMM
from scipy import stats
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture

import xpod
from xpod.algorithms import mixture
from xpod.algorithms.clustering import k_means
from xpod.backends import backend_for
from xpod.engine.placement import to_device
from xpod.kernels.mixtures import surprise
from xpod.kernels.scaling import no_scaling

every_covariance = pytest.mark.parametrize("covariance_type", mixture.COVARIANCE_TYPES)


@pytest.fixture
def blobs(rng):
    centres = np.repeat([[0, 0, 0], [9, 0, 4], [0, 12, 0]], [300, 200, 100], axis=0)
    return centres + rng.normal(size=(600, 3)) @ [[1, 0.5, 0], [0, 1, 0], [0, 0, 0.6]]


@pytest.mark.parametrize("width", [1, 4, 7])
@pytest.mark.parametrize("degrees", [None, 1, 4.5])
def test_densities(xp, degrees, width, rng):
    weights, centres = np.array([0.5, 0.3, 0.2]), rng.normal(size=(3, width))
    roots = rng.normal(size=(3, width, width))
    covariances = roots @ roots.mT + np.eye(width)
    X = rng.normal(size=(70, width)) * 10.0 ** rng.integers(0, 12, (70, 1))
    shapes = [
        stats.multivariate_normal(*each)
        if degrees is None
        else stats.multivariate_t(*each, degrees)
        for each in zip(centres, covariances, strict=True)
    ]
    expected = -logsumexp([shape.logpdf(X) for shape in shapes], axis=0, b=weights[:, None])
    record = mixture.mixture_of(weights, centres, covariances, degrees)
    assert_allclose(mixture.weights_of(record), weights)
    backend = backend_for(rows := xp(X))
    arguments = (
        to_device(each, backend, backend.widest_float) for each in (no_scaling(width), record)
    )
    xp.assert_close(surprise(rows, *arguments), expected)


@pytest.mark.parametrize("n_rows", [20, 600])
def test_one_gaussian_has_pyods_training_scores(blobs, n_rows):
    X = blobs[:n_rows] * [1, 100, 0.1]
    assert_allclose(xpod.GMMDetector().fit(X).decision_scores_, GMM().fit(X).decision_scores_)


@every_covariance
@pytest.mark.parametrize("n_components", [1, 3])
def test_the_fit_equals_scikit_learn(blobs, n_components, covariance_type):
    options = {"covariance_type": covariance_type, "tol": 1e-10, "random_state": 0}
    ours = xpod.GMMDetector(n_components, **options).fit(blobs)
    theirs = GaussianMixture(n_components, **options).fit(blobs)
    assert_allclose(ours.decision_function(blobs + 1), -theirs.score_samples(blobs + 1), rtol=1e-6)


@every_covariance
def test_a_row_is_left_out_as_by_a_refit(blobs, covariance_type):
    X, detector = blobs[::6], xpod.GMMDetector(3, covariance_type, random_state=0, n_init=3)
    refits = [
        detector.fit(np.delete(X, row, 0)).decision_function(X[[row]])[0] for row in range(0, 99, 9)
    ]
    assert_allclose(detector.fit(X).decision_scores_[:99:9], refits, rtol=1e-4)


@every_covariance
def test_overlapping_components_keep_the_false_alarm_rate(covariance_type, rng):
    X, new = rng.normal(size=(2, 600, 150))
    detector = xpod.GMMDetector(3, covariance_type, random_state=0).fit(X)
    assert 0.05 < np.mean(detector.p_values(new) <= 0.1) < 0.15


def test_too_many_components_keep_the_false_alarm_rate(rng):
    X, new = rng.normal(size=(2, 3000, 16))
    assert 0.05 < np.mean(xpod.GMMDetector(20, random_state=0).fit(X).p_values(new) <= 0.1) < 0.15


@pytest.mark.parametrize("detector", [xpod.GMMDetector(2, "spherical"), xpod.CBLOFDetector()])
def test_huge_values_in_too_few_rows_to_tell_them_wild(detector, rng):
    X = rng.normal(size=(5, 40))
    X[[0, 1, 3], [2, 5, 7]] = 1e300
    assert np.isfinite(detector.set_params(random_state=0).fit(X).decision_scores_).all()


def test_students_t_is_recovered(rng):
    shape = np.array([[2, 1], [1, 1.0]])
    z = stats.multivariate_t([3, 0], shape, 3, seed=rng).rvs(20_000)
    centres, factors = mixture.fit_mixture(z, rng, 1, degrees=3, tol=1e-6).mixture.ellipsoids
    assert_allclose(centres[0], [3, 0], atol=0.04)
    assert_allclose(np.linalg.inv(factors[0].T @ factors[0]), shape, rtol=0.04)


def test_a_small_far_cluster_gets_a_component_and_a_placeholder_none(rng):
    X = rng.normal(size=(2000, 2))
    X[:120, 0] += 100
    X[120:160, 1] = -9999
    labels = xpod.GMMDetector(2, contamination=0.03, random_state=0).fit(X).labels_
    assert labels[120:160].all()
    assert labels[:120].mean() < 0.3


def test_k_means_finds_no_more_clusters_than_there_are(blobs, rng):
    assert sorted(np.bincount(k_means(blobs, rng, 3)[1])) == [100, 200, 300]
    centres, labels = k_means(blobs[np.arange(600) % 4], rng, 9)
    assert len(centres) == 4
    assert_allclose(centres[labels], blobs[np.arange(600) % 4])
