"""What every stream model offers."""

import copy
import inspect
from abc import ABC, abstractmethod
from typing import Any, Self

from xpod.stream.events import Event


class StreamModel(ABC):
    """A model that takes one event at a time. Scoring never learns.

    A subclass keeps each parameter in an attribute of the same name. Where River is
    installed, this is a virtual subclass of its ``AnomalyDetector``.
    """

    _supervised = False  # River's pipelines pass no label

    @abstractmethod
    def learn_one(self, x: Event) -> None:
        """Learn from an event. One that raises `EventError` leaves the model as it was."""

    @abstractmethod
    def score_one(self, x: Event) -> float:
        """Return an event's score; higher is more anomalous."""

    @property
    def is_ready(self) -> bool:
        """Whether warming up is over. Until then scores are 0.0."""
        return True

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a model that has learnt nothing, with these parameters and any `new_params`.

        With `include_attributes`, return a whole copy instead.
        """
        if include_attributes:
            if new_params:
                raise ValueError("What a model has learnt cannot be kept under new parameters.")
            return copy.deepcopy(self)
        parameters = {name: unlearnt(value) for name, value in self._get_params().items()}
        return type(self)(**parameters | (new_params or {}))

    def _get_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _saved_state(self) -> dict[str, Any]:
        return {"parameters": self._get_params()}

    def _restore(self, state: dict[str, Any]) -> None:  # noqa: B027 (some learn nothing)
        """Check and take over what a subclass added to `_saved_state`."""

    @classmethod
    def _from_saved(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["parameters"])
        model._restore(state)
        return model

    def __repr__(self) -> str:
        parameters = ", ".join(f"{name}={value!r}" for name, value in self._get_params().items())
        return f"{type(self).__name__}({parameters})"


def unlearnt(value: Any) -> Any:
    """Return the clone of a model, or a copy of anything else."""
    return value.clone() if hasattr(value, "clone") else copy.deepcopy(value)


def check_model(user: str, model: Any) -> None:
    """Refuse what does not take one event at a time."""
    if isinstance(model, type) or not all(hasattr(model, m) for m in ("learn_one", "score_one")):
        raise TypeError(
            f"{user} needs a model with learn_one and score_one, got {model!r}. "
            "SlidingWindow(detector) makes one of a batch detector."
        )


try:
    from river import base as river
except ImportError:
    pass
else:
    # Its pipelines take nothing but its own estimators. Older releases lack the narrower class.
    _river_class: Any = getattr(river, "AnomalyDetector", river.Estimator)
    _river_class.register(StreamModel)
