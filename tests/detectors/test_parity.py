"""Every backend and kernel against the portable code in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import xpod
from tests.detectors.variants import VARIANTS
from tests.libraries import assert_parity
from xpod.algorithms import rshash

EIF = xpod.ExtendedIsolationForestDetector
ties_are_expected = pytest.mark.filterwarnings("ignore:.*rows were flagged")


def portable_scores(detector, X):
    with xpod.config_context(fused=False):
        return detector.decision_function(np.asarray(X, np.float64))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", VARIANTS)
def test_fit_and_score(xp, name, dtype, rng):
    X, new = (rng.normal(size=(2, 1000, 6)) * [1, 2, 3, 1, 5, 1] + 10).astype(np.float32)
    with xpod.config_context(fused=False):
        expected = VARIANTS[name]().fit(X.astype(np.float64))
    detector = VARIANTS[name]().fit(xp(X.astype(dtype)))
    xp.assert_close(detector.decision_scores_, expected.decision_scores_)
    assert xp.host(detector.labels_).sum() == 100
    scores = detector.decision_function(xp(new.astype(dtype)))
    assert xp.host(scores).dtype == (dtype if xp.has_float64 else np.float32)
    xp.assert_close(scores, portable_scores(expected, new))


@ties_are_expected
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(
    width=st.sampled_from([1, 2, 5, 12, 13, 16, 17, 32, 37, 64, 130]),
    size=st.sampled_from([1, 2, 3, 30, 256, 1100]),
    trees=st.integers(1, 19),
    terms=st.sampled_from([1, 2, 3, 9, 999]),
)
def test_tree_kernels_on_any_shape(dtype, width, size, trees, terms):
    X = np.random.default_rng(width).normal(size=(1100, width)).astype(dtype)
    detector = EIF(trees, size, min(terms, width) - 1, random_state=0).fit(X)
    scores, expected = detector.decision_function(X), portable_scores(detector, X)
    if dtype is np.float64:
        assert_parity(scores, expected)
    else:
        # Rounding may send a rare row the other way in one tree, but in no more.
        assert np.isclose(scores, expected, rtol=1e-5).mean() >= 0.999
        one_tree = np.ptp(detector.model_.trees.leaves, axis=1).max() / trees
        assert np.abs(np.log2(scores / expected)).max() <= one_tree + 1e-5
    for rows in 1, 5, 23:
        assert_array_equal(detector.decision_function(X[:rows]), scores[:rows])


@ties_are_expected
@pytest.mark.parametrize("name", [name for name in VARIANTS if "eif" not in name])
@given(
    n_rows=st.sampled_from([1, 2, 3, 17, 64, 65, 200]),
    width=st.sampled_from([1, 2, 3, 17, 37]),
    is_discrete=st.booleans(),
)
def test_other_kernels_on_any_shape(name, n_rows, width, is_discrete):
    X = np.random.default_rng(n_rows).normal(size=(n_rows + 70, width)) * 2
    X = X.round() if is_discrete else X
    detector = VARIANTS[name]().fit(X[:n_rows])
    assert np.isfinite(detector.decision_scores_).all()
    assert_parity(detector.decision_function(X), portable_scores(detector, X))


@pytest.mark.parametrize("key_bits", [30, 12])
def test_rshash_without_a_table(xp, key_bits, rng, monkeypatch):
    X = rng.normal(size=(1000, 12)).astype(np.float32)
    expected = xpod.RSHashDetector(20, random_state=0).fit(X.astype(np.float64))
    monkeypatch.setattr(rshash, "_LARGEST_TABLE", 0)
    detector = xpod.RSHashDetector(20, random_state=0).fit(xp(X))
    xp.assert_close(detector.decision_scores_, expected.decision_scores_)
    monkeypatch.setattr(rshash, "_KEY_BITS", key_bits)
    assert detector.fit(xp(X)).model_.grids.table is None
    xp.assert_close(detector.decision_function(xp(X)), portable_scores(detector, X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", VARIANTS)
def test_fused_scores_depend_on_no_batch_or_thread(name, dtype, rng):
    X = rng.normal(size=(20_001, 19)).astype(dtype)
    detector = VARIANTS[name]().fit(X[:500])
    scores, order = detector.decision_function(X), rng.permutation(len(X))
    with xpod.config_context(working_memory=0.05):
        assert_array_equal(detector.set_params(n_jobs=3).decision_function(X[order]), scores[order])
    assert_array_equal([detector.decision_function(x[None])[0] for x in X[:9]], scores[:9])
