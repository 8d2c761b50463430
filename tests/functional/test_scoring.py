"""Scores of a record that is passed in, and the thresholds, labels and p-values that follow."""

import weakref

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xpod
from xpod import functional
from xpod.functional import scoring


@pytest.mark.parametrize(("n_rows", "share"), [(101, 0.05), (1001, 0.07), (300, 0.1), (1, 0.5)])
def test_decisions_are_the_estimators(xp, n_rows, share, rng):
    X, new = rng.standard_normal((2, n_rows, 3), np.float32)
    detector = xpod.KNNDetector(method="mean", contamination=share).fit(X)
    training, scores = (
        xp(np.r_[np.float32("nan"), detector.decision_scores_]),
        xp(detector.decision_function(new)),
    )
    threshold = functional.threshold(training, share)
    assert_allclose(xp.host(threshold), detector.threshold_, rtol=1e-6)
    assert_array_equal(xp.host(functional.labels(training, threshold)), [1, *detector.labels_])
    xp.assert_close(functional.p_values(scores, training), detector.p_values(new))
    xp.assert_close(functional.p_values(scores, detector.decision_scores_), detector.p_values(new))


def test_false_alarms_keep_their_rate_under_jit(rng):
    @jax.jit
    def rates(X, new, share):
        model, training = functional.fit_lesinn(X, seed=0, return_scores=True)
        scores = functional.score(model, new)
        flags = functional.labels(scores, functional.threshold(training, share))
        return flags.mean(), (functional.p_values(scores, training) <= share).mean()

    tables = rng.standard_normal((8, 2, 256, 384), np.float32)
    assert_allclose(np.mean([rates(*pair, 0.05) for pair in tables], axis=0), 0.05, atol=0.02)


def test_without_training_scores_nothing_passes_as_normal():
    training, scores = np.full(3, np.nan), np.array([0.0, np.nan])
    assert functional.labels(scores, functional.threshold(training)).tolist() == [1, 1]
    assert np.isnan(functional.p_values(scores, training)).all()
    with pytest.raises(ValueError, match="vector of floats"):
        functional.threshold(np.ones((3, 2)))
    with pytest.raises(ValueError, match="contamination"):
        functional.threshold(np.ones(3), 0.95)


def test_a_record_is_arranged_once_and_again_after_an_edit(xp, rng):
    X = rng.standard_normal((200, 3), np.float32)
    model = functional.fit_lesinn(xp(X), seed=0)
    before = xp.host(functional.score(model, xp(X)))
    assert scoring._scorers.of(model) is scoring._scorers.of(model)
    if xp.name.startswith("jax"):
        model = model._replace(
            subsamples=model.subsamples._replace(weights=2 * model.subsamples.weights)
        )
    else:
        model.subsamples.weights[...] = 2
    xp.assert_close(functional.score(model, xp(X)), 2 * before)
    xp.assert_close(functional.score(model, xp(X[0])), 2 * before[0])


def test_the_copy_of_a_record_goes_with_it(rng):
    X = rng.normal(size=(50, 3))
    model = functional.fit_knn(X)
    functional.score(model, X)
    copy = weakref.ref(scoring._scorers.of(model))
    del model
    assert copy() is None
