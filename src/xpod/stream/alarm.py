"""A model and a threshold on its scores, as one model."""

from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array
from xpod.backends import backend_for, to_host
from xpod.savable import saved_as
from xpod.stream.base import StreamModel
from xpod.stream.events import Event, number
from xpod.stream.quantile import QuantileThreshold

_SCORE = "The model's score"


class Verdict(NamedTuple):
    """What an `Alarm` makes of an event."""

    score: float  # the model's own
    is_alarm: bool


@saved_as("stream.alarm")
class Alarm(StreamModel):
    """What ``model | threshold`` makes: it scores 1.0 for an alarm, and less otherwise.

    The threshold learns each event's score from before the model learnt that event, and
    none from the model's warm-up. A score exactly on the threshold is no alarm if, through
    ties, over twice the set share of scores is that high; so a constant stream stays quiet.

    Parameters
    ----------
    model : object with ``learn_one`` and ``score_one``
        One of xpod's, River's or your own. It is used as it is, not copied.
    threshold : QuantileThreshold
        Also not copied.

    Examples
    --------
    >>> from xpod.stream import QuantileThreshold, RandomModel
    >>> alarm = RandomModel() | QuantileThreshold(0.9)
    >>> alarms = [alarm.score_then_learn({}).is_alarm for _ in range(5000)]
    >>> round(sum(alarms) / 5000, 2)
    0.1
    """

    def __init__(self, model: Any, threshold: QuantileThreshold) -> None:
        if isinstance(model, type) or not all(
            hasattr(model, m) for m in ("learn_one", "score_one")
        ):
            raise TypeError(
                f"An alarm needs a model with learn_one and score_one, got {model!r}. "
                "SlidingWindow(detector) makes one of a batch detector."
            )
        if not isinstance(threshold, QuantileThreshold):
            raise TypeError(f"threshold must be a QuantileThreshold, got {threshold!r}.")
        self.model, self.threshold = model, threshold

    @property
    def is_ready(self) -> bool:
        return self._has_scores and self.threshold.is_ready

    @property
    def _has_scores(self) -> bool:
        return getattr(self.model, "is_ready", True)

    def score_then_learn(self, x: Event) -> Verdict:
        """Judge an event and learn it, in about half the time of the two calls."""
        score, counts = number(_SCORE, self.model.score_one(x)), self._has_scores
        verdict = Verdict(score, counts and self._level(score) == 1)
        self.model.learn_one(x)
        if counts:
            self.threshold._add(score)
        return verdict

    def learn_one(self, x: Event) -> None:
        self.score_then_learn(x)

    def score_one(self, x: Event) -> float:
        score = number(_SCORE, self.model.score_one(x))
        return self._level(score) if self._has_scores else 0.0

    def learn_many(self, X: Any) -> None:
        """Score a batch, then learn it and its scores. The model must take batches."""
        scores, counts = _as_floats(self.model.score_many(X)), self._has_scores
        self.model.learn_many(X)
        for score in scores[-self.threshold.window_size :] if counts else ():
            self.threshold._add(score)

    def score_many(self, X: Any) -> Array:
        """Return `score_one` for each row, in the library and on the device of the batch."""
        scores, counts = self.model.score_many(X), self._has_scores
        levels = [self._level(score) if counts else 0.0 for score in _as_floats(scores)]
        return backend_for(scores).from_host(np.array(levels))

    def _level(self, score: float) -> float:
        if score == self.threshold.threshold and self.threshold._is_common(score):
            return 0.0
        return self.threshold._level(score)


def _as_floats(scores: Array) -> list[float]:
    return [number(_SCORE, score) for score in to_host(scores).tolist()]
