import math

import aberrant.model as aberrant
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.stream.following import follow
from xpod.stream import EventError, QuantileThreshold


def assert_matches_aberrant(scores, *parameters):
    ours, theirs = QuantileThreshold(*parameters), aberrant.QuantileThreshold(*parameters)
    for score in scores:
        event = [{"score": score}]
        assert follow(ours, event) == follow(theirs, event)
        assert (ours.threshold, ours.n_scores) == (theirs.threshold, theirs.n_scores)


@pytest.mark.parametrize("parameters", [(), (0.5, 1), (0.3, 7), (0.99, 159)])
@pytest.mark.parametrize("digits", [0, 15])
def test_matches_aberrant(rng, parameters, digits):
    drifting = rng.normal(np.linspace(-4, 4, 1500))
    assert_matches_aberrant(drifting.round(digits), *parameters)


@given(
    st.lists(
        st.floats(allow_nan=False, allow_infinity=False) | st.floats(-1e-307, 1e-307), min_size=30
    ),
    st.floats(0.01, 0.99),
    st.integers(1, 12),
)
@example([-1.7e308, 1.7e308] * 3, 0.3, 2)
@example([5e-324, 1e-323, 2e-323, 0.0, -0.0], 0.5, 2)
def test_matches_aberrant_on_extreme_floats(scores, quantile, window_size):
    assert_matches_aberrant(scores, quantile, window_size)


def test_threshold_is_numpys_quantile_until_reset(rng):
    scores, model = rng.normal(size=300), QuantileThreshold(0.9, 120, "s")
    events = [{"s": score, "other": "text"} for score in scores]
    first = follow(model, events)
    assert model.threshold == pytest.approx(np.quantile(scores[-120:], 0.9), rel=1e-14)
    model.reset()
    assert (model.threshold, model.n_scores, model.is_ready) == (None, 0, False)
    assert follow(model, events) == first


@pytest.mark.parametrize(
    "event", [{}, [1], None, *({"score": v} for v in (math.nan, math.inf, "1", None, 10**400))]
)
def test_a_bad_score_is_refused_and_not_kept(event):
    model = QuantileThreshold()
    for method in (model.learn_one, model.score_one):
        with pytest.raises(EventError, match=r"'score'|must be a dict"):
            method(event)
    assert model.n_scores == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("quantile", value) for value in (0, 1, math.nan, "0.5")),
        *(("window_size", value) for value in (0, 2.5)),
        ("score_key", ""),
    ],
)
def test_bad_parameters_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        QuantileThreshold(**{name: value})
