"""AnomalyDetector's speed: beside PyOD's ADEngine, as rows grow, and on a messy frame.

Run as ``python -m bench.auto``.
"""

import argparse
from functools import partial

import numpy as np
import polars as pl
from pyod.utils.ad_engine import ADEngine

import xpod
from bench.timing import Report, best_times

COLUMNS = 16


def fit(X):
    return xpod.AnomalyDetector(xpod.AnomalyConfig(random_state=0)).fit(X)


def orders(n_rows, rng):
    start = np.datetime64("2025-01-01", "ms")
    amounts = rng.lognormal(3, 0.5, n_rows)
    return pl.DataFrame(
        {
            "order_id": np.arange(n_rows),
            "placed": start + rng.integers(90 * 86_400_000, size=n_rows),
            "amount": np.where(rng.random(n_rows) < 0.02, np.nan, amounts),
            "items": rng.poisson(3, n_rows),
            "km": rng.gamma(2, 5, n_rows),
            "city": pl.Series([f"city {i}" for i in range(12)])[rng.integers(12, size=n_rows)],
            "is_gift": rng.random(n_rows) < 0.1,
        }
    )


def beside_adengine(rng):
    report = Report("Fit and score", ["Table", "Seconds", "ADEngine", "Times faster", "Target"])
    X = rng.normal(size=(200_000, COLUMNS))
    ours, theirs = best_times(partial(fit, X), lambda: ADEngine(random_state=0).investigate(X))
    target = report.target(theirs / ours, least=15)
    report.row(
        f"200,000 x {COLUMNS}", f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}", target
    )
    return report.missed


def as_rows_grow(rng, most):
    header = ["Rows", "Seconds", "Time a row, against the line above", "Target"]
    report = Report(f"Fit and score {COLUMNS} columns", header)
    X, before = rng.standard_normal((most, COLUMNS)), None
    for n_rows in (most // 100, most // 10, most):
        (seconds,) = best_times(partial(fit, X[:n_rows]), rounds=1)
        growth = ("", "")
        if before is not None:
            ratio = seconds / n_rows / before
            growth = f"{ratio:.2f}", report.target(ratio, most=1.2)
        report.row(f"{n_rows:,}", f"{seconds:.2f}", *growth)
        before = seconds / n_rows
    return report.missed


def on_frames(rng, n_rows):
    header = ["Library", "Fit", "Score", "Score with reasons", "One row, ms"]
    report = Report(f"Seconds for {n_rows:,} orders of 7 mixed columns", header)
    frame = orders(n_rows, rng)
    for name, X in {
        "Polars": frame,
        "Arrow": frame.to_arrow(),
        "pandas": frame.to_pandas(),
    }.items():
        pipeline = fit(X).to_pipeline()
        *seconds, one_row = best_times(
            partial(fit, X),
            partial(pipeline.decision_function, X),
            partial(pipeline.assess, X),
            partial(pipeline.decision_function, X[:1]),
        )
        report.row(name, *(f"{each:.2f}" for each in seconds), f"{1000 * one_row:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the largest table")
    most, rng = parser.parse_args().rows, np.random.default_rng(0)
    missed = beside_adengine(rng) + as_rows_grow(rng, most)
    on_frames(rng, most // 10)
    return missed


if __name__ == "__main__":
    raise SystemExit(main())
