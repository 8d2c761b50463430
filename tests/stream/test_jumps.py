"""A jump in one feature raises an alarm that names it, and wandering does not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import lfilter

import xpod
from tests.stream.following import events_of, flags_of, follow, small_window, watching
from xpod.stream import QuantileThreshold

WANDERING = {
    "walk": lambda noise: noise.cumsum(axis=0),
    "slow return": lambda noise: lfilter([1], [1, -0.99], noise, axis=0),
    "trend": lambda noise: noise + 0.05 * np.arange(len(noise))[:, None],
    "slow wave": lambda noise: noise + 50 * np.sin(np.arange(len(noise)) / 500)[:, None],
}


def fields_of(alarm, X):
    return np.array([alarm.score_then_learn(event).field for event in events_of(X)])


@pytest.mark.parametrize("width", [1, 50, 300])
@pytest.mark.parametrize("size", [1e6, -1e6, 12, 1.7e308])
def test_a_jump_in_one_feature_of_any_number(width, size, rng):
    X = rng.normal(size=(1200, width))
    X[200::130, width // 2] = size
    assert set(fields_of(watching(), X)[200::130]) == {f"x{width // 2}"}


@pytest.mark.parametrize(
    "detector", [xpod.IsolationForestDetector(20), xpod.ECODDetector()], ids=repr
)
def test_a_jump_under_other_detectors(detector, rng):
    X = rng.normal(size=(400, 50))
    X[200::70, 3] = 1e6
    assert set(fields_of(watching(detector), X)[200::70]) == {"x3"}


@pytest.mark.parametrize(
    "background",
    [
        lambda rng, size: np.zeros(size),
        lambda rng, size: rng.random(size) < 0.005,
        lambda rng, size: rng.poisson(0.2, size),
        lambda rng, size: rng.lognormal(0, 1.5, size),
        lambda rng, size: rng.normal(size=size).cumsum(axis=0),
    ],
    ids=["constant", "flags", "counts", "heavy tail", "walk"],
)
def test_gross_jumps_are_alarms_even_above_the_set_rate(background, rng):
    X, times = background(rng, (1600, 40)).astype(float), np.arange(50, 1600, 40)
    X[times, np.arange(len(times))] = 1e6
    assert fields_of(watching(), X)[times].tolist() == [f"x{at}" for at in range(len(times))]


def test_a_constant_feature_may_jump_again_and_again(rng):
    X = rng.normal(size=(1500, 50))
    X[:, 7], X[100::70, 7] = 0, 1e6
    assert set(fields_of(watching(), X)[100::70]) == {"x7"}


def test_sparse_data_keeps_to_the_rate(rng):
    X = (rng.random((3000, 200)) < 0.002) * rng.uniform(1e4, 2e4, (3000, 200))
    assert flags_of(watching(), X)[500:].mean() < 0.02


def test_a_stuck_feature_hides_no_jump_in_another(rng):
    X = rng.normal(size=(1400, 20))
    X[1100:, 0], X[1300, 1] = 1e9, 15
    assert fields_of(watching(), X)[[1100, 1300]].tolist() == ["x0", "x1"]


def test_a_wild_value_does_not_blind_the_detector(rng):
    X = rng.normal(size=(1000, 1)) + 0.1 * rng.normal(size=(1000, 2))
    X[500, 0] = 1e6
    model = small_window(1000, warm_up=1000)
    model.learn_many(X)
    assert model.score_one({0: -1.5, 1: 1.5}) > 0.98


@pytest.mark.parametrize("width", [1, 6])
@pytest.mark.parametrize("name", WANDERING)
def test_the_rate_holds_on_a_wandering_signal_and_jumps_are_found(name, width, rng):
    X, times = WANDERING[name](rng.normal(size=(6000, width))), np.arange(600, 6000, 450)
    assert 0.005 < flags_of(watching(), X).mean() < 0.015
    X[times[::2], 0] += 15
    for time in times[1::2]:
        X[time:, 0] -= 15
    fields = fields_of(watching(), X)
    assert set(fields[times]) == {"x0"}
    assert np.not_equal(fields, None).mean() < 0.015


def test_a_shift_raises_a_few_alarms_and_another_when_it_gets_far_worse(rng):
    X = rng.normal(size=(2000, 1))
    X[1520:, 0] += 6 + np.arange(480) / 400
    X[1900:, 0] += np.minimum(np.arange(100), 40)
    flags = flags_of(watching(), X)
    assert flags[1520:1523].any()
    assert flags[1520:1900].sum() < 15
    assert flags[1900:1940].sum() >= 2


def test_the_rate_holds_in_batches(rng):
    X, alarm, flags = rng.normal(size=(10_000, 1)).cumsum(axis=0), watching(), []
    for batch in np.split(X, 200):
        flags += (alarm.score_many(batch) == 1).tolist()
        alarm.learn_many(batch)
    assert 0.005 < np.mean(flags) < 0.015


def test_a_feature_that_turns_restless_raises_no_flood(rng):
    X = rng.normal(size=(2500, 3))
    X[1520:, 0] *= 1e4
    flags = flags_of(watching(), X)
    assert flags[1520]
    assert flags[1520:2000].mean() < 0.15  # until the next fit, every step is a gross one


def test_score_one_is_1_exactly_for_an_alarm(rng):
    X = rng.normal(size=(2000, 2)).cumsum(axis=0)
    assert (np.equal(follow(watching(), events_of(X)), 1) == flags_of(watching(), X)).all()


def test_a_value_within_its_range_is_named_by_its_context(rng):
    X = rng.normal(size=(1000, 1)) + 0.1 * rng.normal(size=(1000, 4))
    X[:, 3] = rng.choice([200, 500], 1000)
    model = small_window(1000, warm_up=1000)
    model.learn_many(X)
    assert model.oddest_feature({0: 1.5, 1: 0.0, 2: 1.5, 3: 200}) == 1
    assert model.oddest_feature({0: 1.5, 1: 1.5, 2: 1.5, 3: 350}) == 3


@settings(max_examples=40)
@given(arrays(float, (60, 3), elements=st.floats(allow_infinity=False)), st.integers(2, 30))
def test_any_numbers_give_scores_from_0_to_1(X, window_size):
    alarm = small_window(window_size) | QuantileThreshold(0.9, 10)
    for event in events_of(X[~np.isnan(X).all(axis=1)]):
        verdict = alarm.score_then_learn(event)
        assert 0 <= verdict.score <= 1
        assert not verdict.is_alarm or not np.isnan(event[verdict.field])
