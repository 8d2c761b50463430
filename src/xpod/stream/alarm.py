"""A model and a threshold on its scores, as one model."""

import copy
import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array
from xpod.backends import Backend, backend_for, to_host
from xpod.savable import require, saved_as
from xpod.stream.base import StreamModel, check_model
from xpod.stream.budget import GROSS_JUMP, Budget
from xpod.stream.events import Event, number
from xpod.stream.window import SlidingWindow

_SCORE = "The model's score"
_LEAST_SCORE_OF_A_JUMP = 0.98  # a clear jump raises the score above this
_HELD_BACK = math.nextafter(1.0, 0.0)


class _ScoreAndFlag(NamedTuple):
    score: float
    is_alarm: bool


class Verdict(_ScoreAndFlag):
    """What an `Alarm` makes of an event. It unpacks into ``score, is_alarm``.

    Attributes
    ----------
    score : float
        The model's own score.
    is_alarm : bool
    field : name or None
        For an alarm, the feature that did most to raise it, if the model can tell.
    """

    field: Any = None


class ScoreThreshold(StreamModel):
    """What an `Alarm` needs of its threshold. ``model | threshold`` makes the alarm."""

    quantile: float
    window_size: int

    @abstractmethod
    def learn_score(self, score: float) -> None:
        """Do `learn_one` for a score that is known to be a finite float."""

    @abstractmethod
    def level(self, score: float) -> float:
        """Return `score_one` for a score that is known to be a finite float."""

    @abstractmethod
    def is_common_tie(self, score: float) -> bool:
        """Return whether a score is on the threshold, and over twice the set share is as high."""

    def __ror__(self, model: Any) -> "Alarm":
        return Alarm(model, self)


@saved_as("stream.alarm")
class Alarm(StreamModel):
    """What ``model | threshold`` makes: it scores 1.0 for an alarm, and less otherwise.

    The threshold learns each event's score from before the model learnt that event, and
    none from the model's warm-up. A score exactly on the threshold is no alarm if, through
    ties, over twice the set share of scores is that high; so a constant stream stays quiet.

    With a `SlidingWindow` that has fences, a jump in one feature is an alarm too, and a run
    of high scores raises only about as many alarms as the set rate allows.

    Parameters
    ----------
    model : object with ``learn_one`` and ``score_one``
        One of xpod's, River's or your own. It is used as it is, not copied. If it has
        ``oddest_feature(x)``, that names the field of an alarm.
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

    def __init__(self, model: Any, threshold: ScoreThreshold) -> None:
        check_model("An alarm", model)
        if not isinstance(threshold, ScoreThreshold):
            raise TypeError(f"threshold must be a QuantileThreshold, got {threshold!r}.")
        self.model, self.threshold, self._budget = model, threshold, Budget()

    @property
    def is_ready(self) -> bool:
        return self._has_scores and self.threshold.is_ready

    @property
    def _has_scores(self) -> bool:
        return getattr(self.model, "is_ready", True)

    def score_then_learn(self, x: Event) -> Verdict:
        """Judge an event and learn it, in about half the time of the two calls."""
        return self._judge_and_learn(x, names_field=True)

    def learn_one(self, x: Event) -> None:
        self._judge_and_learn(x, names_field=False)

    def score_one(self, x: Event) -> float:
        score, jump = self._assess(x)
        return self._level(score, jump, self._budget) if self._has_scores else 0.0

    def learn_many(self, X: Any) -> None:
        """Score a batch, then learn it and its scores. The model must take batches."""
        (_, pairs), counts = self._assess_many(X), self._has_scores
        budget = self._levels(pairs)[1]
        self.model.learn_many(X)
        self._budget = budget
        for score, _ in pairs[-self.threshold.window_size :] if counts else ():
            self.threshold.learn_score(score)

    def score_many(self, X: Any) -> Array:
        """Return `score_one` for each row, in the library and on the device of the batch.

        Nothing is learnt, but the batch's own alarms count towards the set rate.
        """
        home, pairs = self._assess_many(X)
        return home.from_host(np.array(self._levels(pairs)[0]))

    def _judge_and_learn(self, x: Event, names_field: bool) -> Verdict:
        (score, jump), counts, model = self._assess(x), self._has_scores, self.model
        is_alarm = counts and self._level(score, jump, self._budget) == 1
        verdict = Verdict(score, is_alarm)
        if is_alarm and names_field and hasattr(model, "oddest_feature"):
            verdict.field = model.oddest_feature(x)
        model.learn_one(x)
        if counts:
            self.threshold.learn_score(score)
            self._record(score, jump, is_alarm, self._budget)
        return verdict

    def _assess(self, x: Event) -> tuple[float, float]:
        """Return the model's score, and the event's largest jump if the model measures that."""
        score = number(_SCORE, self.model.score_one(x))
        if score > _LEAST_SCORE_OF_A_JUMP and isinstance(self.model, SlidingWindow):
            return score, self.model.largest_jump(x)
        return score, 0.0

    def _assess_many(self, X: Any) -> tuple[Backend, list[tuple[float, float]]]:
        results = self.model.score_many(X)
        scores = [number(_SCORE, score) for score in to_host(results).tolist()]
        jumps = [0.0] * len(scores)
        if isinstance(self.model, SlidingWindow):
            jumps = self.model.largest_jumps(X).tolist()
        return backend_for(results), list(zip(scores, jumps, strict=True))

    def _level(self, score: float, jump: float, budget: Budget) -> float:
        threshold, model = self.threshold, self.model
        if jump >= (budget.jump_bar if threshold.is_ready else GROSS_JUMP):
            return 1.0
        if (level := threshold.level(score)) < 1:
            return level
        if threshold.is_common_tie(score):
            return 0.0
        has_budget = isinstance(model, SlidingWindow) and model.fences
        return _HELD_BACK if has_budget and budget.holds_back(score, model.wanders) else 1.0

    def _record(self, score: float, jump: float, is_alarm: bool, budget: Budget) -> None:
        threshold = self.threshold
        budget.record(score, jump, is_alarm, 1 - threshold.quantile, threshold.window_size)

    def _levels(self, pairs: list[tuple[float, float]]) -> tuple[list[float], Budget]:
        """Return `score_one` for consecutive scores and jumps, and the budget after them."""
        levels, budget = [], copy.copy(self._budget)
        if not self._has_scores:
            return [0.0] * len(pairs), budget
        for score, jump in pairs:
            levels.append(self._level(score, jump, budget))
            self._record(score, jump, levels[-1] == 1, budget)
        return levels, budget

    def _saved_state(self) -> dict[str, Any]:
        return {**super()._saved_state(), "budget": self._budget}

    def _restore(self, state: dict[str, Any]) -> None:
        require(isinstance(state["budget"], Budget), "the budget is of another kind")
        self._budget = state["budget"]
