"""A batch detector on a stream: refitted, now and then, on the latest events."""

import copy
import secrets
import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from xpod._typing import Array, HostArray
from xpod.data.inputs import as_rows
from xpod.data.rows import Rows
from xpod.detectors.contract import Detector
from xpod.engine.checks import check_count
from xpod.savable import check_floats, require, saved_as
from xpod.stream.base import StreamModel
from xpod.stream.constants import Constants
from xpod.stream.events import Event, Layout, check_event, check_finite, names_in
from xpod.stream.snapshot import Snapshot


@saved_as("stream.sliding_window")
class SlidingWindow(StreamModel):
    """Score events with a batch detector that is refitted on the latest ones.

    The score is the share of the window that the detector finds less odd than the event,
    from 0 to 1. Unlike the detector's own score, it means the same after each refresh.

    Every event needs a finite number for each feature. Otherwise it raises `EventError`,
    and the model stays as it was. The order of keys does not matter.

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
        self._layout = None if features is None else Layout(features, False, False)
        self.features = None if self._layout is None else self._layout.names
        self._window: deque[bytes] = deque(maxlen=self.window_size)
        self._snapshot: Snapshot | None = None
        self._n_learnt, self._next_refresh = 0, min(self.warm_up, self.window_size)

    @property
    def is_ready(self) -> bool:
        return self._snapshot is not None

    @property
    def n_learnt(self) -> int:
        """The number of events learnt so far."""
        return self._n_learnt

    @property
    def features_(self) -> tuple[Any, ...] | None:
        """The features in the order of the detector's columns, or None before they are known."""
        return None if self._layout is None else self._layout.names

    @property
    def window_(self) -> HostArray:
        """A copy of the events in the window, oldest first, with a column for each feature."""
        return _as_table(self._window) if self._window else np.empty((0, len(self.features_ or ())))

    @property
    def detector_(self) -> Any:
        """The detector as last fitted, or None while warming up."""
        return None if self._snapshot is None else self._snapshot.detector

    def learn_one(self, x: Event) -> None:
        layout = self._layout or _layout_of(x)
        row = layout.pack(x)
        if self._n_learnt + 1 == self._next_refresh:
            self._refresh([row], self._next_refresh)
        self._layout = layout
        self._window.append(row)
        self._n_learnt += 1

    def score_one(self, x: Event) -> float:
        row = (self._layout or _layout_of(x)).pack(x)
        return 0.0 if self._snapshot is None else self._snapshot.score_row(row)

    def learn_many(self, X: Any) -> None:
        """Learn a batch, with the same outcome as `learn_one` for each row and at most one fit.

        Parameters
        ----------
        X : array of any backend, numeric frame or list of dicts
            If any row is refused, none is learnt.
        """
        layout, _, rows = self._read(X)
        if not (count := rows.shape[0]):
            return

        def packed(stop: int) -> list[bytes]:
            block = rows.take(np.arange(max(0, stop - self.window_size), stop))
            return [row.tobytes() for row in block.astype(np.float64)]

        total, due, latest = self._n_learnt + count, self._next_refresh, packed(count)
        if due <= total:
            while (later := self._refresh_after(due)) <= total:
                due = later
            self._refresh(packed(due - self._n_learnt), due)
        self._layout, self._n_learnt = layout, total
        self._window.extend(latest)

    def score_many(self, X: Any) -> Array:
        """Return `score_one` for each row, in the library and on the device of the batch.

        Parameters
        ----------
        X : array of any backend, numeric frame or list of dicts
        """
        _, table, rows = self._read(X)
        if self._snapshot is None or not rows.shape[0]:
            return rows.home.from_host(np.zeros(rows.shape[0]))
        return rows.home.from_host(self._snapshot.score_table(table))

    def _read(self, X: Any) -> tuple[Layout, Any, Rows]:
        """Return the layout that holds for a batch, and the batch as a checked array."""
        layout = self._layout or Layout.found_in(names_in(X))
        table = layout.table(X)
        check_finite(rows := as_rows(table))
        return layout, table, rows

    def _refresh_after(self, count: int) -> int:
        return count + min(count, self._period)

    def _refresh(self, new_rows: list[bytes], count: int) -> None:
        """Fit on the window as it will be after `count` events. An error changes nothing."""
        window = _as_table([*self._window, *new_rows][-self.window_size :])
        try:
            self._snapshot = Snapshot.fit(self.detector, window)
        except ValueError as error:
            failure = f"{type(self.detector).__name__} cannot be fitted on {len(window)} events"
            if self._snapshot is None and len(window) == self.window_size:
                raise ValueError(f"{failure}: {error}") from error
            # More events, or later ones, may suit it.
            outcome = "the last fit stays in use" if self.is_ready else "warming up goes on"
            warnings.warn(f"{failure}, so {outcome}: {error}", RuntimeWarning, stacklevel=3)
        self._next_refresh = self._refresh_after(count)

    def _saved_state(self) -> dict[str, Any]:
        state = super()._saved_state()
        if self._layout is None or not self._window:
            return state
        return state | {
            "names": self._layout.names,
            "refuses_arrays": self._layout.refuses_arrays,
            "window": self.window_,
            "n_learnt": self._n_learnt,
            "next_refresh": self._next_refresh,
            "fitted": self.detector_,
            "constants": None if self._snapshot is None else self._snapshot.constants,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        if "window" not in state:
            return
        self._layout = self._layout or Layout(state["names"], True, bool(state["refuses_arrays"]))
        width, fitted = len(self._layout.names), state["fitted"]
        self._n_learnt = check_count("n_learnt", state["n_learnt"], 0)
        self._next_refresh = check_count("next_refresh", state["next_refresh"], self._n_learnt + 1)
        check_floats("window", state["window"], None, width)
        self._window.extend(row.tobytes() for row in state["window"].astype(np.float64))
        if fitted is not None:
            require(type(fitted) is type(self.detector), "the fitted detector is of another kind")
            require(getattr(fitted, "n_features_in_", width) == width, "a feature is missing")
            if (constants := state["constants"]) is not None:
                require(isinstance(constants, Constants), "the constants are of another kind")
                constants.check_for(width)
            self._snapshot = Snapshot(fitted, constants)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_saved, (self._saved_state(),)


def _layout_of(x: Event) -> Layout:
    check_event(x)
    return Layout.found_in(x)


def _as_table(rows: Sequence[bytes]) -> HostArray:
    return np.frombuffer(bytearray().join(rows)).reshape(len(rows), -1)
