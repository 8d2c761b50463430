"""Training scores are those of rows that the model has not seen."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xpod
from tests.detectors.variants import VARIANTS
from xpod.backends import backend_for
from xpod.engine.placement import to_device
from xpod.kernels.fingerprints import KnownRows, fingerprints, substitute
from xpod.kernels.scaling import no_scaling


@pytest.mark.filterwarnings("ignore:.*rows were flagged")
@pytest.mark.parametrize("n_rows", [300, 3000])
@pytest.mark.parametrize("name", VARIANTS)
def test_equal_rows_get_equal_scores(xp, name, n_rows, rng):
    X = rng.integers(0, 5, (n_rows, 3)).astype(np.float32)
    detector = VARIANTS[name]()
    small = {"n_estimators": 5, "max_samples": 200}
    detector.set_params(**{key: small[key] for key in small.keys() & detector.get_params()})
    scores = xp.host(detector.fit(xp(X)).decision_scores_)
    _, first, which = np.unique(X, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(scores, scores[first][which])


@pytest.mark.parametrize("shape", [(256, 384), (2000, 384), (60, 4)])
@pytest.mark.parametrize("name", [name for name in VARIANTS if name != "pca"])
def test_p_values_keep_their_false_alarm_rate(name, shape, rng):
    rates = []
    for _ in range(max(1, 1000 // shape[0])):
        detector = VARIANTS[name]().fit(rng.normal(size=shape))
        rates.append(np.mean(detector.p_values(rng.normal(size=(1000, shape[1]))) <= 0.1))
    assert 0.05 < np.mean(rates) < 0.15


def test_mahalanobis_scores_are_those_of_a_refit_without_the_row(rng):
    X = rng.normal(size=(80, 5))
    make = VARIANTS["mahalanobis"]
    refits = [make().fit(np.delete(X, row, 0)).decision_function(X[[row]])[0] for row in range(9)]
    assert_allclose(make().fit(X).decision_scores_[:9], refits, rtol=1e-4)


def test_mahalanobis_ignores_rounding_along_a_direction_without_variance(rng):
    X = rng.normal(size=(9000, 32))
    X = np.c_[(X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True), np.full(9000, 0.1)]
    detector = VARIANTS["mahalanobis"]().fit(X[1000:].astype(np.float32))
    assert detector.predict(X[:1000].astype(np.float16)).mean() < 0.13


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fingerprints_tell_rows_apart(xp, dtype, rng):
    X = np.unique(rng.integers(-9, 9, (20_000, 4)), axis=0).astype(dtype)
    rows = xp(np.r_[X, np.where(X == 0, -0.0, X)])
    backend = backend_for(rows)
    scaling = to_device(no_scaling(4), backend, backend.float_of(rows))
    keys = xp.host(fingerprints(rows, scaling))
    assert_array_equal(keys[: len(X)], keys[len(X) :])
    assert min(len(np.unique(word)) for word in keys.T) > len(X) - 3
    if xp.has_float64 or dtype is np.float32:
        with xpod.config_context(fused=False):
            on_host = to_device(no_scaling(4), backend_for(X), np.dtype(dtype))
            assert_array_equal(keys[: len(X)], fingerprints(X, on_host))


def test_known_rows_that_share_a_first_word(xp):
    known = KnownRows(xp(np.int32([[-5, 7, 7], [0, 1, 2]])), xp(np.float32([1, 2, 3])))
    keys = xp(np.int32([[7, 2], [7, 1], [7, 0], [-5, 0], [-5, 0], [9, 2]]))
    scores = substitute(xp(np.float32([9, 9, 9, 9, np.nan, 9])), keys, known)
    assert_array_equal(xp.host(scores), [3, 2, 9, 1, np.nan, 9])
