"""``xpod demo``: speed and accuracy of the core detectors."""

import argparse
import time
import zipfile
from pathlib import Path

import numpy as np

from xpod._typing import HostArray
from xpod.backends import BACKEND_NAMES, HOST, choose_backend
from xpod.cli.terminal import plain, table

_CORE = ("rshash", "lesinn", "eif")
_COLUMNS = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("--data", type=Path, help=".npz file with rows X and labels y (1: outlier)")
    parser.add_argument("--rows", type=int, default=1_000_000, help="how many rows to generate")
    parser.add_argument("--sample", type=int, help="take at most this many rows of --data")
    parser.add_argument("--backend", choices=[*BACKEND_NAMES, "auto"], default="auto")


def run(arguments: argparse.Namespace) -> None:
    """Fit and score two tables with each core detector."""
    for option in "rows", "sample":
        if (count := getattr(arguments, option)) is not None and count < 100:
            raise ValueError(f"--{option} must be at least 100, got {count}.")
    choose_backend(arguments.backend, HOST)  # a missing one is an error before any work
    real = _bundled() if arguments.data is None else _read(arguments.data, arguments.sample)
    print("Kernels are compiled on their first use, which is not timed.")
    for name, X, y in (_generated(arguments.rows), real):
        print(f"\n{plain(name)}: {len(X):,} rows, {X.shape[1]} columns, {y.sum():,} outliers")
        lines = [_measure(detector, X, y, arguments.backend) for detector in _CORE]
        print(table(["detector", "fit (s)", "rows/s", "ROC-AUC", "backend"], lines, "<>>><"))


def _measure(name: str, X: HostArray, y: HostArray, backend_name: str) -> list[str]:
    from sklearn.metrics import roc_auc_score

    from xpod.kernels.fusion import FALLEN_BACK
    from xpod.registry import DETECTORS

    detector = DETECTORS[name]().set_params(random_state=0, backend=backend_name)
    detector.fit(X)
    start = time.perf_counter()
    detector.fit(X)
    fitted = time.perf_counter()
    detector.decision_function(X)
    rate = len(X) / (time.perf_counter() - fitted)
    backend = choose_backend(backend_name, HOST)
    auc = roc_auc_score(y, detector.decision_scores_)
    path = backend.name + (", with a fallback" if FALLEN_BACK else ", fused" * backend.is_fused)
    return [name, f"{fitted - start:.3f}", f"{rate:,.0f}", f"{auc:.3f}", path]


def _generated(n_rows: int) -> tuple[str, HostArray, HostArray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, _COLUMNS), np.float32)
    y = np.arange(n_rows) % 100 == 0
    X[y] *= 2
    return "Generated (every 100th row has twice the spread)", X, y


def _bundled() -> tuple[str, HostArray, HostArray]:
    from sklearn.datasets import load_breast_cancer

    X, is_benign = load_breast_cancer(return_X_y=True)
    y = is_benign == 0
    kept = ~y | (np.cumsum(y) % 10 == 0)
    return "Wisconsin breast cancer (every 10th malignant case)", X[kept], y[kept]


def _read(path: Path, most: int | None) -> tuple[str, HostArray, HostArray]:
    try:
        with path.open("rb") as stream, np.load(stream) as arrays:
            X, y = arrays["X"], arrays["y"].ravel()
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"{path} must be an .npz file with the arrays X and y.") from None
    if X.ndim != 2 or len(y) != len(X) or set(np.unique(y).tolist()) != {0, 1}:
        raise ValueError(f"In {path}, X must be 2-D, and y must label each of its rows 0 or 1.")
    if most is None or most >= len(X):
        return path.name, X, y == 1
    order = np.random.default_rng(0).permutation(len(X))
    order = order[np.argsort(y[order], stable=True)]  # so that both labels are taken
    kept = np.sort(order[np.linspace(0, len(X) - 1, most).astype(int)])
    return f"A sample of {path.name}", X[kept], y[kept] == 1
