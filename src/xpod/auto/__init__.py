"""From a raw table to ranked, explained anomalies."""

from xpod.auto.config import AnomalyConfig, UnsupervisedConfig
from xpod.auto.detector import DEFAULT_PREPROCESSOR, AnomalyDetector
from xpod.auto.explanation import MATERIAL_Z
from xpod.auto.fitting import AnomalyResult
from xpod.auto.outputs import DEPLOY_ARTIFACT_NAME, FitCancelledError
from xpod.auto.pipeline import Assessment, UnsupervisedPipeline
from xpod.auto.preprocessor import UnsupervisedPreprocessor

__all__ = [
    "DEFAULT_PREPROCESSOR",
    "DEPLOY_ARTIFACT_NAME",
    "MATERIAL_Z",
    "AnomalyConfig",
    "AnomalyDetector",
    "AnomalyResult",
    "Assessment",
    "FitCancelledError",
    "UnsupervisedConfig",
    "UnsupervisedPipeline",
    "UnsupervisedPreprocessor",
]
