"""From flagged steps to spans. Here all arrays are in the order of the steps, on the host."""

from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.series.causes import FROZEN, GAP, LEVEL, RHYTHM, SPIKE, Causes

_JOINED = 8  # odd steps with so few others between them are one event
_BESIDE = 12
_LEAST_RISE = 0.3  # of a lesser event above the steps beside it, as a share of its score
_LONGEST_SPIKE, _LONGEST_AROUND_A_SPIKE = 3, 24


class Spans(NamedTuple):
    """The first and the last step of each span, in the order of the steps."""

    firsts: HostArray
    lasts: HostArray

    def steps(self) -> tuple[HostArray, HostArray]:
        """Return every step in a span, and that span's number."""
        sizes = self.lasts - self.firsts + 1
        numbers = np.repeat(np.arange(len(sizes)), sizes)
        return np.arange(len(numbers)) + (self.firsts - (sizes.cumsum() - sizes))[numbers], numbers

    def peaks(self, scores: HostArray) -> HostArray:
        """Return the first step of each span that has its highest score."""
        steps, numbers = self.steps()
        highest = np.full(len(self.firsts), -np.inf)
        np.maximum.at(highest, numbers, scores[steps])
        is_peak = scores[steps] == highest[numbers]
        return steps[is_peak][np.unique(numbers[is_peak], return_index=True)[1]]  # type: ignore[no-any-return]

    def counts(self, is_marked: HostArray) -> HostArray:
        """Return how many marked steps each span has."""
        before = np.cumulative_sum(is_marked, include_initial=True, dtype=np.intp)
        return before[self.lasts + 1] - before[self.firsts]  # type: ignore[no-any-return]

    def only(self, is_kept: HostArray) -> "Spans":
        return Spans(self.firsts[is_kept], self.lasts[is_kept])

    def joined(self, joins_next: HostArray) -> "Spans":
        """Return the spans with each marked one joined to the next."""
        if len(self.firsts) == 0:
            return self
        return Spans(
            self.firsts[np.append(True, ~joins_next)], self.lasts[np.append(~joins_next, True)]
        )

    def within(self, gap: int, series: HostArray) -> "Spans":
        """Return the spans joined where at most `gap` steps of one series lie between them."""
        ends, starts = self.lasts[:-1], self.firsts[1:]
        return self.joined((starts - ends - 1 <= gap) & (series[ends] == series[starts]))


def runs(is_marked: HostArray, series: HostArray) -> Spans:
    """Return the runs of marked steps. None reaches from one of the `series` into the next."""
    steps = np.flatnonzero(is_marked)
    return Spans(steps, steps).within(0, series)


def tight_spans(
    scores: HostArray, is_flagged: HostArray, causes: Causes, series: HostArray, clear: float
) -> Spans:
    """Return the events in each run of flagged steps, without the steps that only lie near them.

    An event is where steps are odd themselves. A run without one at its top is cut to the upper
    half of its scores. Every clear event is given whole, even if the flagged share is used up.
    """
    is_flagged = is_flagged | (scores >= clear)
    wide, is_kept = runs(is_flagged | causes.is_here, series), is_flagged.copy()
    is_kept[wide.only(wide.counts(scores >= clear) > 0).steps()[0]] = True
    whole = runs(is_kept, series)
    (steps, numbers), tops = whole.steps(), whole.peaks(scores)
    run_of = np.full(len(scores), -1)
    run_of[steps] = numbers

    is_here = causes.is_here & is_kept
    around = Spans(
        np.maximum(tops - _JOINED, whole.firsts), np.minimum(tops + _JOINED, whole.lasts)
    )
    is_vague = around.counts(is_here) == 0
    is_here[tops[~is_vague]] = True
    events = _events(is_here, causes.reason == LEVEL, run_of)
    # A lesser event may owe its score to a greater one nearby.
    peaks = events.peaks(scores)
    beside = np.clip([events.firsts - _BESIDE, events.lasts + _BESIDE], 0, len(scores) - 1)
    is_risen = scores[peaks] - scores[beside].min(axis=0) >= _LEAST_RISE * scores[peaks]
    events = events.only(is_risen | (peaks == tops[run_of[peaks]]))

    halfway = (scores[tops] + scores[is_flagged].min(initial=np.inf)) / 2
    is_core = np.zeros(len(scores), bool)
    is_core[steps] = is_vague[numbers] & (scores[steps] >= halfway[numbers])
    cores = runs(is_core, run_of).within(len(scores), run_of)
    is_core[cores.steps()[0]] = is_core[events.steps()[0]] = True
    spans = runs(is_core, run_of)
    return _trimmed(spans.only(spans.counts(is_flagged) > 0), scores, causes)


def _events(is_here: HostArray, is_shifted: HostArray, run_of: HostArray) -> Spans:
    """Join odd steps that lie close together, or at the two ends of a shifted level."""
    events = runs(is_here, run_of).within(_JOINED, run_of)
    between = Spans(events.lasts[:-1] + 1, events.firsts[1:] - 1)
    is_one_shift = 2 * between.counts(is_shifted) > between.lasts - between.firsts
    return events.joined(is_one_shift & (run_of[events.lasts[:-1]] == run_of[events.firsts[1:]]))


def _trimmed(spans: Spans, scores: HostArray, causes: Causes) -> Spans:
    """Cut each span to its peak and the steps that have its reason. A rhythm has no sharp ends."""
    peaks, (steps, numbers) = spans.peaks(scores), spans.steps()
    wanted, own = reasons_of(spans, peaks, causes)[numbers], causes.reason[steps]
    is_kept = (own == wanted) | (wanted == RHYTHM) | ((wanted == LEVEL) & (own == SPIKE))
    firsts, lasts = peaks.copy(), peaks.copy()
    np.minimum.at(firsts, numbers[is_kept], steps[is_kept])
    np.maximum.at(lasts, numbers[is_kept], steps[is_kept])
    return Spans(firsts, lasts)


def reasons_of(spans: Spans, peaks: HostArray, causes: Causes) -> HostArray:
    """Return each span's reason: that of many of its steps, or a spike that it only surrounds."""
    sizes, at_peak = spans.lasts - spans.firsts + 1, causes.reason[peaks]
    counts = {
        reason: spans.counts(causes.reason == reason) for reason in (LEVEL, SPIKE, FROZEN, GAP)
    }
    is_spike = (at_peak == SPIKE) & (2 * counts[LEVEL] < sizes) & (sizes <= _LONGEST_AROUND_A_SPIKE)
    is_spike &= counts[SPIKE] <= 2 * _LONGEST_SPIKE  # more are a burst
    is_spike |= (counts[SPIKE] > 0) & (sizes <= _LONGEST_SPIKE)
    rules = {
        GAP: 2 * counts[GAP] > sizes,
        FROZEN: 2 * counts[FROZEN] > sizes,
        SPIKE: is_spike,
        LEVEL: 5 * counts[LEVEL] >= 2 * (sizes - counts[SPIKE]),
    }
    return np.select(list(rules.values()), list(rules), RHYTHM)


def channels_of(spans: Spans, reasons: HostArray, scores: HostArray, causes: Causes) -> HostArray:
    """Return each span's channel: that of its highest step with the span's reason, or else peak."""
    steps, numbers = spans.steps()
    order = np.lexsort((-scores[steps], causes.reason[steps] != reasons[numbers], numbers))
    return causes.channel[steps[order[np.searchsorted(numbers, range(len(reasons)))]]]  # type: ignore[no-any-return]
