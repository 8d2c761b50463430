"""Detectors by name, from the registry or from PyOD, and the mean of their z-scores."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from xpod._typing import HostArray, Seed
from xpod.algorithms.sampling import generator
from xpod.backends import to_host
from xpod.data.rows import Rows
from xpod.detectors.base import TableDetector
from xpod.engine.thresholds import scores_only
from xpod.engine.training import TrainingScores
from xpod.registry import DETECTORS
from xpod.savable import check_floats, check_integers, require, saved_as

# These keep every row unless told otherwise, and a pipeline must not grow with the rows.
_KEPT_ROWS = dict.fromkeys(["knn", "lof", "ecod"], 4096)
_HIGHEST = 1e300  # scores that add up without overflow
_PYOD_ADVICE = 'In xpod\'s folder, run: pip install ".[pyod]"'


def pyod_engine(purpose: str, seed: int | None = None) -> Any:
    """Return PyOD's ADEngine, or say that `purpose` needs it."""
    try:
        from pyod.utils.ad_engine import ADEngine
    except ImportError as error:
        raise ImportError(f"{purpose} needs PyOD, which is missing. {_PYOD_ADVICE}") from error
    return ADEngine(random_state=seed)


def build_detector(
    name: str, parameters: dict[str, Any], contamination: float, seed: Seed, backend: str | None
) -> Any:
    """Return an unfitted detector: ours if we have one of that name, in any case, or PyOD's."""
    parameters = {**parameters, "contamination": contamination}
    if (key := name.lower()) in DETECTORS:
        defaults = {"max_samples": _KEPT_ROWS[key]} if key in _KEPT_ROWS else {}
        detector = DETECTORS[key]().set_params(random_state=seed, backend=backend, **defaults)
        return detector.set_params(**parameters)
    unknown = f"Detector {name!r} is none of xpod's ({', '.join(DETECTORS)})"
    is_plain = seed is None or isinstance(seed, int)
    number: Any = seed if is_plain else int(generator(seed).integers(2**31))
    try:
        engine = pyod_engine("any other", number)
    except ImportError as error:
        raise ValueError(f"{unknown}, and {error}") from None
    known = {
        each.lower(): each
        for each, facts in engine.kb.algorithms.items()
        if "tabular" in facts["data_types"]
    }
    if key not in known:
        raise ValueError(f"{unknown} and none of PyOD's detectors for tables.")
    return engine.build_detector({"detector_name": known[key], "params": parameters})


def fit_detector(detector: Any, Z: HostArray) -> HostArray:
    """Fit, and return the training scores."""
    with scores_only():
        scores = np.array(detector.fit(Z).decision_scores_, np.float64)
    if not np.isfinite(scores).all():
        raise ValueError(f"{type(detector).__name__} gave scores that are not finite.")
    return scores


@saved_as("auto.member")
@dataclass(frozen=True)
class Member:
    """A fitted detector, what it looks at, and the mean and deviation of its score."""

    name: str
    detector: Any
    seen: HostArray  # int32, ascending: its features
    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def of(cls, name: str, detector: Any, seen: HostArray) -> Self:
        is_ours = isinstance(detector, TableDetector)
        return cls(name, detector._thinned(2) if is_ours else detector, seen)

    def centred_on(self, scores: HostArray) -> Self:
        """Return the member that gives z-scores against these."""
        training = TrainingScores(scores)
        return replace(self, mean=training.mean, deviation=training.deviation or 1.0)

    @property
    def is_ours(self) -> bool:
        return isinstance(self.detector, TableDetector)

    @np.errstate(over="ignore")
    def standardized(self, scores: HostArray) -> HostArray:
        z = (scores.astype(np.float64, copy=False) - self.mean) / self.deviation
        return np.minimum(z, _HIGHEST, out=z)

    def score(self, rows: Rows) -> HostArray:
        X = rows if self.is_ours else rows.block(0, rows.shape[0])
        scores = self.detector.decision_function(X)
        return self.standardized(to_host(scores))

    def on(self, backend: str | None) -> Self:
        """Return the member computing on another backend."""
        if not self.is_ours:
            return self
        return replace(self, detector=copy.copy(self.detector).set_params(backend=backend))

    def _saved_state(self) -> dict[str, Any]:
        refuse_to_save(self.name, self.detector)
        return dict(vars(self))

    def check(self) -> None:
        require(self.is_ours and self.detector.__sklearn_is_fitted__(), "a member is not fitted")
        check_floats("a member's mean", np.array([self.mean, self.deviation]), 2)
        require(self.deviation > 0, "a member's deviation is not positive")


def refuse_to_save(name: str, detector: Any) -> None:
    """Raise an error for a detector that a model file cannot hold."""
    if not isinstance(detector, TableDetector):
        raise TypeError(
            f"PyOD's {name} cannot be saved without pickle. Choose one of xpod's detectors, "
            "or leave out outputs_dir and pickle the pipeline yourself."
        )


@saved_as("auto.ensemble")
@dataclass(frozen=True)
class Ensemble:
    """One to three members."""

    members: list[Member]

    def score(self, rows: Rows) -> HostArray:
        """Return the mean of the members' standardised scores."""
        scores, views = [], {}
        for member in self.members:
            if (key := member.seen.tobytes()) not in views:
                is_whole = len(member.seen) == rows.shape[1]
                views[key] = (
                    rows if is_whole else Rows(select(rows.block(0, rows.shape[0]), member.seen))
                )
            scores.append(member.score(views[key]))
        return mean_of(scores)

    def check_for(self, n_features: int) -> None:
        require(self.members, "there is no member")
        for member in self.members:
            require(isinstance(member, Member), "a member is missing")
            (width,) = check_integers("a member's features", member.seen, range(n_features), None)
            require(member.detector.n_features_in_ == width, "a member has another width")


def select(Z: HostArray, features: HostArray) -> HostArray:
    """Return some columns, laid out as the kernels read them."""
    return np.ascontiguousarray(Z.T[features].T)


def mean_of(scores: list[HostArray]) -> HostArray:
    """Return the mean of the members' scores, added up in their order."""
    return sum(scores[1:], scores[0]) / len(scores)
