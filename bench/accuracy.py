"""Accuracy beside other implementations of a detector: python -m bench.accuracy FOLDER [NAME ...].

The folder holds .npz files with X and y. With names, only those are compared with PyOD.
"""

import argparse
import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import xpod
from bench import peers
from bench.timing import Report
from xpod.registry import DETECTORS

EIF = xpod.ExtendedIsolationForestDetector
# The authors' code on whole, raw sets, as the README of linkedin/isolation-forest reports it.
PUBLISHED = {"breastw": 0.984, "mammography": 0.864, "pima": 0.640, "shuttle": 0.993}
SEEDS = range(5)
LIKE_PYOD = "gmm", "mcd", "hbos", "copod", "loda", "inne", "cblof"
MOST_COLUMNS_FOR_MCD = 200  # PyOD's takes an hour on 1,555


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


def pyods_roc_auc(name, X, y):
    """Return the mean over the seeds at which PyOD finds a fit, or NaN."""
    found = []
    for seed in SEEDS:
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            found.append(roc_auc_score(y, peers.pyod(name, seed).fit(X).decision_scores_))
    return np.mean(found) if found else np.nan


def beside_pyod(tables, names):
    header = ["Detector", "Tables", "PyOD", "Ours", "Gain", "Target", "Lowest", "Highest"]
    report = Report("ROC-AUC beside PyOD, and the gain on single tables", header)
    for name in names:
        pairs = [
            (
                pyods_roc_auc(name, X.astype(float), y),
                measure(DETECTORS[name], X.astype(float), y)[0],
            )
            for X, y in tables
            if name != "mcd" or X.shape[1] <= MOST_COLUMNS_FOR_MCD
        ]
        theirs, ours = np.array([pair for pair in pairs if pair[0] >= 0]).T
        gains = ours - theirs
        means = f"{theirs.mean():.3f}", f"{ours.mean():.3f}", f"{gains.mean():+.3f}"
        ends = f"{gains.min():+.3f}", f"{gains.max():+.3f}"
        report.row(name, len(gains), *means, report.target(gains.mean(), least=-0.01), *ends)
    return report.missed


def main(folder, names):
    warnings.filterwarnings("ignore", ".*rows were flagged")
    tables = [load(path, 10_000) for path in sorted(folder.glob("*.npz"))]
    missed = beside_pyod(tables, names or LIKE_PYOD)
    if names:
        return missed
    report = Report("EIF, standardize=False", ["Table", "Published", "Ours", "Gap"])
    for name, published in PUBLISHED.items():
        auc = measure(partial(EIF, standardize=False), *load(folder / f"{name}.npz"))[0]
        report.row(name, published, f"{auc:.3f}", report.target(abs(auc - published), most=0.02))
    return missed + report.missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    sys.exit(bool(main(**vars(parser.parse_args()))))
