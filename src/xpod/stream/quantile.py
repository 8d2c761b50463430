"""The exact quantile of a sliding window of scores."""

import math
import sys
from bisect import bisect_left, insort
from collections import deque
from numbers import Real
from typing import Any

import numpy as np

from xpod.engine.checks import check_count
from xpod.savable import check_floats, require, saved_as
from xpod.stream.alarm import ScoreThreshold
from xpod.stream.events import Event, EventError, check_event, number

_SMALLEST_NORMAL = sys.float_info.min


@saved_as("stream.quantile")
class QuantileThreshold(ScoreThreshold):
    """Flag scores at or above the exact quantile of the latest scores.

    `score_one` gives 1.0 at or above the threshold. Below it, it gives
    ``max(score / threshold, 0)`` if the threshold is positive and else 0.0. It gives 0.0
    until a tenth of the window, and at least 10 scores or a full window, has been learnt.
    ``model | QuantileThreshold()`` makes an `Alarm`.

    Parameters
    ----------
    quantile : float in (0, 1), default 0.95
        Interpolated linearly, as by `numpy.quantile`.
    window_size : int, default 1000
        How many scores are kept.
    score_key : str, default "score"
        The key of the score in an event. Other keys are ignored.

    Examples
    --------
    >>> from xpod.stream import QuantileThreshold
    >>> model = QuantileThreshold(0.8, window_size=11)
    >>> for score in range(11):
    ...     model.learn_one({"score": score})
    >>> model.threshold, model.score_one({"score": 2}), model.score_one({"score": 8})
    (8.0, 0.25, 1.0)
    """

    def __init__(
        self, quantile: float = 0.95, window_size: int = 1000, score_key: str = "score"
    ) -> None:
        if not _is_share(quantile):
            raise ValueError(f"quantile must lie strictly between 0 and 1, got {quantile!r}.")
        if not isinstance(score_key, str) or not score_key:
            raise ValueError(f"score_key must be text that is not empty, got {score_key!r}.")
        self.quantile, self.score_key = float(quantile), score_key
        self.window_size = check_count("window_size", window_size)
        self._warm_up = min(self.window_size, max(10, self.window_size // 10))
        self.reset()

    def reset(self) -> None:
        """Forget every score."""
        self._by_age: deque[float] = deque()
        self._by_size: list[float] = []
        self._threshold: float | None = None

    @property
    def threshold(self) -> float | None:
        """The quantile of the window, or None while warming up."""
        return self._threshold

    @property
    def n_scores(self) -> int:
        """The number of scores in the window."""
        return len(self._by_age)

    @property
    def is_ready(self) -> bool:
        return self._threshold is not None

    def learn_one(self, x: Event) -> None:
        self.learn_score(self._score_in(x))

    def score_one(self, x: Event) -> float:
        return self.level(self._score_in(x))

    def _score_in(self, x: Event) -> float:
        try:
            value = x[self.score_key]
        except (LookupError, TypeError):
            check_event(x)
            raise EventError(f"The event lacks the key {self.score_key!r}.") from None
        if type(value) is float and value - value == 0:  # the usual case, without a call
            return value
        return number(self.score_key, value)

    def learn_score(self, score: float) -> None:
        by_age, by_size = self._by_age, self._by_size
        if len(by_age) == self.window_size:
            del by_size[bisect_left(by_size, by_age.popleft())]
        by_age.append(score)
        insort(by_size, score)
        if len(by_size) >= self._warm_up:
            self._threshold = _quantile(by_size, self.quantile)

    def level(self, score: float) -> float:
        threshold = self._threshold
        if threshold is None:
            return 0.0
        if score >= threshold:
            return 1.0
        return score / threshold if score > 0 else 0.0

    def is_common_tie(self, score: float) -> bool:
        if score != self._threshold:
            return False
        count = len(self._by_size)
        as_high = count - bisect_left(self._by_size, score)
        return as_high > min(2 * (1 - self.quantile) * count + 1, count - 1)

    def _saved_state(self) -> dict[str, Any]:
        return {**super()._saved_state(), "scores": np.array(self._by_age)}

    def _restore(self, state: dict[str, Any]) -> None:
        (count,) = check_floats("scores", state["scores"], len(state["scores"]))
        require(count <= self.window_size, "there are more scores than the window holds")
        if count:
            *older, latest = state["scores"].tolist()
            self._by_age, self._by_size = deque(older), sorted(older)
            self.learn_score(latest)


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1


def _quantile(ordered: list[float], share: float) -> float:
    position = (len(ordered) - 1) * share
    rank = int(position)
    weight, low = position - rank, ordered[rank]
    if not weight:
        return low
    high = ordered[rank + 1]
    gap = high - low
    if gap == math.inf:
        return (1 - weight) * low + weight * high
    if gap and (gap < _SMALLEST_NORMAL or -_SMALLEST_NORMAL < low < high < _SMALLEST_NORMAL):
        # Among subnormal numbers a product would be rounded as well as the sum.
        return _between(low * 2.0**52, high * 2.0**52, weight) / 2.0**52
    return _between(low, high, weight)


def _between(low: float, high: float, weight: float) -> float:
    """Step from the nearer end, so that the result stays between the two."""
    return low + (high - low) * weight if weight <= 0.5 else high - (high - low) * (1 - weight)
