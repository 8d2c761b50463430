"""AnomalyDetector's accuracy beside its peers: ``python -m bench.auto_accuracy FOLDER``.

FOLDER holds ``raw/*.parquet``, and ``tabular`` and ``macrodata`` with ``*.npz`` of X and y.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from sklearn.metrics import average_precision_score, roc_auc_score

import xpod
from bench.accuracy import load
from bench.planted import one_hot, spoil
from bench.timing import Report

OURS = "AnomalyDetector"
METHODS = {
    OURS: lambda: xpod.AnomalyDetector(random_state=0),
    "Isolation Forest (PyOD)": lambda: IForest(random_state=0),
    "kNN (PyOD)": KNN,
}
MOST_ROWS = 10_000
# Mixed ROC-AUC and average precision, and then the same for clean training rows.
TARGETS = {"macrodata": (67.4, 23.2, 75, 46.5), "tabular": (77.5, None, 85, None)}


def on_wrong_cells(folder, seeds):
    report = Report("Wrong cells", ["Method", "In the top 5%", "Average precision", "Column named"])
    tables = [pd.read_parquet(path) for path in sorted(folder.glob("*.parquet"))]
    cases = [spoil(table, np.random.default_rng(seed)) for table in tables for seed in range(seeds)]
    for name, make in METHODS.items():
        figures = []
        for table, wrong in cases:
            detector = make().fit(table if name == OURS else one_hot(table))
            scores, is_wrong = detector.decision_scores_, np.isin(range(len(table)), list(wrong))
            found = [row for row in np.argsort(-scores)[: len(table) // 20] if is_wrong[row]]
            named = np.nan
            if name == OURS:
                blamed = [
                    each["top_features"][0] for each in detector.explain_rows(table.iloc[found])
                ]
                named = np.mean(
                    [
                        each["source_column"] == wrong[row]
                        for row, each in zip(found, blamed, strict=True)
                    ]
                )
            figures.append(
                (len(found) / len(wrong), average_precision_score(is_wrong, scores), named)
            )
        row(report, name, 100 * np.mean(figures, axis=0), (None, 72, 90))
    return report.missed


def on_labelled_rows(folder):
    header = [
        "Method",
        "Mixed: ROC-AUC",
        "Average precision",
        "Clean: ROC-AUC",
        "Average precision",
    ]
    report = Report(f"Labelled rows of {folder.name}", header)
    for name, make in METHODS.items():
        figures = [measure(make, path, name != OURS) for path in sorted(folder.glob("*.npz"))]
        row(report, name, 100 * np.mean(figures, axis=0), TARGETS[folder.name])
    return report.missed


def measure(make, path, standardize):
    """Fit all the rows and rank them; then fit half of the normal rows and rank the rest."""
    X, y = load(path, MOST_ROWS)
    with np.load(path) as arrays:
        is_clean = arrays.get(
            "is_train", (y == 0) & (np.random.default_rng(0).random(len(y)) < 0.5)
        )

    def scaled_by(rows):
        return (
            (X - rows.mean(axis=0)) / np.where(rows.std(axis=0), rows.std(axis=0), 1)
            if standardize
            else X
        )

    Z = scaled_by(X[is_clean])
    runs = (
        (y, make().fit(scaled_by(X)).decision_scores_),
        (y[~is_clean], make().fit(Z[is_clean]).decision_function(Z[~is_clean])),
    )
    return [metric(*run) for run in runs for metric in (roc_auc_score, average_precision_score)]


def row(report, name, figures, targets):
    cells = [
        ""
        if np.isnan(value)
        else f"{value:.1f} {report.target(value, least=least if name == OURS else None)}".strip()
        for value, least in zip(figures, targets, strict=True)
    ]
    report.row(name, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="of the wrong cells")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    missed = on_wrong_cells(arguments.folder / "raw", arguments.seeds)
    return missed + sum(on_labelled_rows(arguments.folder / name) for name in TARGETS)


if __name__ == "__main__":
    raise SystemExit(main())
