import pickle
import time
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import xpod
from xpod import functional
from xpod.engine.statistics import order_statistics
from xpod.registry import DETECTORS

UNEVEN = (0, 700, 1, 0, 1299, 1000, 0)


@pytest.fixture
def X(rng):
    return rng.normal(size=(3000, 4)) * [1, 10, 0.1, 1] + [0, 5, 1e6, 0]


def as_frame(X, partitions=4):
    return dd.from_pandas(pd.DataFrame(X, columns=list("abcd")), npartitions=partitions)


def with_unknown_chunks(X):
    lazy = da.from_array(X, chunks=(UNEVEN, 4))
    return lazy[lazy[:, 0] < np.inf]


LAYOUTS = {
    "uneven": lambda X: da.from_array(X, chunks=(UNEVEN, (3, 1))),
    "unknown": with_unknown_chunks,
    "frame": as_frame,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", DETECTORS)
def test_any_partitioning_gives_the_in_memory_result(X, name, layout):
    X = X.astype(np.float32) if layout == "unknown" else X
    lazy = LAYOUTS[layout](X)
    expected = DETECTORS[name](random_state=0).fit(X)
    detector = DETECTORS[name](random_state=0).fit(lazy)
    assert detector.threshold_ == expected.threshold_
    assert_array_equal(detector.decision_scores_.compute(), expected.decision_scores_, strict=True)
    assert_array_equal(detector.labels_.compute(), expected.labels_)
    scores = detector.decision_function(lazy)
    assert scores.dtype == X.dtype
    assert_array_equal(scores.compute(), expected.decision_function(X), strict=True)


@pytest.mark.parametrize("make", [xpod.PCADetector, partial(xpod.KNNDetector, max_samples=500)])
def test_statistics_over_many_blocks_are_exact(rng, make):
    X = rng.normal(size=(20_000, 256)).astype(np.float32)
    lazy = da.from_array(X, chunks=(3001, 256))
    assert make(random_state=0).fit(lazy).threshold_ == make(random_state=0).fit(X).threshold_


def test_a_column_that_varies_outside_the_sample(rng):
    X = np.c_[rng.normal(size=40_000), np.arange(40_000) == 17]
    expected = xpod.ExtendedIsolationForestDetector(random_state=0).fit(X)
    detector = xpod.ExtendedIsolationForestDetector(random_state=0)
    assert detector.fit(da.from_array(X, chunks=9000)).threshold_ == expected.threshold_


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_whole_contract_is_lazy(X, layout):
    lazy = LAYOUTS[layout](X)
    expected = xpod.LeSiNNDetector(random_state=0).fit(X)
    detector = xpod.LeSiNNDetector(random_state=0).fit(lazy)
    detector.p_values(X[:1])  # ranks need the sorted training scores, fetched once

    def refuse(*_, **__):
        raise AssertionError("computed")

    for method, options in [
        ("predict", {}),
        ("predict_proba", {}),
        ("predict_proba", {"method": "unify"}),
        ("predict_confidence", {}),
        ("predict_with_rejection", {}),
        ("p_values", {}),
        ("explain", {}),
    ]:
        with dask.config.set(scheduler=refuse):
            result = getattr(detector, method)(lazy, **options)
        assert_allclose(result.compute(), getattr(expected, method)(X, **options), atol=1e-9)


@given(
    st.lists(st.lists(st.integers(0, 12), max_size=80), min_size=1, max_size=5).filter(any),
    st.floats(0, 1),
)
def test_order_statistics_with_ties(blocks, share):
    values = np.concat(blocks).astype(np.float32)
    lazy = da.from_array(values, chunks=(tuple(map(len, blocks)),))
    rank = int(share * (len(values) - 1))
    ranks = rank, min(rank + 1, len(values) - 1)
    assert_array_equal(order_statistics(lazy, ranks), np.sort(values)[list(ranks)])


def test_frames_are_matched_by_name_and_take_the_scores(X):
    frame = as_frame(X)
    detector = xpod.RSHashDetector(random_state=0).fit(frame)
    assert list(detector.feature_names_in_) == list("abcd")
    scored = frame.assign(score=detector.decision_function(frame[list("dcba")])).compute()
    assert_array_equal(scored["score"], detector.decision_function(X))
    with pytest.raises(ValueError, match="missing: 'd'"):
        detector.decision_function(frame[list("abc")])


def test_bad_input_is_named(X):
    detector = xpod.IsolationForestDetector().fit(X)
    X[2500, 1] = np.nan
    for each in DETECTORS.values():
        with pytest.raises(ValueError, match="NaN at row 2500, column 1"):
            each().fit(da.from_array(X, chunks=1000))
    with pytest.raises(ValueError, match="row 250 of partition 3, column 'b'"):
        detector.decision_function(as_frame(X)).compute()
    with pytest.raises(ValueError, match="2-D"):
        detector.fit(da.ones(5))
    with pytest.raises(ValueError, match="0 sample"):
        detector.fit(as_frame(X).query("a > 99"))


def slowly(block):
    time.sleep(0.05)
    return block


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_survives_a_lost_worker_and_the_model_outlives_it(X, tmp_path):
    expected = xpod.RSHashDetector(random_state=0).fit(X)
    lazy = da.from_array(X, chunks=(100, 4))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        detector = xpod.RSHashDetector(random_state=0).fit(lazy)
        scores = detector.decision_function(lazy.map_blocks(slowly, meta=lazy._meta))
        assert sum("xpod-shared" in str(key) for key in scores.dask) == 1
        future = client.compute(scores)
        while not any(client.has_what().values()):
            time.sleep(0.01)
        cluster.workers[0].process.process._process.kill()
        assert not future.done()
        assert_array_equal(future.result(timeout=120), expected.decision_function(X))
    assert detector.threshold_ == expected.threshold_
    xpod.save(detector, tmp_path / "model")
    for copy in xpod.load(tmp_path / "model"), pickle.loads(pickle.dumps(detector)):
        assert_array_equal(copy.decision_scores_, expected.decision_scores_, strict=True)


def test_a_covariance_of_blocks_on_a_card_stays_there(card, rng):
    X = rng.standard_normal((24_000, 2), np.float32)
    detector = xpod.PCADetector(method="mahalanobis")
    fewer, more = (
        card.traffic(lambda rows=rows: functional.fit_mahalanobis(rows), warm=False)
        for rows in (da.from_array(card(X[:n]), chunks=6000, asarray=False) for n in (12_000, None))
    )
    assert more.bytes_to_host < fewer.bytes_to_host + 12_000
    assert_allclose(
        functional.score(more.result, X), detector.fit(X).decision_function(X), rtol=1e-5
    )
