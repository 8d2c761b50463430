import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xpod.algorithms.series.features import Signals, describe
from xpod.algorithms.series.windows import covering_means, moving_sums, windows_at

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


def test_windows_are_gathered_in_any_library(xp, rng):
    values, starts = rng.normal(size=(20, 2)), np.array([3, 0, 15])
    xp.assert_close(windows_at(xp(values), starts, 5), plain_windows(values, 5)[starts])


def described(z, window, stride, views):
    """Return the features of one series whose slopes are z squared, and its plain windows."""
    stacked = z[:, None, :]
    signals = Signals(stacked, stacked**2, np.abs(stacked), stacked**2, 0 * stacked[..., :1])
    windows = plain_windows(z, window).reshape(-1, window, z.shape[1])[::stride]
    return {k: v[:, 0] for k, v in describe(signals, window, stride, views).items()}, windows


@pytest.mark.parametrize(("window", "stride"), [(1, 1), (2, 1), (7, 1), (24, 2), (48, 4)])
def test_summaries_are_those_of_each_window(window, stride, rng):
    found, windows = described(1e6 + rng.normal(size=(48, 2)), window, stride, ["summary"])
    expected = np.stack([f(windows, axis=1) for f in (np.mean, np.std, np.max, np.min)], axis=2)
    np.testing.assert_allclose(found["summary"][:, 0], expected.reshape(-1, 8), atol=1e-8, rtol=0)


def test_outlines_and_statistics_are_those_of_each_window(rng):
    found, windows = described(rng.normal(size=(80, 2)), 32, 4, ["statistics", "outline", "shape"])
    strides, mean = windows.reshape(-1, 8, 4, 2), windows.mean(axis=1)
    outline = (strides.mean(axis=2) - mean[:, None]).mT
    np.testing.assert_allclose(found["outline"], outline, atol=1e-12)
    deviation = windows.std(axis=1)
    np.testing.assert_allclose(found["shape"], outline / (deviation[..., None] + 1e-3), atol=1e-12)
    sizes = [strides**2, np.abs(strides)]
    sizes = [s.mean(axis=(1, 2)) for s in sizes] + [np.sqrt((s.max(2) ** 2).mean(1)) for s in sizes]
    expected = [mean, windows.max(1) - mean, mean - windows.min(1), *np.sqrt([deviation, *sizes])]
    np.testing.assert_allclose(found["statistics"], np.stack(expected, axis=2), atol=1e-12)
