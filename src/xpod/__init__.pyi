from . import functional as functional
from .config import config_context as config_context
from .config import get_config as get_config
from .detectors.contract import Detector as Detector
from .detectors.extended_forest import (
    ExtendedIsolationForestDetector as ExtendedIsolationForestDetector,
)
from .detectors.lesinn import LeSiNNDetector as LeSiNNDetector
from .detectors.rshash import RSHashDetector as RSHashDetector

__version__: str
