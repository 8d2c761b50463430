"""AnomalyDetector's speed: beside scikit-learn's forest, and as rows and columns grow.

Run as ``python -m bench.auto TABLE``, with a Parquet file of real rows, such as taxi trips.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.ensemble import IsolationForest

import xpod
from bench.planted import one_hot
from bench.timing import Report, best_times

COLUMNS = 16


def fit(X):
    return xpod.AnomalyDetector(random_state=0).fit(X)


def related(n_rows, n_columns, rng):
    """Return columns that predict each other, so that the model has work to do."""
    shared = rng.standard_normal((n_rows, 4)) @ rng.standard_normal((4, n_columns))
    return shared + rng.standard_normal((n_rows, n_columns))


def without_repeats(table, rng):
    """Move each row's dates by its own time. A fit does not score the copies of a sampled row."""
    shift = pd.to_timedelta(rng.integers(3600, size=len(table)), "s").to_numpy()
    return table.assign(**{name: table[name] + shift for name in table.select_dtypes("datetime")})


def beside_scikit_learn(tables):
    report = Report("Fit and score", ["Rows", "Seconds", "One-hot and a forest", "Ratio", "Target"])
    for name, table in tables.items():

        def peer(table=table):
            X = one_hot(table)
            return IsolationForest(n_jobs=-1, random_state=0).fit(X).score_samples(X)

        ours, theirs = best_times(partial(fit, table), peer)
        cells = f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"
        report.row(f"{len(table):,} {name}", *cells, report.target(theirs / ours, least=2))
    return report.missed


def as_it_grows(shapes, rng):
    report = Report(
        "Fit and score", ["Shape", "Seconds", "Time a cell, against the line above", "Target"]
    )
    before = None
    for shape in shapes:
        (seconds,) = best_times(partial(fit, related(*shape, rng)), rounds=1)
        per_cell = seconds / np.prod(shape)
        growth = (
            (f"{per_cell / before:.2f}", report.target(per_cell / before, most=1.2))
            if before
            else ("", "")
        )
        report.row("{:,} x {:,}".format(*shape), f"{seconds:.2f}", *growth)
        before = per_cell
    return report.missed


def on_frames(table):
    report = Report(
        f"Seconds for {len(table):,} rows",
        ["Library", "Score", "With reasons", "One row, ms", "Target"],
    )
    pipeline = fit(table).to_pipeline()
    for name, X in {
        "pandas": table,
        "Polars": pl.from_pandas(table),
        "Arrow": pa.table(table),
    }.items():
        calls = (
            (pipeline.decision_function, X),
            (pipeline.assess, X),
            (pipeline.decision_function, X[:1]),
        )
        *seconds, one_row = best_times(*(partial(*call) for call in calls), rounds=1)
        report.row(
            name,
            *(f"{each:.2f}" for each in (*seconds, 1000 * one_row)),
            report.target(1000 * one_row, most=2),
        )
    return report.missed


def model_size(rng):
    report = Report("A model of 20 columns", ["MB", "Target"])
    with tempfile.TemporaryDirectory() as folder:
        xpod.save(fit(related(100_000, 20, rng)).to_pipeline(), path := Path(folder, "model"))
        size = path.stat().st_size / 1e6
    report.row(f"{size:.1f}", report.target(size, most=10))
    return report.missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    rows = arguments.rows
    table = pd.read_parquet(arguments.table).sample(
        rows, replace=True, random_state=0, ignore_index=True
    )
    tables = {"drawn again": table, "without repeats": without_repeats(table, rng)}
    missed = beside_scikit_learn(tables) + on_frames(table) + model_size(rng)
    missed += as_it_grows([(n_rows, COLUMNS) for n_rows in (rows // 5, rows, 5 * rows)], rng)
    return missed + as_it_grows([(rows // 100, width) for width in (10, 100, 1000)], rng)


if __name__ == "__main__":
    raise SystemExit(main())
