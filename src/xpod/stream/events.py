"""Events, and the rule by which they and batches become rows of numbers."""

import math
import reprlib
import struct
import sys
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, Self, TypeAlias

import numpy as np

from xpod._typing import HostArray
from xpod.backends import HOST, Backend, is_dask
from xpod.data.inputs import as_rows
from xpod.data.rows import Rows

Event: TypeAlias = Mapping[Any, Any]

_BLOCK_VALUES = 2**20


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


class EventReader:
    """Reads events and batches as rows of float64, with NaN for a gap.

    Parameters
    ----------
    names : sequence
        The features, in the order of a row.
    refuses_others : bool
        Whether any other key is an error, or is ignored.
    refuses_arrays : bool
        Whether arrays are refused, because the caller may not know the order of the features.
    """

    def __init__(self, names: Sequence[Any], refuses_others: bool, refuses_arrays: bool) -> None:
        self.names, self._known = tuple(names), frozenset(names)
        self.refuses_others, self.refuses_arrays = refuses_others, refuses_arrays
        if isinstance(names, str) or not self.names or len(self._known) < len(self.names):
            raise ValueError(
                f"features must be a list of distinct names, got {reprlib.repr(names)}."
            )
        values_of = itemgetter(*self.names)
        self._values_of = values_of if len(self.names) > 1 else lambda x: (values_of(x),)
        self._width, layout = len(self.names), struct.Struct(f"{len(self.names)}d")
        self._pack, self._unpack = layout.pack, layout.unpack

    @classmethod
    def found_in(cls, keys: Collection[Any]) -> Self:
        """Take the first event's keys, sorted so that their order cannot affect a score."""
        if not keys:
            raise EventError("The first event has no features.")
        names = sorted(keys, key=lambda name: (len(str(name)), str(name)))  # x2 before x10
        return cls(names, refuses_others=True, refuses_arrays=names != list(keys))

    def pack(self, x: Event) -> bytes | None:
        """Return the row of an event with a number for each feature, finite or not, else None."""
        try:
            if len(x) == self._width or not self.refuses_others:
                return self._pack(*self._values_of(x))
        except (LookupError, TypeError, ValueError, OverflowError, struct.error):
            pass
        return None

    def is_finite(self, row: bytes) -> bool:
        """Return True if a packed row is sure to be finite."""
        return math.hypot(*self._unpack(row)) < math.inf

    def row(self, x: Event) -> HostArray:
        """Return the row of any event, or raise `EventError`."""
        if (packed := self.pack(x)) is not None and self.is_finite(packed):
            return np.frombuffer(packed)
        check_event(x)
        self._refuse_others(x, "The event")
        row = [math.nan if is_gap(v := x.get(name)) else number(name, v) for name in self.names]
        if all(map(math.isnan, row)):
            raise EventError(
                f"The event has no value for any of the features {reprlib.repr(list(self.names))}."
            )
        return np.array(row)

    def blocks(self, X: Any) -> tuple[Backend, Iterator[HostArray]]:
        """Return where results for a batch belong, and its rows a block at a time."""
        if _is_events(X):
            packed = b"".join(self.pack(x) or self.row(x).tobytes() for x in X)
            return HOST, self._checked([Rows(np.frombuffer(packed).reshape(-1, len(self.names)))])
        if hasattr(type(X), "columns"):
            return HOST, self._checked([self._frame_rows(X)])
        if self.refuses_arrays:
            raise EventError(
                "An array does not say which column is which feature. Pass a frame or a list "
                "of dicts, or give the model features=[...] in the order of the columns."
            )
        rows = as_rows(X)
        if rows.shape[1] != len(self.names):
            raise EventError(
                f"X has {rows.shape[1]} columns, but the stream has {len(self.names)} features."
            )
        if not is_dask(X):
            return rows.home, self._checked([rows])
        from xpod.data.partitions import partitions_of

        return HOST, self._checked(as_rows(part.compute()) for part in partitions_of(X)[0])

    def _checked(self, parts: Iterable[Rows]) -> Iterator[HostArray]:
        step, n_read = max(1, _BLOCK_VALUES // len(self.names)), 0
        for rows in parts:
            for start in range(0, rows.shape[0], step):
                block = rows.block(start, min(start + step, rows.shape[0]))
                block = np.ascontiguousarray(block, np.float64)
                if not np.isfinite(block).all():
                    self._check_values(block, n_read)
                n_read += len(block)
                yield block

    def _check_values(self, block: HostArray, first_row: int) -> None:
        if (is_infinite := np.isinf(block)).any():
            row, column = np.argwhere(is_infinite)[0]
            name = reprlib.repr(self.names[column])
            raise EventError(f"X contains infinity at row {first_row + row}, column {name}.")
        if (is_empty := np.isnan(block).all(axis=1)).any():
            raise EventError(f"X has no value at all in row {first_row + is_empty.argmax()}.")

    def _frame_rows(self, X: Any) -> Rows:
        frame = _as_frame(X)
        position = {name: at for at, name in enumerate(frame.columns)}
        if missing := [name for name in self.names if name not in position]:
            raise EventError(
                f"X lacks the features {reprlib.repr(missing)}; "
                f"it has {reprlib.repr(list(position))}."
            )
        self._refuse_others(position, "X")
        return as_rows(frame[:, [position[name] for name in self.names]].to_native())

    def _refuse_others(self, given: Iterable[Any], subject: str) -> None:
        if self.refuses_others and not self._known.issuperset(given):
            new = [name for name in given if name not in self._known]
            raise EventError(
                f"{subject} has {reprlib.repr(new)}, which the first event did not have. "
                "Give the model features=[...] to ignore other keys."
            )


def is_gap(value: Any) -> bool:
    """Return whether a value is None, a NaN of any type, or pandas' NA."""
    try:
        return value is None or math.isnan(value)
    except (TypeError, ValueError, OverflowError):
        return value is getattr(sys.modules.get("pandas"), "NA", None)


def _as_frame(X: Any) -> Any:
    import narwhals as nw

    frame = nw.from_native(X)
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def _is_events(X: Any) -> bool:
    return isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping))
