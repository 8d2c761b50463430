"""Accuracy on labelled tables: python -m bench.accuracy FOLDER, of .npz files with X and y."""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import xpod
from bench.timing import Report
from xpod.registry import DETECTORS

EIF = xpod.ExtendedIsolationForestDetector
CONTENDERS = {
    **DETECTORS,
    "eif, standardize=False": partial(EIF, standardize=False),
    "lesinn, standardize=True": partial(xpod.LeSiNNDetector, standardize=True),
    "pca, mahalanobis": partial(xpod.PCADetector, method="mahalanobis"),
}
# The authors' code on whole, raw sets, as the README of linkedin/isolation-forest reports it.
PUBLISHED = {"breastw": 0.984, "mammography": 0.864, "pima": 0.640, "shuttle": 0.993}
SEEDS = range(5)


def load(path, most=None):
    """Return a table's rows and labels, sampled down to `most` rows."""
    with np.load(path) as arrays:
        X, y = arrays["X"], arrays["y"]
    if most is None or len(X) <= most:
        return X, y
    kept = np.random.default_rng(0).choice(len(X), most, replace=False)
    return X[kept], y[kept]


def measure(make, X, y):
    """Return ROC-AUC and average precision on the training rows, averaged over the seeds."""
    runs = [make(random_state=seed).fit(X).decision_scores_ for seed in SEEDS]
    return np.mean([(roc_auc_score(y, s), average_precision_score(y, s)) for s in runs], axis=0)


def main(folder):
    warnings.filterwarnings("ignore", ".*rows were flagged")
    tables = [load(path, 10_000) for path in sorted(folder.glob("*.npz"))]
    report = Report(
        f"Means over {len(tables)} tables", ["Detector", "ROC-AUC", "Average precision"]
    )
    for name, make in CONTENDERS.items():
        means = np.mean([measure(make, *table) for table in tables], axis=0)
        report.row(name, *(f"{100 * mean:.1f}" for mean in means))
    report = Report("EIF, standardize=False", ["Table", "Published", "Ours", "Gap"])
    for name, published in PUBLISHED.items():
        auc = measure(partial(EIF, standardize=False), *load(folder / f"{name}.npz"))[0]
        report.row(name, published, f"{auc:.3f}", report.target(abs(auc - published), most=0.02))
    return report.missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    sys.exit(bool(main(parser.parse_args().folder)))
