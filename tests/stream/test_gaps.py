import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pyod.models.hbos import HBOS

import xpod
from tests.stream.following import events_of, flags_of, follow, small_window, watching
from xpod.stream import SlidingWindow


@pytest.mark.parametrize(
    "detector", [xpod.RSHashDetector(20), xpod.KNNDetector(), HBOS()], ids=repr
)
def test_an_event_is_scored_on_what_is_there(detector, rng):
    X = rng.normal(size=(128, 2))
    X[::5, 1] = np.nan
    model = SlidingWindow(detector, 128)
    follow(model, events_of(X))
    np.testing.assert_array_equal(model.window_, X)
    usual = model.score_one({"x0": 0})
    assert usual < 0.9 < 0.9999 < model.score_one({"x0": 50})
    for gap in (None, math.nan, np.float32("nan"), Decimal("nan"), pd.NA):
        assert model.score_one({"x0": 0, "x1": gap}) == usual


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_a_gap_beside_a_correlated_feature_is_no_alarm(share, rng):
    X = rng.normal(size=(6000, 1)) + 0.05 * rng.normal(size=(6000, 3))
    has_gap = rng.random(6000) < share
    X[has_gap, 0] = np.nan
    assert flags_of(watching(), X)[has_gap].mean() < 0.03


def test_features_that_take_turns_keep_their_own_steps(rng):
    X = rng.normal(size=(3000, 3)).cumsum(axis=0)
    X[np.arange(3000)[:, None] % 3 != np.arange(3)] = np.nan
    X[2100:, 0] += 25
    flags = flags_of(watching(), X)
    assert flags[2100]
    assert flags.mean() < 0.02


def test_a_feature_that_comes_late_raises_no_flood(rng):
    X = rng.normal(1000, size=(2500, 2))
    X[:1011, 1], X[2400, 1] = np.nan, 1020
    flags = flags_of(watching(), X)
    assert flags[1011:1500].mean() < 0.03
    assert flags[2400]


def test_a_misspelt_feature_is_pointed_out():
    with pytest.warns(RuntimeWarning, match="first 32 events has a value for 'flwo'"):
        follow(small_window(features=["heat", "flwo"]), [{"heat": 1, "flow": 2}] * 70)
