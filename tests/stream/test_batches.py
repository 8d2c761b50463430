import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyod.models.hbos import HBOS
from scipy import sparse

import xpod
from tests.stream.following import events_of, follow, small_window
from xpod.stream import EventError, QuantileThreshold, SlidingWindow

NAMES = ["x0", "x1", "x2"]


@given(st.lists(st.integers(0, 130), max_size=4), st.sampled_from([None, 7, 90]))
def test_any_split_into_batches_learns_what_single_events_do(sizes, refresh_every):
    X = np.random.default_rng(0).normal(size=(sum(sizes) + 40, 3))
    X[::3, 1] = np.nan
    batched, single = (small_window(40, refresh_every=refresh_every, features=NAMES) for _ in "ab")
    for batch in np.split(X, np.cumsum(sizes, dtype=int))[:-1]:
        batched.learn_many(batch)
    follow(single, events_of(X[:-40]))
    np.testing.assert_array_equal(batched.window_, single.window_)
    assert batched.score_many(X[-40:]).tolist() == list(map(single.score_one, events_of(X[-40:])))
    assert follow(batched, events_of(X[-40:])) == follow(single, events_of(X[-40:]))


@pytest.mark.parametrize("detector", [xpod.RSHashDetector(20, random_state=0), HBOS()], ids=repr)
def test_batches_of_any_backend(detector, xp, rng):
    X = rng.normal(size=(150, 3)).astype(np.float32).astype(float)
    alarm, reference = (SlidingWindow(detector, 100) | QuantileThreshold(0.8, 50) for _ in "ab")
    assert not xp.host(alarm.model.score_many(xp(X[:5]))).any()
    for batch in np.split(X[:130], 2):
        alarm.learn_many(xp(batch))
        reference.learn_many(batch)
    for ours, theirs in ((alarm.model, reference.model), (alarm, reference)):
        scores = xp.host(ours.score_many(xp(X[130:])))
        np.testing.assert_allclose(scores, theirs.score_many(X[130:]), atol=1e-4)
        assert xp.host(ours.score_many(xp(X[:0]))).shape == (0,)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pd.DataFrame(X, columns=NAMES).assign(host="web").iloc[:, ::-1],
        lambda X: pl.DataFrame(X, schema=NAMES).select(NAMES[::-1]),
        lambda X: pl.LazyFrame(X, schema=NAMES),
        lambda X: da.from_array(X, chunks=50),
        events_of,
        np.ndarray.tolist,
        np.asfortranarray,
        sparse.csr_array,
    ],
    ids=["pandas", "polars", "lazy", "dask", "dicts", "lists", "fortran", "sparse"],
)
def test_every_form_of_a_batch_gives_the_same_scores(convert, rng):
    X = rng.normal(size=(120, 3)) * [1, 0, 5]
    X[::7, 2] = np.nan
    model, reference = small_window(features=NAMES), small_window()
    model.learn_many(convert(X))
    reference.learn_many(X)
    np.testing.assert_array_equal(model.score_many(convert(X + 0.1)), reference.score_many(X + 0.1))


def test_a_first_frame_names_the_features(rng):
    frame, model = pd.DataFrame(rng.normal(size=(50, 2)), columns=["b", "a"]), small_window()
    model.learn_many(frame)
    assert model.score_many(frame).tolist() == list(map(model.score_one, frame.to_dict("records")))
    with pytest.raises(EventError, match="does not say which column is which"):
        model.score_many(frame.to_numpy())


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (np.vstack([[0, np.inf, 0], np.zeros((500, 3))]), "infinity at row 0, column 'x1'"),
        (np.vstack([np.zeros((500, 3)), [np.nan] * 3]), "no value at all in row 500"),
        (np.zeros((5, 2)), "2 columns, but the stream has 3"),
        (pd.DataFrame({"x0": [1], "x2": [2]}), r"lacks the features \['x1'\]"),
        (pd.DataFrame({"x0": [1], "x1": [np.inf], "x2": [2]}), "column 'x1'"),
        ([dict.fromkeys(NAMES, 1), dict.fromkeys(NAMES, "1")], "must be a finite number"),
    ],
)
def test_a_batch_with_a_bad_row_is_refused_whole(batch, message):
    model = small_window(features=NAMES)
    for method in (model.learn_many, model.score_many):
        with pytest.raises(EventError, match=message):
            method(batch)
    assert model.n_learnt == 0


@pytest.mark.parametrize("batch", [[], np.empty((0, 3))])
def test_an_empty_first_batch_does_nothing(batch):
    model = small_window()
    model.learn_many(batch)
    assert (model.score_many(batch).shape, model.features_) == ((0,), None)
