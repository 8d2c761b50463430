import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from xpod.algorithms.series.causes import Causes
from xpod.timeseries import SeriesResult
from xpod.timeseries.intervals import Findings


def result_of(scores, causes=None):
    scores = np.array(scores, float)
    return SeriesResult(scores, scores > 2, 2, 5, Findings(None, None, causes), ["a", "b"])


@given(st.lists(st.integers(0, 5), max_size=30), st.integers(0, 3))
def test_without_causes_spans_are_the_merged_runs_in_order_of_score(scores, max_gap):
    runs = []
    for step, score in enumerate(scores):
        if score > 2 and runs and step - runs[-1][1] - 1 <= max_gap:
            runs[-1] = (runs[-1][0], step, max(runs[-1][2], score))
        elif score > 2:
            runs.append((step, step, score))
    assert result_of(scores).intervals(max_gap=max_gap) == sorted(runs, key=lambda run: -run[2])


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 4), st.booleans()), max_size=120))
def test_tight_spans_are_apart_and_keep_the_highest_step(steps):
    scores, reasons, is_here = np.array(steps, np.int32).reshape(-1, 3).T
    result = result_of(scores, Causes(0 * reasons, reasons, is_here > 0).packed())
    spans = result.intervals()
    edges = np.ravel(sorted(span[:2] for span in spans))
    assert (np.diff(edges)[1::2] > 0).all()
    assert all(
        span.score == scores[span.peak] == scores[span.start : span.end + 1].max() for span in spans
    )
    assert [span.score for span in spans[:1]] == sorted(scores[scores > 2])[-1:]
    assert result.n_clear == sum(span.score >= 5 for span in spans)


def test_a_span_is_a_triple_that_keeps_its_details():
    causes = Causes(np.ones(3, np.int32), np.full(3, 2), np.array([False, True, False]))
    (span,) = pickle.loads(pickle.dumps(result_of([3, 9, 3], causes.packed()).intervals()))
    start, end, score = span
    assert (start, end, score, span.peak, span.channel, span.reason) == (1, 1, 9, 1, "b", "spike")
    assert repr(span).endswith("is_clear=True, reason='spike', channel='b')")
