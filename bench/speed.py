"""The core detectors beside their peers: python -m bench.speed [PART]."""

import argparse
import sys
from functools import partial

import numpy as np

import xpod
from bench import peers
from bench.timing import Report, best_times
from xpod.registry import DETECTORS

PEERS = {
    "eif": peers.isotree,
    "iforest": peers.coniferest,
    "rshash": peers.coniferest,
    "lesinn": peers.coniferest,
}
# The least ratio to the peer, at 8, 16 and 64 columns.
TARGETS = {
    ("eif", "float32"): (15, 50, 15),
    ("eif", "float64"): (10, 10, 10),
    ("eif", "portable"): (2, 2, 2),
    ("iforest", "float32"): (4, 10, 4),
    ("rshash", "float32"): (12, 45, 12),
    ("lesinn", "float32"): (8, 12, 3),
}
SMALL_JOBS = [
    ("iforest", "score", 1, 16),
    *((name, "fit", 400, 16) for name in ("iforest", "rshash", "lesinn")),
    *((name, "fit", 5000, 1500) for name in ("iforest", "rshash", "lesinn")),
    ("lesinn", "score", 5000, 1500),
]
MILLION = 1_000_000
SLOW_ROWS = 50_000  # for isotree and the Array API form, whose rates are level long before


def scoring(detector, path, X):
    """Return a call that scores X on a path."""

    def score():
        with xpod.config_context(fused=path != "portable"):
            detector.decision_function(X)

    return score


def rates(name, path, X):
    """Return our rows per second, and the peer's."""
    train = X if len(X) >= 1000 else peers.gaussian(1000, X.shape[1], X.dtype)
    detector, peer = (
        DETECTORS[name](random_state=0).fit(train[:50_000]),
        PEERS[name](train[:50_000]),
    )
    theirs = X[:SLOW_ROWS] if name == "eif" else X
    seconds = best_times(scoring(detector, path, X), partial(peer, theirs), rounds=3)
    return len(X) / seconds[0], len(theirs) / seconds[1]


def headline():
    header = ["Detector", "Path", "Columns", "k rows/s", "Peer", "k rows/s", "Ratio", "Target"]
    report = Report("Scoring a million rows", header)
    for (name, path), targets in TARGETS.items():
        for width, least in zip((8, 16, 64), targets, strict=True):
            n_rows = SLOW_ROWS if path == "portable" else MILLION
            X = peers.gaussian(n_rows, width, np.float64 if path == "float64" else np.float32)
            ours, theirs = rates(name, path, X)
            cells = f"{ours / 1e3:,.0f}", PEERS[name].__name__, f"{theirs / 1e3:,.0f}"
            ratio = ours / theirs
            report.row(name, path, width, *cells, f"{ratio:.1f}", report.target(ratio, least=least))
    return report.missed


def overheads():
    header = ["Detector", "Columns", "Fit less one pass (s)", "Target", "One row (µs)"]
    report = Report("Fitting, and one row", [*header, "isotree (µs)", "Ratio", "Target"])
    for width in 8, 16, 64:
        X = peers.gaussian(MILLION, width)
        peer = peers.isotree(X[:50_000])
        for name in PEERS:
            detector = DETECTORS[name](random_state=0).fit(X)
            score = detector.decision_function
            fit, one_pass = best_times(partial(detector.fit, X), partial(score, X), rounds=3)
            ours, theirs = best_times(partial(score, X[:1]), partial(peer, X[:1]), seconds=0.4)
            extra, ratio = fit - one_pass, theirs / ours
            fitting = f"{extra:.3f}", report.target(extra, most=0.15)
            one_row = f"{ours * 1e6:.0f}", f"{theirs * 1e6:.0f}", f"{ratio:.1f}"
            report.row(name, width, *fitting, *one_row, report.target(ratio, least=1))
    return report.missed


def small_jobs():
    header = ["Detector", "Job", "Rows", "Columns", "µs", "coniferest, µs", "Ratio", "Target"]
    report = Report("Small jobs. A fit includes scoring its rows", header)
    for name, job, n_rows, width in SMALL_JOBS:
        X = peers.gaussian(max(n_rows, 400), width)
        detector, peer = DETECTORS[name](random_state=0).fit(X), peers.coniferest(X)
        calls = partial(detector.decision_function, X[:n_rows]), partial(peer, X[:n_rows])
        if job == "fit":
            calls = partial(detector.fit, X), lambda X=X: peers.coniferest(X)(X)
        ours, theirs = best_times(*calls, seconds=1, rounds=5)
        cells = f"{ours * 1e6:,.1f}", f"{theirs * 1e6:,.1f}", f"{theirs / ours:.2f}"
        report.row(name, job, n_rows, width, *cells, report.target(theirs / ours, least=1))
    return report.missed


def shapes():
    report = Report("Ratio to the peer on other shapes", ["Rows", "Columns", "Type", *PEERS])
    sizes = [(100_000, width) for width in (4, 7, 13, 37, 101, 256)]
    for n_rows, width in [*sizes, *((n, 16) for n in (1, 30, 1000, 10 * MILLION))]:
        for dtype in "float32", "float64":
            X = peers.gaussian(n_rows, width, dtype)
            ratios = [np.divide(*rates(name, dtype, X)) for name in PEERS]
            report.missed += min(ratios) < 1
            report.row(f"{n_rows:,}", width, dtype, *(f"{ratio:.1f}" for ratio in ratios))
    return report.missed


if __name__ == "__main__":
    parts = {part.__name__: part for part in (headline, overheads, small_jobs, shapes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=list(parts))
    chosen = parser.parse_args().part
    sys.exit(any([part() for name, part in parts.items() if chosen in (None, name)]))  # noqa: C419
