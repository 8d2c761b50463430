import tracemalloc

import numpy as np
import pytest
from sklearn.ensemble import IsolationForest

import xpod
from tests.algorithms.series.test_windows import plain_means, plain_windows
from tests.timeseries.conftest import waves
from xpod.registry import DETECTORS
from xpod.timeseries import DWTMLEADDetector, TimeSeriesDetector, Windowed


@pytest.mark.parametrize("kind", DETECTORS.values())
def test_any_table_detector_is_run_on_the_windows(kind):
    values, new, table = waves(200), waves(50, seed=1), kind()
    detector = Windowed(table, 6, random_state=3).fit(values)
    assert not hasattr(table, "decision_scores_")
    table.set_params(**({"random_state": 3} if "random_state" in table.get_params() else {}))
    table.fit(plain_windows(values, 6))
    np.testing.assert_allclose(detector.decision_scores_, plain_means(table.decision_scores_, 6))
    expected = plain_means(table.decision_function(plain_windows(new, 6)), 6)
    np.testing.assert_allclose(detector.decision_function(new), expected)


def test_a_pyod_detector_is_run_on_the_windows(tmp_path):
    from pyod.models.pca import PCA

    values = waves(200)
    theirs, ours = Windowed(PCA(), 6).fit(values), Windowed(xpod.PCADetector(), 6).fit(values)
    np.testing.assert_allclose(theirs.decision_scores_, ours.decision_scores_)
    with xpod.config_context(working_memory=0.01):
        np.testing.assert_allclose(theirs.decision_function(values), ours.decision_scores_)
    with pytest.raises(TypeError, match="PCA cannot be saved"):
        xpod.save(theirs, tmp_path / "model.xpod")


@pytest.mark.parametrize(
    "other", ["lof", xpod.LOFDetector, IsolationForest(n_estimators=1), Windowed()]
)
def test_what_is_no_table_detector_is_refused(other):
    with pytest.raises(TypeError, match=r"table detector|PyOD's contract"):
        Windowed(other).fit(waves(100))


@pytest.mark.parametrize(
    "detector",
    [
        Windowed(xpod.IsolationForestDetector(n_estimators=5), 400),
        TimeSeriesDetector(400),
        DWTMLEADDetector(),
    ],
    ids=lambda detector: type(detector).__name__,
)
def test_the_windows_are_never_copied_whole(detector, rng):
    values = rng.normal(size=200_000)
    detector.fit(values[:1000])
    tracemalloc.start()
    try:
        detector.fit(values).decision_function(values)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400 * values.nbytes / 4
