"""Accuracy of the series detectors: ``python -m bench.series_accuracy FOLDER [TABLE ...]``.

FOLDER holds ``timestamp,value,is_anomaly`` files. The tables are aeon (which needs aeon), real
and kinds.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

import xpod
from bench.series import shared_with_aeon
from bench.series_data import KINDS, generated, real_series
from bench.timing import Report
from xpod import timeseries as ts

SEEDS = range(5)
DEFAULT_TARGET = 0.55
DETECTORS = {
    "`TimeSeriesDetector`": ts.TimeSeriesDetector(),
    "`Windowed`, PCA": ts.Windowed(),
    "`Windowed`, Mahalanobis": ts.Windowed(xpod.PCADetector(method="mahalanobis")),
    "`Windowed`, Isolation Forest": ts.Windowed(xpod.IsolationForestDetector(random_state=0)),
    "`Windowed`, standardised LOF": ts.Windowed(xpod.LOFDetector(standardize=True)),
    "`DWTMLEADDetector`": ts.DWTMLEADDetector(),
    "`AutoencoderDetector`": ts.AutoencoderDetector(random_state=0),
    "`LSTMDetector`": ts.LSTMDetector(random_state=0),
    "`RandomBlackForestDetector`": ts.RandomBlackForestDetector(random_state=0),
    "`ARIMADetector`": ts.ARIMADetector(),
}


def mean_precision(scores, series):
    pairs = zip(scores, series, strict=True)
    return np.mean([average_precision_score(labels, own) for own, (_, labels) in pairs])


def fitted_scores(detector, series):
    return [detector.fit(values).decision_scores_ for values, _ in series]


def aeon(series):
    header = ["Detector", "xpod", "aeon", "Series with equal scores", "Target"]
    report = Report("Mean average precision beside aeon", header)
    for name, (ours, peer) in shared_with_aeon().items():
        scores = fitted_scores(ours, series), [peer.fit_predict(values) for values, _ in series]
        own, theirs = (mean_precision(each, series) for each in scores)
        target = report.target(own, least=round(theirs - 0.01, 3))
        report.row(name, f"{own:.3f}", f"{theirs:.3f}", sum(map(np.allclose, *scores)), target)
    return report.missed


def real(series):
    report = Report("Mean average precision", ["Detector", "Precision", "Target"])
    variants = {
        **{f"default, random_state={s}": ts.TimeSeriesDetector(random_state=s) for s in SEEDS[1:]},
        **{f"default, window={w}": ts.TimeSeriesDetector(w) for w in (50, 100, 200)},
        "LSTM, smoothing=100": ts.LSTMDetector(smoothing=100, random_state=0),
        "forest, smoothing=100": ts.RandomBlackForestDetector(smoothing=100, random_state=0),
        "ARIMA, smoothing=100": ts.ARIMADetector(smoothing=100),
    }
    for name, detector in (DETECTORS | variants).items():
        precision = mean_precision(fitted_scores(detector, series), series)
        least = DEFAULT_TARGET if name == "`TimeSeriesDetector`" else None
        report.row(name, f"{precision:.3f}", report.target(precision, least=least))
    return report.missed


def found(scores, labels, reach=100):
    """Count the anomalies that score above every step more than `reach` from both."""
    is_far = np.convolve(labels, np.ones(2 * reach + 1), "same") == 0
    edges = np.flatnonzero(np.diff(labels, prepend=0)).reshape(-1, 2)
    return sum(scores[start:stop].max() > scores[is_far].max() for start, stop in edges)


def kinds(_):
    title = f"Anomalies found of {2 * len(SEEDS)} (mean average precision)"
    report = Report(title, ["Detector", *KINDS])
    for name, detector in DETECTORS.items():
        cells = []
        for kind in KINDS:
            series = [generated(kind, seed) for seed in SEEDS]
            scores = fitted_scores(detector, series)
            count = sum(map(found, scores, (labels for _, labels in series)))
            cells.append(f"{count} ({mean_precision(scores, series):.2f})")
        report.row(name, *cells)
    return 0


if __name__ == "__main__":
    tables = {table.__name__: table for table in (aeon, real, kinds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=list(tables), metavar="TABLE")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"the tables are {', '.join(tables)}, not {', '.join(unknown)}")
    labelled = [(values, labels) for _, values, labels in real_series(arguments.folder)]
    sys.exit(sum(tables[name](labelled) for name in arguments.tables) > 0)
