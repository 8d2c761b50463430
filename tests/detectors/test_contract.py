"""PyOD's contract and tools, and scikit-learn's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyod.models.base import BaseDetector
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import xpod
from tests.detectors.variants import REGISTERED

every_detector = pytest.mark.parametrize("make", REGISTERED.values(), ids=REGISTERED)
outside_warnings = pytest.mark.filterwarnings("ignore")


class Given(BaseDetector):
    """PyOD's own logic on given scores."""

    def __init__(self, contamination):
        super().__init__(contamination)

    def fit(self, scores, y=None):
        self._set_n_classes(y)
        self.decision_scores_ = scores
        return self._process_decision_scores()

    def decision_function(self, scores):
        return scores


@pytest.fixture
def X(rng):
    X = rng.normal(size=(400, 4))
    X[:20] *= 5
    return X


@pytest.mark.filterwarnings("ignore:The cost of rejection")
def test_every_method_equals_pyod(xp, X, rng):
    ours = xpod.LeSiNNDetector(contamination=0.07, random_state=0).fit(xp(X))
    theirs = Given(0.07).fit(xp.host(ours.decision_scores_).astype(float))
    new = xp(rng.normal(size=(300, 4)) * 2)
    scores = xp.host(ours.decision_function(new)).astype(float)
    tolerance = {"rtol": 1e-9, "atol": 1e-12} if xp.has_float64 else {"rtol": 1e-5, "atol": 1e-6}

    def same(method, /, **options):
        results = getattr(ours, method)(new, **options), getattr(theirs, method)(scores, **options)
        for result, expected in zip(*results, strict=True) if len(results[1]) == 2 else [results]:
            assert_allclose(xp.host(result), expected, **tolerance)

    assert_allclose(
        [ours.threshold_, ours._mu, ours._sigma],
        [theirs.threshold_, theirs._mu, theirs._sigma],
        **tolerance,
    )
    assert_array_equal(xp.host(ours.labels_), theirs.labels_)
    same("predict")
    same("predict", return_confidence=True)
    same("predict_proba")
    same("predict_proba", method="unify", return_confidence=True)
    same("predict_confidence")
    same("predict_with_rejection")
    same("predict_with_rejection", T=4)
    assert_allclose(ours.compute_rejection_stats(), theirs.compute_rejection_stats())
    options = {"T": 8, "delta": 0.2, "c_fp": 2, "c_fn": 3, "c_r": 0.1, "return_stats": True}
    assert_allclose(
        ours.predict_with_rejection(new, **options)[1],
        theirs.predict_with_rejection(scores, **options)[1],
    )
    as_high = (theirs.decision_scores_ >= scores[:, None]).sum(axis=1)
    assert_allclose(xp.host(ours.p_values(new)), (1 + as_high) / 401, **tolerance)


@outside_warnings
def test_pythresh_objects(xp, X):
    IQR = pytest.importorskip("pythresh.thresholds.iqr").IQR

    ours = xpod.LeSiNNDetector(contamination=IQR(), random_state=0).fit(xp(X))
    theirs = Given(IQR()).fit(xp.host(ours.decision_scores_))
    scores = xp.host(ours.decision_function(xp(X * 2)))
    assert ours.threshold_ == theirs.threshold_
    assert_array_equal(xp.host(ours.labels_), theirs.labels_)
    assert_array_equal(xp.host(ours.predict(xp(X * 2))), theirs.predict(scores))
    assert_allclose(
        xp.host(ours.predict_confidence(xp(X * 2))), theirs.predict_confidence(scores), atol=1e-6
    )


def test_labels_given_to_fit(X, capsys):
    detector, y = xpod.PCADetector(), np.arange(400) < 20
    with pytest.warns(UserWarning, match="y should not"):
        assert detector.fit(X, np.arange(400) % 3).predict_proba(X).shape == (400, 3)
    assert detector.fit_predict_score(X, y) == roc_auc_score(y, detector.decision_scores_)
    assert "roc_auc_score" in capsys.readouterr().out
    assert_array_equal(detector.fit_predict(X), detector.labels_)


@every_detector
def test_unfitted_calls(make, X):
    for method in "decision_function", "predict", "predict_proba", "p_values", "explain":
        with pytest.raises(NotFittedError):
            getattr(make(), method)(X)


@every_detector
def test_pickle_clone_and_pipeline(xp, make, X):
    detector = make().fit(xp(X))
    copy = pickle.loads(pickle.dumps(detector))
    assert isinstance(copy, BaseDetector)
    assert copy.threshold_ == detector.threshold_
    assert_array_equal(copy.decision_scores_, xp.host(detector.decision_scores_))
    assert_array_equal(copy.p_values(X), detector.p_values(X))
    assert make_pipeline(StandardScaler(), clone(detector)).fit(X).predict(X[:20]).mean() > 0.7


def test_a_progress_bar_on_request(X, capsys):
    xpod.LeSiNNDetector().fit(X)
    assert capsys.readouterr() == ("", "")
    xpod.LeSiNNDetector(verbose=True).fit(X)
    assert "100%" in capsys.readouterr().err


@outside_warnings
@parametrize_with_checks(
    [make() for make in REGISTERED.values()],
    expected_failed_checks=lambda _: dict.fromkeys(
        ["check_outliers_fit_predict", "check_outliers_train"], "labels are 0 and 1, as in PyOD"
    ),
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@outside_warnings
@pytest.mark.parametrize("tool", ["FeatureBagging", "LSCP", "SUOD", "XGBOD"])
def test_pyod_ensembles(tool, X):
    from pyod.models import feature_bagging, lscp, suod, xgbod

    members, y = [make() for make in REGISTERED.values()], (np.arange(400) < 20).astype(int)
    ensembles = {
        "FeatureBagging": [feature_bagging.FeatureBagging(m, 3, random_state=0) for m in members],
        "LSCP": [lscp.LSCP(members, random_state=0)],
        "SUOD": [suod.SUOD(members, n_jobs=1)],
        "XGBOD": [xgbod.XGBOD(members, [False] * len(members), n_estimators=5)],
    }
    for ensemble in ensembles[tool]:
        ensemble.fit(X, y) if tool == "XGBOD" else ensemble.fit(X)
        assert roc_auc_score(y[:100], ensemble.decision_function(X[:100])) > 0.9


@pytest.mark.parametrize("name", ["rshash", "lesinn", "eif"])
def test_pyod_time_series(name, rng):
    from pyod.models.ts_od import TimeSeriesOD

    series = np.sin(np.arange(1000) / 5) + rng.normal(size=1000) / 20
    series[600:610] += 4
    scores = TimeSeriesOD(REGISTERED[name](), window_size=10).fit(series).decision_scores_
    assert 590 <= np.argmax(scores) < 620


def test_a_refit_that_fails_at_the_threshold_changes_nothing(X):
    detector = xpod.IsolationForestDetector(random_state=0).fit(X)
    expected = detector.predict(X)
    with pytest.raises(UserWarning, match="flagged instead"):  # warnings are errors here
        detector.fit(np.repeat([[0.0], [1.0]], [85, 15], axis=0))
    assert_array_equal(detector.predict(X), expected)
