import math

import aberrant.model as aberrant
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.stream.following import events_of, follow
from xpod.stream import EventError, NullModel, RandomModel, ThresholdModel


def test_null_model_matches_aberrant(rng):
    events = [{}, *events_of(rng.normal(size=(5, 2)))]
    assert follow(NullModel(), events) == follow(aberrant.NullModel(), events) == [0.0] * 6


@pytest.mark.parametrize("options", [{}, {"seed": 0}, {"seed": 42}])
def test_random_model_matches_aberrant(options):
    scores = follow(RandomModel(**options), [{}] * 500)
    assert scores == follow(aberrant.RandomModel(**options), [{}] * 500)
    assert all(type(score) is float and 0 <= score < 1 for score in scores)


def bounds(*values):
    value = st.sampled_from(values)
    return value | st.dictionaries(st.sampled_from("abc"), value, min_size=1)


@given(
    ceiling=bounds(0, 1.5, 2**53, math.inf),
    floor=bounds(0, -1.5, -math.inf),
    sides=st.sampled_from([["ceiling"], ["floor"], ["ceiling", "floor"]]),
    events=st.lists(
        st.dictionaries(
            st.sampled_from("abcd"),
            st.sampled_from([0, 1.5, -1.5, 2**53 + 1]) | st.floats(allow_nan=False),
        ),
        min_size=20,
    ),
)
def test_threshold_model_matches_aberrant(ceiling, floor, sides, events):
    options = {side: {"ceiling": ceiling, "floor": floor}[side] for side in sides}
    expected = follow(aberrant.ThresholdModel(**options), events)
    assert follow(ThresholdModel(**options), events) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a ceiling"),
        ({"ceiling": {}}, "needs a ceiling"),
        ({"ceiling": 1, "floor": 2}, "floor, 2, is above the ceiling, 1"),
        ({"ceiling": {"a": 1}, "floor": 2}, "floor of 'a'"),
        ({"ceiling": 1, "floor": {"a": 0, "b": 2}}, "floor of 'b'"),
        ({"ceiling": math.nan}, "ceiling must be a number"),
        ({"floor": {"a": "3"}}, "floor must be a number"),
    ],
)
def test_bounds_that_mean_nothing_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ThresholdModel(**options)


@pytest.mark.parametrize("value", [math.nan, np.float32("nan"), None, "3"])
def test_only_a_bounded_feature_must_be_a_number(value):
    with pytest.raises(EventError, match="'b' must be a number"):
        ThresholdModel(ceiling=1).score_one({"a": 5, "b": value})
    assert ThresholdModel(ceiling={"a": 1}).score_one({"a": 5, "b": value}) == 1.0


def test_bounds_are_copied():
    ceiling = {"a": 1}
    model = ThresholdModel(ceiling)
    ceiling["a"] = 9
    assert model.score_one({"a": 5}) == 1.0
