"""Exact kNN on embeddings beside faiss's flat index: python -m bench.embeddings [STORED ...]."""

import sys
from functools import partial

import faiss
import numpy as np

import xpod
from bench.peers import gaussian
from bench.timing import THREADS, Report, best_times

BATCHES = 1, 8, 32, 256, 2000
K, TARGET = 5, 2


def embeddings(n_rows, width):
    """Return rows in 100 clusters around a common offset, with a falling spectrum."""
    rng = np.random.default_rng(1)
    spectrum = np.arange(1, width + 1, dtype=np.float32) ** -0.5
    centres = rng.standard_normal((100, width), np.float32) + rng.standard_normal(width, np.float32)
    turn = np.linalg.qr(rng.standard_normal((width, width), np.float32))[0]
    return (gaussian(n_rows, width) + centres[rng.integers(100, size=n_rows)]) * spectrum @ turn


def faiss_search(stored, metric):
    def unit(X):
        return X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X

    index = (faiss.IndexFlatIP if metric == "cosine" else faiss.IndexFlatL2)(stored.shape[1])
    index.add(unit(stored))
    return lambda X: index.search(unit(X), K)


def main(sizes):
    faiss.omp_set_num_threads(THREADS)
    header = ["Stored", "Columns", "Rows", "Metric", *(f"Batch of {size:,}" for size in BATCHES)]
    report = Report("Ratio to faiss", [*header, "Target"])
    for size in sizes:
        for width in 384, 768:
            for make, metric in (gaussian, "euclidean"), (embeddings, "cosine"):
                new, stored = np.split(make(size + BATCHES[-1], width), [BATCHES[-1]])
                ours = xpod.KNNDetector(n_neighbors=K, metric=metric).fit(stored).decision_function
                calls, ratios = (ours, faiss_search(stored, metric)), []
                for batch in BATCHES:
                    seconds = best_times(
                        *(partial(call, new[:batch]) for call in calls), seconds=0.4
                    )
                    ratios.append(seconds[1] / seconds[0])
                cells = (
                    *(f"{ratio:.1f}" for ratio in ratios),
                    report.target(min(ratios), least=TARGET),
                )
                report.row(f"{size:,}", width, make.__name__, metric, *cells)
    return report.missed


if __name__ == "__main__":
    sys.exit(bool(main([int(size) for size in sys.argv[1:]] or [20_000, 100_000])))
