import numpy as np
import pytest
from scipy.signal import lfilter

from xpod.algorithms.series.period import choose_window, find_period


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
