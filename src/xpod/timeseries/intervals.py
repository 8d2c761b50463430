"""From flagged steps to ranked spans."""

from typing import Any, NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.timeseries.timeline import Timeline


class Interval(NamedTuple):
    """A run of flagged steps.

    Attributes
    ----------
    start, end : datetime, date, timedelta or number
        The times of its first and its last step, or their rows if the series has no times.
    score : float
        The highest score in it.
    """

    start: Any
    end: Any
    score: float


def ranked_intervals(
    scores: HostArray, labels: HostArray, timeline: Timeline | None, max_gap: int, as_rows: bool
) -> list[Interval]:
    """Merge flagged rows that are at most `max_gap` steps apart in time."""
    order = None if timeline is None else timeline.order()
    steps = np.flatnonzero(labels if order is None else labels[order])
    if len(steps) == 0:
        return []
    rows = steps if order is None else order[steps]
    firsts = np.flatnonzero(np.concat([[True], np.diff(steps) - 1 > max_gap]))
    lasts = np.append(firsts[1:], len(steps)) - 1
    peaks = np.maximum.reduceat(scores[rows], firsts)
    ranking = np.argsort(-peaks, kind="stable")
    starts, ends = (
        edges.tolist() if timeline is None or as_rows else timeline.at(edges)
        for edges in (rows[firsts[ranking]], rows[lasts[ranking]])
    )
    return list(map(Interval, starts, ends, peaks[ranking].tolist()))
