"""A batch detector fitted on one window, ready to score events."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.rshash import RSHashModel
from xpod.backends import to_host
from xpod.data.inputs import as_rows
from xpod.detectors.contract import Detector
from xpod.engine.thresholds import scores_only
from xpod.stream.constants import Constants
from xpod.stream.events import EventError
from xpod.stream.ranks import Ranks


class Snapshot:
    """A fitted detector, with its scores as ranks among its training scores."""

    def __init__(self, detector: Any, constants: Constants | None) -> None:
        if not hasattr(detector, "decision_scores_"):
            raise TypeError(
                f"A fitted {type(detector).__name__} has no decision_scores_, so it does not "
                "follow PyOD's contract, under which a higher score is more anomalous."
            )
        self.detector, self.constants = detector, constants
        training = detector.decision_scores_
        self._ranks = Ranks(to_host(training))
        self._score_row = _row_scorer(detector)
        self._adjust = None if constants is None else constants.row_adjuster()

    @classmethod
    def fit(cls, detector: Any, window: HostArray) -> Self:
        detector, constants = copy.deepcopy(detector), Constants.found_in(window)
        with scores_only():
            detector.fit(window)
        return cls(detector, constants)

    def score_row(self, row: bytes) -> float:
        score = self._score_row(row)
        rank = self._ranks.of_one(score if math.isfinite(score) else float(_finite(score)))
        return rank if self._adjust is None else self._adjust(rank, row)

    def score_table(self, X: Any) -> HostArray:
        if not isinstance(self.detector, Detector):  # it knows NumPy alone
            X = np.array(_on_host(X), np.float64)
        scores = self.detector.decision_function(X)
        ranks = self._ranks.of_many(_finite(to_host(scores)))
        return ranks if self.constants is None else self.constants.adjust(ranks, _on_host(X))


def _finite(scores: Any) -> Any:
    """Keep a score that has overflowed at its end of the scale."""
    if np.isnan(scores).any():
        raise EventError("The detector gave an event the score NaN.")
    return np.clip(np.asarray(scores, np.float64), -1e300, 1e300)


def _on_host(X: Any) -> HostArray:
    rows = as_rows(X)
    rows.count_rows()
    return rows.take(np.arange(rows.shape[0]))  # type: ignore[no-any-return]


def _row_scorer(detector: Any) -> Callable[[bytes], float]:
    """Return the quickest way to score one packed row."""
    model = getattr(detector, "model_", None)
    if isinstance(model, RSHashModel):
        return model.row_scorer()
    return lambda row: float(detector.decision_function(np.frombuffer(bytearray(row))[None])[0])
