"""A detector by name, from the registry or from PyOD, as a member of an ensemble."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.sampling import generator
from xpod.backends import backend_for, to_host
from xpod.backends.threads import check_n_jobs
from xpod.data.rows import Rows
from xpod.engine.executor import Executor
from xpod.engine.placement import deliver
from xpod.engine.scorer import Scorer
from xpod.engine.thresholds import scores_only
from xpod.engine.training import TrainingScores
from xpod.savable import NAMES, check_floats, check_integers, require, saved_as

_KEPT_ROWS = 4096  # by a detector that would keep all: a pipeline must not grow with the rows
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
) -> tuple[str, Any]:
    """Return a name and its detector: ours if we have one, else PyOD's. Case is ignored."""
    from xpod.registry import DETECTORS

    parameters = {**parameters, "contamination": contamination}
    if (key := name.lower()) in DETECTORS:
        detector = DETECTORS[key]().set_params(random_state=seed, backend=backend)
        if getattr(detector, "max_samples", 0) is None:
            detector.set_params(max_samples=_KEPT_ROWS)
        return key, detector.set_params(**parameters)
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
    return name, engine.build_detector({"detector_name": known[key], "params": parameters})


@saved_as("auto.member")
@dataclass(frozen=True)
class Member:
    """A fitted detector, what it looks at, and the mean and deviation of its score."""

    name: str
    model: Any  # one of our records, or one of PyOD's detectors
    seen: HostArray  # int32, ascending: its features
    mean: float = 0.0
    deviation: float = 1.0
    n_jobs: int | None = None

    @classmethod
    def fit(
        cls, name: str, detector: Any, Z: HostArray, seen: HostArray, *, standardize: bool
    ) -> tuple[Self, HostArray]:
        """Return the member, and its training scores: as they are, or as z-scores."""
        with scores_only():
            scores = np.array(detector.fit(Z).decision_scores_, np.float64)
        if not np.isfinite(scores).all():
            raise ValueError(f"{type(detector).__name__} gave scores that are not finite.")
        member = cls(name, detector, seen)
        if type(detector) in NAMES:
            member = replace(member, model=detector.model_, n_jobs=detector.n_jobs)
        if standardize:
            training = TrainingScores(scores)
            member = replace(member, mean=training.mean, deviation=training.deviation or 1.0)
        return member, member._standardized(scores)

    @property
    def is_ours(self) -> bool:
        return isinstance(self.model, tuple)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.model)

    def score(self, rows: Rows, executor: Executor) -> Array:
        if self.is_ours:
            scores = self._scorer.score(rows, replace(executor, n_jobs=self.n_jobs))
        else:
            scores = to_host(self.model.decision_function(rows.block(0, rows.shape[0])))
        return self._standardized(deliver(scores, rows.home))

    @np.errstate(over="ignore")
    def _standardized(self, scores: Array) -> Array:
        backend = backend_for(scores)
        xp, wide = backend.xp, backend.widest_float
        z = (xp.astype(scores, getattr(xp, wide.name), copy=False) - self.mean) / self.deviation
        return xp.minimum(z, min(_HIGHEST, float(np.finfo(wide).max) / 4))

    def _saved_state(self) -> dict[str, Any]:
        refuse_to_save(self.name)
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def check_for(self, n_features: int) -> None:
        require(self.is_ours and hasattr(self.model, "score"), "a member has no model")
        (width,) = check_integers("a member's features", self.seen, range(n_features), None)
        require(self.model.scaling.n_features == width, "a member has another width")
        check_floats("a member's mean", np.array([self.mean, self.deviation]), 2)
        require(self.deviation > 0, "a member's deviation is not positive")
        check_n_jobs(self.n_jobs)


def refuse_to_save(name: str) -> None:
    """Raise an error for a detector that a model file cannot hold."""
    from xpod.registry import DETECTORS

    if name not in DETECTORS:
        raise TypeError(
            f"PyOD's {name} cannot be saved without pickle. Choose one of xpod's detectors, "
            "or leave out outputs_dir and pickle the pipeline yourself."
        )
