"""Speed of the series detectors beside aeon's: ``python -m bench.series FOLDER``.

FOLDER holds ``timestamp,value,is_anomaly`` files. Each contender fits and scores all of them.
"""

import argparse
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import xpod
from bench.series_data import generated, real_series
from bench.timing import THREADS, Report, best_times
from xpod.timeseries import DWTMLEADDetector, TimeSeriesDetector, Windowed

WINDOW = 100
SPEEDUPS = {"DWT-MLEAD": 20, "Isolation Forest": 4, "LOF": 2}


def shared_with_aeon():
    """Return, by name, our detector and aeon's with the same settings and threads."""
    from aeon.anomaly_detection.series import PyODAdapter
    from aeon.anomaly_detection.series.distance_based import LOF
    from aeon.anomaly_detection.series.distribution_based import DWT_MLEAD
    from aeon.anomaly_detection.series.outlier_detection import IsolationForest
    from pyod.models.pca import PCA

    return {
        "DWT-MLEAD": (DWTMLEADDetector(), DWT_MLEAD()),
        "Isolation Forest": (
            Windowed(xpod.IsolationForestDetector(random_state=0), WINDOW),
            IsolationForest(window_size=WINDOW, random_state=0, n_jobs=THREADS),
        ),
        "LOF": (Windowed(xpod.LOFDetector(), WINDOW), LOF(window_size=WINDOW, n_jobs=THREADS)),
        "PCA": (Windowed(xpod.PCADetector(), WINDOW), PyODAdapter(PCA(), window_size=WINDOW)),
    }


def on_each(function, series):
    for values in series:
        function(values)


def against_aeon(folder: Path) -> int:
    series = [values for _, values, _ in real_series(folder)]
    title = f"Fit and score {len(series)} series, {sum(map(len, series)):,} steps"
    report = Report(title, ["Detector", "xpod, s", "aeon, s", "Times as fast", "Target"])
    for name, (ours, peer) in shared_with_aeon().items():
        calls = ours.fit, peer.fit_predict
        for call in calls:
            on_each(call, series[:2])  # the warm-up
        own, theirs = best_times(*(partial(on_each, call, series) for call in calls))
        target = report.target(theirs / own, least=SPEEDUPS.get(name))
        report.row(name, f"{own:.2f}", f"{theirs:.2f}", f"{theirs / own:.1f}", target)
    return report.missed


def growth() -> int:
    header = ["Steps", "Seconds", "Peak MiB", "Time per step, relative", "Target"]
    report = Report("TimeSeriesDetector on one channel", header)
    values, first = generated("spike", 0, 4_000_000)[0][:, 0].copy(), None
    TimeSeriesDetector().fit(values[:10_000])
    for n_steps in (250_000, 1_000_000, 4_000_000):
        fit = partial(TimeSeriesDetector().fit, values[:n_steps])
        (seconds,) = best_times(fit)
        tracemalloc.start()
        fit()
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        first = first or seconds / n_steps
        relative = seconds / n_steps / first
        target = report.target(relative, most=2)  # growth with the square would reach 16
        report.row(f"{n_steps:,}", f"{seconds:.2f}", f"{peak:.0f}", f"{relative:.2f}", target)
    return report.missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    sys.exit(against_aeon(parser.parse_args().folder) + growth() > 0)
