"""What holds for every detector of series."""

import pickle
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import xpod
from tests.timeseries.conftest import SMALL, WINDOW, fit_allowing_ties, waves
from xpod import timeseries as ts


def test_every_class_is_under_test():
    classes = {getattr(ts, name) for name in ts.__all__} - {
        ts.Interval,
        ts.SeriesDetector,
        ts.SeriesResult,
    }
    assert {type(make()) for make in SMALL.values()} == classes


def test_each_step_has_a_finite_score_and_a_label(fitted):
    scores = fitted.decision_scores_
    assert scores.shape == (600,)
    assert np.isfinite(scores).all()
    assert fitted.threshold_ == pytest.approx(np.quantile(scores, 0.9))
    np.testing.assert_array_equal(fitted.labels_, scores > fitted.threshold_)
    assert fitted.n_features_in_ == 2


def test_the_first_interval_holds_the_spike(fitted):
    start, end, score = fitted.intervals()[0]
    assert start <= 400 <= end
    assert score == fitted.decision_scores_.max()


def test_a_spike_in_a_new_series_comes_first(detector):
    fitted, new = detector.fit(waves()), waves(333, seed=1, spike=200)
    start, end, _ = fitted.intervals(new)[0]
    assert start <= 200 <= end
    assert fitted.predict(new)[200] == 1
    assert fitted.predict_proba(new).shape == (333, 2)


def test_a_clean_new_series_is_mostly_not_flagged(fitted):
    assert fitted.predict(waves(3001, seed=2)).mean() < 0.25


def test_every_backend_scores_alike(fitted, xp):
    new = waves(64, seed=1, spike=30)
    if xp.has_float64:
        xp.assert_close(fitted.decision_function(xp(new)), fitted.decision_function(new))
        return
    # Scores are differences of values near 1, so float32 bounds their absolute error.
    narrow = new.astype(np.float32)
    expected = fitted.decision_function(narrow.astype(float))
    scores = xp.host(fitted.decision_function(xp(narrow)))
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["default", "windowed", "dwt_mlead"])
def test_a_fit_stays_in_the_library_of_its_input(detector, xp):
    values = waves(32, spike=20).astype(float if xp.has_float64 else np.float32)
    detector.set_params(**({"window": 3} if "window" in detector.get_params() else {}))
    expected = clone(detector).fit(values)
    detector.fit(xp(values))
    np.testing.assert_allclose(
        xp.host(detector.decision_scores_), expected.decision_scores_, rtol=1e-4, atol=1e-4
    )
    np.testing.assert_array_equal(xp.host(detector.labels_), expected.labels_)
    assert [span[:2] for span in detector.intervals()] == [s[:2] for s in expected.intervals()]


def test_a_seed_fixes_the_scores_and_the_input_is_not_written(fitted):
    values = waves(spike=400)
    values.setflags(write=False)
    again = clone(fitted).fit(values)
    np.testing.assert_array_equal(again.decision_scores_, fitted.decision_scores_)


def test_units_and_offsets_do_not_matter(detector):
    values = np.round(waves(spike=400) * 1024)  # so that the change of units is exact
    expected = detector.fit(values).decision_scores_
    detector.fit(values * [2.0**-300, 2.0**40] + [0, 2.0**80])
    np.testing.assert_allclose(detector.decision_scores_, expected, atol=1e-9)


def test_the_size_of_blocks_does_not_matter(fitted):
    new = waves(500, seed=1)
    with xpod.config_context(working_memory=0.05):
        in_pieces = fitted.decision_function(new)
    np.testing.assert_allclose(in_pieces, fitted.decision_function(new), rtol=1e-9, atol=1e-12)


def test_a_constant_series_has_no_anomaly_until_it_moves(detector):
    values = np.full((200, 2), 0.1)
    fit_allowing_ties(detector, values)
    assert np.ptp(detector.decision_scores_) == 0
    assert detector.intervals() == []
    assert detector.intervals(values) == []
    values[120, 1] = 5
    start, end, _ = detector.intervals(values)[0]
    assert start <= 120 <= end


def test_missing_values_are_interpolated(fitted):
    whole = waves(200, seed=1)
    whole[0], whole[100:102, 1] = whole[1], np.linspace(whole[99, 1], whole[102, 1], 4)[1:3]
    holed = whole.copy()
    holed[0] = holed[100:102, 1] = np.nan
    np.testing.assert_allclose(fitted.decision_function(holed), fitted.decision_function(whole))
    assert np.isnan(holed).sum() == 4


@pytest.mark.parametrize(("far", "dtype"), [(1e9, float), (-1e300, float), (3e38, np.float32)])
def test_a_huge_value_is_flagged_and_spoils_no_other_step(fitted, name, far, dtype):
    clean = waves(1000, seed=1).astype(dtype)
    new = clean.copy()
    new[100, 0] = far
    scores = fitted.decision_function(new)
    assert np.isfinite(scores).all()
    assert scores[100] > fitted.threshold_
    np.testing.assert_allclose(scores[800:], fitted.decision_function(clean)[800:], atol=1e-4)


def test_a_huge_training_value_comes_first(detector):
    values = waves()
    values[300, 1] = 1e15
    start, end, _ = detector.fit(values).intervals()[0]
    assert start <= 300 <= end


def test_a_series_too_short_is_refused(fitted, detector):
    with pytest.raises(ValueError, match=r"needs at least \d+ steps, but X has 5"):
        detector.fit(waves(5))
    if not isinstance(fitted, ts.TimeSeriesDetector):  # which has the training's end to go by
        with pytest.raises(ValueError, match=r"needs at least \d+ steps, but X has 2"):
            fitted.decision_function(waves(2))
    assert fitted.decision_function(np.empty((0, 2))).shape == (0,)
    assert fitted.intervals(np.empty((0, 2))) == []


@pytest.mark.parametrize("name", ["default", "windowed", "black_forest", "arima"])
@pytest.mark.parametrize("n_steps", [4, 5, 9, 17, 40])
def test_automatic_settings_shrink_to_a_short_series(detector, n_steps):
    scores = fit_allowing_ties(type(detector)(), waves(n_steps)[:, 0]).decision_scores_
    assert scores.shape == (n_steps,)
    assert np.isfinite(scores).all()


def test_other_channels_are_refused(fitted):
    with pytest.raises(ValueError, match=r"X has 1 channel\(s\), but this \w+ was fitted on 2"):
        fitted.decision_function(np.zeros(100))


def test_a_clean_series_has_no_clear_case_and_a_gross_spike_is_one(detector, name):
    clean = detector.fit(waves(1500)).assess()
    assert clean.n_clear == detector.assess(waves(1000, seed=1)).n_clear == 0
    new = waves(1000, seed=1)
    new[500, 0] += 100
    top = detector.intervals(new)[0]
    assert top.is_clear or name == "dwt_mlead"  # whose counts cannot tell a gross case
    assert detector.decision_function(new)[top.peak] == top.score


@pytest.mark.parametrize("name", [name for name in SMALL if name != "arima"])
def test_scoring_stays_on_the_card(fitted, card):
    new = waves(3000, seed=1)
    X = card(new)
    traffic = card.traffic(lambda: fitted.decision_function(X))
    np.testing.assert_allclose(card.host(traffic.result), fitted.decision_function(new), atol=1e-8)
    assert traffic.bytes_to_host < 2000


def test_nothing_is_answered_before_a_fit(detector):
    with pytest.raises(NotFittedError):
        detector.intervals()


def test_a_failed_fit_keeps_the_model(fitted):
    copy, new = pickle.loads(pickle.dumps(fitted)), waves(100, seed=1)
    with pytest.raises(ValueError, match="steps"):
        copy.fit(np.zeros(5))
    np.testing.assert_array_equal(copy.decision_function(new), fitted.decision_function(new))
    assert copy.intervals() == fitted.intervals()


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("default", "window", "long"),
        ("default", "random_state", -1),
        ("default", "backend", "abacus"),
        ("default", "n_jobs", 0),
        ("windowed", "window", 0),
        ("windowed", "contamination", 0.9),
        ("dwt_mlead", "start_level", 0),
        ("dwt_mlead", "start_level", 10**12),
        ("dwt_mlead", "quantile_epsilon", 2),
        ("autoencoder", "noise", -1),
        ("autoencoder", "hidden_size", 10**9),
        ("autoencoder", "learning_rate", 0),
        ("lstm", "window", 2.5),
        ("lstm", "hidden_size", 10**6),
        ("lstm", "max_epochs", 0),
        ("black_forest", "column_share", 0),
        ("black_forest", "max_depth", 99),
        ("black_forest", "n_trees", 10**9),
        ("arima", "order", (1, 1)),
        ("arima", "order", (1, 3, 0)),
        ("arima", "order", (-1, 0, 0)),
        ("arima", "smoothing", 0),
    ],
)
def test_a_bad_parameter_is_named(detector, parameter, value):
    with pytest.raises(ValueError, match=parameter):
        detector.set_params(**{parameter: value}).fit(waves())


@pytest.mark.parametrize(
    ("name", "package"), [("autoencoder", "optax"), ("lstm", "optax"), ("arima", "statsmodels")]
)
def test_a_missing_training_library_names_the_extra(detector, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf'{package} package.*pip install "\.\[timeseries\]"'):
        detector.fit(waves().tolist())


@pytest.mark.parametrize("name", ["lstm", "black_forest"])
def test_steps_without_a_forecast_get_the_median_score(fitted):
    scores = fitted.decision_scores_
    assert (scores[:WINDOW] == np.median(scores[WINDOW:])).all()
