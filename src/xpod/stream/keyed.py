"""One model for each value of a key, such as each host or each sensor."""

import reprlib
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from xpod.engine.checks import check_count
from xpod.savable import require, saved_as
from xpod.stream.alarm import Verdict
from xpod.stream.base import StreamModel, check_model, unlearnt
from xpod.stream.events import Event, EventError, check_event, is_gap

MAX_KEYS = 1000


@saved_as("stream.by_key")
class ByKey(StreamModel):
    """Judge each event by the earlier events that have the same value under `key`.

    An event without the key raises `EventError`. So does one with a new value once there are
    `max_keys` models; those go on as before. Each model warms up by itself.

    Parameters
    ----------
    model : stream model
        Each value of the key gets a copy that has learnt nothing. To give each its own
        threshold too, pass an `Alarm`.
    key : name
        The field that tells the streams apart. The models do not see it.
    max_keys : int, default 1000
        The most models to keep.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> from xpod.stream import ByKey, QuantileThreshold, SlidingWindow
    >>> alarms = ByKey(SlidingWindow(xpod.RSHashDetector()) | QuantileThreshold(0.99), "room")
    >>> for oven, fridge in np.random.default_rng(0).normal([200, 4], 1, (300, 2)):
    ...     alarms.learn_one({"room": "oven", "heat": oven})
    ...     alarms.learn_one({"room": "fridge", "heat": fridge})
    >>> alarms.score_then_learn({"room": "fridge", "heat": 200}).is_alarm
    True
    """

    def __init__(self, model: Any, key: Any, max_keys: int = MAX_KEYS) -> None:
        check_model("ByKey", model)
        self.model, self.key = unlearnt(model), key
        self.max_keys = check_count("max_keys", max_keys)
        self._models: dict[Any, Any] = {}

    @property
    def models_(self) -> Mapping[Any, Any]:
        """The model of each value of the key that has been learnt."""
        return MappingProxyType(self._models)

    @property
    def is_ready(self) -> bool:
        """Whether any of the models has warmed up."""
        return any(getattr(model, "is_ready", True) for model in self._models.values())

    def score_one(self, x: Event) -> float:
        _, model, event = self._route(x)
        return model.score_one(event)  # type: ignore[no-any-return]

    def learn_one(self, x: Event) -> None:
        value, model, event = self._route(x)
        model.learn_one(event)
        self._models[value] = model

    def score_then_learn(self, x: Event) -> Verdict:
        """Judge an event and learn it. The model must be an `Alarm`."""
        value, model, event = self._route(x)
        verdict: Verdict = model.score_then_learn(event)
        self._models[value] = model
        return verdict

    def oddest_feature(self, x: Event) -> Any:
        """Return the feature that does most to raise the score, if the model can tell."""
        _, model, event = self._route(x)
        return model.oddest_feature(event) if hasattr(model, "oddest_feature") else None

    def model_for(self, x: Event) -> Any:
        """Return the model of an event's key. A new one is kept only once it has learnt."""
        return self._route(x)[1]

    def _route(self, x: Event) -> tuple[Any, Any, dict[Any, Any]]:
        """Return the key's value, its model, and the event without the key."""
        check_event(x)
        event = dict(x)
        if is_gap(value := event.pop(self.key, None)):
            raise EventError(f"The event has no value for the key {self.key!r}.")
        try:
            model = self._models.get(value)
        except TypeError:
            kind = type(value).__name__
            raise EventError(f"{self.key!r} must be text or a number, got a {kind}.") from None
        if model is not None:
            return value, model, event
        if len(self._models) >= self.max_keys:
            raise EventError(
                f"There is no room for {self.key!r} = {reprlib.repr(value)}: "
                f"the limit of {self.max_keys:,} keys is reached."
            )
        return value, unlearnt(self.model), event

    def _saved_state(self) -> dict[str, Any]:
        return {**super()._saved_state(), "models": self._models}

    def _restore(self, state: dict[str, Any]) -> None:
        self._models = dict(state["models"])
        require(len(self._models) <= self.max_keys, "there are more models than max_keys")
        kinds = set(map(type, self._models.values()))
        require(kinds <= {type(self.model)}, "a key's model is of another kind")
