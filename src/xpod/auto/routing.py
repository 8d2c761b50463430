"""Which detectors suit a table."""

from typing import Any, NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.auto.config import AnomalyConfig
from xpod.auto.members import pyod_engine
from xpod.registry import DETECTORS


class Profile(NamedTuple):
    """What routing knows of the matrix that the detectors will see."""

    n_rows: int
    n_features: int
    discrete_share: float  # of the features, those with at most two values

    @classmethod
    def of(cls, sample: HostArray, n_rows: int) -> "Profile":
        is_extreme = (sample == sample.min(axis=0)) | (sample == sample.max(axis=0))
        return cls(n_rows, sample.shape[1], float(np.mean(is_extreme.all(axis=0))))


class Choice(NamedTuple):
    """A detector to fit, and why."""

    name: str
    parameters: dict[str, Any]
    reason: str = ""
    confidence: float = 1.0
    evidence: str = ""


def choose(profile: Profile, config: AnomalyConfig) -> list[Choice]:
    """Return the detectors that the configuration calls for."""
    if config.mode == "single":
        return [Choice(_our_name(config.detector_name), config.detector_params)]
    if config.router == "pyod":
        return _follow_pyod(profile)
    return [
        Choice("rshash", {"n_estimators": 300}, "Finds thinly filled regions of a few columns."),
        Choice("lesinn", {"n_estimators": 100}, "Finds rows that are far from all others."),
    ]


def _our_name(name: str) -> str:
    return name.lower() if name.lower() in DETECTORS else name


def _follow_pyod(profile: Profile) -> list[Choice]:
    plan = pyod_engine("router='pyod'").plan_detection(
        {"data_type": "tabular", "n_samples": profile.n_rows, "n_features": profile.n_features}
    )
    return [
        Choice(
            _our_name(step["detector_name"]),
            {name: value for name, value in step["params"].items() if name != "contamination"},
            step["reason"],
            step["confidence"],
            f"PyOD's ADEngine cites {', '.join(step['evidence']) or 'nothing'}.",
        )
        for step in [plan, *plan["alternatives"]]
    ]
