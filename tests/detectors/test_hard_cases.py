"""Faults that users of other detectors have met."""

import copy
import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import kstest
from sklearn.metrics import roc_auc_score

import xpod
from tests.detectors.variants import REGISTERED, VARIANTS
from tests.libraries import assert_parity
from xpod.engine.model import arrays_of

EIF = xpod.ExtendedIsolationForestDetector
every_detector = pytest.mark.parametrize("make", REGISTERED.values(), ids=REGISTERED)
ties_are_expected = pytest.mark.filterwarnings("ignore:.*rows were flagged")
IS_ODD = np.arange(1000) < 10


@pytest.fixture
def X(rng):
    X = rng.normal(size=(1000, 3))
    X[IS_ODD, 0] += 8
    return X


@pytest.mark.parametrize("name", ["rshash", "eif", "iforest", "ecod"])
def test_a_columns_unit_does_not_matter(xp, name, X):
    plain = REGISTERED[name]().fit(X).decision_scores_
    xp.assert_close(REGISTERED[name]().fit(xp(X * [1, 1e6, 1])).decision_scores_, plain)
    assert roc_auc_score(IS_ODD, plain) > (0.9 if name == "ecod" else 0.98)


@every_detector
def test_offsets_and_tiny_units(xp, make, X):
    X = (X * 1024).round() / 1024  # so that the offsets round nothing away
    if make.func is xpod.HBOSDetector:
        make = partial(make, standardize=True)
    plain = make().fit(X).decision_scores_
    unit = (
        2.0**-30 if make.func in (xpod.LeSiNNDetector, xpod.KNNDetector, xpod.CBLOFDetector) else 1
    )
    tiny = make().fit(xp(X * 2.0**-30)).decision_scores_
    if make.func is xpod.GMMDetector:  # a density depends on the units
        assert np.corrcoef(xp.host(tiny), plain)[0, 1] > 0.999
    else:
        xp.assert_close(tiny, plain * unit)
    xp.assert_close(make().fit(xp((X + 1e4).astype(np.float32))).decision_scores_, plain)
    backend = next((name for name in ("jax", "cupy", "torch") if xp.name.startswith(name)), None)
    assert_parity(make(backend=backend).fit(X + 1.77e9).decision_scores_, plain)


def test_distances_match_direct_subtraction(xp, X):
    X = (X + 1e4).astype(np.float32)
    detector = xpod.LeSiNNDetector(random_state=0).fit(xp(X))
    expected = np.mean([cdist(X, sample).min(axis=1) for sample in detector.subsamples_], axis=0)
    assert_allclose(xp.host(detector.decision_function(xp(X))), expected, rtol=1e-5)


@every_detector
def test_a_score_does_not_depend_on_the_batch(xp, make, X):
    detector, far = make().fit(X), np.array([[5.0, -4, 3]])
    before = copy.deepcopy(detector.model_)
    alone = xp.host(detector.decision_function(xp(far)))[0]
    batch = np.concat([X[:300], far.repeat(500, axis=0), X[:200]])
    assert_allclose(xp.host(detector.decision_function(xp(batch)))[300:800], alone, rtol=1e-6)
    for array, original in zip(arrays_of(detector.model_), arrays_of(before), strict=True):
        assert_array_equal(array, original)


@pytest.mark.parametrize("detector", [xpod.LeSiNNDetector(), xpod.KNNDetector(1)])
def test_a_row_is_left_out_by_its_index(xp, detector):
    X = xp([[0.0], [1], [3], [10]])
    xp.assert_close(detector.fit(X).decision_scores_, [1, 1, 2, 7])
    xp.assert_close(detector.decision_function(X), [0, 0, 0, 0])
    xp.assert_close(detector.fit(xp([[0.0], [1], [1], [10]])).decision_scores_, [1, 0, 0, 9])


@ties_are_expected
@pytest.mark.parametrize("n_rows", [60, 1500])
@every_detector
def test_identical_rows(xp, make, n_rows):
    X = xp(np.full((n_rows, 3), 0.1))
    detector = make().fit(X)
    assert np.isfinite(xp.host(detector.decision_scores_)).all()
    assert not xp.host(detector.labels_).any()
    assert not xp.host(detector.predict(X)).any()


@pytest.mark.parametrize("name", VARIANTS)
def test_rows_far_outside(xp, name, X):
    detector = VARIANTS[name]().fit(X)
    far = np.float32([[1e3], [1e9], [1e30], [3e38]]) * np.float32([1, -1, 1])
    scores = xp.host(detector.decision_function(xp(far)))
    assert not np.isnan(scores).any()
    assert (scores[1:] >= scores[:-1] * (1 - 1e-2)).all()
    assert (scores > detector.threshold_).all() or "cosine" in name  # which sees no length
    assert name != "rshash" or (scores == 0).all()


@pytest.mark.parametrize("size", [1e30, 1e300])
@pytest.mark.parametrize("name", VARIANTS)
def test_one_wild_training_value(name, size, X):
    X[500, 1] = size
    detector = VARIANTS[name]().fit(X)
    assert np.isfinite(detector.decision_scores_).all()
    assert np.isfinite(detector.explain(X[498:502])).all()
    # A forest's other cuts may hide a value that few of its samples hold.
    is_excused = "eif" in name or "cosine" in name or name in ("iforest", "knn-sampled")
    assert detector.labels_[500] or is_excused


@pytest.mark.parametrize("name", ["mixture", "knn-mahalanobis", *REGISTERED])
def test_a_wild_value_hides_no_other_outlier(name, rng):
    X = rng.normal(50, 5, (3000, 3))
    X[:20, 0] = rng.uniform(90, 110, 20)
    is_odd, wild = np.arange(2999) < 20, np.r_[X[:-1], [[-9999, 50, 50]]]
    clean, spoilt = (VARIANTS[name]().fit(each).decision_scores_[:-1] for each in (X, wild))
    # RSHash lays its grids over the range of each sample.
    slack = 0.03 if name == "rshash" else 0.01
    assert roc_auc_score(is_odd, spoilt) > roc_auc_score(is_odd, clean) - slack


@ties_are_expected
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", VARIANTS)
def test_the_largest_floats(name, dtype, rng):
    X = rng.uniform(-1, 1, (300, 16)).astype(dtype) * np.finfo(dtype).max
    detector = VARIANTS[name]().fit(X)
    assert np.isfinite(detector.threshold_)
    assert np.isfinite(detector.decision_function(X[::-1] / 2)).all()
    assert detector.labels_.sum() <= 30


def test_lof_beside_many_copies(xp, rng):
    X = np.concat([rng.normal(size=(300, 2)), np.zeros((40, 2)), [[9, 0], [0, -9], [-8, 8]]])
    scores = xp.host(xpod.LOFDetector().fit(xp(X)).decision_scores_)
    assert set(np.argsort(scores)[-3:]) == {340, 341, 342}


def test_a_row_on_a_split_goes_left(xp):
    model = xpod.functional.fit_forest([[-1.0], [1.0]], seed=0, n_estimators=1)
    trees = model.trees._replace(offsets=np.array([[0, 0.25]]), leaves=np.array([[1.0, 2.0]]))
    oblique = trees._replace(columns=None, normals=np.ones((1, 2, 1)))
    rows = xp(np.float32([[0.25], [0.25 + 2**-20]] * 20) + model.scaling.center.astype(np.float32))
    for cuts in trees, oblique:
        xp.assert_close(xpod.functional.score(model._replace(trees=cuts), rows), [0.5, 0.25] * 20)


def test_contamination_moves_without_a_refit(xp, X):
    detector = xpod.LeSiNNDetector(random_state=0).fit(xp(X))
    model = detector.model_
    assert_array_equal(xp.host(detector.set_contamination(0.01).labels_), IS_ODD)
    assert_array_equal(xp.host(detector.predict(xp(X))), IS_ODD)
    assert detector.model_ is model


def test_ties_at_the_threshold_are_reported(xp):
    X = xp(np.repeat([[0.0], [1.0]], [85, 15], axis=0))
    with pytest.warns(UserWarning, match="0 rows were flagged instead of 10"):
        assert not xp.host(xpod.IsolationForestDetector(random_state=0).fit(X).labels_).any()


@every_detector
def test_p_values_are_close_to_uniform(make, rng):
    p = make().fit(rng.normal(size=(1000, 4))).p_values(rng.normal(size=(20_000, 4)))
    assert kstest(p, "uniform").statistic < 0.06
    assert 0.003 < np.mean(p <= 0.01) < 0.02


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@every_detector
def test_a_bad_cell_is_named(xp, make, value, word, X):
    detector = make().fit(X)
    scores = detector.decision_scores_
    X[777, 2], X[900] = value, np.nan
    for method in detector.fit, detector.decision_function, detector.explain:
        with pytest.raises(ValueError, match=f"{word} at row 777, column 2"):
            method(xp(X))
    assert detector.decision_scores_ is scores


@every_detector
def test_wrong_shapes(xp, make, X):
    detector = make().fit(X)
    for width in 1, 5:
        with pytest.raises(ValueError, match=f"X has {width} features.* expecting 3"):
            detector.decision_function(xp(np.ones((4, width))))
    with pytest.raises(ValueError, match="2-D"):
        detector.fit(xp(X[:, 0]))
    with pytest.raises(ValueError, match="0 sample"):
        detector.fit(xp(X[:0]))
    assert xp.host(detector.decision_function(xp(X[:0]))).shape == (0,)
    assert xp.host(detector.predict_proba(xp(X[:0]))).shape == (0, 2)
    assert xp.host(detector.explain(xp(X[:0]))).shape == (0, 3)


@pytest.mark.parametrize("value", [0, -1, 2.5, "3", True])
@every_detector
def test_bad_parameters_are_named(make, value, X):
    counts = {"max_samples", "n_estimators", "n_neighbors", "n_components", "method", "backend"}
    for name in (counts & set(make().get_params())) | {"contamination"}:
        with pytest.raises(ValueError, match=name):
            make(**{name: value}).fit(X)


@ties_are_expected
@every_detector
def test_any_layout_gives_the_dense_result(make, X, tmp_path):
    X = (X * 8).round()
    np.save(tmp_path / "X.npy", X)
    expected, original = make().fit(X), X.copy()
    for given in [
        sparse.csr_array(X),
        sparse.coo_matrix(X),
        X.astype(np.int16),
        X.astype(np.float16),
        X.astype(">f8"),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        X.tolist(),
    ]:
        assert_array_equal(make().fit(given).decision_scores_, expected.decision_scores_)
        assert_array_equal(expected.decision_function(given), expected.decision_function(X))
    assert_array_equal(
        make().fit(X > 0).decision_scores_, make().fit((X > 0) * 1.0).decision_scores_
    )
    assert_array_equal(X, original)


def test_only_an_extension_level_past_the_columns_is_refused(xp, X):
    for level in 0, 2:
        assert xp.host(EIF(extension_level=level).fit(xp(X)).labels_).sum() == 100
    with pytest.raises(ValueError, match="extension_level"):
        EIF(extension_level=3).fit(xp(X))


@pytest.mark.parametrize("shape", [(1, 3), (2, 3), (9, 1)])
@every_detector
def test_tiny_tables(xp, make, shape, rng):
    X = rng.normal(size=shape).astype(np.float32)
    xp.assert_close(make().fit(xp(X)).decision_scores_, make().fit(X).decision_scores_)


@pytest.mark.parametrize("name", ["rshash", "lesinn", "eif", "pca"])
def test_memory_beyond_input_and_output_is_flat(name, X):
    detector = REGISTERED[name]().set_params(n_jobs=2).fit(X)
    detector.predict(X)

    def extra(n_rows):
        rows = np.broadcast_to(np.int8([1, 0, 1]), (n_rows, 3))
        tracemalloc.start()
        labels = detector.predict(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - labels.nbytes

    assert extra(3_000_000) < extra(300_000) + 2**22


@pytest.mark.parametrize("name", ["rshash", "lesinn", "eif", "iforest"])
def test_a_model_too_large_is_refused_at_once(name, X):
    with pytest.raises(ValueError, match=r"MiB.*max_model_memory"):
        REGISTERED[name](n_estimators=10**9).fit(X)


@every_detector
def test_numpy_generators_and_scalars_as_parameters(make, X):
    given = make(contamination=np.float32(0.1), random_state=np.random.default_rng(0)).fit(X)
    assert given.threshold_ == make().fit(X).threshold_
    legacy = make(random_state=np.random.RandomState(0)).fit(X)
    assert legacy.labels_.sum() <= 100 <= np.sum(legacy.decision_scores_ >= legacy.threshold_)
