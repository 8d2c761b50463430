"""Choose the fields of an event that ``xpod watch`` scores, and tell the user of the choice."""

import reprlib
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.columns.field import Field
from xpod.columns.progressions import as_calendar_part
from xpod.messages import listed
from xpod.stream import Alarm, ByKey, EventError, SlidingWindow, Verdict

_RECENT_UNIX_TIME = 1e9
_MOST_FIELDS = 10_000  # no more join after the first event
_LARGEST = sys.float_info.max
_ADVICE = "(see --features)"


class FieldPicker:
    """Hands the numbers of each event to an alarm, or to the alarm of its key.

    Unless features were named, they are the fields that hold a number during the warm-up,
    or nothing but null.
    """

    def __init__(self, state: Alarm | ByKey, ignored: list[str], note: Callable[[str], None]):
        self._state, self._note, self._absent = state, note, set(ignored)
        self._ignored = {*ignored, state.key} if isinstance(state, ByKey) else set(ignored)
        self._mentioned: set[str] = set()

    def judge(self, event: dict[str, Any]) -> Verdict:
        """Score an event and learn it, or raise `EventError`."""
        state = self._state
        alarm = state.model_for(event) if isinstance(state, ByKey) else state
        is_open = alarm.model.features is None and _events_to_first_fit(alarm.model) > 1
        names = self._revise(alarm, event) if is_open else alarm.model.features_
        values = {name: self._number(name, event.get(name)) for name in names}
        if isinstance(state, ByKey):
            values[state.key] = event[state.key]
        verdict = state.score_then_learn(values)
        if is_open and _events_to_first_fit(alarm.model) == 1:
            self._drop_counters(alarm)
        elif not is_open and alarm.model.features is None:
            self._note_late(event, event.keys() - values.keys() - self._ignored - self._mentioned)
        return verdict

    def _number(self, name: str, value: Any) -> Any:
        """Return a value as a model takes it. Infinity is a gross value, and text is a gap."""
        if value is None or (type(value) is float and -_LARGEST < value < _LARGEST):
            return value
        if isinstance(value, int | float):
            return max(min(value, _LARGEST), -_LARGEST)
        self._note(f"{_listed([name])} does not always hold a number; other values count as gaps")
        return None

    def _revise(self, alarm: Alarm, event: dict[str, Any]) -> Iterable[str]:
        """Return the features for an event of the warm-up, and give the alarm's model the same."""
        found = [
            name
            for name, value in event.items()
            if isinstance(value, int | float | None) and name not in self._ignored
        ]
        model = alarm.model
        if model.features_ is None:
            self._announce(event, found)
            return found
        known = set(model.features_)
        new = [name for name in found if name not in known][: max(0, _MOST_FIELDS - len(known))]
        only_null = np.array(model.features_, object)[np.isnan(model.window_).all(axis=0)]
        texts = sorted((event.keys() - found).intersection(only_null))
        if new:
            self._note(f"also scoring {_listed(new)}")
        if texts:
            self._note(f"not scoring {_listed(texts)}: it holds no number")
        if new or texts:
            alarm.model = _with_features(model, known.union(new).difference(texts))
        return alarm.model.features_  # type: ignore[no-any-return]

    def _announce(self, event: dict[str, Any], found: list[str]) -> None:
        if all(event[name] is None for name in found):
            raise EventError("It has no field that holds a number. One in quotes is text.")
        others = sorted(event.keys() - found)
        self._note(f"scoring {_listed(found)}" + f"; passing on {_listed(others)}" * bool(others))
        if absent := sorted(self._absent - event.keys()):
            self._note(f"--ignore names {_listed(absent)}, which the first event does not have")
        self._absent = set()

    def _drop_counters(self, alarm: Alarm) -> None:
        """Leave IDs, clocks and dates out before the first fit: they make every event look new."""
        model = alarm.model
        columns = dict(zip(model.features_, model.window_.T, strict=True))
        counters = [name for name, values in columns.items() if _moves_on(name, values)]
        others = columns.keys() - counters
        if counters and not all(np.isnan(columns[name]).all() for name in others):
            alarm.model = _with_features(model, others)
            self._mentioned.update(counters)
            self._note(f"not scoring {_listed(counters)}: like an ID, a clock or a date {_ADVICE}")

    def _note_late(self, event: dict[str, Any], unscored: set[str]) -> None:
        late = sorted(name for name in unscored if isinstance(event[name], int | float))
        if late and len(self._mentioned) < _MOST_FIELDS:
            self._mentioned.update(late)
            self._note(f"not scoring {_listed(late)}: not among the warm-up's features {_ADVICE}")


def _events_to_first_fit(model: SlidingWindow) -> int:
    return min(model.warm_up, model.window_size) - model.n_learnt


def _moves_on(name: str, column: HostArray) -> bool:
    """Return whether a field is an ID, a clock or a part of a date."""
    values = column[~np.isnan(column)]
    if len(values) and as_calendar_part(Field(name, "number"), values).progression:
        return True
    rises = len(values) > max(1, len(column) / 2) and (values[1:] > values[:-1]).all()
    return bool(rises and ((values % 1 == 0) | (values > _RECENT_UNIX_TIME)).all())


def _with_features(model: SlidingWindow, names: set[str]) -> SlidingWindow:
    """Return a model that has learnt the same events with other features."""
    window, other = model.window_, model.clone()
    window = window[~np.isnan(window[:, [n in names for n in model.features_ or ()]]).all(axis=1)]
    events = (dict(zip(model.features_ or (), row, strict=True)) for row in window.tolist())
    other.learn_many([{name: event.get(name) for name in names} for event in events])
    return other


def _listed(names: list[str]) -> str:
    return listed(names, 20, reprlib.repr)
