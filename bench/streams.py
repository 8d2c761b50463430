"""Stream models against rcf3, River and aberrant: ``python -m bench.streams [DATA]``.

DATA is a folder with .npz files of rows X and labels y in ``tabular``, ``univariate`` and
``multivariate``, and CSV files with the columns value and is_anomaly in ``series``. Settings were
chosen on the first, third, ... file of each by name, so only the other half is reported.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import aberrant.model
import numpy as np
import polars as pl
import psutil
import rcf3
from river import anomaly, preprocessing
from sklearn.metrics import average_precision_score, roc_auc_score

import xpod
from bench.timing import Report, best_times
from xpod.stream import QuantileThreshold, SlidingWindow

COLUMNS = 16
MOST_ROWS = 10_000  # of a table
MOST_STEPS = 24_000  # of a series
SHIFTS = {
    "mean + 6": lambda X: X + 6,
    "mean + 1.5": lambda X: X + 1.5,
    "spread * 3": lambda X: X * 3,
    "spread / 3": lambda X: X / 3,
}
Run = Callable[[Any], list[float]]  # from events to their scores


class OnlineIForest:
    """rcf3's forest on dicts. Its quickest call scores an event and learns it at once."""

    def __init__(self, n_features: int) -> None:
        self.step = rcf3.OnlineIForest(n_features, seed=0).update_and_score

    def score_one(self, x: dict[str, float]) -> float:
        return self.step(list(x.values()))

    def learn_one(self, x: dict[str, float]) -> None:
        """Do nothing: `score_one` has learnt the event."""


def ours(seed: int | None = 0, **options: Any) -> SlidingWindow:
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


def in_two_calls(model: Any) -> Run:
    return lambda events: follow(model, events)


def in_one_call(model: SlidingWindow) -> Run:
    step = model.score_then_learn
    return lambda events: [step(x) for x in events]


def forest_in_one_call(width: int) -> Run:
    step = OnlineIForest(width).step
    return lambda events: [step(list(x.values())) for x in events]


def latencies(run: Run, events: list[dict[str, float]]) -> np.ndarray:
    stamps = []
    run(stamps.append(time.perf_counter()) or event for event in events)
    return np.diff(stamps) * 1e6


def speed() -> int:
    header = ["model", "events/s", "99% (µs)", "worst (µs)", "speed-up", "target"]
    report = Report("Score plus learn, from a new model, refreshes included", header)

    def compare(events: list[Any], least: float | None, runs: dict[str, Callable[[], Run]]) -> None:
        calls = [lambda make=make: make()(events) for make in runs.values()]
        times = best_times(*calls, seconds=4, rounds=5)
        for (name, make), seconds in zip(runs.items(), times, strict=True):
            delays, ratio = latencies(make(), events), times[-1] / seconds
            report.row(
                name,
                f"{len(events) / seconds:,.0f}",
                f"{np.quantile(delays, 0.99):,.1f}",
                f"{delays.max():,.0f}",
                f"{ratio:.2f}",
                report.target(ratio, least=least if name == next(iter(runs)) else None),
            )

    X = np.random.default_rng(0).random((200_000, 50))  # the range that River's trees assume
    runs = {
        "QuantileThreshold": lambda: in_two_calls(QuantileThreshold()),
        "aberrant's QuantileThreshold": lambda: in_two_calls(aberrant.model.QuantileThreshold()),
    }
    compare([{"score": score} for score in X[:20_000, 0].tolist()], 20, runs)
    for width, count in ((COLUMNS, len(X)), (2, 50_000), (50, 50_000)):
        # Without a seed, so that no run finds the random draws of an earlier one.
        runs = {
            f"SlidingWindow(RSHashDetector()), d = {width}": lambda: in_one_call(ours(None)),
            "the same, in two calls": lambda: in_two_calls(ours(None)),
            "in one call, window_size=1000": lambda: in_one_call(ours(None, window_size=1000)),
            "rcf3's OnlineIForest": partial(forest_in_one_call, width),
        }
        compare(list(events_of(X[:count, :width])), 2 if width == COLUMNS else None, runs)
    runs = {
        f"SlidingWindow in two calls, d = {COLUMNS}": lambda: in_two_calls(ours(None)),
        "River's HalfSpaceTrees": lambda: in_two_calls(anomaly.HalfSpaceTrees(seed=0)),
    }
    compare(list(events_of(X[:50_000, :COLUMNS])), 2, runs)
    return report.missed


def held_out(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the name, the rows and the labels of every second file."""
    paths = sorted([*folder.glob("*.npz"), *folder.glob("*.csv")])[1::2]
    if not paths:
        sys.exit(f"There are too few .npz or .csv files in {folder}.")
    for path in paths:
        if path.suffix == ".csv":
            X, y = pl.read_csv(path, infer_schema_length=None)["value", "is_anomaly"]
        else:
            with np.load(path) as arrays:
                X, y = arrays["X"], arrays["y"]
        yield path.stem, np.array(X, float).reshape(len(y), -1), np.ravel(y) > 0


def accuracy(folder: Path) -> int:
    header = ["table", "events", "xpod", "OnlineIForest", "HalfSpaceTrees", "target"]
    report = Report("ROC-AUC / average precision on shuffled tables", header)
    results = []
    for name, X, y in held_out(folder / "tabular"):
        order = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
        trees = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
        scores = [
            follow(m, events_of(X[order])) for m in (ours(), OnlineIForest(X.shape[1]), trees)
        ]
        metrics = roc_auc_score, average_precision_score
        results.append([[metric(y[order], each) for metric in metrics] for each in scores])
        report.row(name, len(order), *(f"{auc:.3f} / {ap:.3f}" for auc, ap in results[-1]), "")
    means = np.mean(results, axis=0)
    target = report.target(means[0, 0], least=round(means[1:, 0].max() + 0.001, 3))
    report.row("mean", "", *(f"{auc:.3f} / {ap:.3f}" for auc, ap in means), target)
    return report.missed


def with_jumps(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Plant spikes and shifts of 4 times a channel's 99% step. Also return their times."""
    rng, planted, times = np.random.default_rng(0), X.copy(), np.arange(700, len(X), 410)
    for number, at in enumerate(times):
        steps = np.quantile(np.abs(np.diff(X[max(0, at - 1000) : at], axis=0)), 0.99, axis=0)
        channel = rng.choice(np.flatnonzero(steps)) if steps.any() else 0
        size = 4 * (steps[channel] or 1) * rng.choice([-1, 1])
        planted[at : at + (1 if number % 2 else 30), channel] += size
    return planted, times


def watched(make: Callable[[int], Any], X: np.ndarray) -> np.ndarray:
    """Return the alarms under the threshold of ``xpod watch``."""
    alarm = make(X.shape[1]) | QuantileThreshold(0.99, 500)
    return np.array([alarm.score_then_learn(event).is_alarm for event in events_of(X)])


def series(folder: Path) -> int:
    header = [
        "series",
        "model",
        "alarms",
        "most",
        "most outside spans",
        "spans found",
        "jumps found",
        "target",
    ]
    report = Report("Alarms on series in %, set to 1%", header)
    models = {"xpod": lambda _: ours(window_size=1000), "OnlineIForest": OnlineIForest}
    for kind, (model, make) in product(("series", "univariate", "multivariate"), models.items()):
        rates, spans, jumps = [], [], []
        for _, X, y in held_out(folder / kind):
            alarms = watched(make, X[:MOST_STEPS])
            rates.append((alarms.mean(), alarms[~y[:MOST_STEPS]].mean()))
            edges = np.flatnonzero(np.diff(y[:MOST_STEPS], prepend=False, append=False))
            spans += [alarms[start:stop].any() for start, stop in edges.reshape(-1, 2)]
            planted, times = with_jumps(X[:MOST_STEPS])
            jumps += watched(make, planted)[times].tolist()
        shares = np.mean(rates, axis=0)[0], *np.max(rates, axis=0), np.mean(spans), np.mean(jumps)
        target = report.target(100 * shares[2], most=2 if model == "xpod" else None)
        report.row(kind, model, *(f"{100 * share:.1f}" for share in shares), target)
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
    parser.add_argument("--only", choices=["speed", "drift", "accuracy", "series"])
    arguments = parser.parse_args()
    if arguments.memory:
        return memory()
    parts: dict[str, Callable[[], int]] = {"speed": speed, "drift": drift}
    if arguments.data:
        parts |= {part.__name__: partial(part, arguments.data) for part in (accuracy, series)}
    if arguments.only and arguments.only not in parts:
        parser.error(f"--only {arguments.only} needs DATA")
    return int(sum(part() for name, part in parts.items() if arguments.only in (name, None)) > 0)


if __name__ == "__main__":
    sys.exit(main())
