"""Every table detector by its stable name. Commands, saved files, docs and tests read this."""

from xpod.detectors.base import TableDetector
from xpod.detectors.cblof import CBLOFDetector
from xpod.detectors.context import ContextDetector
from xpod.detectors.copod import COPODDetector
from xpod.detectors.ecod import ECODDetector
from xpod.detectors.extended_forest import ExtendedIsolationForestDetector
from xpod.detectors.gmm import GMMDetector
from xpod.detectors.hbos import HBOSDetector
from xpod.detectors.inne import INNEDetector
from xpod.detectors.isolation_forest import IsolationForestDetector
from xpod.detectors.knn import KNNDetector
from xpod.detectors.lesinn import LeSiNNDetector
from xpod.detectors.loda import LODADetector
from xpod.detectors.lof import LOFDetector
from xpod.detectors.mcd import MCDDetector
from xpod.detectors.pca import PCADetector
from xpod.detectors.rshash import RSHashDetector
from xpod.savable import saved_as

DETECTORS: dict[str, type[TableDetector]] = {
    "rshash": RSHashDetector,
    "lesinn": LeSiNNDetector,
    "eif": ExtendedIsolationForestDetector,
    "iforest": IsolationForestDetector,
    "context": ContextDetector,
    "knn": KNNDetector,
    "lof": LOFDetector,
    "ecod": ECODDetector,
    "pca": PCADetector,
    "gmm": GMMDetector,
    "mcd": MCDDetector,
    "hbos": HBOSDetector,
    "copod": COPODDetector,
    "loda": LODADetector,
    "inne": INNEDetector,
    "cblof": CBLOFDetector,
}

for _name, _detector in DETECTORS.items():
    saved_as(f"detector.{_name}")(_detector)
