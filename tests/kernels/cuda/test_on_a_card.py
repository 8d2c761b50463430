"""What only a GPU can show. The parity tests run there too, through the xp fixture."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xpod
from tests.detectors.variants import VARIANTS
from tests.libraries import assert_parity
from xpod.backends import backend_for
from xpod.data.rows import DeviceRows
from xpod.engine.executor import Executor
from xpod.engine.scorer import Scorer

LANE_BYTES = "xpod.engine.runners.cupy._LANE_BYTES"  # lowered, for several blocks


@pytest.mark.parametrize("name", VARIANTS)
def test_host_rows_stream_through_the_card(card, name, rng, monkeypatch):
    X = rng.standard_normal((3001 if card.is_stand_in else 700_001, 16), np.float32)
    detector = VARIANTS[name]().fit(X[:500])
    expected = detector.decision_function(X)
    detector.set_params(backend="cupy").decision_function(X[:9])
    monkeypatch.setattr(LANE_BYTES, X.nbytes // 3)
    traffic = card.traffic(lambda: detector.decision_function(X), warm=False)
    assert_parity(traffic.result, expected)
    assert X.nbytes <= traffic.bytes_to_card < X.nbytes * 1.1


@pytest.mark.filterwarnings("ignore:.*rows were flagged")
@pytest.mark.parametrize("name", VARIANTS)
def test_only_samples_and_scalars_leave_the_card(card, name, rng):
    X = card(rng.standard_normal((24_000, 2), np.float32))  # more rows than any sample has
    detector = VARIANTS[name]()
    sizes = {"max_samples": 50, "n_estimators": 5}
    detector.set_params(**{key: sizes[key] for key in sizes.keys() & detector.get_params()})
    fewer, more = (card.traffic(lambda rows=rows: detector.fit(rows)) for rows in (X[:12_000], X))
    assert more.bytes_to_host < fewer.bytes_to_host + 12_000
    assert more.bytes_to_card < fewer.bytes_to_card + 12_000
    scoring = card.traffic(lambda: detector.predict(X[:1000]))
    assert (scoring.bytes_to_host, scoring.bytes_to_card) == (1, 0)  # whether any score is NaN
    assert scoring.waits <= 1


@pytest.mark.parametrize(
    ("name", "most"),
    {"rshash": 5, "lesinn": 7, "eif": 5, "ecod": 3, "mahalanobis": 6, "knn": 32}.items(),
)
def test_a_call_launches_few_kernels(card, name, most, rng):
    X = rng.standard_normal((500, 16), np.float32)
    detector, rows = VARIANTS[name]().fit(X), card(X[:9])
    assert card.traffic(lambda: detector.decision_function(rows)).launches <= most


def test_a_neighbour_fit_searches_on_the_card(card, rng):
    X = card(rng.standard_normal((300, 16), np.float32))
    for detector in xpod.KNNDetector(), xpod.LOFDetector():
        assert card.traffic(lambda fit=detector.fit: fit(X)).kernels["sift_products"]


def test_near_ties_do_not_fail_the_check_of_a_kernel(card, rng):
    X = (rng.normal(size=(20_000, 1)) * np.arange(1, 7)).astype(np.float32)  # collinear columns
    detector = xpod.KNNDetector().fit(X)
    traffic = card.traffic(lambda: detector.decision_function(card(X[:9] * 1.01)), warm=False)
    assert traffic.kernels["merge_lists"]
    card.assert_close(traffic.result, detector.decision_function(X[:9] * 1.01))


@pytest.mark.parametrize("name", ["rshash", "knn"])
def test_two_threads_stream_through_one_detector(card, name, rng, monkeypatch):
    tables = rng.standard_normal((2, 1500 if card.is_stand_in else 2_000_000, 16), np.float32)
    detector = VARIANTS[name]().fit(tables[0, :500])
    expected = [detector.decision_function(X) for X in tables]
    detector.set_params(backend="cupy")  # so they also race for the first upload
    monkeypatch.setattr(LANE_BYTES, tables.nbytes // 8)

    def score(X):
        with card.namespace.cuda.Stream():
            return detector.decision_function(X), detector.decision_function(card(X)).get()

    with ThreadPoolExecutor(2) as pool:
        for results, scores in zip(pool.map(score, tables), expected, strict=True):
            for result in results:
                assert_parity(result, scores)


def test_denormals_are_widened_exactly(card):
    values = np.float32([1e-45, -3e-39, 0, -0.0, 1.2e-38, -7.5, np.inf, np.nan])
    widened = backend_for(card(values)).xp.astype(card(values), np.float64)
    assert_array_equal(card.host(widened), values.astype(np.float64), strict=True)
    assert_array_equal(np.signbit(card.host(widened)[:-1]), np.signbit(values[:-1]))


def test_the_callers_stream_and_device_are_kept(card, rng):
    import cupy

    X = rng.standard_normal((5000 if card.is_stand_in else 200_000, 8), np.float32)
    expected = xpod.RSHashDetector(random_state=0).fit(X * 2)
    last = cupy.cuda.runtime.getDeviceCount() - 1
    with cupy.cuda.Device(last), cupy.cuda.Stream(non_blocking=True) as stream:
        rows = cupy.asarray(X) * 2  # still queued when the fit begins
        detector = xpod.RSHashDetector(random_state=0).fit(rows)
        assert cupy.cuda.get_current_stream() == stream
    scores = detector.decision_function(rows)
    assert cupy.cuda.Device().id == 0
    assert scores.device.id == detector.labels_.device.id == last
    assert_parity(scores.get(), expected.decision_function(X * 2))


def test_more_than_2_to_the_31_values(card, rng):
    import cupy

    if cupy.cuda.Device().mem_info[0] < 2**34:
        pytest.skip("needs 16 GiB on the card")
    X = rng.standard_normal((4099, 64), np.float32)
    detector = xpod.LeSiNNDetector(random_state=0).fit(X)
    scores = detector.decision_function(cupy.tile(cupy.asarray(X), (8200, 1)))
    assert_parity(scores[-len(X) :].get(), detector.decision_function(X))


def test_dask_blocks_stay_on_the_card(card, rng):
    import cupy

    da = pytest.importorskip("dask.array")
    X = rng.standard_normal((9000, 4), np.float32)
    lazy = da.from_array(cupy.asarray(X), chunks=(2000, 4), asarray=False)
    detector = xpod.LeSiNNDetector(random_state=0).fit(lazy)
    assert_parity(detector.decision_function(lazy).compute().get(), detector.decision_function(X))


@pytest.mark.parametrize("name", ["min", "max", "sum", "all", "any", "count_nonzero"])
def test_tall_columns_are_reduced_whole(card, name, rng):
    X = np.c_[rng.integers(9, size=70_225), np.ones(70_225), np.zeros(70_225)]
    X[-1] = -1, 0, 20
    reduce = getattr(backend_for(card(X)).xp, name)
    assert_array_equal(reduce(card(X), axis=0).get(), getattr(np, name)(X, axis=0), strict=True)


def test_wide_neighbours_are_exact_and_leave_other_products_precise(card, rng):
    size = 300 if card.is_stand_in else 20_000
    centres = rng.normal(size=(3, 384)) * 30  # tight clusters, where a product cancels most
    X = (centres[np.arange(size) % 3] + rng.normal(size=(size, 384))).astype(np.float32)
    detector = xpod.KNNDetector().fit(X[size // 10 :])
    expected = detector.decision_function(X[: size // 10])
    assert_allclose(detector.decision_function(card(X[: size // 10])).get(), expected, rtol=2e-6)
    product = card(X[:256]) @ card(np.eye(384, dtype=np.float32))
    assert_array_equal(product.get(), X[:256])


def test_pinned_rows_are_read_where_they_lie(card, rng, monkeypatch):
    import cupyx

    X = rng.standard_normal((3001, 16), np.float32)
    detector = xpod.LeSiNNDetector(backend="cupy").fit(X)
    expected, pinned = detector.decision_function(X), cupyx.empty_like_pinned(X)
    pinned[...] = X
    monkeypatch.setattr(LANE_BYTES, X.nbytes // 3)
    if not card.is_stand_in:  # which cannot tell pinned memory
        monkeypatch.delattr(cupyx, "empty_pinned")
    assert_array_equal(detector.decision_function(pinned), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_library_that_lends_its_rows_gets_scores_and_errors(card, dtype, rng):
    cupy_itself = backend_for(card(np.zeros(1)))

    class Lending(type(cupy_itself)):
        lender, lent, adopt = cupy_itself, staticmethod(nullcontext), staticmethod(np.copy)

    home, X = Lending.current(), rng.normal(size=(300, 3)).astype(dtype)
    detector = xpod.LeSiNNDetector().fit(X)
    scores = Scorer(detector.model_).score(DeviceRows(card(X), home), Executor())
    assert_parity(scores.get(), detector.decision_function(X))
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 1"):
        Scorer(detector.model_).score(DeviceRows(card(X), home), Executor())
