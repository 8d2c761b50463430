import pickle

import numpy as np
import pytest
from aberrant.transform.preprocessing import MinMaxScaler
from river import anomaly, preprocessing

import xpod
from tests.stream.following import events_of, flags_of, follow, small_window
from xpod.stream import (
    EventError,
    NullModel,
    QuantileThreshold,
    RandomModel,
    SlidingWindow,
    ThresholdModel,
)


@pytest.mark.parametrize(
    "make", [small_window, lambda: anomaly.HalfSpaceTrees(window_size=20, seed=0)]
)
def test_an_alarm_is_a_model_wired_to_a_threshold(make, rng):
    events = events_of(rng.random((300, 3)))
    model, threshold, expected = make(), QuantileThreshold(0.93, 200), []
    for event in events:
        is_ready, (score,) = getattr(model, "is_ready", True), follow(model, [event])
        expected += follow(threshold, [{"score": score}]) if is_ready else [0.0]
    alarm = xpod.stream.Alarm(make(), threshold.clone())
    assert follow(alarm.clone(), events) == expected
    verdicts = [alarm.score_then_learn(event) for event in events]
    assert [v.score for v in verdicts] == follow(make(), events)
    assert [v.is_alarm for v in verdicts] == [level == 1 for level in expected]


@pytest.mark.parametrize(("scale", "offset"), [(1, 6), (3, 0), (1 / 3, 0)])
@pytest.mark.parametrize("start", [2000, 2300])
def test_alarm_rate_returns_within_two_windows_of_a_shift(scale, offset, start, rng):
    X = rng.normal(size=(start + 4000, 4))
    X[start:] = X[start:] * scale + offset
    model = SlidingWindow(xpod.RSHashDetector(random_state=0), 1000)
    flags = flags_of(model | QuantileThreshold(0.95, 500), X)[start:]
    assert flags[:20].sum() >= 5 if scale >= 1 else not flags[:20].any()
    assert flags[2000:].mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("detector", [xpod.RSHashDetector(20), xpod.KNNDetector()], ids=repr)
def test_a_constant_stream_is_quiet_until_it_moves(detector):
    X = np.full((400, 2), 0.1)
    X[350, 1] = 7
    flags = flags_of(SlidingWindow(detector, 100) | QuantileThreshold(), X)
    assert np.flatnonzero(flags).tolist() == [350]


def test_a_tie_on_the_threshold_is_an_alarm_while_it_is_rare():
    for period, expected in ((15, 1.0), (2, 0.0)):
        alarm = ThresholdModel(ceiling=0) | QuantileThreshold(0.95, 300)
        follow(alarm, [{"a": step % period == 0} for step in range(300)])
        assert (alarm.threshold.threshold, alarm.score_one({"a": 1})) == (1.0, expected)


def test_a_refused_event_reaches_neither_part(rng):
    alarm = small_window() | QuantileThreshold()
    follow(alarm, events_of(rng.normal(size=(50, 2))))
    with pytest.raises(EventError):
        alarm.learn_one({"x0": 1, "x1": "high"})
    assert (alarm.model.n_learnt, alarm.threshold.n_scores) == (50, 50 - 32)


def test_a_verdict_is_a_pair_that_also_names_a_field():
    alarm = ThresholdModel(ceiling=1) | QuantileThreshold()
    follow(alarm, [{"a": 0, "b": 0}] * 100)
    verdict = pickle.loads(pickle.dumps(alarm.score_then_learn({"a": 0, "b": 2})))
    assert (verdict, verdict.field) == ((1.0, True), "b")
    assert alarm.score_then_learn({"a": 0, "b": 0}).field is None


def test_a_batch_detector_cannot_be_piped():
    with pytest.raises(TypeError, match=r"SlidingWindow\(detector\) makes one"):
        xpod.RSHashDetector() | QuantileThreshold()


@pytest.mark.parametrize(
    "make",
    [
        NullModel,
        RandomModel,
        lambda: ThresholdModel(ceiling=0.7),
        lambda: QuantileThreshold(window_size=20, score_key="x0"),
        small_window,
        lambda: small_window() | QuantileThreshold(window_size=20),
    ],
    ids=lambda make: type(make()).__name__,
)
@pytest.mark.parametrize("scaler_class", [preprocessing.StandardScaler, MinMaxScaler])
def test_models_run_in_river_and_aberrant_pipelines(make, scaler_class, rng):
    events = events_of(rng.normal(5, size=(120, 2)))
    scaler, model, expected = scaler_class(), make(), []
    pipeline = scaler_class() | make()
    for each in (scaler, pipeline):
        each.learn_one(events[0])
    model.learn_one(scaler.transform_one(events[0]))
    for event in events[1:]:
        expected.append(model.score_one(scaler.transform_one(event)))
        scaler.learn_one(event)
        model.learn_one(scaler.transform_one(event))
    assert follow(pipeline, events[1:]) == expected


def test_river_clones_prints_and_filters_our_models(rng):
    events = events_of(rng.normal(size=(120, 2)))
    pipeline = preprocessing.StandardScaler() | (small_window() | QuantileThreshold(0.9, 20))
    scores = follow(pipeline, events)
    assert follow(pipeline.clone(), events) == scores
    assert follow(pipeline.clone(include_attributes=True), events) == follow(pipeline, events)
    assert "SlidingWindow(detector=RSHashDetector(" in repr(pipeline)

    guarded = anomaly.ThresholdFilter(small_window(), threshold=0.9)
    follow(guarded, events)
    assert guarded.classify(guarded.score_one({"x0": 9, "x1": 9}))
    assert 80 < guarded.anomaly_detector.n_learnt < 120
