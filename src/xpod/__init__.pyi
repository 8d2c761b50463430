from . import auto as auto
from . import functional as functional
from . import pyod as pyod
from . import report as report
from . import stream as stream
from . import timeseries as timeseries
from .auto import AnomalyConfig as AnomalyConfig
from .auto import AnomalyDetector as AnomalyDetector
from .auto import UnsupervisedConfig as UnsupervisedConfig
from .auto import UnsupervisedPipeline as UnsupervisedPipeline
from .auto import UnsupervisedPreprocessor as UnsupervisedPreprocessor
from .config import config_context as config_context
from .config import get_config as get_config
from .detectors.cblof import CBLOFDetector as CBLOFDetector
from .detectors.context import ContextDetector as ContextDetector
from .detectors.contract import Detector as Detector
from .detectors.copod import COPODDetector as COPODDetector
from .detectors.ecod import ECODDetector as ECODDetector
from .detectors.extended_forest import (
    ExtendedIsolationForestDetector as ExtendedIsolationForestDetector,
)
from .detectors.gmm import GMMDetector as GMMDetector
from .detectors.hbos import HBOSDetector as HBOSDetector
from .detectors.inne import INNEDetector as INNEDetector
from .detectors.isolation_forest import IsolationForestDetector as IsolationForestDetector
from .detectors.knn import KNNDetector as KNNDetector
from .detectors.lesinn import LeSiNNDetector as LeSiNNDetector
from .detectors.loda import LODADetector as LODADetector
from .detectors.lof import LOFDetector as LOFDetector
from .detectors.mcd import MCDDetector as MCDDetector
from .detectors.pca import PCADetector as PCADetector
from .detectors.rshash import RSHashDetector as RSHashDetector
from .export import to_onnx as to_onnx
from .saving import ModelFileError as ModelFileError
from .saving import load as load
from .saving import save as save

__version__: str
