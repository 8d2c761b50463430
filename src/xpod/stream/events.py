"""Events, and the rule by which they and batches become rows of numbers."""

import math
import reprlib
import struct
from collections.abc import Collection, Hashable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Self, TypeAlias

import numpy as np

from xpod.data.inputs import as_rows
from xpod.data.rows import Rows

Event: TypeAlias = Mapping[Any, Any]


class EventError(ValueError, TypeError):
    """A model cannot use an event. The model is as it was, so the stream can go on."""


def number(name: Hashable, value: Any, *, allow_infinity: bool = False) -> float:
    """Return a feature's value as a float. Text is refused, even if it spells a number."""
    try:
        if math.isfinite(value) or (allow_infinity and math.isinf(value)):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    kind = "number" if allow_infinity else "finite number"
    raise EventError(f"{reprlib.repr(name)} must be a {kind}, got {reprlib.repr(value)}.")


def check_event(x: Any) -> None:
    """Refuse what is no dict."""
    if not isinstance(x, Mapping):
        raise EventError(
            f"An event must be a dict from feature name to number, got a {type(x).__name__}."
        )


def names_in(X: Any) -> Collection[Any]:
    """Return the features that a first batch brings. An array's are its column numbers."""
    if _is_events(X):
        return X[0] if X else [0]
    return _as_frame(X).columns if hasattr(type(X), "columns") else range(as_rows(X).shape[1])


class Layout:
    """The features of a stream, in the order of a row.

    Parameters
    ----------
    names : sequence
        The features.
    refuses_others : bool
        Whether any other key is an error, or is ignored.
    refuses_arrays : bool
        Whether the caller may well have another order in mind for unnamed columns.
    """

    def __init__(self, names: Sequence[Any], refuses_others: bool, refuses_arrays: bool) -> None:
        self.names = tuple(names)
        self.refuses_others, self.refuses_arrays = refuses_others, refuses_arrays
        if isinstance(names, str) or not self.names or len(set(self.names)) < len(self.names):
            raise ValueError(
                f"features must be a list of distinct names, got {reprlib.repr(names)}."
            )
        values_of = itemgetter(*self.names)
        self._values_of = values_of if len(self.names) > 1 else lambda x: (values_of(x),)
        self._pack = struct.Struct(f"{len(self.names)}d").pack

    @classmethod
    def found_in(cls, keys: Collection[Any]) -> Self:
        """Take the first event's keys, sorted so that their order cannot affect a score."""
        if not keys:
            raise EventError("The first event has no features.")
        names = sorted(keys, key=lambda name: (len(str(name)), str(name)))  # x2 before x10
        return cls(names, refuses_others=True, refuses_arrays=names != list(keys))

    def pack(self, x: Event) -> bytes:
        """Return an event as a row of finite float64."""
        try:
            values = self._values_of(x)
            # One call that meets every value: all but a sound event takes the long way.
            if math.hypot(*values) < math.inf and (
                not self.refuses_others or len(x) == len(values)
            ):
                return self._pack(*values)
        except (LookupError, TypeError, ValueError, OverflowError):
            pass
        check_event(x)
        self._check_names(x.keys(), "The event")
        return self._pack(*(number(name, x[name]) for name in self.names))

    def table(self, X: Any) -> Any:
        """Return a batch as an array, of the batch's library, with a column for each feature."""
        width = len(self.names)
        if _is_events(X):
            return np.frombuffer(b"".join(map(self.pack, X))).reshape(-1, width)
        if hasattr(type(X), "columns"):
            return self._from_frame(X)
        if self.refuses_arrays:
            raise EventError(
                "An array does not say which column is which feature. Pass a frame or a list "
                "of dicts, or give the model features=[...] in the order of the columns."
            )
        if (given := as_rows(X).shape[1]) != width:
            raise EventError(f"X has {given} columns, but the stream has {width} features.")
        return X

    def _from_frame(self, X: Any) -> Any:
        frame = _as_frame(X)
        position = {name: at for at, name in enumerate(frame.columns)}
        self._check_names(position, "X")
        rows = as_rows(frame[:, [position[name] for name in self.names]].to_native())
        check_finite(rows)  # while the columns have names
        return rows.block(0, rows.shape[0])

    def _check_names(self, given: Collection[Any], subject: str) -> None:
        if missing := [name for name in self.names if name not in given]:
            raise EventError(
                f"{subject} lacks the features {reprlib.repr(missing)}; "
                f"it has {reprlib.repr(list(given))}."
            )
        if self.refuses_others and len(given) > len(self.names):
            known = set(self.names)
            new = [name for name in given if name not in known]
            raise EventError(
                f"{subject} has {reprlib.repr(new)}, which the first event did not have. "
                "Give the model features=[...] to ignore other keys."
            )


def check_finite(rows: Rows) -> None:
    """Refuse a batch with a NaN or an infinity, without moving it from its device."""
    rows.count_rows()
    if rows.shape[0]:
        try:
            rows.column_range()
        except ValueError as error:
            raise EventError(str(error)) from None


def _as_frame(X: Any) -> Any:
    import narwhals as nw

    frame = nw.from_native(X)
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def _is_events(X: Any) -> bool:
    return isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping))
