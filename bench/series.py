"""Speed of the series detectors: ``python -m bench.series [TABLE ...] [--aeon FOLDER]``.

The tables are stumpy, many and growth. With ``--aeon``, xpod and aeon also fit and score each
``timestamp,value,is_anomaly`` file of FOLDER.
"""

import argparse
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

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


def stumpy() -> int:
    from stumpy import stump

    header = ["xpod, s", "STUMPY's stump, s", "Times as fast", "Target"]
    report = Report(f"Fit and score 100,000 steps; STUMPY with a window of {WINDOW}", header)
    values = generated("spike", 0, 100_000)[0][:, 0].copy()
    calls = TimeSeriesDetector().fit, partial(stump, m=WINDOW)
    for call in calls:
        call(values[:2000])
    own, theirs = best_times(*(partial(call, values) for call in calls))
    ratio = theirs / own
    report.row(f"{own:.2f}", f"{theirs:.2f}", f"{ratio:.1f}", report.target(ratio, least=10))
    return report.missed


def hourly_table(n_series: int, n_steps: int) -> pl.DataFrame:
    steps = np.tile(np.arange(n_steps), n_series)
    load = np.sin(steps * np.pi / 12) + np.random.default_rng(0).normal(0, 0.2, len(steps))
    at = np.datetime64("2024", "us") + steps * np.timedelta64(1, "h")
    return pl.DataFrame({"site": np.arange(n_series).repeat(n_steps), "at": at, "load": load})


def many() -> int:
    header = ["Steps", "Times", "1,000 series, s", "One as long as all, s", "Ratio", "Target"]
    report, fit = Report("Many hourly series", header), TimeSeriesDetector(by="site").fit
    fit(hourly_table(2, 200))
    for n_steps, is_shared in (200, True), (1000, True), (200, False), (1000, False):
        table = hourly_table(1000, n_steps)
        if not is_shared:  # series with the same times share more of the work
            table = table.with_columns(pl.col("at") + pl.duration(hours="site"))
        apart, whole = best_times(partial(fit, table), partial(fit, hourly_table(1, len(table))))
        target = report.target(apart / whole, most=2 if is_shared else None)
        figures = f"{apart:.2f}", f"{whole:.2f}", f"{apart / whole:.1f}"
        report.row(f"{n_steps:,}", "the same" if is_shared else "their own", *figures, target)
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
    tables = {table.__name__: table for table in (stumpy, many, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables), metavar="TABLE")
    parser.add_argument("--aeon", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"the tables are {', '.join(tables)}, not {', '.join(unknown)}")
    missed = sum(tables[name]() for name in arguments.tables)
    sys.exit(missed + (against_aeon(arguments.aeon) if arguments.aeon else 0) > 0)
