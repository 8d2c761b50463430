"""Models that learn nothing: two baselines and fixed bounds."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from xpod.algorithms.sampling import generator
from xpod.savable import require, saved_as
from xpod.stream.base import StreamModel
from xpod.stream.events import Event, check_event, number

Bound: TypeAlias = float | Mapping[Any, float] | None


class _Fixed(StreamModel):
    def learn_one(self, x: Event) -> None:
        """Do nothing."""


@saved_as("stream.null")
class NullModel(_Fixed):
    """Score every event 0.0."""

    def score_one(self, x: Event) -> float:
        return 0.0


@saved_as("stream.random")
class RandomModel(_Fixed):
    """Score each event with the next uniform draw from [0, 1).

    Parameters
    ----------
    seed : int or None, default 1
        The seed of `numpy.random.default_rng`.
    """

    def __init__(self, seed: int | None = 1) -> None:
        self.seed = seed
        self._rng = generator(seed)

    def score_one(self, x: Event) -> float:
        return self._rng.random()

    def _saved_state(self) -> dict[str, Any]:
        return {**super()._saved_state(), "generator": self._rng}

    def _restore(self, state: dict[str, Any]) -> None:
        require(isinstance(state["generator"], np.random.Generator), "the generator is missing")
        self._rng = state["generator"]


@saved_as("stream.threshold")
class ThresholdModel(_Fixed):
    """Score 1.0 if any feature lies strictly outside its bounds, else 0.0.

    Features without a bound are not read, and a feature that is absent passes. A bounded
    feature that is NaN or no number raises `EventError`.

    Parameters
    ----------
    ceiling, floor : float, dict of float or None, default None
        One bound for all features, or bounds by feature. At least one is required.

    Examples
    --------
    >>> from xpod.stream import ThresholdModel
    >>> model = ThresholdModel(ceiling={"heat": 90}, floor=0)
    >>> model.score_one({"heat": 90, "flow": 500}), model.score_one({"heat": 20, "flow": -1})
    (0.0, 1.0)
    """

    def __init__(self, ceiling: Bound = None, floor: Bound = None) -> None:
        self.ceiling, self.floor = _checked("ceiling", ceiling), _checked("floor", floor)
        named = [bound for bound in (self.ceiling, self.floor) if isinstance(bound, dict)]
        if all(bound is None or isinstance(bound, dict) for bound in (self.ceiling, self.floor)):
            require(any(named), "ThresholdModel needs a ceiling, a floor or both.")
        for name in [name for bound in named for name in bound] or [None]:
            low, high = _bound_for(name, self.floor), _bound_for(name, self.ceiling)
            if low is not None and high is not None and low > high:
                whose = f" of {name!r}" if named else ""
                raise ValueError(f"The floor{whose}, {low}, is above the ceiling, {high}.")

    def score_one(self, x: Event) -> float:
        return float(bool(self._outside(x)))

    def oddest_feature(self, x: Event) -> Any:
        """Return the first feature that lies outside its bounds, or None."""
        return next(iter(self._outside(x)), None)

    def _outside(self, x: Event) -> list[Any]:
        check_event(x)
        names = []
        for name, value in x.items():  # to the end, so that a NaN is found wherever it stands
            low, high = _bound_for(name, self.floor), _bound_for(name, self.ceiling)
            if low is None and high is None:
                continue
            number(name, value, allow_infinity=True)
            if (low is not None and value < low) or (high is not None and value > high):
                names.append(name)
        return names


def _bound_for(name: Any, bound: Any) -> Any:
    return bound.get(name) if isinstance(bound, dict) else bound


def _checked(name: str, bound: Bound) -> Bound:
    if bound is None:
        return None
    for value in bound.values() if isinstance(bound, Mapping) else [bound]:
        if not isinstance(value, Real) or math.isnan(value):
            raise ValueError(f"{name} must be a number or a dict of numbers, got {value!r}.")
    return dict(bound) if isinstance(bound, Mapping) else bound
