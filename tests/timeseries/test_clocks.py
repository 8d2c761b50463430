import numpy as np
import polars as pl
import pytest

from xpod.timeseries import TimeSeriesDetector


@pytest.mark.parametrize("name", ["time", "timestamp"])
def test_a_numeric_clock_may_step_back(name, rng):
    seconds, values = 1.7e9 + 60 * np.arange(600), rng.normal(size=600)
    order = np.r_[0:300, 301, 300, 302:600]
    detector = TimeSeriesDetector().fit(pl.DataFrame({name: seconds[order], "v": values[order]}))
    expected = TimeSeriesDetector().fit(values).decision_scores_
    np.testing.assert_array_equal(detector.decision_scores_, expected[order])


def test_a_time_taken_is_a_channel(rng):
    frame = pl.DataFrame({"time": rng.gamma(2, size=600), "v": rng.normal(size=600)})
    assert TimeSeriesDetector().fit(frame).n_features_in_ == 2
