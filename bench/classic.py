"""The classic detectors beside scikit-learn and PyOD: python -m bench.classic."""

import sys
from functools import partial

from pyod.models.ecod import ECOD
from pyod.models.pca import PCA
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from bench.peers import gaussian
from bench.timing import THREADS, Report, best_times
from xpod.registry import DETECTORS


def main():
    header = [
        "Detector",
        "Job",
        "Columns",
        "Type",
        "Ours (s)",
        "Peer",
        "Peer (s)",
        "Ratio",
        "Target",
    ]
    report = Report("Classic detectors", header)

    def compare(name, job, X, ours, peer_name, theirs, least):
        seconds = best_times(ours, theirs, seconds=1)
        ratio, times = seconds[1] / seconds[0], [f"{each:.3f}" for each in seconds]
        cells = times[0], peer_name, times[1], f"{ratio:.1f}", report.target(ratio, least=least)
        report.row(name, job, X.shape[1], X.dtype, *cells)

    # At 16 columns and more, scikit-learn's trees take ten times as long as its scan.
    for width, algorithm, least in (3, "kd_tree", 1), (16, "brute", 2), (64, "brute", 2):
        for dtype in "float32", "float64":
            X, options = gaussian(50_000, width, dtype), {"algorithm": algorithm, "n_jobs": THREADS}
            neighbours = NearestNeighbors(n_neighbors=5, **options).fit
            for name, theirs in [
                ("knn", lambda X=X, fit=neighbours: fit(X).kneighbors()),
                ("lof", partial(LocalOutlierFactor(**options).fit, X)),
            ]:
                ours = partial(DETECTORS[name]().fit, X)
                compare(name, "fit 50,000", X, ours, f"scikit-learn {algorithm}", theirs, least)
    for width in 16, 64:
        X = gaussian(200_000, width, "float64")
        for name, peer in ("ecod", ECOD()), ("pca", PCA()):
            for job, method in ("fit", "fit"), ("score", "decision_function"):
                detector = DETECTORS[name]().fit(X)
                ours, theirs = (partial(getattr(each, method), X) for each in (detector, peer))
                compare(name, f"{job} 200,000", X, ours, "PyOD", theirs, 3)
    return report.missed


if __name__ == "__main__":
    sys.exit(bool(main()))
