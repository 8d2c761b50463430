"""An ensemble of named detectors on one-hot features: the user's one, or those of PyOD's plan."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.sampling import generator
from xpod.auto.config import AnomalyConfig
from xpod.auto.ensemble.fences import Fences, fit_fences, usual_range
from xpod.auto.ensemble.members import Member, build_detector, pyod_engine, refuse_to_save
from xpod.auto.features.baseline import Baseline, fit_baseline
from xpod.auto.features.reading import Reader
from xpod.auto.journal import Journal
from xpod.backends import backend_for
from xpod.backends.base import FLOAT64
from xpod.data.inputs import as_rows
from xpod.data.rows import Rows
from xpod.engine.executor import Executor
from xpod.savable import require, saved_as

SCORING_RULE = (
    "The mean of the detectors' z-scores, with means and deviations frozen at fit, "
    "raised for a row with a value far outside the training range."
)


class _Choice(NamedTuple):
    """A detector to fit, and what `UnsupervisedPipeline.explain` says of it."""

    name: str
    parameters: dict[str, Any]
    description: dict[str, Any]


@saved_as("auto.named_ensemble")
@dataclass(frozen=True)
class NamedEnsemble:
    """One to three members, fences for far values, and the baseline that reasons use."""

    members: list[Member]
    fences: Fences
    baseline: Baseline

    @classmethod
    def fit(
        cls,
        reader: Reader,
        sample: HostArray,
        n_rows: int,
        config: AnomalyConfig,
        backend: str | None,
        journal: Journal,
    ) -> tuple[Self, HostArray, dict[str, Any]]:
        """Return the ensemble, the sampled rows' scores, and its part of the summary."""
        Z = reader.encode(sample)
        wide = Z.astype(np.float64, copy=False)
        usual = usual_range(wide)
        is_number = np.array([feature.role == "value" for feature in reader.features])
        baseline = fit_baseline(wide, is_number & (usual[0] < usual[1]))
        # Constant features would only dilute the detectors; the fences watch them.
        is_seen = baseline.deviation > 0
        is_seen |= reader.encoding is None or not is_seen.any()
        seen = np.flatnonzero(is_seen).astype(np.int32)
        if config.mode == "single":
            choices = [_Choice(config.detector_name, config.detector_params, {})]
        else:
            choices = _follow_pyod(n_rows, len(seen))
        seen_values = np.ascontiguousarray(Z[:, seen])
        members, scores, summary = _fit_members(
            choices, seen_values, seen, config, backend, journal
        )
        fences = fit_fences(wide, usual, scores)
        return cls(members, fences, baseline), fences.lift(scores, wide), summary

    @property
    def clear_threshold(self) -> float:
        return self.fences.base + self.fences.step * math.log(2)

    def score(self, reader: Reader, values: Array, executor: Executor) -> Array:
        """Return the mean of the members' standardised scores, raised outside the fences."""
        home = backend_for(values)
        backend = executor.backend_for(home)
        if backend != home and backend.is_accelerator and backend.widest_float is FLOAT64:
            values, home = backend.from_host(home.to_host(values)), backend
        with home.active():
            Z = reader.encode(values)
            scores = [member.score(_select(Z, member.seen), executor) for member in self.members]
            return self.fences.lift(_mean(scores), Z)

    def check_for(self, reader: Reader) -> None:
        require(isinstance(self.members, list) and self.members, "there is no member")
        kinds = [Member] * len(self.members) + [Fences, Baseline]
        parts: list[Any] = [*self.members, self.fences, self.baseline]
        for part, kind in zip(parts, kinds, strict=True):
            require(type(part) is kind, f"the {kind.__name__.lower()} is missing")
            part.check_for(len(reader.features))


def _select(Z: Array, features: HostArray) -> Rows:
    backend = backend_for(Z)
    is_whole = len(features) == Z.shape[1]
    return as_rows(Z if is_whole else backend.take(Z.T, backend.from_host(features)).T)


def _mean(scores: list[Array]) -> Array:
    return sum(scores[1:], scores[0]) / len(scores)


def _follow_pyod(n_rows: int, n_features: int) -> list[_Choice]:
    profile = {"data_type": "tabular", "n_samples": n_rows, "n_features": n_features}
    plan, choices = pyod_engine("router='pyod'").plan_detection(profile), []
    for step in plan, *plan["alternatives"]:
        parameters = {
            name: each for name, each in step["params"].items() if name != "contamination"
        }
        description = {
            "parameters": parameters,
            "reason": step["reason"],
            "routing_confidence": step["confidence"],
            "evidence": f"PyOD's ADEngine cites {', '.join(step['evidence']) or 'nothing'}.",
        }
        choices.append(_Choice(step["detector_name"], parameters, description))
    return choices


def _fit_members(
    choices: list[_Choice],
    Z: HostArray,
    seen: HostArray,
    config: AnomalyConfig,
    backend: str | None,
    journal: Journal,
) -> tuple[list[Member], HostArray, dict[str, Any]]:
    """Return the members that could be fitted, their joint scores, and the summary."""
    is_auto = config.mode == "auto"
    seeds: list[Seed] = [config.random_state]
    if is_auto:
        seeds = generator(config.random_state).integers(2**31, size=len(choices)).tolist()
    members, scores, entries, errors = [], [], [], {}
    for choice, seed in zip(choices, seeds, strict=True):
        journal.check_cancelled()
        name, detector = build_detector(
            choice.name, choice.parameters, config.contamination, seed, backend
        )
        if journal.folder is not None:
            refuse_to_save(name)  # now, not after the work
        try:
            member, own = Member.fit(name, detector, Z, seen, standardize=is_auto)
        except Exception as error:
            if not is_auto:
                raise
            journal.log.info("dropped %s after %s", name, type(error).__name__)
            errors[name] = error
            continue
        members.append(member)
        scores.append(own)
        entries.append(
            {"name": name, "library": "xpod" if member.is_ours else "pyod"} | choice.description
        )
        if is_auto:
            entries[-1] |= {"score_mean": member.mean, "score_deviation": member.deviation}
    dropped = {name: f"{type(error).__name__}: {error}" for name, error in errors.items()}
    if not members:
        listed = "; ".join(f"{name}: {why}" for name, why in dropped.items())
        raise RuntimeError(f"Every detector failed ({listed})") from next(iter(errors.values()))
    summary = {"detectors": entries} | ({"dropped_detectors": dropped} if dropped else {})
    return members, _mean(scores), summary
