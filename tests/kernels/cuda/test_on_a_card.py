"""What only a GPU can show. The parity tests run there too, through the xp fixture."""

import numpy as np
import pytest

import xpod
from tests.detectors.variants import VARIANTS
from tests.libraries import assert_parity


@pytest.mark.parametrize("name", VARIANTS)
def test_host_rows_stream_through_the_card(card, name, rng):
    X = rng.standard_normal((3001 if card.is_stand_in else 700_001, 16), np.float32)
    detector = VARIANTS[name]().fit(X[:500])
    expected = detector.decision_function(X)
    detector.set_params(backend="cupy").decision_function(X[:9])
    with xpod.config_context(working_memory=X.nbytes / 2**20):  # several blocks
        traffic = card.traffic(lambda: detector.decision_function(X), warm=False)
    assert_parity(traffic.result, expected)
    assert X.nbytes <= traffic.bytes_to_card < X.nbytes * 1.1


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
