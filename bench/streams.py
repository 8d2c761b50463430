"""Stream models against aberrant and River: ``python -m bench.streams [DATA] [--memory]``.

DATA is a folder whose ``tabular`` subfolder has .npz files with rows X and labels y.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import aberrant.model
import numpy as np
import psutil
from river import anomaly, preprocessing
from sklearn.metrics import roc_auc_score

import xpod
from bench.timing import Report, best_times
from xpod.stream import QuantileThreshold, SlidingWindow

COLUMNS = 16
MOST_ROWS = 10_000  # of a table
SHIFTS = {
    "mean + 6": lambda X: X + 6,
    "mean + 1.5": lambda X: X + 1.5,
    "spread * 3": lambda X: X * 3,
    "spread / 3": lambda X: X / 3,
}


def ours(seed: int = 0, **options: Any) -> SlidingWindow:
    return SlidingWindow(xpod.RSHashDetector(random_state=seed), **options)


def events_of(X: np.ndarray) -> Iterator[dict[str, float]]:
    names = [f"x{column}" for column in range(X.shape[1])]
    return (dict(zip(names, row.tolist(), strict=True)) for row in X)


def follow(model: Any, events: Any) -> list[float]:
    """Score each event, then learn it."""
    scores = []
    for event in events:
        scores.append(model.score_one(event))
        model.learn_one(event)
    return scores


def latencies(model: Any, events: list[dict[str, float]]) -> np.ndarray:
    stamps = [time.perf_counter()]
    for event in events:
        model.score_one(event)
        model.learn_one(event)
        stamps.append(time.perf_counter())
    return np.diff(stamps) * 1e6


def speed() -> int:
    header = ["model", "events/s", "99% (µs)", "worst (µs)", "speed-up", "target"]
    report = Report("Score plus learn, from a new model, refreshes included", header)

    def compare(events: list[Any], least: float, contenders: dict[str, Callable[[], Any]]) -> None:
        calls = [lambda make=make: follow(make(), events) for make in contenders.values()]
        times = best_times(*calls, seconds=8, rounds=4)
        for (name, make), seconds in zip(contenders.items(), times, strict=True):
            delays, ratio = latencies(make(), events), times[-1] / seconds
            report.row(
                name,
                f"{len(events) / seconds:,.0f}",
                f"{np.quantile(delays, 0.99):,.1f}",
                f"{delays.max():,.0f}",
                f"{ratio:.1f}",
                report.target(ratio, least=least if name == next(iter(contenders)) else None),
            )

    X = np.random.default_rng(0).random((50_000, COLUMNS))  # the range that the trees assume
    thresholds = {
        "QuantileThreshold": QuantileThreshold,
        "aberrant's QuantileThreshold": aberrant.model.QuantileThreshold,
    }
    compare([{"score": score} for score in X[:20_000, 0].tolist()], 20, thresholds)
    detectors = {
        f"SlidingWindow(RSHashDetector()), d = {COLUMNS}": ours,
        "the same, window_size=1000": lambda: ours(window_size=1000),
        "River's HalfSpaceTrees": lambda: anomaly.HalfSpaceTrees(seed=0),
    }
    compare(list(events_of(X)), 2, detectors)
    return report.missed


def accuracy(folder: Path) -> int:
    header = ["table", "events", "xpod", "HalfSpaceTrees", "xpod, late", "HalfSpaceTrees, late"]
    report = Report("ROC-AUC on shuffled tables; late is from event 251 on", [*header, "target"])
    results = []
    for path in sorted((folder / "tabular").glob("*.npz")):
        with np.load(path) as arrays:
            order = np.random.default_rng(0).permutation(len(arrays["y"]))[:MOST_ROWS]
            X, y = arrays["X"][order], arrays["y"].ravel()[order]
        peer = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
        scores = [follow(model, events_of(X)) for model in (ours(), peer)]
        aucs = [
            roc_auc_score(y[start:], each[start:]) if len(set(y[start:])) == 2 else np.nan
            for start in (0, 250)  # the trees give their first 250 events no score
            for each in scores
        ]
        results.append(aucs)
        report.row(path.stem, len(y), *(f"{auc:.3f}" for auc in aucs), "")
    if not results:
        sys.exit(f"There are no .npz files in {folder / 'tabular'}.")
    means = np.nanmean(results, axis=0)
    target = report.target(means[0], least=round(means[1] + 0.001, 3))
    report.row("mean", "", *(f"{auc:.3f}" for auc in means), target)
    return report.missed


def drift() -> int:
    spans = ["before", *(f"window {number}" for number in (1, 2, 3))]
    report = Report("Alarms in % around a shift, set to 5%", ["shift", *spans, "off by", "target"])
    for name, shift in SHIFTS.items():
        rates = []
        for phase in range(8):  # of the shift, between two refreshes
            alarm = ours(phase) | QuantileThreshold()
            window = alarm.model.window_size
            start = 2 * window + phase * window // 16
            X = np.random.default_rng(phase).normal(size=(start + 3 * window, COLUMNS))
            X[start:] = shift(X[start:])
            flags = [alarm.score_then_learn(event).is_alarm for event in events_of(X)]
            rates.append(100 * np.reshape(flags[start - window :], (4, -1)).mean(axis=1))
        worst = np.abs(np.array(rates)[:, 3] - 5).max()
        means = (f"{rate:.1f}" for rate in np.mean(rates, axis=0))
        report.row(name, *means, f"{worst:.1f}", report.target(worst, most=1))
    return report.missed


def memory() -> int:
    report = Report("Resident memory", ["million events", "MiB", "growth", "target"])
    alarm, rng, sizes = ours() | QuantileThreshold(), np.random.default_rng(0), []
    for millions in range(1, 11):
        for _ in range(100):
            for event in events_of(rng.normal(millions, size=(10_000, COLUMNS))):
                alarm.score_then_learn(event)
        sizes.append(psutil.Process().memory_info().rss / 2**20)
        growth = sizes[-1] - sizes[0]
        report.row(millions, f"{sizes[-1]:.1f}", f"{growth:.1f}", report.target(growth, most=8))
    return report.missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="also compare accuracy on this data")
    parser.add_argument("--memory", action="store_true", help="only follow 10 million events")
    arguments = parser.parse_args()
    if arguments.memory:
        return memory()
    return speed() + drift() + (accuracy(arguments.data) if arguments.data else 0)


if __name__ == "__main__":
    sys.exit(main())
