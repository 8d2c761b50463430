"""Exported detectors under onnxruntime, beside skl2onnx's forest: python -m bench.onnx."""

import sys
import time
from functools import partial

import numpy as np
import onnxruntime
import skl2onnx
from sklearn.ensemble import IsolationForest

import xpod
from bench.peers import gaussian
from bench.timing import THREADS, Report, best_times
from xpod.registry import DETECTORS

TRAINING_ROWS, SCORED_ROWS, COLUMNS = 10_000, 20_000, 16


def measure(export, X):
    """Return the seconds to export and load, the megabytes, rows a second and one row's time."""
    start, options = time.perf_counter(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    content = export().SerializeToString()
    session = onnxruntime.InferenceSession(content, options)
    ready = time.perf_counter() - start
    many, one = best_times(*(partial(session.run, None, {"X": x}) for x in (X, X[:1])), seconds=0.5)
    return ready, len(content) / 1e6, len(X) / many, one


def main():
    train, X = np.split(gaussian(TRAINING_ROWS + SCORED_ROWS, COLUMNS), [TRAINING_ROWS])
    header = ["Model", "Export and load (s)", "MB", "Rows/s", "One row (ms)", "Ratio", "Target"]
    report = Report(f"ONNX, fitted on {TRAINING_ROWS:,} x {COLUMNS} in float32", header)
    forest, opsets = IsolationForest(random_state=0).fit(train), {"": 21, "ai.onnx.ml": 3}
    peer = measure(partial(skl2onnx.to_onnx, forest, train[:1], target_opset=opsets), X)

    def row(name, figures, least=None):
        ready, size, rate, one = figures
        cells = f"{ready:.1f}", f"{size:.1f}", f"{rate:,.0f}", f"{one * 1e3:.2f}"
        report.row(
            name, *cells, f"{rate / peer[2]:.1f}", report.target(rate / peer[2], least=least)
        )

    row("skl2onnx's IsolationForest", peer)
    for name, make in DETECTORS.items():
        figures = measure(partial(xpod.to_onnx, make(random_state=0).fit(train)), X)
        row(name, figures, least=2 if name == "iforest" else None)
    return report.missed


if __name__ == "__main__":
    sys.exit(bool(main()))
