"""The classic detectors beside scikit-learn and PyOD: python -m bench.classic [NAME ...]."""

import sys
from functools import partial

from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from bench import peers
from bench.timing import THREADS, Report, best_times
from xpod.registry import DETECTORS

# The least ratios to PyOD, to fit and to score, and the widths at which they hold.
BESIDE_PYOD = {
    **dict.fromkeys(["ecod", "pca"], (3, 3, (16, 64))),
    **dict.fromkeys(["gmm", "mcd", "hbos", "copod", "loda", "inne", "cblof"], (2, 5, (16,))),
}


def main(names):
    header = "Detector, Job, Columns, Type, Ours (s), Peer, Peer (s), Ratio, Target"
    report = Report("Classic detectors", header.split(", "))

    def compare(name, job, X, ours, peer_name, theirs, least):
        seconds = best_times(ours, theirs, seconds=1)
        ratio, times = seconds[1] / seconds[0], [f"{each:.3f}" for each in seconds]
        cells = times[0], peer_name, times[1], f"{ratio:.1f}", report.target(ratio, least=least)
        report.row(name, job, X.shape[1], X.dtype, *cells)

    # At 16 columns and more, scikit-learn's trees take ten times as long as its scan.
    for width, algorithm, least in (3, "kd_tree", 1), (16, "brute", 2), (64, "brute", 2):
        for dtype in "float32", "float64":
            X = peers.gaussian(50_000, width, dtype)
            options = {"algorithm": algorithm, "n_jobs": THREADS}
            neighbours = NearestNeighbors(n_neighbors=5, **options).fit
            for name, theirs in [
                ("knn", lambda X=X, fit=neighbours: fit(X).kneighbors()),
                ("lof", partial(LocalOutlierFactor(**options).fit, X)),
            ]:
                if name in names:
                    ours = partial(DETECTORS[name]().fit, X)
                    compare(name, "fit 50,000", X, ours, f"scikit-learn {algorithm}", theirs, least)
    for name in filter(BESIDE_PYOD.get, names):
        to_fit, to_score, widths = BESIDE_PYOD[name]
        for width in widths:
            X = peers.clustered(200_000, width)
            pair = DETECTORS[name](random_state=0).fit(X), peers.pyod(name)
            for job, call, least in (
                ("fit", "fit", to_fit),
                ("score", "decision_function", to_score),
            ):
                ours, theirs = (partial(getattr(each, call), X) for each in pair)
                compare(name, f"{job} 200,000", X, ours, "PyOD", theirs, least)
    return report.missed


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:] or DETECTORS)))
