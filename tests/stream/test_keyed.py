import math

import pytest
from river import anomaly

from tests.stream.following import events_of, follow, small_window
from xpod.stream import ByKey, EventError, QuantileThreshold


@pytest.mark.parametrize(
    "make",
    [
        small_window,
        lambda: small_window() | QuantileThreshold(0.9, 20),
        lambda: anomaly.HalfSpaceTrees(window_size=20, seed=0),
    ],
    ids=["window", "alarm", "river"],
)
def test_each_key_gets_the_scores_of_its_own_stream(make, rng):
    events, model = events_of(rng.random((240, 2))), ByKey(make(), "site")
    scores = follow(model, [event | {"site": at % 3} for at, event in enumerate(events)])
    assert [scores[at::3] for at in range(3)] == [follow(make(), events[at::3]) for at in range(3)]
    assert (list(model.models_), model.is_ready, dict(model.clone().models_)) == (
        [0, 1, 2],
        True,
        {},
    )


def test_one_threshold_can_serve_all_keys(rng):
    alarm = ByKey(small_window(), "site") | QuantileThreshold()
    follow(alarm, [event | {"site": "a"} for event in events_of(rng.random((200, 2)))])
    assert alarm.score_then_learn({"site": "a", "x0": 0.5, "x1": 99}).field == "x1"


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"v": 1}, "no value for the key 'site'"),
        ({"site": math.nan, "v": 1}, "no value for the key 'site'"),
        ({"site": [1], "v": 1}, "'site' must be text or a number"),
        ({"site": "new", "v": "1"}, "must be a finite number"),
    ],
)
def test_neither_a_refused_event_nor_scoring_takes_up_a_key(event, message):
    model = ByKey(small_window(), "site")
    with pytest.raises(EventError, match=message):
        model.learn_one(event)
    assert (model.score_one({"site": "a", "v": 1}), len(model.models_)) == (0.0, 0)


def test_known_keys_go_on_at_the_limit():
    model = ByKey(small_window(), "site", max_keys=1)
    model.learn_one({"site": "a", "v": 1})
    with pytest.raises(EventError, match="no room for 'site' = 'b': the limit of 1 keys"):
        model.learn_one({"site": "b", "v": 1})
    model.learn_one({"site": "a", "v": 1})
    assert model.models_["a"].n_learnt == 2
