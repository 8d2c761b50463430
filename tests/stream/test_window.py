import gc
import math
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from pyod.models.hbos import HBOS
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from sklearn.ensemble import IsolationForest

import xpod
from tests.stream.following import events_of, follow, small_window
from xpod.registry import DETECTORS
from xpod.stream import EventError, SlidingWindow


@pytest.mark.parametrize(
    "detector", [*(cls() for cls in DETECTORS.values()), HBOS(), IForest(10), KNN()], ids=repr
)
def test_score_is_the_rank_under_a_batch_fit_of_the_window(detector, rng):
    X, new = rng.normal(size=(170, 3)), np.vstack([rng.normal(size=(20, 3)), [[9, -9, 9]]])
    model = SlidingWindow(detector, 100, warm_up=50)
    for event in events_of(X):
        model.learn_one(event)
    scores = np.array([model.score_one(event) for event in events_of(new)])

    batch = model.clone().detector.fit(X[50:150])  # refreshes come at 50, 100 and 150
    below = (batch.decision_scores_ < batch.decision_function(new)[:, None] - 1e-9).sum(axis=1)
    np.testing.assert_allclose(scores[:-1], (below[:-1] + 0.5) / 101, atol=0.51 / 101)
    np.testing.assert_allclose(model.score_many(new), scores, rtol=1e-9)
    assert scores[-1] > 0.999
    assert not hasattr(detector, "decision_scores_")
    assert getattr(detector, "random_state", None) is None


def test_refreshes_double_then_keep_to_the_period(rng):
    model, fits = small_window(100, warm_up=10), {}
    for event in events_of(rng.normal(size=(240, 2))):
        assert model.is_ready or model.score_one(event) == 0.0
        model.learn_one(event)
        if model.is_ready:
            fits.setdefault(model.detector_, model.n_learnt)
    assert list(fits.values()) == [10, 20, 40, 80, 130, 180, 230]
    assert [len(fit.decision_scores_) for fit in fits] == [10, 20, 40, 80, 100, 100, 100]


def test_scores_keep_their_order_beyond_the_window(rng):
    model = SlidingWindow(xpod.KNNDetector(), 100)
    model.learn_many(rng.normal(size=(100, 1)))
    scores = [model.score_one({0: value}) for value in (10, 100, 1e6, 1e308)]
    assert 0.98 < scores[0] < scores[1] < scores[2] < scores[3] <= 1


def test_one_call_does_what_two_do(rng):
    X = rng.normal(size=(300, 3)).cumsum(axis=0)
    X[::7, 0] = np.nan
    model, events = small_window(), events_of(X)
    assert list(map(model.score_then_learn, events)) == follow(small_window(), events)


@pytest.mark.parametrize(("n_rows", "n_features"), [(2500, 3), (12_000, 2), (1100, 20)])
def test_rshash_scores_as_its_estimator_does(n_rows, n_features, rng):
    class ThroughTheEstimator(xpod.RSHashDetector):
        pass

    X, scores = rng.normal(1e9, size=(n_rows + 100, n_features)), []
    for cls in (xpod.RSHashDetector, ThroughTheEstimator):
        model = SlidingWindow(cls(20, random_state=0), n_rows, warm_up=n_rows)
        model.learn_many(X[:n_rows])
        scores.append([model.score_one(dict(enumerate(row))) for row in X[n_rows:]])
    np.testing.assert_allclose(*scores, atol=1e-6)


def test_neither_scoring_nor_key_order_changes_anything(rng):
    events = events_of(rng.normal(size=(200, 12)))
    model, scores = small_window(), []
    for event in events:
        model.score_one({name: value * 9 for name, value in event.items()})
        scores += follow(
            model, [{name: event[name] for name in map(str, rng.permutation([*event]))}]
        )
    assert scores == follow(small_window(), events)
    assert {type(score) for score in scores} == {float}


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({}, "no value for any of the features"),
        ({"x0": None, "x1": math.nan}, "no value for any of the features"),
        ({"x0": 1, "y": 2}, r"has \['y'\], which the first event did not"),
        ({"x0": 1, "x1": 2, "y": 3}, r"has \['y'\], which the first event did not"),
        ([1, 2], "must be a dict"),
        *(
            ({"x0": 1, "x1": value}, "'x1' must be a finite number")
            for value in (-math.inf, "2", [2], 1j, 10**400)
        ),
    ],
)
def test_a_refused_event_leaves_no_trace(event, message, rng):
    events, model, scores = events_of(rng.normal(size=(70, 2))), small_window(), []
    for good in events:
        scores += follow(model, [good])
        for method in (model.learn_one, model.score_one, model.score_then_learn):
            with pytest.raises(EventError, match=message):
                method(event)
    assert scores == follow(small_window(), events)


@pytest.mark.parametrize("event", [{}, {"a": "text"}, {"a": None}, {"a": 1, "b": math.inf}])
def test_a_refused_first_event_does_not_fix_the_features(event):
    model = small_window()
    model.score_one({"scored": 1})
    with pytest.raises(EventError):
        model.learn_one(event)
    assert (model.features_, model.n_learnt) == (None, 0)


def test_named_features_ignore_other_keys_and_take_any_real_number(rng):
    model = small_window(features=["b", "a"])
    model.learn_many(rng.normal([1, 50], size=(100, 2)))
    expected = model.score_one({"a": 50.0, "b": 1.0})
    assert expected < 0.5
    for one in (1, True, np.float32(1), np.int8(1), Decimal(1)):
        assert model.score_one({"host": "web", "a": 50, "b": one}) == expected
    assert model.score_one({"a": 1.7e308, "b": 1.7e308}) > 0.98


@pytest.mark.parametrize("name", ["rshash", "iforest"])
def test_a_constant_feature_that_moves_is_noticed(name, rng):
    model = SlidingWindow(DETECTORS[name](random_state=0), 128)
    model.learn_many(np.column_stack([rng.normal(size=128), np.full(128, 0.1)]))
    rows = np.array([[0, 0.1], [0, 0.2], [3, 0.2]])
    scores = [model.score_one(dict(enumerate(row))) for row in rows]
    assert scores[0] < 0.9 < 0.99 < scores[1] < scores[2]
    np.testing.assert_allclose(model.score_many(rows.astype(np.float32)), scores, atol=1e-3)


def test_in_sparse_data_a_first_departure_is_ordinary():
    model = small_window(64)
    model.learn_many(np.eye(64, 200))
    assert model.score_many(np.eye(1, 200, 100))[0] < 0.9


def test_a_detector_that_needs_more_rows_prolongs_the_warm_up(rng):
    model, events = SlidingWindow(KNN(n_neighbors=40), 100), events_of(rng.normal(size=(64, 2)))
    with pytest.warns(RuntimeWarning, match="on 32 events, so warming up goes on"):
        follow(model, events)
    assert (model.is_ready, model.n_learnt) == (True, 64)


def test_a_detector_that_cannot_fit_a_full_window_is_an_error(rng):
    model = SlidingWindow(xpod.RSHashDetector(n_estimators=0), 10)
    with pytest.raises(ValueError, match="on 10 events: n_estimators must be"):
        follow(model, events_of(rng.normal(size=(20, 2))))
    assert model.n_learnt == 9


class Fussy(HBOS):
    def fit(self, X):
        if X.max() > 100:
            raise ValueError("too large")
        return super().fit(X)


def test_a_failed_refresh_keeps_the_last_fit_and_the_stream(rng):
    model = SlidingWindow(Fussy(), 32)
    model.learn_many(rng.normal(size=(32, 2)))
    first = model.detector_
    with pytest.warns(RuntimeWarning, match="the last fit stays in use: too large"):
        model.learn_many(rng.normal(500, size=(16, 2)))
    assert model.detector_ is first
    model.learn_many(rng.normal(size=(32, 2)))
    assert model.detector_ is not first


def test_a_detector_whose_scores_point_the_other_way_is_refused(rng):
    with pytest.raises(TypeError, match="does not follow PyOD's contract"):
        SlidingWindow(IsolationForest(n_estimators=2)).learn_many(rng.normal(size=(40, 2)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("detector", value) for value in (xpod.RSHashDetector, "rshash")),
        *(("features", value) for value in ("ab", [], ["a", "a"])),
        ("window_size", 1),
        ("refresh_every", 0),
        ("warm_up", 1.5),
        ("fences", "no"),
    ],
)
def test_bad_parameters_are_refused(name, value):
    with pytest.raises((TypeError, ValueError), match=f"{name} must be"):
        SlidingWindow(**{"detector": xpod.RSHashDetector(), name: value})


def test_pickle_continues_a_pyod_detector(rng):
    events, model = events_of(rng.normal(size=(150, 2))), SlidingWindow(HBOS(), 60)
    follow(model, events[:70])
    assert follow(pickle.loads(pickle.dumps(model)), events[70:]) == follow(model, events[70:])


@pytest.mark.parametrize("refresh_every", [None, 10**9])
def test_memory_does_not_grow(refresh_every, rng):
    model = small_window(500, refresh_every=refresh_every, warm_up=500)
    events, held = events_of(rng.normal(size=(2000, 4))), []
    follow(model, events)
    tracemalloc.start()
    try:
        for _ in range(5):
            follow(model, events)
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] - held[0] < 8000 * 6  # under a pointer an event; Python's caches fill a little
