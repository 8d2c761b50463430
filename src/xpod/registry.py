"""Every table detector by its stable name. Commands, saved files, docs and tests read this."""

from xpod.detectors import (
    ecod,
    extended_forest,
    gmm,
    isolation_forest,
    knn,
    lesinn,
    lof,
    pca,
    rshash,
)
from xpod.detectors.base import TableDetector
from xpod.savable import saved_as

DETECTORS: dict[str, type[TableDetector]] = {
    "rshash": rshash.RSHashDetector,
    "lesinn": lesinn.LeSiNNDetector,
    "eif": extended_forest.ExtendedIsolationForestDetector,
    "iforest": isolation_forest.IsolationForestDetector,
    "knn": knn.KNNDetector,
    "lof": lof.LOFDetector,
    "ecod": ecod.ECODDetector,
    "pca": pca.PCADetector,
    "gmm": gmm.GMMDetector,
}

for _name, _detector in DETECTORS.items():
    saved_as(f"detector.{_name}")(_detector)
