"""AnomalyDetector beside PyOD's ADEngine on labelled tables, and the evidence for its routes.

Run as ``python -m bench.auto_accuracy FOLDER``, where FOLDER holds ``tabular/*.npz`` with
arrays X and y. Each method fits and scores the same rows.
"""

import argparse
import warnings
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pyod.utils.ad_engine import ADEngine
from sklearn.metrics import average_precision_score, roc_auc_score

import xpod
from bench.accuracy import load
from bench.timing import Report
from xpod.auto.routing import ROUTES, Evidence, Profile, parameters_for, route_for

MOST_ROWS = 10_000
STUDY_SEEDS = 2  # for the detectors alone and in other ensembles
PAIR = ("rshash", "lesinn")
CANDIDATES = (*PAIR, "ecod", "pca", "knn", "iforest")
ENSEMBLES = [names for size in (1, 2, 3) for names in combinations(CANDIDATES, size)]


class Measured(NamedTuple):
    """A table's route, and (ROC-AUC, average precision) in percent for each method."""

    route: str
    figures: dict


def z_scores_alone(name, X, seed):
    parameters = {} if name == "iforest" else parameters_for(name, len(X))
    config = xpod.AnomalyConfig("single", name, random_state=seed, detector_params=parameters)
    scores = xpod.AnomalyDetector(config).fit(X).result_.scores
    return (scores - scores.mean()) / scores.std()


def measure(path, seeds):
    X, y = load(path, MOST_ROWS)
    runs = defaultdict(list)
    for seed in range(seeds):
        auto = xpod.AnomalyDetector(xpod.AnomalyConfig(random_state=seed)).fit(X)
        scores = {
            "auto": auto.result_.scores,
            "adengine": ADEngine(random_state=seed).investigate(X).consensus["scores"],
        }
        if seed < STUDY_SEEDS:
            alone = {name: z_scores_alone(name, X, seed) for name in CANDIDATES}
            scores |= {names: sum(alone[name] for name in names) for names in ENSEMBLES}
        for method, each in scores.items():
            runs[method].append((roc_auc_score(y, each), average_precision_score(y, each)))
    route = route_for(Profile(**auto.explain()["profile"])).name
    return Measured(route, {method: 100 * np.mean(runs[method], axis=0) for method in runs})


def mean(tables, method):
    return np.mean([table.figures[method] for table in tables], axis=0)


def left_out(tables, choices):
    """Score each table with the choice that does best on the other tables of its route."""
    figures = []
    for table in tables:
        others = [each for each in tables if each is not table]
        others = [each for each in others if each.route == table.route] or others
        figures.append(table.figures[max(choices, key=lambda names: mean(others, names).sum())])
    return np.mean(figures, axis=0)


def evidence(route, tables):
    def auc(method):
        return round(float(mean(tables, method)[0]), 1)

    wins = sum(bool(each.figures["auto"][0] > each.figures["adengine"][0]) for each in tables)
    alone = {name: auc((name,)) for name in route.detectors}
    return Evidence(len(tables), wins, auc("auto"), auc("adengine"), alone)


def both(figures):
    return [f"{figure:.1f}" for figure in figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    paths = sorted((arguments.folder / "tabular").glob("*.npz"))
    if len(paths) < 2:
        parser.error(f"{arguments.folder / 'tabular'} must hold at least two .npz files")
    warnings.simplefilter("ignore")  # of ties at thresholds, which no figure here depends on

    report = Report("Each table", ["Table", "Route", "ROC-AUC", "AP", "ADEngine ROC-AUC", "AP"])
    tables = []
    for path in paths:
        tables.append(table := measure(path, arguments.seeds))
        ours, theirs = table.figures["auto"], table.figures["adengine"]
        report.row(path.stem, table.route, *both(ours), *both(theirs))

    report = Report("Routes", ["Route", "Measured", "As in xpod.auto.routing"])
    for route in ROUTES:
        if own := [table for table in tables if table.route == route.name]:
            found = evidence(route, own)
            report.row(route.name, found, "yes" if found == route.evidence else "no")

    header = ["Method", "ROC-AUC", "AP", "Lead", "Target", "Lead in AP", "Target"]
    report = Report(f"Means over {len(tables)} tables and {arguments.seeds} seeds", header)
    peer = mean(tables, "adengine")
    report.row("ADEngine", *both(peer), *[""] * 4)
    thirds = [names for names in ENSEMBLES if names[:2] == PAIR]
    for method, figures, targets in [
        ("Auto", mean(tables, "auto"), (1.5, 2)),
        ("Third detector chosen without the table", left_out(tables, thirds), (1.5, 2)),
        ("All detectors chosen without the table", left_out(tables, ENSEMBLES), (None, None)),
        ("RSHash and LeSiNN on every table", mean(tables, PAIR), (None, None)),
    ]:
        leads = [
            cell
            for lead, least in zip(figures - peer, targets, strict=True)
            for cell in (f"{lead:+.1f}", report.target(lead, least=least))
        ]
        report.row(method, *both(figures), *leads)
    return report.missed


if __name__ == "__main__":
    raise SystemExit(main())
