"""Accuracy on tables, beside PyOD: ``python -m bench.table_accuracy FOLDER [--plot FILE]``.

FOLDER holds ``raw/*.parquet``, and ``tabular`` and ``macrodata`` with ``*.npz`` of X and y.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from sklearn.metrics import average_precision_score, roc_auc_score

import xpod
from bench.accuracy import load
from bench.planted import one_hot, spoil
from bench.timing import Report
from xpod.registry import DETECTORS

DEFAULT = "AnomalyDetector"
COMPARED = {
    DEFAULT: partial(xpod.AnomalyDetector, random_state=0),
    "PyOD's IForest": partial(IForest, random_state=0),
    "PyOD's KNN": KNN,
}
EVERY = COMPARED | {name: partial(cls, random_state=0) for name, cls in DETECTORS.items()}
MOST_ROWS = 10_000
CELL_TARGETS = None, 72, 90
# Mixed ROC-AUC and average precision, and then the same for clean training rows.
ROW_TARGETS = {"macrodata": (67.4, 23.2, 75, 46.5), "tabular": (77.5, None, 85, None)}


def on_wrong_cells(name, path, seed):
    """Return the share of wrong cells in the top 5%, average precision, and the share named."""
    table, wrong = spoil(pd.read_parquet(path), np.random.default_rng(seed))
    detector = EVERY[name]().fit(table if name == DEFAULT else one_hot(table))
    scores, is_wrong = detector.decision_scores_, np.isin(range(len(table)), list(wrong))
    found = [row for row in np.argsort(-scores)[: len(table) // 20] if is_wrong[row]]
    named = np.nan
    if name == DEFAULT:
        findings = detector.explain_rows(table.iloc[found])
        blamed = np.array([each["top_features"][0]["source_column"] for each in findings])
        named = np.mean(blamed == [wrong[row] for row in found])
    return len(found) / len(wrong), average_precision_score(is_wrong, scores), named


def on_labelled_rows(name, path):
    """Fit all the rows and rank them; then fit half of the normal rows and rank the rest."""
    X, y = load(path, MOST_ROWS)
    with np.load(path) as arrays:
        is_clean = arrays.get("is_train")
    if is_clean is None:
        is_clean = (y == 0) & (np.random.default_rng(0).random(len(y)) < 0.5)

    def scaled_by(rows):
        deviations = np.where(rows.std(axis=0), rows.std(axis=0), 1)
        return X if name == DEFAULT else (X - rows.mean(axis=0)) / deviations

    Z, make = scaled_by(X[is_clean]), EVERY[name]
    runs = (
        (y, make().fit(scaled_by(X)).decision_scores_),
        (y[~is_clean], make().fit(Z[is_clean]).decision_function(Z[~is_clean])),
    )
    return [metric(*run) for run in runs for metric in (roc_auc_score, average_precision_score)]


def tabulate(title, header, names, measure, cases, targets):
    """Print each method's mean figures over the cases. Return them, and the targets missed."""
    report, means = Report(title, ["Method", *header]), {}
    for name in names:
        means[name] = 100 * np.mean([measure(name, *case) for case in cases], axis=0)
        cells = (
            f"{value:.1f} {report.target(value, least=least if name == DEFAULT else None)}"
            for value, least in zip(means[name], targets, strict=True)
        )
        report.row(name, *(cell.replace("nan", "").strip() for cell in cells))
    return means, report.missed


def plot(cells, rows, path):
    figure = Figure(figsize=(10, 4), layout="constrained")
    bars, points = figure.subplots(1, 2, width_ratios=(2, 3))
    colours = dict.fromkeys(EVERY, "#6c8ebf") | dict.fromkeys(COMPARED, "#888888")
    colours[DEFAULT] = "#c0392b"
    names = list(cells)[::-1]
    drawn = bars.barh(names, [cells[n][0] for n in names], 0.6, color=[colours[n] for n in names])
    bars.bar_label(drawn, fmt="%.0f", padding=3)
    bars.set(title="Wrong cells in 8 real tables", xlabel="Found in the top 5%, %", xlim=(0, 100))
    for name, (mixed, _, clean, _) in reversed(rows.items()):  # the peers on top
        points.scatter(mixed, clean, color=colours[name])
        if name in (*COMPARED, "rshash", "lof", "context", "hbos", "mcd"):
            points.annotate(name, (mixed, clean), (5, 3), textcoords="offset points")
    points.set(title="Labelled rows in 240 tables", ylabel="ROC-AUC, clean training rows")
    points.set(xlabel="ROC-AUC, anomalies in the training rows")
    points.margins(x=0.3, y=0.1)
    for axes in bars, points:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="of the wrong cells")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = sorted(options.folder.glob("raw/*.parquet"))
    cases = [(path, seed) for path in tables for seed in range(options.seeds)]
    header = "In the top 5%", "Average precision", "Column named"
    cells, missed = tabulate("Wrong cells", header, COMPARED, on_wrong_cells, cases, CELL_TARGETS)
    header, rows = ("Mixed: ROC-AUC", "AP", "Clean: ROC-AUC", "AP"), {}
    for suite, targets in ROW_TARGETS.items():
        cases = [(path,) for path in sorted(options.folder.glob(f"{suite}/*.npz"))]
        rows[suite], more = tabulate(suite, header, EVERY, on_labelled_rows, cases, targets)
        missed += more
    if options.plot:
        plot(cells, rows["macrodata"], options.plot)
    return int(missed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
