"""Every table detector by its stable name. Commands, saved files, docs and tests read this."""

from xpod.detectors.base import TableDetector
from xpod.detectors.extended_forest import ExtendedIsolationForestDetector
from xpod.detectors.lesinn import LeSiNNDetector
from xpod.detectors.rshash import RSHashDetector

DETECTORS: dict[str, type[TableDetector]] = {
    "rshash": RSHashDetector,
    "lesinn": LeSiNNDetector,
    "eif": ExtendedIsolationForestDetector,
}
