"""Windows, periods and `Windowed`."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.ensemble import IsolationForest

import xpod
from tests.timeseries.conftest import waves
from xpod.algorithms.series.consensus import summarise
from xpod.algorithms.series.period import choose_window, find_period
from xpod.algorithms.series.windows import covering_means, moving_sums
from xpod.registry import DETECTORS
from xpod.timeseries import DWTMLEADDetector, TimeSeriesDetector, Windowed

NUMBERS = st.lists(st.floats(0, 1e6), min_size=1, max_size=30).map(np.array)


def plain_windows(values, window):
    return np.array([values[at : at + window].ravel() for at in range(len(values) - window + 1)])


def plain_means(scores, window):
    steps = range(len(scores) + window - 1)
    return [np.mean(scores[max(0, step - window + 1) : step + 1]) for step in steps]


@given(NUMBERS, st.integers(1, 40))
def test_a_step_gets_the_mean_of_the_windows_over_it(scores, window):
    np.testing.assert_allclose(
        covering_means(scores, window), plain_means(scores, window), atol=1e-300
    )


def test_a_huge_value_does_not_blur_later_sums():
    values = np.array([1e30, *range(20)], float)
    np.testing.assert_array_equal(moving_sums(values, 3)[1:], np.arange(3, 57, 3))


@pytest.mark.parametrize("window", [1, 2, 7, 50])
def test_summaries_are_those_of_each_window(window, rng):
    z = rng.normal(size=(50, 2))
    windows = plain_windows(z, window).reshape(-1, window, 2)
    expected = np.stack([f(windows, axis=1) for f in (np.mean, np.std, np.max, np.min)], axis=2)
    np.testing.assert_allclose(summarise(z, window), expected.reshape(-1, 8), atol=1e-10)


@pytest.mark.parametrize("period", [2, 7, 24, 288])
@pytest.mark.parametrize("shape", ["wave", "saw", "harmonic", "trend", "outliers"])
def test_the_period_is_found(period, shape, rng):
    steps = np.arange(5000)
    wave = np.cos(2 * np.pi * steps / period)
    values = {
        "wave": wave,
        "saw": 3 * (steps % period) / period,
        "harmonic": wave + np.cos(4 * np.pi * steps / period),
        "trend": wave + steps / 300,
        "outliers": wave + 1e6 * np.isin(steps, [1000, 1111]),
    }[shape] + rng.normal(0, 0.3, 5000)
    assert find_period(values[:, None]) == pytest.approx(period, rel=0.02)


@pytest.mark.parametrize("memory", [0, 0.9, 1])
@pytest.mark.parametrize("n_steps", [100, 4000])
def test_noise_and_random_walks_have_no_period(memory, n_steps, rng):
    series = lfilter([1], [1, -memory], rng.normal(size=(20, n_steps)))
    assert [find_period(values[:, None]) for values in series] == [None] * 20


@pytest.mark.parametrize(
    ("period", "n_steps", "window"),
    [(40, 4000, 40), (7, 4000, 21), (1000, 9000, 100), (40, 240, 30), (1, 4000, 100)],
)
def test_the_automatic_window(period, n_steps, window):
    values = np.sin(2 * np.pi * (np.arange(n_steps) % period) / period)
    assert choose_window("auto", values[:, None]) == window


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
