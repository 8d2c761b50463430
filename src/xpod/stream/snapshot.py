"""What was learnt from one window, ready to score events."""

import copy
import math
from collections.abc import Callable
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms import rshash
from xpod.backends import to_host
from xpod.detectors.rshash import RSHashDetector
from xpod.engine.thresholds import scores_only
from xpod.kernels.cpu.compiling import readable
from xpod.kernels.cpu.fences import largest_jumps, measure_row, rank_rows
from xpod.kernels.cpu.stream_cells import MOST_COUNT, CountedGrids
from xpod.kernels.scaling import no_scaling
from xpod.stream.events import EventError
from xpod.stream.fences import Fences
from xpod.stream.gaps import GapFiller

CLEAR_JUMP = 1.5  # times the fence of steps; a smaller jump may be chance
# A score that equals a training score but for float32 rounding must not rank above it.
_ROUNDING = 1e-5
_MOST_SUSPECTS = 32  # features that are tried as the cause of a high score


class Snapshot:
    """A fitted detector and fences. Scores are ranks among the detector's training scores.

    In every method, `recent` has each feature's last value and the one before it, as two rows.

    Parameters
    ----------
    template : detector
        The detector before its fit. It is not changed.
    rows : array
        The window, with NaN for a gap.
    fences : Fences
    fitted : detector or None
        The template fitted on these rows, if that has been done.

    Attributes
    ----------
    score_packed : callable
        `score` for one row followed by `recent`, packed as float64. It gives NaN for a row
        that is not finite.
    """

    def __init__(self, template: Any, rows: HostArray, fences: Fences, fitted: Any = None) -> None:
        self.rows, self.fences, self.wanders = rows, fences, bool(fences.wanders.any())
        self._template, self._limits = template, readable(np.stack(fences), np.float64)
        self._grids = None
        if fitted is None:
            self._grids = _count_grids(template, self._filled(rows), fences.center)
        else:
            self.detector = fitted
        self.score_packed: Callable[[bytes], float]
        if self._grids is None:
            self._knots = _knots(_training_scores(self.detector))
            self.score_packed = self._score_packed
        else:
            self._knots = _knots(self._grids.training_scores)
            self.score_packed = self._grids.row_ranker(self._knots, self._limits)

    @cached_property
    def detector(self) -> Any:
        """The fitted detector. RSHash scores without one, so it is fitted only on request."""
        detector = copy.deepcopy(self._template)
        with scores_only():
            detector.fit(np.array(self._filled(self.rows)))
        return detector

    @property
    def scoring_detector(self) -> Any:
        """The detector if the scores come from it, else None."""
        return self.detector if self._grids is None else None

    def score(self, rows: HostArray, recent: HostArray) -> HostArray:
        """Return the scores of consecutive rows, and move `recent` past them."""
        rows = readable(rows, np.float64)
        scores = self._own_scores(self._filled(rows))
        return rank_rows(self._knots, self._limits, scores, rows, recent)  # type: ignore[no-any-return]

    def jumps(self, rows: HostArray, recent: HostArray) -> HostArray:
        """Return the largest jump in each of consecutive rows, and move `recent` past them."""
        return largest_jumps(self._limits, readable(rows, np.float64), recent)  # type: ignore[no-any-return]

    def oddest_column(self, row: HostArray, recent: HostArray) -> int:
        """Return the column that does most to raise a row's score. It is never a gap."""
        row = readable(row, np.float64)
        measures = measure_row(self._limits, row, recent)
        excess, jump, rarity = np.where(measures > 0, measures, 0.0)
        for measure, least in ((jump, CLEAR_JUMP), (excess, 1.0), (rarity, 0.5)):
            if measure.max() > least:
                return int(measure.argmax())
        return self._blame(row)

    @np.errstate(all="ignore")
    def _blame(self, row: HostArray) -> int:
        """Return the column without which the detector finds the row least odd."""
        columns = np.flatnonzero(~np.isnan(row))
        if len(columns) == 1:
            return int(columns[0])
        deviations = np.abs(row - self._filler.center) * self._filler.factors
        columns = columns[np.argsort(-deviations[columns], kind="stable")[:_MOST_SUSPECTS]]
        tried = np.tile(row, (len(columns), 1))
        tried[np.arange(len(columns)), columns] = np.nan
        return int(columns[self._own_scores(self._filler.fill(tried)).argmin()])

    @cached_property
    def _filler(self) -> GapFiller:
        return GapFiller(self.rows)

    def _filled(self, rows: HostArray) -> HostArray:
        return self._filler.fill(rows) if np.isnan(rows.max()) else rows

    def _own_scores(self, rows: HostArray) -> HostArray:
        if self._grids is not None:
            return self._grids.score(rows)
        scores = np.asarray(self.detector.decision_function(np.array(rows)), np.float64)
        if np.isnan(scores).any():
            raise EventError("The detector gave an event the score NaN.")
        return np.maximum(np.minimum(scores, 1e300), -1e300)  # an overflow stays at its end

    def _score_packed(self, packed: bytes) -> float:
        rows = np.frombuffer(packed).reshape(3, -1)
        if not np.isfinite(rows[0]).all():
            return math.nan
        scores = self._own_scores(rows[:1])
        return float(rank_rows(self._knots, self._limits, scores, rows[:1], rows[1:].copy())[0])


def _count_grids(detector: Any, rows: HostArray, center: HostArray) -> CountedGrids | None:
    """Fit RSHash in a tenth of the time of its estimator. Return None for any other detector."""
    if type(detector) is not RSHashDetector or not isinstance(detector.random_state, Integral):
        return None
    scaling = no_scaling(len(center))._replace(center=center)  # its cells do not depend on units
    with np.errstate(all="ignore"):
        laid = rshash.window_grids(
            rows,
            scaling,
            seed=int(detector.random_state),
            n_estimators=detector.n_estimators,
            max_samples=detector.max_samples,
        )
    if laid is None or laid[0].shape[1] > MOST_COUNT:
        return None
    return CountedGrids(rows, scaling, *laid)


def _training_scores(detector: Any) -> HostArray:
    if not hasattr(detector, "decision_scores_"):
        raise TypeError(
            f"A fitted {type(detector).__name__} has no decision_scores_, so it does not "
            "follow PyOD's contract, under which a higher score is more anomalous."
        )
    return np.asarray(to_host(detector.decision_scores_), np.float64)


def _knots(training: HostArray) -> HostArray:
    """Return the sorted training scores, and after them their range, as the kernels take them."""
    if not np.isfinite(training).all():
        raise ValueError("the detector gave its training rows scores that are not finite")
    ordered = np.sort(training)
    knots = np.append(ordered + np.abs(ordered) * _ROUNDING, ordered[-1] - ordered[0] or 1.0)
    return readable(knots, np.float64)
