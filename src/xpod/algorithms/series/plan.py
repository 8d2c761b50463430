"""Which windows and views the default uses for a series, and how much each one counts."""

from typing import NamedTuple

from xpod.algorithms.series.features import POINTS, stride_of

_LONGEST, _MIDDLE, _WINDOWS_IN_A_SERIES = 2048, 128, 6
_MOST_STORED, _STORED_IN_ALL_CHANNELS, _FEWEST = 2048, 4096, 32
_MOST_LAGS, _MOST_REGRESSORS, _STEPS_PER_REGRESSOR = 32, 256, 50
_MOST_SAMPLED = 2**13
# Each view's weight at the scale where it is oddest, and that of its mean over the middle scales.
_PEAK_WEIGHTS = {"statistics": 1.0, "outline": 0.75, "shape": 0.25}
_MIDDLE_WEIGHTS = {"statistics": 1.0, "shape": 0.5, "summary": 0.4, "forecast": 0.2}


class Weights(NamedTuple):
    """What one view at one scale counts for."""

    always: float
    at_peak: float  # where no other scale is odder in this kind of view


class Plan(NamedTuple):
    """The sizes of a model. They follow from a rounded length, so that series can share them."""

    n_steps: int  # within a half of the true number
    window: int  # the middle scale
    longest: int

    @classmethod
    def for_length(cls, n_steps: int, window: int | None) -> "Plan":
        """Take the given middle scale, as far as the series allows, or choose one."""
        longest = _power_of_two(n_steps // _WINDOWS_IN_A_SERIES)
        if window is None:
            return cls(8 * longest, max(1, min(_MIDDLE, longest // 2)), min(longest, _LONGEST))
        window = min(window, max(1, (n_steps - 1) // 2))
        return cls(8 * longest, window, min(longest, 2 * window))

    def views(self) -> dict[int, dict[str, Weights]]:
        """Return the views of each window."""
        middle = sorted({max(1, self.window // 2), self.window, 2 * self.window})
        powers = [2**bits for bits in range(POINTS.bit_length() - 1, self.longest.bit_length())]
        near_middle = [window for window in powers if window >= middle[0]][:3]
        views: dict[int, dict[str, Weights]] = {}
        for window in powers:
            share = (window in near_middle) / max(len(near_middle), 1)
            views[window] = {
                kind: Weights(share * _MIDDLE_WEIGHTS.get(kind, 0), peak)
                for kind, peak in _PEAK_WEIGHTS.items()
            }
        for window in middle:
            for kind in "summary", "forecast":
                views.setdefault(window, {})[kind] = Weights(_MIDDLE_WEIGHTS[kind] / len(middle), 0)
        return views

    @property
    def stride(self) -> int:
        """The longest stride."""
        return max(map(stride_of, self.views()))

    @property
    def n_sampled(self) -> int:
        """The number of steps that the forecast and the limits of spikes are learnt from."""
        return max(_FEWEST, min(self.n_steps, _MOST_SAMPLED))

    def n_stored(self, window: int, n_channels: int) -> int:
        """Return how many windows to store. More than one in a stride would be too alike."""
        most = max(_MOST_STORED // 4, min(_MOST_STORED, _STORED_IN_ALL_CHANNELS // n_channels))
        distinct = min(self.n_steps // 2, POINTS * self.n_steps // window)
        return max(_FEWEST, _power_of_two(min(most, distinct)))

    def lags(self, n_channels: int) -> int:
        """Return how many steps a forecast reads."""
        regressors = min(_MOST_REGRESSORS, self.n_steps // _STEPS_PER_REGRESSOR)
        return max(1, min(_MOST_LAGS, self.window, regressors // n_channels))


def _power_of_two(limit: int) -> int:
    """Return the highest one up to `limit`, or 1."""
    return 1 << max(limit, 1).bit_length() - 1
