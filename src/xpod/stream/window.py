"""A batch detector on a stream: refitted, now and then, on the latest events."""

import copy
import secrets
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from xpod._typing import Array, HostArray
from xpod.backends import Backend
from xpod.detectors.contract import Detector
from xpod.engine.checks import check_count, check_flag
from xpod.kernels.cpu.compiling import readable
from xpod.kernels.cpu.fences import remember
from xpod.messages import listed
from xpod.savable import check_floats, require, saved_as
from xpod.stream.base import StreamModel
from xpod.stream.events import Event, EventReader, check_event, names_in
from xpod.stream.fences import Fences
from xpod.stream.snapshot import Snapshot


@saved_as("stream.sliding_window")
class SlidingWindow(StreamModel):
    """Score events with a batch detector that is refitted on the latest ones.

    The score is the share of the window that the detector finds less odd than the event,
    from 0 to 1. Unlike the detector's own score, it means the same after each refresh.

    One feature that is far from its usual range, or takes a far longer step than usual,
    raises the score towards 1 however many features there are.

    A feature that is absent, None or NaN is a gap, and the event is scored on its other
    features. An event with nothing but gaps, or with text or infinity in a feature, raises
    `EventError`, and the model stays as it was. The order of keys does not matter.

    Parameters
    ----------
    detector : one of xpod's or PyOD's detectors
        It is copied. If it has no seed, the copy gets one, which every refresh uses.
    window_size : int, default 5000
        How many events are kept, and fitted on.
    refresh_every : int or None, default None
        Events between refreshes; None means half the window. Early on, a refresh also
        comes whenever the number of events has doubled.
    warm_up : int, default 32
        Events before the first fit, or `window_size` if that is less. Until then scores are 0.0.
    features : sequence of names or None, default None
        The keys to read, in the order of an array's columns; other keys are ignored.
        None takes the keys of the first event learnt, and refuses any others.
    fences : bool, default True
        Whether to watch each feature's range and steps. Without them, only a change in a
        constant feature adds to the detector's score.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> model = xpod.stream.SlidingWindow(xpod.RSHashDetector(random_state=0))
    >>> for heat, flow in np.random.default_rng(0).normal([60, 5], 1, (500, 2)):
    ...     model.learn_one({"heat": heat, "flow": flow})
    >>> model.score_one({"heat": 60, "flow": 5}) < 0.5 < model.score_one({"heat": 60, "flow": 9})
    True
    """

    def __init__(
        self,
        detector: Any,
        window_size: int = 5000,
        *,
        refresh_every: int | None = None,
        warm_up: int = 32,
        features: Sequence[Any] | None = None,
        fences: bool = True,
    ) -> None:
        if isinstance(detector, type) or not all(
            hasattr(detector, method) for method in ("fit", "decision_function")
        ):
            raise TypeError(
                f"detector must be a batch detector such as RSHashDetector(), got {detector!r}."
            )
        # Cloning drops an earlier fit, but not all of PyOD's detectors allow it.
        self.detector = (clone if isinstance(detector, Detector) else copy.deepcopy)(detector)
        if getattr(self.detector, "random_state", 0) is None:
            # With one seed, a refresh moves scores only as far as the data has moved.
            self.detector.random_state = secrets.randbits(31)
        self.window_size = check_count("window_size", window_size, 2)
        self.warm_up = check_count("warm_up", warm_up, 2)
        self.refresh_every = refresh_every
        self._period = self.window_size // 2
        if refresh_every is not None:
            self._period = check_count("refresh_every", refresh_every)
        self._reader = None if features is None else EventReader(features, False, False)
        self.features = None if self._reader is None else self._reader.names
        self.fences = check_flag("fences", fences)
        self._rows = bytearray()  # the window's packed rows, after some older ones
        # Each feature's last value and the one before it, as packed rows.
        self._last = self._before = b""
        self._last_scored = b""  # it is finite, so `learn_one` need not check it again
        self._snapshot: Snapshot | None = None
        self._n_learnt, self._next_refresh = 0, min(self.warm_up, self.window_size)
        self._quiet_until = 0  # up to this count, an event needs no refresh and no trimming

    @property
    def is_ready(self) -> bool:
        return self._snapshot is not None

    @property
    def wanders(self) -> bool:
        """Whether, at the last fit, some feature's values followed on from each other."""
        return self._snapshot is not None and self._snapshot.wanders

    @property
    def n_learnt(self) -> int:
        """The number of events learnt so far."""
        return self._n_learnt

    @property
    def features_(self) -> tuple[Any, ...] | None:
        """The features in the order of the detector's columns, or None before they are known."""
        return None if self._reader is None else self._reader.names

    @property
    def window_(self) -> HostArray:
        """A copy of the window's events, oldest first. A column is a feature, and NaN a gap."""
        no_rows = np.empty((0, len(self.features_ or ())))
        return self._with_window(no_rows) if self._rows else no_rows

    @property
    def detector_(self) -> Any:
        """The detector as last fitted, or None while warming up."""
        return None if self._snapshot is None else self._snapshot.detector

    def learn_one(self, x: Event) -> None:
        reader = self._reader or _reader_of(x)
        row = reader.pack(x)
        if (
            row is not None
            and (row == self._last_scored or reader.is_finite(row))
            and self._n_learnt < self._quiet_until
        ):
            self._rows += row
            self._last, self._before = row, self._last
            self._n_learnt += 1
        else:
            self._learn(reader, reader.row(x)[None], 1, self._recent(reader))

    def score_one(self, x: Event) -> float:
        reader, snapshot = self._reader or _reader_of(x), self._snapshot
        if snapshot is not None and (row := reader.pack(x)) is not None:
            score = snapshot.score_packed(row + self._last + self._before)
            if score >= 0:  # not NaN
                self._last_scored = row
                return score
        rows = reader.row(x)[None]
        return 0.0 if snapshot is None else float(snapshot.score(rows, self._recent(reader))[0])

    def score_then_learn(self, x: Event) -> float:
        """Do `score_one` and `learn_one`, reading the event only once."""
        reader, snapshot = self._reader, self._snapshot
        if reader and snapshot and self._n_learnt < self._quiet_until and (row := reader.pack(x)):
            score = snapshot.score_packed(row + self._last + self._before)
            if score >= 0:  # not NaN
                self._rows += row
                self._last, self._before = row, self._last
                self._n_learnt += 1
                return score
        score = self.score_one(x)
        self.learn_one(x)
        return score

    def largest_jump(self, x: Event) -> float:
        """Return the largest sudden step of any feature. Ordinary steps stay below 1."""
        if self._reader is None or self._snapshot is None:
            return 0.0
        rows, recent = self._reader.row(x)[None], self._recent(self._reader)
        return float(self._snapshot.jumps(rows, recent)[0])

    def largest_jumps(self, X: Any) -> HostArray:
        """Return `largest_jump` for consecutive rows, as a NumPy array."""
        return self._follow(X, Snapshot.jumps)[1]

    def oddest_feature(self, x: Event) -> Any:
        """Return the feature that does most to raise an event's score, or None in the warm-up."""
        if self._reader is None or self._snapshot is None:
            return None
        row, recent = self._reader.row(x), self._recent(self._reader)
        return self._reader.names[self._snapshot.oddest_column(row, recent)]

    def learn_many(self, X: Any) -> None:
        """Learn a batch, with the same outcome as `learn_one` for each row and at most one fit.

        Parameters
        ----------
        X : array of any backend, numeric frame or list of dicts
            If any row is refused, none is learnt.
        """
        reader = self._reader or EventReader.found_in(names_in(X))
        latest, recent, count = np.empty((0, len(reader.names))), self._recent(reader), 0
        needed = self.window_size + self._period  # for the window, and for the last refresh
        for block in reader.blocks(X)[1]:
            latest, count = np.concat([latest, block]), count + len(block)
            remember(recent, readable(latest[:-needed], np.float64))
            latest = latest[-needed:]
        if count:
            self._learn(reader, latest, count, recent)

    def score_many(self, X: Any) -> Array:
        """Return `score_one` for each row, in the library and on the device of the batch.

        Nothing is learnt. The step of a wandering feature is measured from the rows before.

        Parameters
        ----------
        X : array of any backend, numeric frame or list of dicts
        """
        home, scores = self._follow(X, Snapshot.score)
        return home.from_host(scores)

    def _follow(self, X: Any, measure: Callable[..., HostArray]) -> tuple[Backend, HostArray]:
        """Return the backend of a batch, and a snapshot's `measure` of each of its rows."""
        reader = self._reader or EventReader.found_in(names_in(X))
        (home, blocks), recent, snapshot = reader.blocks(X), self._recent(reader), self._snapshot
        results = [
            np.zeros(len(block)) if snapshot is None else measure(snapshot, block, recent)
            for block in blocks
        ]
        return home, np.concat([np.empty(0), *results])

    def _recent(self, reader: EventReader) -> HostArray:
        """Return a copy of each feature's last value and of the one before it, as two rows."""
        if not self._last:
            return np.full((2, len(reader.names)), np.nan)
        return np.frombuffer(bytearray(self._last + self._before)).reshape(2, -1)

    def _learn(self, reader: EventReader, latest: HostArray, count: int, recent: HostArray) -> None:
        """Learn `count` events. `latest` has the last of them, and `recent` leads up to those."""
        total, due = self._n_learnt + count, self._next_refresh
        if due <= total:
            while (later := self._refresh_after(due)) <= total:
                due = later
            self._refresh(latest[: len(latest) - (total - due)], due)
        remember(recent, readable(latest, np.float64))
        self._reader, self._n_learnt = reader, total
        self._keep(latest, recent)

    def _keep(self, rows: HostArray, recent: HostArray) -> None:
        """Add rows to the window, and drop those that have left it."""
        self._last, self._before = recent[0].tobytes(), recent[1].tobytes()
        self._rows += rows.tobytes()
        del self._rows[: -self.window_size * len(self._last)]
        self._quiet_until = min(self._next_refresh - 1, self._n_learnt + self.window_size)

    def _with_window(self, rows: HostArray) -> HostArray:
        """Return a copy of the window as it would be after these rows."""
        rows, kept = rows[-self.window_size :], np.frombuffer(self._rows).reshape(-1, rows.shape[1])
        return np.concat([kept[max(0, len(kept) + len(rows) - self.window_size) :], rows])

    def _refresh_after(self, count: int) -> int:
        return count + min(count, self._period)

    def _refresh(self, new_rows: HostArray, count: int) -> None:
        """Fit on the window as it will be after `count` events. An error changes nothing."""
        window = self._with_window(new_rows)
        fences = Fences.fit(window)
        if not self.fences:
            fences = fences.of_constants_alone(window)
        fences.clip(window)
        if self.features is not None and self._snapshot is None:
            _warn_of_unseen(self.features, window)
        try:
            self._snapshot = Snapshot(self.detector, window, fences)
        except ValueError as error:
            failure = f"{type(self.detector).__name__} cannot be fitted on {len(window)} events"
            if self._snapshot is None and len(window) == self.window_size:
                raise ValueError(f"{failure}: {error}") from error
            # More events, or later ones, may suit it.
            outcome = "the last fit stays in use" if self.is_ready else "warming up goes on"
            warnings.warn(f"{failure}, so {outcome}: {error}", RuntimeWarning, stacklevel=4)
        self._next_refresh = self._refresh_after(count)

    def _saved_state(self) -> dict[str, Any]:
        state, snapshot = super()._saved_state(), self._snapshot
        if self._reader is None or not self._rows:
            return state
        return state | {
            "names": self._reader.names,
            "refuses_arrays": self._reader.refuses_arrays,
            "window": self.window_,
            "recent": self._recent(self._reader),
            "n_learnt": self._n_learnt,
            "next_refresh": self._next_refresh,
            "fitted_on": None if snapshot is None else snapshot.rows,
            "fitted": None if snapshot is None else snapshot.scoring_detector,
            "fences": None if snapshot is None else snapshot.fences,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        if "window" not in state:
            return
        if self._reader is None:
            self._reader = EventReader(state["names"], True, bool(state["refuses_arrays"]))
        width, fitted, fences = len(self._reader.names), state["fitted"], state["fences"]
        self._n_learnt = check_count("n_learnt", state["n_learnt"], 0)
        self._next_refresh = check_count("next_refresh", state["next_refresh"], self._n_learnt + 1)
        self._keep(
            _saved_rows(state, "window", None, width), _saved_rows(state, "recent", 2, width)
        )
        if state["fitted_on"] is None:
            return
        require(isinstance(fences, Fences), "the fences are of another kind")
        require(len(fences.center) == width, "a fence is missing")
        if fitted is not None:
            require(type(fitted) is type(self.detector), "the fitted detector is of another kind")
            require(getattr(fitted, "n_features_in_", width) == width, "a feature is missing")
        rows = _saved_rows(state, "fitted_on", None, width)
        self._snapshot = Snapshot(self.detector, rows, fences, fitted)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_saved, (self._saved_state(),)


def _reader_of(x: Event) -> EventReader:
    check_event(x)
    return EventReader.found_in(x)


def _warn_of_unseen(features: Sequence[Any], window: HostArray) -> None:
    """Warn of features without a value: a misspelt name would pass as a gap for ever."""
    if unseen := [features[at] for at in np.flatnonzero(np.isnan(window).all(axis=0)).tolist()]:
        message = f"None of the first {len(window)} events has a value for {listed(unseen)}."
        warnings.warn(message, RuntimeWarning, stacklevel=5)


def _saved_rows(state: dict[str, Any], name: str, *shape: int | None) -> HostArray:
    """Return rows from a file, which may have gaps."""
    check_floats(name, np.where(np.isnan(state[name]), 0.0, state[name]), *shape)
    return np.array(state[name], np.float64)
