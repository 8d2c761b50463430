"""Shapes and interfaces that nothing is tuned to: python -m bench.sweep [PART [NAME ...]].

A cell is the peer's time over ours, so below 1 is a miss, unless its table says otherwise.
"""

import argparse
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
from pyod.models import knn, lof

import xpod
from bench import peers
from bench.timing import THREADS, Report, best_times
from xpod.registry import DETECTORS

ENSEMBLES = ("rshash", "lesinn", "eif", "iforest")
NEIGHBOURS = ("knn", "lof")
PEER_VALUES = {"eif": 10**6, "ecod": 2 * 10**6, "pca": 5 * 10**6, "inne": 10**5, "mcd": 10**5}
PEER_ROWS = 200_000
MOST_STORED = 10_000  # rows that the neighbour detectors are fitted on


def ensemble_peer(build, **sizes):
    peer = SimpleNamespace()
    peer.fit = lambda X: setattr(peer, "decision_function", build(X, **sizes))
    return peer


def peer_of(name, X, sizes):
    if name in ENSEMBLES:
        return ensemble_peer(peers.isotree if name == "eif" else peers.coniferest, **sizes)
    if name in NEIGHBOURS:
        algorithm = "kd_tree" if X.shape[1] < 8 else "brute"
        return {"knn": knn.KNN, "lof": lof.LOF}[name](algorithm=algorithm, n_jobs=THREADS)
    return peers.pyod(name)


def ratios(name, X, **sizes):
    """Return the peer's time over ours: to fit with training scores, and to score."""
    width = X.shape[1]
    # Slow peers get fewer rows, and their time is scaled up, which flatters them if anything.
    few = X[: max(300, PEER_VALUES.get(name, 10**8 if name in ENSEMBLES else 10**6) // width)]
    few = few[:PEER_ROWS]
    if name in NEIGHBOURS:
        X = few = X[: min(MOST_STORED, 3 * 10**6 // width)]
    train = X if len(X) > 1 else peers.gaussian(300, width)
    ours, peer = DETECTORS[name](random_state=0), peer_of(name, X, sizes)
    renamed = {"n_trees": "n_estimators", "sample_size": "max_samples"}
    ours.set_params(**{renamed[size]: value for size, value in sizes.items()})

    def fit_peer():
        peer.fit(few if len(X) > 1 else train)
        if name in ENSEMBLES:  # they leave the training rows unscored
            peer.decision_function(few)

    options = {"seconds": 0.2, "rounds": 2}
    fits = best_times(partial(ours.fit, train), fit_peer, **options)
    calls = partial(ours.decision_function, X), partial(peer.decision_function, few)
    scores = best_times(*calls, **options)
    return [theirs * len(X) / len(few) / mine for mine, theirs in (fits, scores)]


def shapes(names):
    names = [name for name in names if name != "context"]  # which has no peer
    usual = peers.gaussian(50_000, 37)
    cases = {
        "1 x 37": lambda: usual[:1],
        "300 x 37": lambda: usual[:300],
        "2,000,000 x 3": lambda: peers.gaussian(2_000_000, 3),
        "200,000 x 1": lambda: peers.gaussian(200_000, 1),
        "50,000 x 37": lambda: usual,
        "5,000 x 1,500": lambda: peers.gaussian(5000, 1500),
        "integers": lambda: (usual * 10).astype(np.int64),
        "float64": lambda: usual.astype(np.float64),
        "Fortran order": lambda: np.asfortranarray(usual),
        "99% duplicates": lambda: usual[np.arange(50_000) % 500],
    }
    report = Report("Fit / score, over the peer", ["Input", *names])

    def row(label, X, suited, **sizes):
        pairs = {name: ratios(name, X, **sizes) for name in names if name in suited}
        report.missed += sum(min(pair) < 1 for pair in pairs.values())
        cells = ("{:.1f} / {:.1f}".format(*pairs[n]) if n in pairs else "" for n in names)
        report.row(label, *cells)

    for label, make in cases.items():
        X = make()
        # PyOD's CBLOF gives up on one cluster, and its MCD takes hours on 1,500 columns.
        row(label, X, [n for n in names if n != "cblof" and (n != "mcd" or X.shape[1] < 100)])
    row("1,000 members", usual[:20_000], ENSEMBLES, n_trees=1000)
    row("max_samples=10,000", usual, ["rshash", "eif", "iforest"], sample_size=10_000)
    return report.missed


def interfaces(names):
    import dask.array as da
    import jax
    import pandas as pd
    import polars as pl

    X = peers.gaussian(300_000, 13)
    tables = pd.DataFrame(X), pl.DataFrame(X), jax.device_put(X), da.from_array(X, (75_000, 13))
    header = ["pandas", "Polars", "JAX", "Dask", "predict_proba", "p_values", "explain"]
    report = Report(
        "Time over decision_function on NumPy", ["Detector", *header, "Save, load (ms)"]
    )
    for name in names:
        make = DETECTORS[name]
        detector = make(random_state=0).fit(X[:2000] if name in NEIGHBOURS else X)
        score = detector.decision_function
        calls = [lambda table=table, score=score: np.asarray(score(table)) for table in tables]
        calls += [partial(detector.predict_proba, X), partial(detector.p_values, X)]
        calls += [partial(detector.explain, X[:30_000])]
        with tempfile.TemporaryDirectory() as folder:
            files = partial(xpod.save, detector, f"{folder}/m"), partial(xpod.load, f"{folder}/m")
            floor, *times, save, load = best_times(partial(score, X), *calls, *files, seconds=1)
        times[-1] *= 10
        report.row(
            name, *(f"{t / floor:.1f}" for t in times), f"{save * 1e3:.0f}, {load * 1e3:.0f}"
        )
    return 0


def growth(names):
    report = Report("Fitting ten times the rows", ["Detector", "Time", "Memory", "Target"])
    tables = peers.gaussian(700_000, 5), peers.gaussian(7_000_000, 5)
    for name in names:
        make = DETECTORS[name]
        detector = make(random_state=0, **({"max_samples": 2000} if name in NEIGHBOURS else {}))
        times = best_times(*(partial(detector.fit, X) for X in tables), seconds=1)
        peaks = []
        for X in tables:
            tracemalloc.start()
            detector.fit(X)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        factors = times[1] / times[0], peaks[1] / peaks[0]
        report.row(name, *(f"{f:.1f}" for f in factors), report.target(max(factors), most=12))
    return report.missed


if __name__ == "__main__":
    parts = {part.__name__: part for part in (shapes, interfaces, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=list(parts))
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(DETECTORS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    missed = [part(options.names) for name, part in parts.items() if options.part in (None, name)]
    sys.exit(any(missed))
