"""Accuracy of the series detectors: ``python -m bench.series_accuracy FOLDER [TABLE ...]``.

FOLDER holds the folders ``univariate`` and ``multivariate`` of ``X, y`` .npz files, and ``series``
of ``timestamp,value,is_anomaly`` files. The tables are default, others and kinds, and stumpy and
aeon, which need those libraries.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

import xpod
from bench.series import shared_with_aeon
from bench.series_data import KINDS, generated, labelled_series
from bench.timing import Report
from bench.vus import vus_pr, widest_buffer
from xpod import timeseries as ts

SEEDS = range(5)
TARGETS = {"univariate": 0.74, "multivariate": 0.5, "series": 0.58}  # of the default's VUS-PR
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


def aeon(folder):
    series = [(values[:, 0], labels) for values, labels in labelled_series(folder / "series")]
    header = ["Detector", "xpod", "aeon", "Series with equal scores", "Target"]
    report = Report("Mean average precision beside aeon", header)
    for name, (ours, peer) in shared_with_aeon().items():
        scores = fitted_scores(ours, series), [peer.fit_predict(values) for values, _ in series]
        own, theirs = (mean_precision(each, series) for each in scores)
        target = report.target(own, least=round(theirs - 0.01, 3))
        report.row(name, f"{own:.3f}", f"{theirs:.3f}", sum(map(np.allclose, *scores)), target)
    return report.missed


def volumes_of(scores, series):
    pairs = zip(scores, series, strict=True)
    return np.array([vus_pr(y, own, widest_buffer(X[:, 0])) for own, (X, y) in pairs])


def volumes(detector, series):
    """Return the VUS-PR on each series, which is fitted and scored whole, without labels."""
    return volumes_of(fitted_scores(detector, series), series)


def stumpy(folder):
    """Score each step by the matrix profile of the window around it, one period long."""
    from stumpy import stump

    def profile(values):
        window = widest_buffer(values)
        distances = np.nan_to_num(stump(values.astype(float), window).P_, posinf=0)
        return np.pad(distances, (window // 2, (window - 1) // 2), "edge")

    report = Report("STUMPY's stump", ["Folder", "VUS-PR"])
    for name in "univariate", "series":
        series = labelled_series(folder / name)
        own = volumes_of([profile(values[:, 0]) for values, _ in series], series)
        report.row(name, f"{own.mean():.3f}")
    return 0


def default(folder):
    """The settings were chosen on the first, third, fifth... file, so the others test them."""
    header = ["Folder", "Files", "VUS-PR", "Files used to tune", "The others", "Target"]
    report = Report("TimeSeriesDetector", header)
    for name, least in TARGETS.items():
        own = volumes(ts.TimeSeriesDetector(), labelled_series(folder / name))
        means = (f"{some.mean():.3f}" for some in (own, own[::2], own[1::2]))
        report.row(name, len(own), *means, report.target(own.mean(), least=least))
    return report.missed


def others(folder):
    report = Report("VUS-PR on series", ["Detector", "VUS-PR"])
    series = labelled_series(folder / "series")
    smoothed = {
        "LSTM, smoothing=100": ts.LSTMDetector(smoothing=100, random_state=0),
        "forest, smoothing=100": ts.RandomBlackForestDetector(smoothing=100, random_state=0),
        "ARIMA, smoothing=100": ts.ARIMADetector(smoothing=100),
    }
    for name, detector in (DETECTORS | smoothed).items():
        report.row(name, f"{volumes(detector, series).mean():.3f}")
    return 0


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
    tables = {table.__name__: table for table in (default, others, kinds, stumpy, aeon)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=["default"], metavar="TABLE")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"the tables are {', '.join(tables)}, not {', '.join(unknown)}")
    sys.exit(sum(tables[name](arguments.folder) for name in arguments.tables) > 0)
