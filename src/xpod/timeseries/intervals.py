"""Spans as a caller gets them: ranked, and with their times, channels and reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.causes import REASONS, Causes
from xpod.backends import to_host
from xpod.engine.checks import check_count, check_flag
from xpod.timeseries.groups import Groups, step_order
from xpod.timeseries.spans import channels_of, reasons_of, runs, tight_spans
from xpod.timeseries.timeline import Timeline


class _Triple(NamedTuple):
    start: Any
    end: Any
    score: float


class Interval(_Triple):
    """A span of odd steps. It unpacks and compares as ``(start, end, score)``.

    Attributes
    ----------
    start, end : datetime, date, timedelta or number
        The times of its first and its last step, or their rows if the series has no times.
    score : float
        The highest score in it.
    peak : as `start`
        The step that has this score.
    is_clear : bool
        Whether it is a clear case, and not only among the least usual.
    reason : {"spike", "level", "frozen", "gap", "rhythm"} or None
        What is odd. Only `TimeSeriesDetector` tells this and the channel.
    channel : name, position or None
        Where the reason shows most.
    series : value, tuple or None
        Its value of ``by``.
    """

    peak: Any = None
    is_clear: bool = False
    reason: str | None = None
    channel: Any = None
    series: Any = None

    def __repr__(self) -> str:
        fields = {**self._asdict(), **vars(self)}
        return f"Interval({', '.join(f'{k}={v!r}' for k, v in fields.items() if v is not None)})"


class Findings(NamedTuple):
    """What a detector has found out about each row of a series, beside its score."""

    timeline: Timeline | None
    groups: Groups | None
    causes: Array | None  # packed


@dataclass(frozen=True, eq=False, repr=False)
class SeriesResult:
    """What a detector finds in a series.

    Attributes
    ----------
    scores, labels : arrays of shape (n_steps,)
        In the order of the input's rows, and in its library. The label 1 marks a flagged step.
    decision_threshold : float
        The score above which a step is flagged.
    clear_threshold : float
        The score from which a span is a clear case. A clean series has about none.
    """

    scores: Array
    labels: Array
    decision_threshold: float
    clear_threshold: float
    _findings: Findings
    _channels: Sequence[Any]

    @cached_property
    def n_clear(self) -> int:
        """The number of clear cases. They are the highest of the spans."""
        return sum(span.is_clear for span in self.intervals(as_rows=True))

    def intervals(self, *, max_gap: int = 0, as_rows: bool = False) -> list[Interval]:
        """Return the spans, as `SeriesDetector.intervals` does."""
        max_gap, as_rows = check_count("max_gap", max_gap, 0), check_flag("as_rows", as_rows)
        own = self.scores, self.labels, self._findings, self._channels, self.clear_threshold
        return _ranked(*own, max_gap, as_rows)

    def __repr__(self) -> str:
        n_spans, n_steps = len(self.intervals(as_rows=True)), self.scores.shape[0]
        return f"<SeriesResult: {n_spans:,} span(s) in {n_steps:,} steps, {self.n_clear:,} clear>"


def _ranked(
    scores: Array,
    labels: Array,
    findings: Findings,
    channels: Sequence[Any],
    clear: float,
    max_gap: int,
    as_rows: bool,
) -> list[Interval]:
    timeline, groups, codes = findings
    order = step_order(timeline, groups)
    rows = np.arange(scores.shape[0]) if order is None else order
    scores, is_flagged = to_host(scores)[rows], to_host(labels)[rows] > 0
    series = np.zeros(len(rows), np.int32) if groups is None else groups.numbers[rows]
    causes = None if codes is None else Causes.unpacked(to_host(codes)[rows])
    if causes is None:
        spans = runs(is_flagged, series)
    else:
        spans = tight_spans(scores, is_flagged, causes, series, clear)
    spans = spans.within(max_gap, series)
    peaks = spans.peaks(scores)

    def times(steps: HostArray) -> list[Any]:
        return rows[steps].tolist() if timeline is None or as_rows else timeline.at(rows[steps])

    details = {"peak": times(peaks), "is_clear": (scores[peaks] >= clear).tolist()}
    if causes is not None:
        reasons = reasons_of(spans, peaks, causes)
        details["reason"] = [REASONS[reason] for reason in reasons]
        details["channel"] = [channels[j] for j in channels_of(spans, reasons, scores, causes)]
    if groups is not None:
        details["series"] = [groups.names[number] for number in series[peaks]]
    intervals = list(map(Interval, times(spans.firsts), times(spans.lasts), scores[peaks].tolist()))
    for interval, *values in zip(intervals, *details.values(), strict=True):
        vars(interval).update(zip(details, values, strict=True))
    return sorted(intervals, key=lambda interval: -interval.score)
