"""Labelled series for benchmarks and tests: read from a folder, or generated."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

KINDS = ("spike", "level shift", "frequency change", "broken correlation")


def real_series(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the name, values and labels of each ``timestamp,value,is_anomaly`` file."""
    paths = sorted(folder.glob("*.csv"))
    if not paths:
        raise SystemExit(f"There is no CSV file in {folder}.")
    for path in paths:
        with path.open(newline="") as file:
            rows = [(row["value"], row["is_anomaly"]) for row in csv.DictReader(file)]
        values, labels = np.array(rows, float).T
        yield path.stem, values.copy(), labels.astype(int)


def labelled_series(folder: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the values (steps, channels) and labels of such files, or of ``X, y`` .npz files."""
    if paths := sorted(folder.glob("*.npz")):
        return [(own["X"].astype(float), own["y"].astype(int)) for own in map(np.load, paths)]
    return [(values[:, None], labels) for _, values, labels in real_series(folder)]


def generated(kind: str | None, seed: int, n_steps: int = 4000) -> tuple[np.ndarray, np.ndarray]:
    """Return three channels with two anomalies of one kind, and the labels.

    Each channel has the same cycle at its own phase, a slow random signal that all share,
    noise, and its own unit. An anomaly is in one channel. A spike is one step long, and the
    others are two periods.
    """
    from scipy.signal import lfilter

    rng = np.random.default_rng(seed)
    period = int(rng.integers(20, 80))
    shared = lfilter([0.7 * np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=n_steps))
    common = np.tile(shared[:, None], 3)
    speed, added, labels = np.ones((n_steps, 3)), np.zeros((n_steps, 3)), np.zeros(n_steps, int)
    for share in (0.25, 0.65) if kind else ():
        start = int(n_steps * (share + rng.uniform(0, 0.15)))
        steps, channel = (
            slice(start, start + (1 if kind == "spike" else 2 * period)),
            rng.integers(3),
        )
        labels[steps] = 1
        if kind == "frequency change":
            speed[steps, channel] = 2  # whole cycles more, so the phase is right afterwards
        elif kind == "broken correlation":
            common[steps, channel] *= -1
        else:
            added[steps, channel] = rng.choice([-1, 1]) * {"spike": 5, "level shift": 2}[kind]
    cycles = np.sin(2 * np.pi * (np.cumsum(speed, axis=0) / period + rng.random(3)))
    values = cycles + common + added + rng.normal(0, 0.15, (n_steps, 3))
    return values * [1, 30, 0.01] + [0, 500, -2], labels
